"""Mixed-precision training on CPUs, which mmengine's `AmpOptimWrapper` does not support."""

from collections.abc import Iterator
from contextlib import contextmanager

from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from torch import nn

from mmtline.utils.precision import cpu_bfloat16


@OPTIM_WRAPPERS.register_module()
class CpuAmpOptimWrapper(OptimWrapper):
    """Trains in bfloat16 on CPUs that have it, and in float32 elsewhere. The arguments are `OptimWrapper`'s.

    bfloat16 has float32's range, so the loss needs no scaling.
    """

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), cpu_bfloat16(model):
            yield
