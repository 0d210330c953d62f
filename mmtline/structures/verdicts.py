"""The verdicts file, and the rules that merge verdicts and attach them to boxes.

A file identifies photos by SHA-256 and objects by their boxes, so it stays valid for another run or model. Merging is
a set union: a verdict loses its effect only if it was undone, or if a reviewer who saw it replaced it.
report/page/verdicts.js implements the same rules, and tests/report/verdict_cases.json holds the cases of both.
"""

import math
import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mmtline.structures import box_ops
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_json

FORMAT = "mmtline-verdicts"
VERSION = 2
KINDS = ("confirmed", "relabelled", "added", "rejected", "removed", "cleared")
LABELLING = KINDS[:3]  # the kinds whose label states what the object is
SEVERITIES = ("critical", "major", "minor")
# `duplicate` is an earlier defect that was confirmed again in the current flight.
FOLLOW_UP_STATES = ("open", "duplicate", "repaired")
MIN_MATCH_IOU = 0.5
# At this IoU a verdict matches a box even if only one of the two is a bolt.
SAME_BOX_IOU = 0.999

Box = tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One statement of a reviewer.

    Attributes:
        id: Unique among all files.
        time: Milliseconds since 1970.
        reviewer: The reviewer's name, or "" if unknown.
        replaces: The ids of the entries that the reviewer saw and overruled.
        undo_count: How often it was undone or redone. While that is odd, the entry has no effect.
    """

    id: str
    time: float
    reviewer: str = ""
    replaces: tuple[str, ...] = ()
    undo_count: int = 0


@dataclass(frozen=True, kw_only=True)
class Verdict(Entry):
    """A statement about one object.

    Attributes:
        box: x1, y1, x2, y2, after any correction by the reviewer.
        anchor: The box that the object had before any correction.
        verdict: One of `KINDS`.
        label: A bolt state or a detector class.
        defect: Verdicts with the same non-empty value describe one defect.
        severity: One of `SEVERITIES`, or "".
        position: Where the object is on the tower, such as its phase and side.
        note: Free text for the crew.
    """

    box: Box
    anchor: Box
    verdict: str
    label: str
    defect: str = ""
    severity: str = ""
    position: str = ""
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class FollowUp(Entry):
    """The `state`, one of `FOLLOW_UP_STATES`, of the defect of an earlier flight whose key is `defect`."""

    defect: str
    state: str


EntryT = TypeVar("EntryT", bound=Entry)


class Resolution(NamedTuple):
    """The outcome of the active verdicts on one object.

    Attributes:
        verdict: The verdict in effect; None if there is none or the object is disputed.
        is_disputed: Whether one verdict calls the object a defect and another does not.
    """

    verdict: Verdict | None
    is_disputed: bool


class ReviewedObject(NamedTuple):
    """An object's box and label after its verdicts. `verdict` and `is_disputed` are as in `Resolution`."""

    box: Box
    label: str
    verdict: Verdict | None
    is_disputed: bool


@dataclass
class PhotoReview:
    """All that reviewers said about one photo.

    Attributes:
        verdicts: By id, replaced and undone ones included.
        reviewed: Whether a reviewer checked every box.
        accepted: The boxes and labels that the models showed at that time.
    """

    file_name: str
    sha256: str
    path: Path
    tower: str
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    reviewed: bool = False
    reviewed_time: float = 0
    accepted: list[tuple[Box, str]] = field(default_factory=list)


@dataclass
class Review:
    """The union of verdicts files. `photos` is keyed by SHA-256, and `follow_ups` by id."""

    photos: dict[str, PhotoReview] = field(default_factory=dict)
    bolt_labels: set[str] = field(default_factory=set)
    defect_labels: set[str] = field(default_factory=set)
    follow_ups: dict[str, FollowUp] = field(default_factory=dict)

    def resolve_objects(self, photo: PhotoReview) -> list[ReviewedObject]:
        """Return each object of `photo` once: its accepted boxes, then the objects that only verdicts name."""
        groups = attach_verdicts(photo.accepted, photo.verdicts.values(), self.bolt_labels)
        objects = []
        for index, group in enumerate(groups):
            verdict, is_disputed = resolve_verdicts(group, self.defect_labels)
            if verdict is not None:
                objects.append(ReviewedObject(verdict.box, verdict.label, verdict, False))
            elif index < len(photo.accepted):
                objects.append(ReviewedObject(*photo.accepted[index], None, is_disputed))
            elif is_disputed:
                objects.append(ReviewedObject(group[0].box, group[0].label, None, True))
        return objects


def select_active(entries: Iterable[EntryT]) -> list[EntryT]:
    """Return the entries that are neither undone nor replaced, oldest first."""
    valid = [entry for entry in entries if entry.undo_count % 2 == 0]
    replaced_ids = {entry_id for entry in valid for entry_id in entry.replaces}
    return sorted((entry for entry in valid if entry.id not in replaced_ids), key=lambda entry: (entry.time, entry.id))


def attach_verdicts(
    objects: Sequence[tuple[Box, str]], verdicts: Iterable[Verdict], bolt_labels: Collection[str]
) -> list[list[Verdict]]:
    """Assign each active verdict to the object that it overlaps most.

    Args:
        objects: The box and label of each object in a photo.
        verdicts: All verdicts on that photo.
        bolt_labels: The labels that mean a bolt. A verdict on a bolt does not move to a fitting, nor the reverse.

    Returns:
        The verdicts of each object, oldest first. Further lists follow, one for each object that only verdicts name.
    """
    # A `cleared` verdict that replaces others has no further meaning.
    active = [verdict for verdict in select_active(verdicts) if verdict.verdict != "cleared" or not verdict.replaces]
    groups: list[list[Verdict]] = [[] for _ in objects]
    boxes = np.array([box for box, _ in objects], float).reshape(-1, 4)
    is_bolt = np.array([label in bolt_labels for _, label in objects], bool)
    for verdict in active:
        is_on_bolt = verdict.label in bolt_labels
        ious = box_ops.compute_ious(np.array([verdict.anchor, verdict.box]), boxes)
        ious[(is_bolt != is_on_bolt) & (ious < SAME_BOX_IOU)] = 0
        # The anchor has priority: a corrected box may overlap a neighbour more than its own object.
        matches = [row for row in ious if row.max(initial=0) >= MIN_MATCH_IOU]
        if matches:
            groups[matches[0].argmax()].append(verdict)
        else:
            groups.append([verdict])
            boxes = np.vstack([boxes, verdict.anchor])
            is_bolt = np.append(is_bolt, is_on_bolt)
    return groups


def resolve_verdicts(verdicts: Sequence[Verdict], defect_labels: Collection[str]) -> Resolution:
    """Reduce the active verdicts on one object, oldest first, to the one in effect.

    The latest decides, unless they disagree on whether the object is a defect. The result keeps the highest severity
    and the positions and notes of all.
    """
    if not verdicts:
        return Resolution(None, False)
    opinions = {
        verdict.verdict == "confirmed" or (verdict.verdict in LABELLING and verdict.label in defect_labels)
        for verdict in verdicts
    }
    if len(opinions) > 1 or verdicts[-1].verdict == "cleared":
        return Resolution(None, len(opinions) > 1)
    defect = next((verdict.defect for verdict in reversed(verdicts) if verdict.defect), "")
    severity, position, note = combine_details(verdicts)
    return Resolution(replace(verdicts[-1], defect=defect, severity=severity, position=position, note=note), False)


def resolve_follow_ups(follow_ups: Iterable[FollowUp]) -> dict[str, str]:
    """Return the state of each earlier defect that has one. If reviewers disagree, the defect is open."""
    states: dict[str, str] = {}
    for entry in select_active(follow_ups):
        states[entry.defect] = entry.state if states.get(entry.defect, entry.state) == entry.state else "open"
    return states


def combine_details(verdicts: Sequence[Verdict]) -> tuple[str, str, str]:
    """Return the highest severity of `verdicts`, their distinct positions and their distinct notes."""
    severities = {verdict.severity for verdict in verdicts}
    return (
        next((severity for severity in SEVERITIES if severity in severities), ""),
        "; ".join(dict.fromkeys(verdict.position for verdict in verdicts if verdict.position)),
        "; ".join(dict.fromkeys(verdict.note for verdict in verdicts if verdict.note)),
    )


def is_verdicts_file(content: Any) -> bool:
    """Return whether parsed JSON declares itself a verdicts file."""
    return isinstance(content, dict) and content.get("format") == FORMAT


def read_verdicts(paths: Sequence[Path]) -> Review:
    """Read and merge verdicts files of any version up to `VERSION`.

    Raises:
        MmtlineError: If a file is not a verdicts file, is damaged, or has a later version.
    """
    review = Review()
    for path in paths:
        content = read_json(path)
        if not is_verdicts_file(content):
            raise MmtlineError(f"{path} is not a verdicts file. Make one with the report's Save verdicts button.")
        if content.get("version") not in range(1, VERSION + 1):
            raise MmtlineError(
                f"{path} has version {content.get('version')!r}; this mmtline reads 1 to {VERSION}. Upgrade mmtline."
            )
        try:
            _merge_file(review, _migrate_version_1(content) if content["version"] == 1 else content)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise MmtlineError(f"{path} is damaged ({error!r}). Save the verdicts from the report again.") from error
    return review


def _migrate_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Derive each id from the verdict's content, so that two files that repeat a verdict agree on it."""
    for photo in content["photos"]:
        for verdict in photo["verdicts"]:
            numbers = [_parse_time(verdict["time"]), *_parse_box(verdict["box"])]
            verdict["id"] = "-".join(["v1", verdict["verdict"], *(str(math.floor(number)) for number in numbers)])
    defect_labels = [label for label in content["bolt_labels"] if BoltNames().get_role(label) == "lost"]
    return content | dict(defect_labels=defect_labels, follow_ups=[])


def _merge_file(review: Review, content: dict[str, Any]) -> None:
    review.bolt_labels.update(_parse_texts(content["bolt_labels"]))
    review.defect_labels.update(_parse_texts(content["defect_labels"]))
    for values in content["photos"]:
        file_name, sha256 = _parse_text(values["file_name"]), _parse_text(values["sha256"])
        path = Path(content["photos_root"], file_name)
        photo = review.photos.setdefault(sha256, PhotoReview(file_name, sha256, path, str(values["tower"])))
        _merge_entries(photo.verdicts, map(_parse_verdict, values["verdicts"]))
        accepted = [(_parse_box(entry["box"]), _parse_text(entry["label"])) for entry in values["accepted"]]
        reviewed_time = _parse_time(values["reviewed_time"])
        if (reviewed_time, bool(values["reviewed"])) > (photo.reviewed_time, photo.reviewed):
            photo.reviewed = bool(values["reviewed"])
            photo.reviewed_time = reviewed_time
            photo.accepted = accepted
    _merge_entries(review.follow_ups, map(_parse_follow_up, content["follow_ups"]))


def _merge_entries(known: dict[str, EntryT], entries: Iterable[EntryT]) -> None:
    for entry in entries:
        first = known.get(entry.id, entry)
        undo_count = max(first.undo_count, entry.undo_count)
        known[entry.id] = replace(first, undo_count=undo_count, reviewer=first.reviewer or entry.reviewer)


def _parse_entry(values: dict[str, Any]) -> dict[str, Any]:
    return dict(
        id=_parse_text(values["id"]),
        time=_parse_time(values["time"]),
        reviewer=_parse_text(values.get("reviewer", "")),
        replaces=_parse_texts(values.get("replaces", [])),
        undo_count=operator.index(values.get("undo_count", 0)),
    )


def _parse_verdict(values: dict[str, Any]) -> Verdict:
    return Verdict(
        **_parse_entry(values),
        box=_parse_box(values["box"]),
        anchor=_parse_box(values.get("anchor", values["box"])),
        verdict=_parse_choice(values["verdict"], KINDS),
        label=_parse_text(values["label"]),
        defect=_parse_text(values.get("defect", "")),
        severity=_parse_choice(values.get("severity", ""), ("", *SEVERITIES)),
        position=_parse_text(values.get("position", "")),
        note=_parse_text(values.get("note", "")),
    )


def _parse_follow_up(values: dict[str, Any]) -> FollowUp:
    state = _parse_choice(values["state"], FOLLOW_UP_STATES)
    return FollowUp(**_parse_entry(values), defect=_parse_text(values["defect"]), state=state)


def _parse_text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, got {value!r}")
    return value


def _parse_texts(values: Any) -> tuple[str, ...]:
    if not isinstance(values, list):
        raise TypeError(f"expected a list of strings, got {values!r}")
    return tuple(map(_parse_text, values))


def _parse_choice(value: Any, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"expected one of {choices}, got {value!r}")
    return value


def _parse_time(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError(f"time must be finite, got {value!r}")
    return float(value)


def _parse_box(values: Any) -> Box:
    x1, y1, x2, y2 = values
    if not (all(map(math.isfinite, values)) and x2 > x1 and y2 > y1):
        raise ValueError(f"box must be finite and have an area, got {values}")
    return tuple(map(float, values))
