"""Sampling that evens out the classes."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from mmengine.dataset import DefaultSampler
from mmpretrain.registry import DATA_SAMPLERS


@DATA_SAMPLERS.register_module()
class ClassBalancedSampler(DefaultSampler):
    """Draws an epoch's samples with replacement. The draw depends only on the seed, the epoch and the rank.

    Args:
        dataset: A dataset with `get_gt_labels`.
        balance: 0 draws every sample equally often, and 1 every class.
        tower_balance: The same among the towers within each class. Above 0, `dataset` must have `list_towers`.
        **sampler: `DefaultSampler`'s arguments.
    """

    def __init__(self, dataset: Any, *, balance: float = 0.75, tower_balance: float = 0.0, **sampler: Any) -> None:
        super().__init__(dataset, **sampler)
        for name, value in dict(balance=balance, tower_balance=tower_balance).items():
            if not 0 <= value <= 1:
                raise ValueError(f"{name} must be in [0, 1], got {value}.")
        labels = np.asarray(dataset.get_gt_labels())
        weights = np.ones(len(labels))
        if tower_balance:
            keys = list(zip(labels.tolist(), dataset.list_towers(), strict=True))
            counts = Counter(keys)
            weights = np.array([counts[key] for key in keys]) ** -float(tower_balance)
        weights *= np.bincount(labels)[labels] ** (1.0 - balance) / np.bincount(labels, weights)[labels]
        self.probabilities = weights / weights.sum()

    def __iter__(self) -> Iterator[int]:
        rng = np.random.default_rng([self.seed, self.epoch, self.rank])
        return iter(rng.choice(len(self.probabilities), len(self), p=self.probabilities).tolist())
