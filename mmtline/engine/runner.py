"""The runner of the bundled configs."""

import copy
import functools
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import torch
from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import barrier, master_only
from mmengine.logging import MMLogger
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from mmengine.runner.checkpoint import _load_checkpoint_to_model

from mmtline.checkpoints.pretrained import load_backbone
from mmtline.checkpoints.sources import read_checkpoint_source
from mmtline.engine import resume
from mmtline.engine.config_resolution import iter_config_nodes, resolve_config
from mmtline.engine.fine_tuning import remap_class_weights
from mmtline.engine.metadata import get_task
from mmtline.engine.stock_config import create_stock_config
from mmtline.utils.distributed import join_gloo_group
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import write_atomically
from mmtline.utils.memory import keep_freed_memory
from mmtline.utils.modules import unwrap_model

FINAL_CHECKPOINT = "model.pth"
# Added to mmengine's `default_hooks`. A config replaces one under the same key, or removes it with None.
DEFAULT_HOOKS = dict(
    leak_check="LeakHook",
    finite_loss="FiniteLossHook",
    training_time="TrainingTimeHook",
    validation_progress="ValidationProgressHook",
    epoch_seed="EpochSeedHook",
    lost_pins="LostPinHook",
    metadata="MetadataHook",
    checkpoint_format="PlainCheckpointHook",
)
# mmengine warns about its own calls, and logs a line for each parameter's options and for each frozen parameter.
_SUPPRESSED_MESSAGES = (
    '"FileClient" will be deprecated',
    '"HardDiskBackend" is the alias',
    "paramwise_options",
    "is skipped since its requires_grad",
)


@RUNNERS.register_module()
class LineRunner(Runner):
    """mmengine's runner with `resolve_config`, `DEFAULT_HOOKS`, safe checkpoints, and several processes on CPUs.

    Select it with `runner_type="LineRunner"`, which MMDetection's and MMPretrain's own scripts honor too. `cfg` is
    the resolved config, and nothing writes to it during a run.
    """

    _timestamp_counts: ClassVar[Counter[str]] = Counter()
    _is_training = False
    _replaces_previous_run = False

    @classmethod
    def from_cfg(cls, cfg: Config, metainfo: dict[str, Any] | None = None) -> "LineRunner":
        """Build a runner from `resolve_config(cfg, metainfo)`."""
        cfg = resolve_config(cfg, metainfo)
        if cfg.get("launcher", "none") == "none" and int(os.environ.get("WORLD_SIZE", "1")) > 1:
            cfg.launcher = "pytorch"  # else every process of torchrun would train alone, into the same files
        # mmengine converts the config to text for each log and checkpoint, and formatting that takes 0.2 s each time.
        return super().from_cfg(_copy_config(cfg, format_python_code=False))

    def register_hooks(self, default_hooks: dict | None = None, custom_hooks: list | None = None) -> None:
        custom_types = [hook.get("type") for hook in custom_hooks or () if isinstance(hook, dict)]
        hooks = {key: dict(type=name) for key, name in DEFAULT_HOOKS.items() if name not in custom_types}
        if self.cfg.get("time_limit_minutes") is not None:
            hooks["time_limit"] = dict(type="TimeLimitHook", minutes=self.cfg.time_limit_minutes)
        hooks |= default_hooks or {}
        # mmengine accepts None only for its own keys.
        hooks = {key: hook for key, hook in hooks.items() if hook is not None or key not in DEFAULT_HOOKS}
        super().register_hooks(hooks, custom_hooks)

    @master_only
    def dump_config(self) -> None:
        """Write the config to the work directory, in the form that stock tools need."""
        file_name = Path(self.cfg.filename).name if self.cfg.filename else f"{self.timestamp}.py"
        _copy_config(create_stock_config(self.cfg), format_python_code=True).dump(Path(self.work_dir, file_name))

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        logger.addFilter(lambda record: not any(text in str(record.msg) for text in _SUPPRESSED_MESSAGES))
        return logger

    def setup_env(self, env_cfg: dict) -> None:
        keep_freed_memory()
        if self.launcher == "pytorch" and not torch.cuda.is_available():
            join_gloo_group()
        if sys.platform == "darwin":  # mmengine's default is fork, which is unsafe there
            env_cfg = dict(env_cfg, mp_cfg=dict(mp_start_method="spawn") | env_cfg.get("mp_cfg", {}))
        super().setup_env(env_cfg)
        # The timestamp names the logger and the message hub, which two runners of one second must not share.
        self._timestamp_counts[self.timestamp] += 1
        if self._timestamp_counts[self.timestamp] > 1:
            self._timestamp = f"{self.timestamp}_{self._timestamp_counts[self.timestamp]}"

    def wrap_model(self, model_wrapper_cfg: dict | None, model: torch.nn.Module) -> torch.nn.Module:
        if model_wrapper_cfg is None and self.distributed and get_device() == "cpu":
            find_unused = self.cfg.get("find_unused_parameters", False)
            model_wrapper_cfg = dict(device_ids=None, broadcast_buffers=False, find_unused_parameters=find_unused)
        return super().wrap_model(copy.deepcopy(model_wrapper_cfg), model)

    @staticmethod
    def build_dataloader(dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False) -> Any:
        if isinstance(dataloader, dict):
            # Persistent workers cut an epoch's first windows during the previous epoch.
            is_windowed = (dataloader.get("batch_sampler") or {}).get("type") == "WindowBatchSampler"
            is_persistent = dataloader.get("persistent_workers", is_windowed)
            # torch refuses the flag without workers, and MMPretrain's script sets it regardless.
            dataloader = dict(dataloader, persistent_workers=is_persistent and bool(dataloader.get("num_workers")))
        return Runner.build_dataloader(dataloader, seed, diff_rank_seed)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        optimizer: Any = optim_wrapper.get("optimizer") if isinstance(optim_wrapper, dict) else None
        is_adam = isinstance(optimizer, dict) and optimizer.get("type") in ("Adam", "AdamW")
        if is_adam and get_device() == "cpu" and torch.__version__ >= "2.4" and not optimizer.get("foreach"):
            optim_wrapper = dict(optim_wrapper, optimizer=dict(fused=True) | dict(optimizer))
        return super().build_optim_wrapper(optim_wrapper)

    def build_val_loop(self, loop: Any) -> Any:
        self._fill_picture_paths(self._val_evaluator, "confusion_val.png")
        return super().build_val_loop(loop)

    def build_test_loop(self, loop: Any) -> Any:
        self._fill_picture_paths(self._test_evaluator, "confusion_test.png")
        return super().build_test_loop(loop)

    def train(self) -> torch.nn.Module:
        """Train, and save the calibrated model as `FINAL_CHECKPOINT` in the work directory."""
        self._is_training = True
        self._replaces_previous_run = not self._resume
        model = super().train()
        meta = dict(epoch=self.epoch, iter=self.iter)
        self.save_checkpoint(
            self.work_dir, FINAL_CHECKPOINT, save_optimizer=False, save_param_scheduler=False, meta=meta
        )
        self.logger.info(f"The trained model is {Path(self.work_dir, FINAL_CHECKPOINT)}")
        barrier()
        return model

    def test(self) -> dict:
        scores = super().test()
        barrier()
        return scores

    def load_or_resume(self) -> None:
        if self._resume and not self._has_loaded:
            self._load_from = self._get_resume_source()
            if self._load_from is None:
                self.logger.warning(f"There is no checkpoint to resume in {self.work_dir}; training from the start.")
                self._replaces_previous_run = True
                return
        super().load_or_resume()

    def load_checkpoint(
        self, filename: str, map_location: str | Callable = "cpu", strict: bool = False, revise_keys: Any = None
    ) -> dict:
        """Load a file, a URL or "starter" without running code from it. Only fine-tuning accepts another model."""
        checkpoint = read_checkpoint_source(str(filename), get_task(self.cfg))
        is_fine_tuning = self._is_training and not self._resume
        saved_classes = checkpoint["meta"].get("dataset_meta", {}).get("classes")
        classes = self.cfg.get("classes")
        has_other_classes = saved_classes and classes and list(saved_classes) != list(classes)
        if has_other_classes and is_fine_tuning:
            weights = checkpoint["state_dict"]
            weights.update(remap_class_weights(weights, saved_classes, unwrap_model(self).state_dict(), classes))
        elif has_other_classes:
            raise MmtlineError(
                f"{filename} was trained on the classes {list(saved_classes)}, but this run has {list(classes)}. "
                "Use the data and the `bolts` setting that it was trained with."
            )
        if self._is_training and self._resume:
            resume.prepare_resume(self, checkpoint, filename, self._data_hash)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        try:
            _load_checkpoint_to_model(unwrap_model(self), checkpoint, strict or not is_fine_tuning, self.logger)
        except RuntimeError as error:
            raise MmtlineError(
                f"{filename} does not fit this config. Use the one it was trained with. {error}"
            ) from error
        self._has_loaded = True
        self.logger.info(f"Loaded {filename}")
        return checkpoint

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, meta: dict | None = None, **kwargs: Any) -> None:
        if not torch.stack([parameter.isfinite().all() for parameter in unwrap_model(self).parameters()]).all():
            raise MmtlineError(f"The weights are not finite, so {filename} was not saved. Lower the learning rate.")
        if self._replaces_previous_run:
            self._replaces_previous_run = False
            self._archive_checkpoints(Path(out_dir))
        meta = (meta or {}) | {resume.DATA_HASH: self._data_hash}
        with write_atomically(Path(out_dir, filename)) as temp_path:
            super().save_checkpoint(out_dir, temp_path.name, *args, meta=meta, **kwargs)

    @functools.cached_property
    def _data_hash(self) -> str:
        return resume.compute_data_hash(self.train_dataloader.dataset)

    def _get_resume_source(self) -> str | None:
        latest = resume.find_latest_checkpoint(Path(self.work_dir))
        return self._load_from or (str(latest) if latest else None)

    def _init_model_weights(self) -> None:
        # Stock backbones load the weights that fit and leave the others random, with at most a warning.
        backbone = getattr(unwrap_model(self), "backbone", None)
        init_cfg = getattr(backbone, "init_cfg", None)
        if backbone is not None and isinstance(init_cfg, dict) and init_cfg.get("type") == "Pretrained":
            if not (self._resume and self._get_resume_source()):
                load_backbone(backbone, init_cfg["checkpoint"])
            backbone.is_init = True
        super()._init_model_weights()

    def _fill_picture_paths(self, evaluator: Any, file_name: str) -> None:
        for _, metric in iter_config_nodes(evaluator):
            if "picture" in metric and metric["picture"] is None:
                metric["picture"] = str(Path(self.work_dir, file_name))

    def _archive_checkpoints(self, directory: Path) -> None:
        """Move a previous run's checkpoints away, so that this run neither overwrites nor later resumes them."""
        patterns = (FINAL_CHECKPOINT, "epoch_*.pth", "iter_*.pth", "best_*.pth")
        paths = [path for pattern in patterns for path in directory.glob(pattern)]
        if paths:
            archive = directory / time.strftime("before_%Y%m%d_%H%M%S")
            archive.mkdir(exist_ok=True)
            for path in paths:
                path.rename(archive / path.name)
            self.logger.warning(f"Moved the previous run's checkpoints to {archive}.")


def _copy_config(cfg: Config, *, format_python_code: bool) -> Config:
    return Config(cfg._cfg_dict, cfg_text=cfg.text, filename=cfg.filename, format_python_code=format_python_code)
