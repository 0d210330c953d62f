"""Hooks that stop a run whose results would be invalid."""

import itertools
import math
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmtline.data_tools.coco import find_copied_photos
from mmtline.datasets.photo_dataset import BasePhotoDataset
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.structures.annotations import DatasetSplit
from mmtline.utils.errors import MmtlineError, format_list


@HOOKS.register_module()
class FiniteLossHook(Hook):
    """Raises at the first loss that is not finite, before a checkpoint is written, and names the batch's photos."""

    priority = "HIGH"

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        # `RuntimeInfoHook` has copied the losses to the host. Reading `outputs` would synchronize a GPU again.
        scalars = runner.message_hub.log_scalars
        if "train/loss" not in scalars or math.isfinite(scalars["train/loss"].current()):
            return
        loss_names = [name for name, value in outputs.items() if not value.isfinite().all()]
        paths = sorted({str(sample.get("img_path")) for sample in data_batch["data_samples"]})
        raise MmtlineError(
            f"Training stopped at step {runner.iter + 1}: {', '.join(loss_names)} not finite. Lower "
            f"optim_wrapper.optimizer.lr, or check the labels of these photos:{format_list(paths, len(paths))}"
        )


@HOOKS.register_module()
class LeakHook(Hook):
    """Raises before training if a validation photo is also a training photo, unless the config sets `allow_leaks`."""

    def before_train(self, runner: Runner) -> None:
        if runner.val_loop is None or runner.cfg.get("allow_leaks"):
            return
        for train, val in itertools.product(_get_splits(runner.train_dataloader), _get_splits(runner.val_dataloader)):
            if set(map(val.get_photo_path, val.photos)) <= set(map(train.get_photo_path, train.photos)):
                runner.logger.warning(f"{val.path} lists only training photos, so its scores overestimate accuracy.")
            elif duplicates := find_copied_photos(train, val):
                raise MmtlineError(
                    f"{val.path} shares photos with {train.path}, so its scores would be too high. `mmtline data "
                    f"import` keeps duplicates in one split; allow_leaks=True trains anyway.{format_list(duplicates)}"
                )


def _get_splits(dataloader: Any) -> list[DatasetSplit]:
    return [leaf.split for leaf in iter_leaf_datasets(dataloader.dataset) if isinstance(leaf, BasePhotoDataset)]
