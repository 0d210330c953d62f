"""The uniform and inverse samplers (the bolt paper's section 2.2)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from mmengine.dataset import DefaultSampler
from mmpretrain.registry import DATA_SAMPLERS


def compute_inverse_class_ratios(counts: np.ndarray, max_repeats: float) -> np.ndarray:
    """Return class ratios proportional to 1 / count, capped so that no image recurs over `max_repeats` times."""
    weights = np.divide(1, counts, out=np.zeros(len(counts)), where=counts > 0)
    limits = counts * max_repeats / counts.sum()
    capped = np.zeros(len(counts), bool)
    while True:
        ratios = np.where(capped, limits, weights * (1 - limits[capped].sum()) / weights[~capped].sum())
        exceeds_limit = ratios > limits * (1 + 1e-9)
        if not exceeds_limit.any():
            return ratios
        capped |= exceeds_limit


@DATA_SAMPLERS.register_module()
class DualSampler(DefaultSampler):
    """Yields (uniform, inverse) index pairs for `DualDataset`.

    The uniform stream is `DefaultSampler`'s: each sample once an epoch. The inverse stream draws a class with
    probability in proportion to 1 / count, then one of its images. Both depend only on seed, epoch and rank.

    Args:
        dataset: A dataset with `get_gt_labels`.
        max_repeats: How often an image may recur in an epoch. Without this bound, four lost pins would fill
            97% of the inverse stream. The paper's rarest class recurs 6.7 times, so its ratios are unchanged.
        **sampler: `DefaultSampler`'s arguments.
    """

    def __init__(self, dataset: Any, *, max_repeats: float = 10, **sampler: Any) -> None:
        super().__init__(dataset, **sampler)
        if max_repeats < 1:
            raise ValueError(f"max_repeats must be at least 1, got {max_repeats}.")
        labels = np.asarray(dataset.get_gt_labels())
        counts = np.bincount(labels)
        self.inverse_probabilities = compute_inverse_class_ratios(counts, max_repeats)[labels] / counts[labels]

    def __iter__(self) -> Iterator[tuple[int, int]]:
        rng = np.random.default_rng([self.seed, self.epoch, self.rank])
        inverse = rng.choice(len(self.inverse_probabilities), len(self), p=self.inverse_probabilities)
        return zip(super().__iter__(), inverse.tolist(), strict=True)
