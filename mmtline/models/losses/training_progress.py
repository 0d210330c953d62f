"""The training progress, for losses that change with it."""

from mmengine.logging import MessageHub


def get_training_progress() -> float:
    """Return T / T_max, with T counted from zero; by iterations under an iteration-based loop."""
    info = MessageHub.get_current_instance().runtime_info
    if info.get("max_epochs", 0) > 1:
        return info["epoch"] / info["max_epochs"]
    if "max_iters" not in info:
        raise RuntimeError("This loss depends on the training progress, so it must run under an mmengine Runner.")
    return info["iter"] / info["max_iters"]
