"""`mmtline data export`: a report's boxes as pre-labels for a labelling tool."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from mmtline.data_tools.export_manifest import RANKING_FILE
from mmtline.data_tools.exporters import write_labels
from mmtline.data_tools.photo_files import add_photo_file
from mmtline.inspection.towers import NO_TOWER
from mmtline.report import load_assessment
from mmtline.report.assessment import Assessment, Item, Photo
from mmtline.report.policy import FINDING_STATUSES
from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.structures.bolt_roles import BOLT
from mmtline.utils.errors import MmtlineError, format_list
from mmtline.utils.files import compute_sha256, create_directory_atomically, translate_read_errors
from mmtline.utils.progress import ProgressCallback, hide_progress
from mmtline.utils.text import escape_control_characters, escape_csv_cell

# Defects are the rarest class, so a finding weighs as much as the highest possible uncertainty of another object.
FINDING_PRIORITY = 2.0


@dataclass(frozen=True)
class ExportResult:
    """What an export wrote.

    Attributes:
        photos: The exported annotations, in rank order.
        missing_photos: The inspected photos that were left out because they are missing or have changed.
    """

    photos: list[PhotoAnnotation]
    missing_photos: list[str]


def export_labels(
    report_directory: Path,
    output_directory: Path,
    label_format: str,
    *,
    max_photo_count: int | None = None,
    photos_directory: Path | None = None,
    link: bool = False,
    progress: ProgressCallback = hide_progress,
) -> ExportResult:
    """Write the photos of an inspection, with the objects that its report shows, in descending labelling priority.

    Args:
        report_directory: The output of `inspect`. Its stored verdicts are applied.
        output_directory: Must not exist or be empty.
        label_format: cvat, coco, yolo or label-studio.
        max_photo_count: Export only this many photos, those of the highest priority.
        photos_directory: The flight, if it has moved since the inspection.
        link: Whether to create symbolic links to the photos instead of copies.
        progress: Wraps the copying of the photos.

    Returns:
        The annotations that were written, and the photos that could not be.
    """
    if max_photo_count is not None and max_photo_count < 1:
        raise MmtlineError(f"max_photo_count must be at least 1, got {max_photo_count}.")
    assessment = load_assessment(report_directory)
    ranking = rank_photos(assessment.photos)[:max_photo_count]
    photos_root = photos_directory or assessment.photos_root
    result = ExportResult([], [])
    rows: list[tuple] = []
    used_stems: set[str] = set()
    with create_directory_atomically(output_directory) as directory:
        for photo, priority in progress(ranking, len(ranking)):
            path = photos_root / photo.file_name
            with translate_read_errors(path):
                is_unchanged = path.is_file() and compute_sha256(path) == photo.sha256
            if not is_unchanged:
                result.missing_photos.append(str(path))
                continue
            annotation = _create_annotation(photo, _create_portable_name(photo.file_name, used_stems))
            add_photo_file(path, directory / "images" / annotation.file_name, link=link)
            result.photos.append(annotation)
            finding_count = sum(item.status in FINDING_STATUSES for item in photo.items)
            counts = (len(annotation.names), finding_count)
            rows.append((len(rows) + 1, annotation.file_name, annotation.group, round(priority, 3), *counts))
        if not rows:
            raise MmtlineError(
                f"{report_directory} has no photo that is present and unchanged. If the flight has moved, name its "
                f"directory with --photos.{format_list(result.missing_photos)}"
            )
        write_labels(directory, result.photos, _get_categories(assessment, result.photos), label_format)
        with (directory / RANKING_FILE).open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
            writer = csv.writer(file)
            writer.writerow(("rank", "photo", "tower", "priority", "objects", "findings"))
            writer.writerows(map(escape_csv_cell, row) for row in rows)
    return result


def rank_photos(photos: Sequence[Photo]) -> list[tuple[Photo, float]]:
    """Return each photo with its labelling priority, highest first.

    Further photos of a tower show the same objects, so the priority of its k-th best photo is divided by sqrt(k).
    """
    by_priority = sorted(((photo, _compute_priority(photo)) for photo in photos), key=lambda pair: -pair[1])
    tower_counts: Counter[str] = Counter()
    ranking = []
    for photo, priority in by_priority:
        tower_counts[photo.tower] += 1
        ranking.append((photo, priority / math.sqrt(1 if photo.tower == NO_TOWER else tower_counts[photo.tower])))
    return sorted(ranking, key=lambda pair: -pair[1])


def _compute_priority(photo: Photo) -> float:
    """Sum the objects' priorities within each class, and the square roots of these sums over the classes."""
    if photo.is_checked or not photo.record.is_usable:
        return 0.0
    class_priorities: dict[str, float] = defaultdict(float)
    for item in photo.items:
        class_priorities[item.label] += _compute_item_priority(item)
    return sum(map(math.sqrt, class_priorities.values()))


def _compute_item_priority(item: Item) -> float:
    priority = FINDING_PRIORITY if item.status in FINDING_STATUSES else 0.0
    if item.verdict is None and item.detector_score is not None:
        priority += _compute_entropy(item.detector_score)
        if item.model_label != item.class_name and item.confidence is not None:
            priority += _compute_entropy(item.confidence)
    return priority


def _compute_entropy(score: float) -> float:
    """Return the binary entropy in bits. Every score up to 0.5 counts as fully uncertain."""
    probability = max(score, 0.5)
    return -sum(value * math.log2(value) for value in (probability, 1 - probability) if value > 0)


def _create_portable_name(file_name: str, used_stems: set[str]) -> str:
    """Return a path that every format can hold, and add it to `used_stems`: YOLO names labels by stem alone."""
    parts = [part for part in PurePosixPath(file_name).parts if part not in ("/", "..")]
    path = PurePosixPath(*(escape_control_characters(part).replace("\\", "_") for part in parts))
    stem = path.stem
    number = 1
    while str(path.with_suffix("")).casefold() in used_stems:
        number += 1
        path = path.with_stem(f"{stem}_{number}")
    used_stems.add(str(path.with_suffix("")).casefold())
    return str(path)


def _create_annotation(photo: Photo, file_name: str) -> PhotoAnnotation:
    """A rejected or disputed object has no certain class, so it becomes a crowd region."""
    items = [item for item in photo.items if item.status != "removed"]
    return PhotoAnnotation(
        file_name=file_name,
        size_wh=photo.size_wh,
        boxes=box_ops.clip_boxes(np.array([item.box for item in items], float).reshape(-1, 4), photo.size_wh),
        names=[item.label for item in items],
        crowd=np.array([item.status == "rejected" or item.is_disputed for item in items], bool),
        group="" if photo.tower == NO_TOWER else photo.tower,
    )


def _get_categories(assessment: Assessment, photos: Sequence[PhotoAnnotation]) -> dict[str, str]:
    """Return every class and state that an annotator may need, including those that the flight lacks."""
    policy = assessment.policy
    used_names = sorted({name for photo in photos for name in photo.names})
    detector_classes = [name for name in policy.detector.classes if name != BOLT]
    names = dict.fromkeys([*detector_classes, *policy.states, *used_names])
    return {name: BOLT if name in policy.bolt_labels else "" for name in names}
