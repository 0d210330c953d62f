"""A learning-rate schedule that follows the length of the run."""

import math
from typing import Any

from mmengine.logging import MessageHub
from mmengine.optim import _ParamScheduler
from mmengine.registry import PARAM_SCHEDULERS

from mmtline.utils.errors import MmtlineError


@PARAM_SCHEDULERS.register_module()
class WarmCosineLR(_ParamScheduler):
    """Linear warm-up times a cosine that reaches zero at the run's last step, also if a time limit moves that step.

    Args:
        optimizer: Passed by the runner.
        warmup: The fraction of the steps that warm up, in [0, 1].
        end: Passed by the runner, and unused. `resolve_config` refuses it in a config.
        **kwargs: Refused, except `begin=0` and `by_epoch=False`: the schedule spans the whole run, step by step.
    """

    def __init__(self, optimizer: Any, *, warmup: float = 0.05, end: int | None = None, **kwargs: Any) -> None:
        if not 0 <= warmup <= 1:
            raise MmtlineError(f"warmup must be in [0, 1], got {warmup}.")
        for name, value in kwargs.items():
            if name not in ("begin", "by_epoch") or value:
                raise create_unsupported_argument_error(name, value)
        self.warmup = warmup
        super().__init__(optimizer, "lr", by_epoch=False)

    def _get_value(self) -> list[float]:
        # The runner publishes `max_iters` only after it has built its schedulers; step 0 does not need it.
        step_count = MessageHub.get_current_instance().get_info("max_iters") if self.last_step else math.inf
        progress = min(self.last_step / step_count, 1)
        warmup_factor = progress / self.warmup if progress < self.warmup else 1
        return [base * warmup_factor * (1 + math.cos(math.pi * progress)) / 2 for base in self.base_values]


def create_unsupported_argument_error(name: str, value: Any) -> MmtlineError:
    """Return the error for an argument of the stock schedulers that `WarmCosineLR` would ignore."""
    return MmtlineError(
        f"WarmCosineLR spans the whole run and takes only `warmup`, got {name}={value}. For part of a run, use "
        "LinearLR and CosineAnnealingLR."
    )
