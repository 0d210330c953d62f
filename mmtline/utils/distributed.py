"""Process groups on CPUs. mmengine's launcher requires a GPU."""

import atexit
from datetime import timedelta

from torch import distributed


def join_gloo_group() -> None:
    """Join torchrun's process group, once. End the work with a barrier, or a rank may abort on exit."""
    if not distributed.is_initialized():
        distributed.init_process_group("gloo", timeout=timedelta(days=1))  # CPU ranks can wait hours for rank 0
        atexit.register(lambda: distributed.destroy_process_group() if distributed.is_initialized() else None)
