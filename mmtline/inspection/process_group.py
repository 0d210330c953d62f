"""The processes that torchrun started for one inspection."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from mmtline.inspection.options import InspectionOptions

Result = TypeVar("Result")


@dataclass(frozen=True)
class ProcessGroup:
    """This process's rank in the group. Without torchrun, the group is one process and torch is not imported.

    Attributes:
        rank: This process's index.
        size: The number of processes.
        gpu_index: The GPU of this rank, if it was assigned one.
    """

    rank: int = 0
    size: int = 1
    gpu_index: int | None = None

    @classmethod
    def join(cls, options: InspectionOptions) -> "ProcessGroup":
        """Join the group, and take the local rank's GPU unless `options` name another device or a CPU runtime."""
        if int(os.environ.get("WORLD_SIZE", "1")) == 1:
            return cls()
        import torch

        from mmtline.utils.distributed import join_gloo_group

        gpu_index = None
        if options.device in (None, "cuda") and options.runtime in (None, "torch") and torch.cuda.is_available():
            gpu_index = int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()
        join_gloo_group()
        group = cls(torch.distributed.get_rank(), torch.distributed.get_world_size(), gpu_index)
        group.select_gpu()
        return group

    def assign_device(self, options: InspectionOptions) -> InspectionOptions:
        """Return `options` with this rank's GPU as the device, if it has one."""
        return options if self.gpu_index is None else replace(options, device=f"cuda:{self.gpu_index}")

    def select_gpu(self) -> None:
        """Make this rank's GPU the calling thread's current device. CUDA keeps one for each thread."""
        if self.gpu_index is not None:
            import torch

            torch.cuda.set_device(self.gpu_index)

    def run_on_rank_zero(self, function: Callable[[], Result]) -> Result:
        """Wait for all ranks, call `function` on rank 0, and return its result on every rank."""
        if self.size == 1:
            return function()
        from torch import distributed

        distributed.barrier()
        results: list[Any] = [function() if self.rank == 0 else None]
        distributed.broadcast_object_list(results)
        distributed.barrier()
        return results[0]
