"""The hooks that give checkpoints their `ModelMetadata` and mmtline's format."""

from dataclasses import replace
from numbers import Real
from typing import Any

from mmengine.hooks import CheckpointHook, Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmtline.checkpoints.checkpoint import convert_to_mmtline_format
from mmtline.checkpoints.components import find_unsafe_components, list_external_packages
from mmtline.engine.config_resolution import iter_dataset_configs, read_training_metainfo
from mmtline.engine.hooks.progress_hooks import TRAINING_SECONDS
from mmtline.engine.metadata import apply_detection_scores, create_metadata, get_task
from mmtline.engine.stock_config import create_stock_config
from mmtline.models.classifiers.bolt_classifier import BoltClassifier
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.errors import MmtlineError
from mmtline.utils.modules import unwrap_model


@HOOKS.register_module()
class MetadataHook(Hook):
    """Builds the `ModelMetadata` of a run, and calibrates it for the checkpoints that are meant for inference.

    Those are the final checkpoint and the ones of `save_best`. Their weights are validated first. On every rank, the
    metadata then passes through `update_metadata(runner, metadata) -> ModelMetadata` of each hook that has this
    method, in order of priority. All other checkpoints get uncalibrated metadata.

    Attributes:
        metadata: The uncalibrated metadata. None before training, and for a config without mmtline's datasets.
        loaded_metadata: The metadata of the checkpoint that the runner loaded, if it has any.
    """

    priority = "ABOVE_NORMAL"  # before `TimeLimitHook` changes `max_iters`, and `EMAHook` restores the raw weights

    def __init__(self) -> None:
        self.metadata: ModelMetadata | None = None
        self.loaded_metadata: ModelMetadata | None = None
        self._validated_step: int | None = None
        self._validation_scores: dict[str, float] = {}
        self._calibrated_metadata: dict[int, ModelMetadata] = {}  # by step; only the latest is kept

    def after_load_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        values = checkpoint.get("meta", {}).get("mmtline")
        self.loaded_metadata = ModelMetadata.from_dict(values) if values else None

    def before_train(self, runner: Runner) -> None:
        task = get_task(runner.cfg)
        if task is not None and any(iter_dataset_configs(runner.cfg)):
            metadata = create_metadata(runner.cfg, task, read_training_metainfo(runner.cfg))
            self.metadata = replace(metadata, planned_steps=runner.max_iters)
            dataset_classes = list(runner.train_dataloader.dataset.metainfo.get("classes", metadata.classes))
            if dataset_classes != metadata.classes:
                raise MmtlineError(
                    f"The training dataset has the classes {dataset_classes}, but the config has {metadata.classes}. "
                    "Set `classes` at the top level, in the training dataset's order."
                )
        if reason := _explain_unusable_model(runner, self.metadata):
            runner.logger.warning(f"`mmtline inspect` will not load the checkpoints of this run: {reason}")

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any] | None = None) -> None:
        self._validated_step = runner.iter
        scores = (metrics or {}).items()
        self._validation_scores = {name: float(value) for name, value in scores if isinstance(value, Real)}
        saves_best = any(isinstance(hook, CheckpointHook) and hook.save_best for hook in runner.hooks)
        if self.metadata is not None and (saves_best or runner.iter >= runner.max_iters):
            self._calibrate(runner)

    def after_train(self, runner: Runner) -> None:
        if runner.val_loop is not None and self._validated_step != runner.iter:
            runner.val_loop.run()  # for example, a run that was resumed after its last epoch
        if self.metadata is not None and runner.iter not in self._calibrated_metadata:
            self._calibrate(runner)

    def get_checkpoint_metadata(self, runner: Runner, step: int) -> ModelMetadata | None:
        """Return the metadata of the weights after `step` optimizer steps, calibrated if that has been done."""
        if self.metadata is None:
            return None
        seconds = runner.message_hub.get_info(TRAINING_SECONDS, 0.0)
        return self._calibrated_metadata.get(step, replace(self.metadata, trained_steps=step, training_seconds=seconds))

    def _calibrate(self, runner: Runner) -> None:
        self._calibrated_metadata = {}
        metadata: Any = self.get_checkpoint_metadata(runner, runner.iter)
        metadata = replace(metadata, validation_scores=self._validation_scores)
        if metadata.task == "detector" and runner.val_loop is not None:
            metadata = apply_detection_scores(metadata, self._validation_scores, runner.val_dataloader.dataset)
        unwrap_model(runner).eval()
        for hook in runner.hooks:
            if hasattr(hook, "update_metadata"):
                metadata = hook.update_metadata(runner, metadata)
        self._calibrated_metadata = {runner.iter: metadata}


@HOOKS.register_module()
class PlainCheckpointHook(Hook):
    """Saves checkpoints in mmtline's format, which `torch.load(weights_only=True)` accepts."""

    priority = "LOWEST"

    def before_save_checkpoint(self, runner: Runner, checkpoint: dict) -> None:
        hook = get_metadata_hook(runner)
        metadata = hook.get_checkpoint_metadata(runner, checkpoint["meta"]["iter"]) if hook else None
        convert_to_mmtline_format(checkpoint, runner.cfg, metadata)
        if metadata is not None:  # `DetInferencer(weights=PATH)` builds the model from this text
            checkpoint["meta"]["cfg"] = create_stock_config(runner.cfg, metadata.guidance).pretty_text


def get_metadata_hook(runner: Runner) -> MetadataHook | None:
    """Return the runner's `MetadataHook`. The stock runner has none by default."""
    return next((hook for hook in runner.hooks if isinstance(hook, MetadataHook)), None)


def _explain_unusable_model(runner: Runner, metadata: ModelMetadata | None) -> str:
    """Return why inspection would refuse this run's checkpoints, or an empty string."""
    model = unwrap_model(runner)
    if unsafe_names := find_unsafe_components(runner.cfg.model, runner.cfg.get("default_scope", "mmengine")):
        return f"the components {unsafe_names} are not registered, or could run code from a checkpoint. Replace them."
    if metadata is None:
        return "it uses none of mmtline's datasets. Convert the result with `mmtline convert CONFIG CHECKPOINT`."
    if metadata.task == "detector" and not metadata.views:
        return "the config has no `views`. Add them at its top level."
    if metadata.task == "classifier" and not (isinstance(model, BoltClassifier) and metadata.crop_view):
        return "that requires model.type='BoltClassifier' and a top-level `crop_view`."
    if packages := list_external_packages(model):
        return f"it does not import {packages}. Import them in Python, and call `mmtline.inspect` there."
    return ""
