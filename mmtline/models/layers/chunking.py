"""Chunking of computations over all pairs of boxes and locations, which bounds their memory."""

from torch import Tensor

# The size of a (boxes, locations) temporary. A CPU is fastest while it stays in the cache, a GPU with few kernels.
_CPU_CHUNK_ELEMENTS = 1 << 20
_GPU_CHUNK_ELEMENTS = 1 << 24


def split_box_indices(boxes: Tensor, elements_per_box: int) -> list[slice]:
    """Return slices of `boxes` such that a temporary with `elements_per_box` for each box has a bounded size."""
    max_elements = _CPU_CHUNK_ELEMENTS if boxes.device.type == "cpu" else _GPU_CHUNK_ELEMENTS
    step = max(max_elements // max(elements_per_box, 1), 1)
    return [slice(start, start + step) for start in range(0, len(boxes), step)]
