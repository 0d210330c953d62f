"""Reducing the samples of one photo to one sample."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from mmtline.data_tools.importers.declared_splits import merge_splits
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.samples import Label, Sample
from mmtline.structures.bolt_roles import BoltNames, normalize_class_name
from mmtline.utils.files import compute_sha256


class ContentIndex:
    """Finds samples by the bytes of their file. Only files of a queried size are read."""

    def __init__(self, samples: Iterable[Sample] = ()) -> None:
        self._unhashed: dict[int, list[Sample]] = defaultdict(list)
        self._by_sha256: dict[str, list[Sample]] = defaultdict(list)
        for sample in samples:
            self.add_sample(sample)

    def add_sample(self, sample: Sample) -> None:
        """Make `sample` available to `find_identical`."""
        self._unhashed[sample.path.stat().st_size].append(sample)

    def find_identical(self, path: Path) -> list[Sample]:
        """Return the samples whose file has the same content as `path`."""
        size = path.stat().st_size
        if size not in self._unhashed:
            return []
        while self._unhashed[size]:
            sample = self._unhashed[size].pop(0)
            self._by_sha256[compute_sha256(sample.path)].append(sample)
        return self._by_sha256.get(compute_sha256(path), [])


def pool_samples(samples: Sequence[Sample], log: ImportLog) -> list[Sample]:
    """Merge the samples that have the same file: the result has all their labels."""
    first_by_path: dict[Path, Sample] = {}
    for sample in samples:
        first = first_by_path.setdefault(sample.path.absolute(), sample)
        if first is sample:
            continue
        known_labels = set(map(_get_label_key, first.labels))
        new_labels = [label for label in sample.labels if _get_label_key(label) not in known_labels]
        if new_labels:
            log.add(Event.POOLED_LABELS, sample.name)
        first.labels += new_labels
        first.split = merge_splits(sample.name, first.split, sample.split, log)
    return list(first_by_path.values())


def apply_later_sources(
    samples: Sequence[Sample], supercategories: Sequence[Mapping[str, str]], log: ImportLog
) -> list[Sample]:
    """Treat a copy of a photo in a later source as a correction, which keeps the earlier name and split.

    Args:
        samples: In the order of their sources.
        supercategories: For each source, the classes that it declares.
        log: Receives each replacement.

    Returns:
        The samples without such copies. A correction replaces the labels of the classes that its source has, and all
        bolt states count as one class.
    """
    all_supercategories = {name: parent for categories in supercategories for name, parent in categories.items()}

    def get_class_key(name: str) -> str:
        return normalize_class_name(BoltNames().get_detector_class(name, all_supercategories.get(name, "")))

    index = ContentIndex()
    remaining_samples = []
    for source_index, categories in enumerate(supercategories):
        source_samples = [sample for sample in samples if sample.source_index == source_index]
        names = {*categories, *(label.name for sample in source_samples for label in sample.labels)}
        replaced_classes = set(map(get_class_key, names))
        new_samples = []
        for sample in source_samples:
            copies = [
                copy for copy in index.find_identical(sample.path) if bool(copy.crop_class) == bool(sample.crop_class)
            ]
            if not copies:
                new_samples.append(sample)
            for copy in copies:
                kept_labels = [label for label in copy.labels if get_class_key(label.name) not in replaced_classes]
                replace_labels(copy, kept_labels + sample.labels, log)
                if copy.crop_class != sample.crop_class:
                    log.add(Event.REPLACED_LABELS, f"{copy.name}: {copy.crop_class} to {sample.crop_class}")
                    copy.crop_class = sample.crop_class
                copy.split = merge_splits(copy.name, copy.split, sample.split, log)
        for sample in new_samples:
            index.add_sample(sample)
        remaining_samples += new_samples
    return remaining_samples


def replace_labels(sample: Sample, labels: list[Label], log: ImportLog) -> None:
    """Give `sample` new labels, and log it if they differ."""
    old_keys = set(map(_get_label_key, sample.labels))
    new_keys = set(map(_get_label_key, labels))
    if old_keys != new_keys:
        counts = f"{len(old_keys - new_keys)} boxes removed, {len(new_keys - old_keys)} added"
        log.add(Event.REPLACED_LABELS, f"{sample.name}: {counts}")
        sample.labels = labels


def _get_label_key(label: Label) -> tuple:
    return label.name, label.box, label.is_crowd
