"""A flight's photos and objects, with the policy's statuses and the reviewers' verdicts applied."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmtline.inspection.records import AUXILIARY_FILES, NO_CLOSEUP, InspectionManifest, PhotoRecord, Record, SkippedFile
from mmtline.inspection.towers import TowerIndex
from mmtline.report.coverage import TowerCoverage, compute_coverage
from mmtline.report.evidence import list_model_warnings
from mmtline.report.policy import FINDING_STATUSES, STATUSES, Decisions, Policy
from mmtline.structures import box_ops
from mmtline.structures.detections import UNCLASSIFIED
from mmtline.structures.verdicts import LABELLING, Box, PhotoReview, Review, Verdict, attach_verdicts, resolve_verdicts

# A fitting is named only if it holds this fraction of the object and is at most this many times as long. The box of
# a larger fitting, such as a ring or an insulator string, is mostly background.
MIN_FITTING_OVERLAP = 0.9
MAX_FITTING_SIZE_RATIO = 8


@dataclass(slots=True)
class Item:
    """An object that the report shows.

    Attributes:
        model_box: The detection's box, or the anchor of the first verdict if no detection matches it.
        class_name: The detector's class.
        model_label: The classifier's state, or else `class_name`.
        model_status: The status before verdicts; `removed` if no detection matches.
        status: The status after verdicts.
        reason: A key of `REASON_TEXTS`, which explains `model_status`.
        detector_score: None if no detection matches.
        confidence: The score of `model_label`.
        no_pin_score: The score that orders findings.
        closeup: The tile in the photo's close-up sheet.
        pin_outline: Polygons in photo pixels.
        fitting: The label of the fitting that the object is on, or "" if that is uncertain.
        verdicts: The active verdicts, oldest first.
        verdict: The one in effect, if there is one and `is_disputed` is false.
    """

    model_box: Box
    class_name: str
    model_label: str
    model_status: str
    status: str
    reason: str = ""
    detector_score: float | None = None
    confidence: float | None = None
    no_pin_score: float = 0.0
    closeup: int = NO_CLOSEUP
    pin_outline: list | None = None
    fitting: str = ""
    verdicts: tuple[Verdict, ...] = ()
    verdict: Verdict | None = None
    is_disputed: bool = False

    @property
    def box(self) -> Box:
        return self.verdict.box if self.verdict else self.model_box

    @property
    def label(self) -> str:
        return self.verdict.label if self.verdict and self.verdict.verdict in LABELLING else self.model_label

    @property
    def is_or_was_finding(self) -> bool:
        return self.status in FINDING_STATUSES or self.model_status in FINDING_STATUSES


@dataclass
class Photo:
    """An inspected photo. `tower_distance_m` is None if no listed tower is in range."""

    record: PhotoRecord
    tower: str
    tower_distance_m: float | None
    items: list[Item]
    review: PhotoReview | None

    @property
    def file_name(self) -> str:
        return self.record.file_name

    @property
    def sha256(self) -> str:
        return self.record.sha256

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.record.size_wh

    @property
    def is_checked(self) -> bool:
        """Whether a reviewer checked every box."""
        return self.review is not None and self.review.reviewed


@dataclass
class Assessment:
    """The content of every output of a report.

    Attributes:
        failures: The files that should have been inspected and were not, each with its tower.
        auxiliary_files: The files that need no inspection.
        towers: By name, in natural order.
        notes: Warnings for the inspector.
    """

    manifest: InspectionManifest
    policy: Policy
    review: Review
    photos: list[Photo] = field(default_factory=list)
    failures: list[tuple[SkippedFile, str]] = field(default_factory=list)
    auxiliary_files: list[SkippedFile] = field(default_factory=list)
    towers: dict[str, TowerCoverage] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def photos_root(self) -> Path:
        return Path(self.manifest.photos_root)

    @property
    def pending_count(self) -> int:
        """The number of files that an interrupted run did not reach."""
        return sum(record.code == "pending" for record, _ in self.failures)

    def list_findings(self) -> list[tuple[Photo, Item]]:
        """Return the findings, worst first, then every other object that has a verdict."""
        pairs = [
            (photo, item) for photo in self.photos for item in photo.items if item.is_or_was_finding or item.verdict
        ]
        return sorted(pairs, key=lambda pair: (STATUSES.index(pair[1].status), -pair[1].no_pin_score))

    def group_defects(self) -> list[list[tuple[Photo, Item]]]:
        """Return the views of each confirmed defect. Joined findings and copies of a photo give one defect."""
        groups: dict[tuple[str, str], list[tuple[Photo, Item]]] = {}
        for photo in self.photos:
            for item in photo.items:
                if item.verdict and item.status == "confirmed":
                    key = item.verdict.defect or f"{photo.sha256}:{item.verdict.id}"
                    groups.setdefault((photo.tower, key), []).append((photo, item))
        return list(groups.values())

    def count_statuses(self) -> Counter[str]:
        """Return the number of objects with each status; for `confirmed`, the number of defects."""
        counts = Counter(item.status for photo in self.photos for item in photo.items)
        counts["confirmed"] = len(self.group_defects())
        return +counts

    def describe_auxiliary_files(self) -> str:
        """Return the number of auxiliary files of each kind as text, or "" if there are none."""
        counts = Counter(record.code for record in self.auxiliary_files)
        return ", ".join(f"{noun}: {counts[code]}" for code, noun in AUXILIARY_FILES.items() if counts[code])


def assess_flight(manifest: InspectionManifest, records: Iterable[Record], review: Review) -> Assessment:
    """Apply the policy that `manifest` describes, and then the verdicts in `review`, to one record for each file."""
    options = manifest.options
    policy = Policy(
        manifest.detector,
        manifest.classifier,
        min_score=options.min_score,
        defects=options.defects,
        max_miss_rate=options.max_miss_rate,
    )
    assessment = Assessment(manifest, policy, review)
    tower_index = TowerIndex(manifest.towers, options.tower_distance_m)
    for record in records:
        tower, distance_m = tower_index.assign_photo(record.file_name, record.camera)
        if isinstance(record, PhotoRecord):
            assessment.photos.append(Photo(record, tower, distance_m, [], review.photos.get(record.sha256)))
        elif record.is_failure:
            assessment.failures.append((record, tower))
        else:
            assessment.auxiliary_files.append(record)

    photos = assessment.photos
    flight_decisions = policy.decide_flight(
        [photo.record.detections for photo in photos], [photo.record.is_usable for photo in photos]
    )
    for photo, decisions in zip(photos, flight_decisions, strict=True):
        photo.items = _create_items(photo.record, decisions, policy)
        if photo.review:
            _apply_verdicts(photo.items, photo.review, policy)
        _assign_fittings(photo.items)
    assessment.towers = compute_coverage(
        manifest.towers, [*((photo.record, photo.tower) for photo in photos), *assessment.failures]
    )
    assessment.notes = [*_list_flight_warnings(assessment), *list_model_warnings(policy)]
    return assessment


def _create_items(record: PhotoRecord, decisions: Decisions, policy: Policy) -> list[Item]:
    detections = record.detections
    items = []
    for index in np.flatnonzero(decisions.is_shown):
        class_name = policy.detector.classes[detections.labels[index]]
        state = detections.states[index]
        score = float(detections.scores[index])
        state_score = float(detections.state_scores[index])
        item = Item(
            model_box=tuple(round(value, 1) for value in detections.boxes[index].tolist()),
            class_name=class_name,
            model_label=class_name if state == UNCLASSIFIED else policy.states[state],
            model_status=decisions.statuses[index],
            status=decisions.statuses[index],
            reason=decisions.reasons[index],
            detector_score=round(score, 4),
            confidence=round(score if math.isnan(state_score) else state_score, 4),
            no_pin_score=float(f"{decisions.defect_scores[index]:.6g}"),
            closeup=int(record.closeups[index]),
            pin_outline=detections.pin_outlines[index],
        )
        items.append(item)
    return items


def _apply_verdicts(items: list[Item], review: PhotoReview, policy: Policy) -> None:
    """Set each item's verdicts and status, and append an item for each object that only verdicts name."""
    bolt_labels, bolt_classes = policy.bolt_labels, policy.detector.bolt_classes
    objects = [(item.model_box, item.class_name) for item in items]
    for index, verdicts in enumerate(attach_verdicts(objects, review.verdicts.values(), bolt_labels)):
        resolution = resolve_verdicts(verdicts, policy.defect_labels)
        if resolution.verdict is None and not resolution.is_disputed:
            continue
        if index < len(objects):
            item = items[index]
        else:
            label = verdicts[0].label
            class_name = bolt_classes[0] if bolt_classes and label in bolt_labels else label
            item = Item(verdicts[0].anchor, class_name, label, "removed", "removed")
            items.append(item)
        item.verdicts = tuple(verdicts)
        item.verdict, item.is_disputed = resolution
        item.status = policy.apply_resolution(item.model_status, resolution)


def _assign_fittings(items: list[Item]) -> None:
    """Name the fitting of each object that overlaps exactly one, and lies inside it."""
    fittings = [item for item in items if item.status == "fitting"]
    others = [item for item in items if item.status != "fitting"]
    if not (fittings and others):
        return
    boxes = np.array([item.box for item in others])
    fitting_boxes = np.array([item.box for item in fittings])
    overlaps = box_ops.compute_intersections(boxes, fitting_boxes)
    indices = overlaps.argmax(1)
    is_certain = (
        ((overlaps > 0).sum(1) == 1)
        & (overlaps.max(1) >= MIN_FITTING_OVERLAP * box_ops.compute_areas(boxes))
        & (
            box_ops.compute_long_sides(fitting_boxes[indices])
            <= MAX_FITTING_SIZE_RATIO * box_ops.compute_long_sides(boxes)
        )
    )
    for index in np.flatnonzero(is_certain):
        others[index].fitting = fittings[indices[index]].label


def _list_flight_warnings(assessment: Assessment) -> list[str]:
    manifest, photos = assessment.manifest, assessment.photos
    warnings = []
    if assessment.pending_count:
        warnings.append(
            f"Partial report: the run stopped with {assessment.pending_count} of {len(manifest.file_names)} files "
            "left. Run mmtline inspect again; it resumes."
        )
    unassigned_count = sum(photo.tower_distance_m is None for photo in photos)
    if manifest.towers and unassigned_count:
        warnings.append(
            f"{unassigned_count} of the photos have no position within {manifest.options.tower_distance_m:g} m of a "
            "listed tower, and are grouped by their directory."
        )
    present = {photo.sha256 for photo in photos}
    absent_names = sorted(photo.file_name for photo in assessment.review.photos.values() if photo.sha256 not in present)
    if absent_names:
        warnings.append(
            f"Verdicts on {len(absent_names)} photos, such as {absent_names[0]}, were not applied: "
            "the photos are gone or have changed."
        )
    return warnings
