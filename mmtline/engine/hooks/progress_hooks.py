"""Hooks that measure and report the progress of a run."""

import time
from datetime import timedelta
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner
from rich import progress
from rich.console import Console

TRAINING_SECONDS = "training_seconds"
# The duration is estimated after this many steps or seconds, whichever comes first.
_ESTIMATE_STEPS = 20
_ESTIMATE_SECONDS = 30


@HOOKS.register_module()
class TrainingTimeHook(Hook):
    """Logs the first step and the expected duration, and keeps `training_seconds` in the message hub.

    That time excludes validation, and is restored by a resume.
    """

    priority = "HIGH"

    def before_train(self, runner: Runner) -> None:
        runner.message_hub.update_info(TRAINING_SECONDS, runner.message_hub.get_info(TRAINING_SECONDS, 0.0))
        self._first_step = runner.iter
        self._has_estimated = False

    def before_train_epoch(self, runner: Runner) -> None:
        self._step_start = time.monotonic()

    def after_val(self, runner: Runner) -> None:
        self._step_start = time.monotonic()

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        step_seconds = time.monotonic() - self._step_start
        self._step_start += step_seconds
        total_seconds = runner.message_hub.get_info(TRAINING_SECONDS) + step_seconds
        runner.message_hub.update_info(TRAINING_SECONDS, total_seconds)
        if runner.iter == self._first_step:
            # It includes starting the loader, so the estimate leaves it out.
            self._seconds_after_first_step = total_seconds
            runner.logger.info(f"Step {runner.iter + 1} of {runner.max_iters} took {step_seconds:.1f} s.")
        elif not self._has_estimated:
            self._log_estimate(runner, runner.iter - self._first_step, total_seconds - self._seconds_after_first_step)

    def _log_estimate(self, runner: Runner, step_count: int, seconds: float) -> None:
        if step_count >= _ESTIMATE_STEPS or seconds >= _ESTIMATE_SECONDS:
            self._has_estimated = True
            remaining_steps = runner.max_iters - runner.iter - 1
            duration = timedelta(seconds=round(seconds / step_count * remaining_steps))
            runner.logger.info(
                f"Expected duration: {duration} for the remaining {remaining_steps} steps, at "
                f"{seconds / step_count:.2f} s a step, plus validation."
            )


@HOOKS.register_module()
class ValidationProgressHook(Hook):
    """Shows a progress bar on standard error during validation and testing, if that is a terminal."""

    priority = "HIGH"

    def before_val_epoch(self, runner: Runner) -> None:
        self._start_bar("Validating", len(runner.val_dataloader))

    def before_test_epoch(self, runner: Runner) -> None:
        self._start_bar("Testing", len(runner.test_dataloader))

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._advance_bar()

    def after_test_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._advance_bar()

    @master_only
    def _start_bar(self, description: str, batch_count: int) -> None:
        # Not `Progress.start`: it hides the cursor and redirects output, which an exception would leave that way.
        self._console = Console(stderr=True)
        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
        self._bar = progress.Progress("{task.description}", *columns, console=self._console)
        self._task_id = self._bar.add_task(description, total=batch_count)
        self._draw_bar()

    @master_only
    def _advance_bar(self) -> None:
        self._bar.advance(self._task_id)
        self._draw_bar()

    def _draw_bar(self) -> None:
        if self._console.is_terminal:
            with self._console.capture() as capture:
                self._console.print(self._bar)
            self._console.file.write(capture.get().rstrip("\n") + ("\n" if self._bar.finished else "\r"))
            self._console.file.flush()
