"""Checks and adjustments of a checkpoint from which training resumes."""

import copy
import hashlib
import json
import warnings
from pathlib import Path
from typing import Any

from mmengine.runner import EpochBasedTrainLoop, Runner

from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.engine.config_resolution import is_equivalent
from mmtline.utils.errors import MmtlineError

# The key of `compute_data_hash`'s result in a checkpoint's `meta`.
DATA_HASH = "training_data_sha256"
_FIXED_SETTINGS = ("views", "crop_view", "bolts")
_SCHEDULE_SETTINGS = ("optim_wrapper", "param_scheduler", "auto_scale_lr")
_REMEDY = "Resume with the original settings, or fine-tune with load_from in place of resume."


def find_latest_checkpoint(work_dir: Path) -> Path | None:
    """Return the `epoch_N.pth` or `iter_N.pth` with the highest N.

    mmengine's `last_checkpoint` file is not used: a killed process can leave it empty, and it has an absolute path.
    """
    paths = [path for pattern in ("epoch_*.pth", "iter_*.pth") for path in work_dir.glob(pattern)]
    suffixes = {path: path.stem.partition("_")[2] for path in paths}
    return max((path for path in paths if suffixes[path].isdigit()), key=lambda path: int(suffixes[path]), default=None)


def compute_data_hash(dataset: Any) -> str:
    """Hash the file names, boxes and labels of a dataset. Moving its directory does not change the result."""
    digest = hashlib.sha256()
    for leaf in iter_leaf_datasets(dataset):
        if not hasattr(leaf, "get_data_info"):
            continue
        # `BaseDataset` empties `data_list` when it serializes it.
        for info in getattr(leaf, "data_list", None) or map(leaf.get_data_info, range(len(leaf))):
            boxes = [(box.get("bbox"), box.get("bbox_label")) for box in info.get("instances", ())]
            digest.update(
                json.dumps([Path(info.get("img_path", "")).name, info.get("gt_label"), boxes], default=str).encode()
            )
    return digest.hexdigest()


def prepare_resume(runner: Runner, checkpoint: dict[str, Any], source: str, data_hash: str) -> None:
    """Adapt `checkpoint` in place, so that `Runner.resume` continues its schedule with the runner's settings.

    Args:
        runner: Has built its training loop, optimizer and schedulers.
        checkpoint: The result of `read_checkpoint_source`.
        source: The checkpoint's name, for error messages.
        data_hash: `compute_data_hash` of the runner's training dataset.

    Raises:
        MmtlineError: If the checkpoint has no optimizer state, or was trained on other data or input geometry.
    """
    meta = checkpoint["meta"]
    if "optimizer" not in checkpoint:
        raise MmtlineError(
            f"{source} has no optimizer state that can be loaded safely. Resume from an epoch_N.pth that mmtline "
            "wrote, or fine-tune with load_from in place of resume."
        )
    saved_config = json.loads(meta.get("config_json", "{}"))
    for key in _FIXED_SETTINGS:
        if key in saved_config and not is_equivalent(saved_config[key], runner.cfg.get(key)):
            raise MmtlineError(
                f"{source} was trained with {key}={saved_config[key]}, but this run has {runner.cfg.get(key)}. "
                f"{_REMEDY}"
            )
    if meta.get(DATA_HASH, data_hash) != data_hash:
        raise MmtlineError(f"{source} was trained on other photos or labels than this run's. {_REMEDY}")

    # The optimizer keeps these tensors. Windows cannot delete the file while they map it.
    checkpoint["optimizer"] = copy.deepcopy(checkpoint["optimizer"])
    step = meta["iter"]
    if isinstance(runner.train_loop, EpochBasedTrainLoop):
        step = meta["epoch"] * len(runner.train_dataloader)
    is_same_schedule = all(is_equivalent(saved_config.get(key), runner.cfg.get(key)) for key in _SCHEDULE_SETTINGS)
    if step != meta["iter"] or not is_same_schedule:
        runner.logger.info(f"The schedule's settings have changed. It continues at step {step} of {runner.max_iters}.")
        meta["iter"] = step
        _advance_schedulers(runner, meta["epoch"], step)
        # Keep the moments of the checkpoint, with the hyperparameters that the schedulers have just set.
        checkpoint.pop("param_schedulers", None)
        current_state = runner.optim_wrapper.state_dict()
        checkpoint["optimizer"] = current_state | {
            key: value
            for key, value in checkpoint["optimizer"].items()
            if key in ("state", "loss_scaler") and key in current_state
        }


def _advance_schedulers(runner: Runner, epoch_count: int, step_count: int) -> None:
    """Step the newly built schedulers as often, and in the order, that training would have."""
    runner.message_hub.update_info("max_iters", runner.max_iters)
    steps_per_epoch = step_count // epoch_count if epoch_count else 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about stepping before the optimizer has
        for step in range(1, step_count + 1):
            for scheduler in runner.param_schedulers or ():
                if not scheduler.by_epoch:
                    scheduler.step()
            for scheduler in runner.param_schedulers or ():
                if scheduler.by_epoch and steps_per_epoch and step % steps_per_epoch == 0:
                    scheduler.step()
