"""Renaming, merging and dropping classes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mmtline.data_tools.export_manifest import CROWD_SUFFIX
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.samples import Label, Sample
from mmtline.structures.bolt_roles import normalize_class_name
from mmtline.utils.errors import MmtlineError

_BACKGROUND_CLASSES = ("_background_", "__background__")  # placeholders of LabelMe and VOC tools


def resolve_crowd_classes(samples: Sequence[Sample], log: ImportLog) -> None:
    """Convert each label named `CLASS__ignore__` to a crowd region of CLASS.

    LabelMe's bare `__ignore__` has no class, so it gets the most frequent one.
    """
    counts = Counter(label.name for sample in samples for label in sample.labels)
    default_name = next((name for name, _ in counts.most_common() if not name.endswith(CROWD_SUFFIX)), CROWD_SUFFIX)
    for sample in samples:
        for index, label in enumerate(sample.labels):
            if label.name.endswith(CROWD_SUFFIX):
                log.add(Event.FLAGGED_AS_CROWD, f"{label.name} on {sample.name}")
                name = label.name.removesuffix(CROWD_SUFFIX) or default_name
                sample.labels[index] = replace(label, name=name, is_crowd=True)


def create_class_map(samples: Sequence[Sample], rename: Mapping[str, str], log: ImportLog) -> dict[str, str]:
    """Return the new name of each class, or "" to drop it.

    Spellings that differ only in case or spacing are merged into the most frequent one, and then `rename` is applied.
    """
    counts = Counter(label.name for sample in samples for label in sample.labels)
    counts.update(sample.crop_class for sample in samples if sample.crop_class)
    spellings = defaultdict(list)
    for name, _ in counts.most_common():
        spellings[normalize_class_name(name)].append(name)
    unknown_names = [name for name in rename if normalize_class_name(name) not in spellings]
    if unknown_names:
        raise MmtlineError(f"--rename names {unknown_names}, but the labels have only {sorted(counts)}.")
    requested_names = {normalize_class_name(old_name): new_name for old_name, new_name in rename.items()}
    class_map = {}
    for normalized_name, names in spellings.items():
        default_name = "" if names[0] in _BACKGROUND_CLASSES else names[0].strip()
        new_name = requested_names.get(normalized_name, default_name)
        for name in names:
            class_map[name] = new_name
            if not new_name:
                log.add(Event.DROPPED_CLASS, f"{name!r} ({counts[name]} labels)")
            elif new_name != name:
                log.add(Event.RENAMED_CLASS, f"{name!r} to {new_name!r} ({counts[name]} labels)")
    return class_map


def apply_class_map(samples: Sequence[Sample], class_map: Mapping[str, str], log: ImportLog) -> list[Sample]:
    """Rename the classes of `samples` in place and remove repeated boxes. Return the samples that remain."""
    remaining_samples = []
    for sample in samples:
        unique_labels: dict[tuple, Label] = {}
        for label in sample.labels:
            key = (class_map[label.name], label.box, label.is_crowd)
            if key in unique_labels:
                log.add(Event.DUPLICATE_BOX, f"{label.name} {list(label.box)} on {sample.name}")
            elif class_map[label.name]:
                unique_labels[key] = replace(label, name=class_map[label.name])
        has_unnamed_object = any(not label.name.strip() and not class_map[label.name] for label in sample.labels)
        sample.labels = list(unique_labels.values())
        if sample.crop_class:
            sample.crop_class = class_map[sample.crop_class]
        if has_unnamed_object:
            log.add(Event.UNREAD_LABELS, sample.name)
        elif sample.crop_class != "":
            remaining_samples.append(sample)
    return remaining_samples
