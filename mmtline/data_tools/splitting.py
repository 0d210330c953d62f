"""Stratified assignment of indivisible units, such as towers, to splits.

scikit-learn's StratifiedGroupKFold takes one class for each sample; a photo has objects of several.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

SPLIT_RATIOS = dict(train=0.7, val=0.1, test=0.2)

# Objects by class name, and samples under the key None.
_Counts = Counter[str | None]


def partition_units(
    sample_counts: Sequence[int], class_counts: Sequence[Counter[str]], ratios: Mapping[str, float], seed: int
) -> list[str]:
    """Assign units greedily, starting with those that hold the largest fraction of any class.

    Args:
        sample_counts: The number of samples of each unit.
        class_counts: The number of objects of each unit, by class.
        ratios: The target fraction of each split, including "train".
        seed: Breaks ties in the order of the units.

    Returns:
        The split of each unit. Every class occurs in train.
    """
    unit_counts: list[_Counts] = [Counter({None: sample_count}) for sample_count in sample_counts]
    totals: _Counts = Counter()
    for counts, unit_class_counts in zip(unit_counts, class_counts, strict=True):
        counts.update(unit_class_counts)
        totals.update(counts)
    order = np.random.default_rng(seed).permutation(len(unit_counts)).tolist()
    order.sort(key=lambda index: -max(count / totals[name] for name, count in unit_counts[index].items()))

    split_counts: dict[str, _Counts] = {split: Counter() for split in ratios}
    splits = [""] * len(order)
    for position, index in enumerate(order):
        counts = unit_counts[index]
        empty_splits = [split for split in ratios if not split_counts[split]]
        if any(not split_counts["train"][name] for name in counts):
            splits[index] = "train"
        elif len(empty_splits) >= len(order) - position:
            splits[index] = empty_splits[0]
        else:
            loads = {split: _compute_load(split_counts[split], counts, totals) / ratios[split] for split in ratios}
            splits[index] = min(loads, key=loads.__getitem__)
        split_counts[splits[index]].update(counts)
    return splits


def _compute_load(split_counts: _Counts, unit_counts: _Counts, totals: _Counts) -> float:
    """Return the fraction of the unit's classes that a split would hold, weighted by the unit's share of each."""
    return sum((split_counts[name] + count / 2) * count / totals[name] ** 2 for name, count in unit_counts.items())
