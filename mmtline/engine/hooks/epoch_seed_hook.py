"""Reproducible random numbers after a resume."""

from mmengine.dist import get_rank
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner, set_random_seed

_EPOCH_SEED_STRIDE = 7919  # larger than any rank, so that no two epochs share a seed


@HOOKS.register_module()
class EpochSeedHook(Hook):
    """Reseeds before each epoch, so that a resumed run draws the same random numbers as an uninterrupted one."""

    def before_train_epoch(self, runner: Runner) -> None:
        set_random_seed((runner.seed + _EPOCH_SEED_STRIDE * (runner.epoch + 1) + get_rank()) % 2**31)
