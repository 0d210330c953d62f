"""Giving each sample a split. Declared splits are kept, except that copies of one picture never span two."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from mmtline.data_tools.duplicates import find_duplicate_pairs, is_same_picture
from mmtline.data_tools.importers.layout import TRAINVAL, select_split
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.samples import Sample
from mmtline.data_tools.splitting import SPLIT_RATIOS, partition_units

_TRAIN_VAL_RATIOS = dict(train=7 / 8, val=1 / 8)


def assign_splits(samples: Sequence[Sample], descriptors: Sequence[np.ndarray], seed: int, log: ImportLog) -> None:
    """Set each sample's `split` to train, val or test.

    Args:
        samples: All photos, or all crops.
        descriptors: The result of `compute_image_descriptor` for each sample.
        seed: Determines the assignment of samples that have no declared split.
        log: Receives each declared split that changes.
    """
    for sample in samples:
        if sample.split == TRAINVAL:
            sample.split = "train"
    declared_splits = [sample.split for sample in samples]
    similar_pairs = find_duplicate_pairs(descriptors)
    related = DisjointSet(range(len(samples)))
    for pair in similar_pairs:
        related.merge(*pair)
    _merge_equal_keys(related, {index: sample.origin for index, sample in enumerate(samples)})

    if {"val", "test"}.isdisjoint(declared_splits):
        _partition_samples(samples, range(len(samples)), related, SPLIT_RATIOS, seed, log)
    else:
        _move_copies(samples, similar_pairs, related, log)
        declared_splits = [sample.split for sample in samples]
        for sample in samples:
            if sample.split is None:
                log.add(Event.UNDECLARED_SPLIT, sample.name)
                sample.split = "train"
        if "val" not in declared_splits:
            train_indices = [index for index, sample in enumerate(samples) if sample.split == "train"]
            _partition_samples(samples, train_indices, related, _TRAIN_VAL_RATIOS, seed, log)
    for sample, declared_split in zip(samples, declared_splits, strict=True):
        if declared_split not in (None, sample.split):
            log.add(Event.MOVED_TO_VAL if sample.split == "val" else Event.MOVED_TO_TEST, sample.name)


def _merge_equal_keys(sets: DisjointSet, keys: Mapping[int, str]) -> None:
    """Merge the sets of all indices that have the same non-empty key."""
    first_index_by_key: dict[str, int] = {}
    for index, key in keys.items():
        if key:
            sets.merge(first_index_by_key.setdefault(key, index), index)


def _move_copies(
    samples: Sequence[Sample], similar_pairs: Sequence[tuple[int, int]], related: DisjointSet, log: ImportLog
) -> None:
    """Move the copies of each picture to one split: towards test, so that the test split is never emptied."""
    mixed_sets = [indices for indices in related.subsets() if len({samples[index].split for index in indices}) > 1]
    mixed_indices = sorted(set().union(*mixed_sets))
    copies = DisjointSet(mixed_indices)
    for first, second in similar_pairs:
        is_undecided = first in copies and not copies.connected(first, second)
        if is_undecided and is_same_picture(samples[first].path, samples[second].path):
            copies.merge(first, second)
    for indices in copies.subsets():
        split = select_split(*(samples[index].split for index in indices))
        for sample in (samples[index] for index in sorted(indices)):
            if sample.split != split and (sample.split or split != "train"):
                log.add(Event.MOVED_COPY, f"{sample.name}: {sample.split or 'train'} to {split}")
            sample.split = split
    for indices in mixed_sets:
        examples = {samples[index].split or "train": samples[index].name for index in sorted(indices)}
        if len(examples) > 1:
            log.add(Event.SIMILAR_PHOTOS, ", ".join(f"{name} in {split}" for split, name in examples.items()))


def _partition_samples(
    samples: Sequence[Sample],
    indices: Sequence[int],
    related: DisjointSet,
    ratios: Mapping[str, float],
    seed: int,
    log: ImportLog,
) -> None:
    """Assign the samples at `indices` to splits. Related samples stay together, as do groups if there are enough."""
    groups = {index: samples[index].group for index in indices}
    if len(set(groups.values())) >= len(ratios):
        _merge_equal_keys(related, groups)
    elif not all(samples[index].crop_class for index in indices):
        log.add(Event.INDEPENDENT_PHOTOS, "too few towers or directories to split by; scores may be too high")
    units = defaultdict(list)
    for index in indices:
        units[related[index]].append(samples[index])
    class_counts = [Counter(name for sample in unit for name in sample.class_names) for unit in units.values()]
    splits = partition_units(list(map(len, units.values())), class_counts, ratios, seed)
    for unit, split in zip(units.values(), splits, strict=True):
        for sample in unit:
            sample.split = split
