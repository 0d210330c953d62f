"""A limit on the training time."""

import math
from typing import Any

from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import EpochBasedTrainLoop, Runner

from mmtline.engine.hooks.progress_hooks import TRAINING_SECONDS
from mmtline.utils.errors import MmtlineError


@HOOKS.register_module()
class TimeLimitHook(Hook):
    """Drops the epochs that would not finish in time. `WarmCosineLR` then anneals over the remaining ones.

    The checkpoint of a shortened run has `trained_steps < planned_steps` in its metadata.

    Args:
        minutes: The limit on `TrainingTimeHook`'s training time, or None for no limit.
    """

    def __init__(self, minutes: float | None) -> None:
        if minutes is not None and not (isinstance(minutes, int | float) and minutes > 0):
            raise MmtlineError(f"time_limit_minutes must be positive or None, got {minutes!r}.")
        self.seconds = math.inf if minutes is None else 60 * minutes

    def before_train(self, runner: Runner) -> None:
        if not isinstance(runner.train_loop, EpochBasedTrainLoop):
            raise MmtlineError("time_limit_minutes requires train_cfg.type='EpochBasedTrainLoop'.")
        if runner.message_hub.get_info(TRAINING_SECONDS) is None:
            raise MmtlineError("time_limit_minutes requires TrainingTimeHook. Add it to the config's hooks.")
        self._planned_epochs = runner.max_epochs
        self._update_epoch_count(runner, runner.epoch, _get_training_seconds(runner))

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        # If only one epoch fits, finding that out at its end would leave the model at the peak learning rate.
        step_count = len(runner.train_dataloader)
        if runner.epoch == 0 and runner.max_epochs > 1 and batch_idx + 1 == step_count // 4:
            finished_epochs = (batch_idx + 1) / step_count
            seconds = _get_training_seconds(runner)
            if 2 * seconds / finished_epochs > self.seconds:
                self._update_epoch_count(runner, finished_epochs, seconds)

    def after_train_epoch(self, runner: Runner) -> None:
        self._update_epoch_count(runner, runner.epoch + 1, _get_training_seconds(runner))

    def _update_epoch_count(self, runner: Runner, finished_epochs: float, elapsed_seconds: float) -> None:
        if not elapsed_seconds or math.isinf(self.seconds):
            return
        affordable_epochs = int(self.seconds / elapsed_seconds * finished_epochs)
        epoch_count = min(max(affordable_epochs, math.ceil(finished_epochs)), self._planned_epochs)
        if epoch_count != runner.max_epochs:
            runner.logger.warning(
                f"{epoch_count} of {self._planned_epochs} epochs fit in {self.seconds / 60:g} minutes, so the schedule "
                "now ends there. To train them all, set time_limit_minutes=None."
            )
        loop = runner.train_loop
        loop._max_epochs = epoch_count  # mmengine has no setter
        loop._max_iters = epoch_count * len(loop.dataloader)
        runner.message_hub.update_info_dict(dict(max_epochs=loop.max_epochs, max_iters=loop.max_iters))


def _get_training_seconds(runner: Runner) -> float:
    """Return rank 0's training time, so that all ranks stop at the same epoch."""
    seconds = [runner.message_hub.get_info(TRAINING_SECONDS)]
    broadcast_object_list(seconds)
    return seconds[0]
