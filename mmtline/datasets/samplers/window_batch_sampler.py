"""The batch sampler of `WindowDataset`."""

from collections.abc import Iterator

from mmdet.registry import DATA_SAMPLERS
from mmengine.dataset import DefaultSampler
from torch.utils.data import BatchSampler

from mmtline.datasets.window_dataset import WindowDataset, WindowKey


@DATA_SAMPLERS.register_module()
class WindowBatchSampler:
    """Yields batches of `WindowKey`, or of integer indices if the `WindowDataset` is inside a dataset wrapper.

    Args:
        sampler: Provides the seed, the epoch, the rank and the number of samples per rank.
        batch_size: Windows per step and rank.
    """

    def __init__(self, sampler: DefaultSampler, batch_size: int) -> None:
        self.sampler = sampler
        self.batch_size = batch_size

    def __len__(self) -> int:
        return max(len(self.sampler) // self.batch_size, 1)

    def __iter__(self) -> Iterator[list]:
        sampler = self.sampler
        if not isinstance(sampler.dataset, WindowDataset):
            yield from BatchSampler(sampler, self.batch_size, drop_last=len(sampler) >= self.batch_size)
            return
        for step in range(len(self)):
            key = WindowKey(sampler.seed, sampler.epoch, sampler.rank, len(self), self.batch_size, step, 0)
            yield [key._replace(index_in_batch=index) for index in range(self.batch_size)]
