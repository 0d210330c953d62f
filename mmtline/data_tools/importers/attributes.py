"""What a label's attributes mean: a score, an ignore flag, or a state that belongs in the class name."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from mmtline.data_tools.coco import parse_flag
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.samples import Label, LabelRecord, Sample, parse_number
from mmtline.data_tools.importers.source import Source
from mmtline.structures.bolt_roles import BOLT, BoltNames, normalize_class_name
from mmtline.utils.errors import MmtlineError

# Ultralytics saves only predictions with at least this confidence, so its files are already thresholded.
YOLO_DEFAULT_THRESHOLD = 0.25

_SCORE_NAMES = ("score", "confidence", "conf")
_IGNORE_NAMES = ("difficult", "ignore", "ignored", "iscrowd", "is_crowd")
_BOOKKEEPING_NAMES = ("track_id", "keyframe", "z_order", "username")
_UNSET_VALUES = ("", "false", "unspecified", "__undefined__")
_FLAG_NAMES = ("occluded", "truncated")  # tools write 0 on every box


def _get_score(label: Label) -> tuple[str, float] | None:
    """Return the name and value of the attribute that is a confidence in [0, 1]."""
    for name, text in label.attributes.items():
        if name.lower() in _SCORE_NAMES:
            try:
                score = parse_number(text)
            except ValueError:
                continue
            if 0 <= score <= 1:
                return name, score
    return None


def check_scores(source: Source, records: Sequence[LabelRecord], min_score: float | None, *, is_yolo: bool) -> None:
    """Raise if `records` are a model's unfiltered predictions and `min_score` is None; log them otherwise."""
    scores = [
        (score[1], reference.label_file)
        for reference, annotation in records
        for score in filter(None, map(_get_score, annotation.labels))
        if score[1] < 1
    ]
    if not scores:
        return
    lowest_score, file = min(scores)
    if min_score is None and not (is_yolo and lowest_score >= YOLO_DEFAULT_THRESHOLD):
        raise MmtlineError(
            f"{source.root / file} holds predictions, with scores as low as {lowest_score:g}. "
            "Pass --min-score to import those at or above a threshold as labels."
        )
    kept_count = sum(score >= (min_score or 0) for score, _ in scores)
    source.log.add(Event.PREDICTION_AS_LABEL, f"{kept_count} boxes with scores in {source.path}")


def resolve_attributes(
    samples: Sequence[Sample],
    supercategories: dict[str, str],
    class_attributes: Sequence[str],
    min_score: float | None,
    log: ImportLog,
) -> None:
    """Apply the attributes of all labels, and log those that have no effect.

    Args:
        samples: Their labels are replaced by ones without attributes.
        supercategories: Receives each new class that derives from a bolt class.
        class_attributes: The names of the attributes whose value becomes part of the class name.
        min_score: Labels with a lower score are removed.
        log: Receives each change.
    """
    selected_names = [normalize_class_name(name) for name in class_attributes]
    found_names = {name for sample in samples for label in sample.labels for name in label.attributes}
    unknown_names = set(selected_names) - set(map(normalize_class_name, found_names))
    if unknown_names:
        raise MmtlineError(f"--attribute names {sorted(unknown_names)}, but the labels have {sorted(found_names)}.")
    dropped_values: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    class_changes: Counter[tuple[str, str]] = Counter()
    for sample in samples:
        labels = []
        for label in sample.labels:
            score_name, score = _get_score(label) or ("", math.inf)
            if score < (min_score or 0):
                log.add(Event.LOW_SCORE, f"{label.name} {score:g} on {sample.name}")
                continue
            states = {}
            is_flagged = False
            for name, value in label.attributes.items():
                key = normalize_class_name(name)
                if key in selected_names:
                    states[key] = value
                elif key in _IGNORE_NAMES:
                    is_flagged |= parse_flag(value)
                elif name != score_name and _is_informative(key, value):
                    dropped_values[label.name, name][value] += 1
            if is_flagged:
                log.add(Event.FLAGGED_AS_CROWD, f"{label.name} on {sample.name}")
            class_name = _create_class_name(label.name, {key: states[key] for key in selected_names if key in states})
            class_changes[label.name, class_name] += 1
            labels.append(replace(label, name=class_name, is_crowd=label.is_crowd or is_flagged, attributes={}))
        sample.labels = labels

    for (class_name, name), counts in dropped_values.items():
        values = ", ".join(f"{value} ({count} labels)" for value, count in counts.most_common(5))
        log.add(Event.DROPPED_ATTRIBUTE, f"{class_name}: {name}={values}{', ...' if len(counts) > 5 else ''}")
    for (old_name, new_name), count in class_changes.items():
        if old_name != new_name:
            log.add(Event.ATTRIBUTE_AS_CLASS, f"{old_name!r} to {new_name!r} ({count} labels)")
            if BoltNames().is_bolt(old_name, supercategories.get(old_name, "")):
                supercategories[new_name] = BOLT


def _is_informative(name: str, value: str) -> bool:
    if name in _BOOKKEEPING_NAMES or (name in _FLAG_NAMES and not parse_flag(value)):
        return False
    # An unset checkbox may be the defect, as in has_pin=false.
    return value.lower() not in _UNSET_VALUES or value.lower() == "false"


def _create_class_name(name: str, states: Mapping[str, str]) -> str:
    """Return CLASS_ATTRIBUTE_VALUE, or a shorter form if that is a known bolt state. A checkbox has no VALUE."""
    for attribute, value in states.items():
        if value.lower() in _UNSET_VALUES:
            continue
        is_checkbox = value.lower() == "true"
        suffix = attribute if is_checkbox else value
        short_names = (short for short in (suffix, f"{name}_{suffix}") if BoltNames().get_role(short))
        name = next(short_names, f"{name}_{attribute}" if is_checkbox else f"{name}_{attribute}_{value}")
    return name
