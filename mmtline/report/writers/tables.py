"""findings.csv, findings.geojson, photos.csv and refly.csv."""

import csv
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mmtline.report.assessment import Assessment, Item, Photo
from mmtline.report.coverage import describe_quality
from mmtline.report.policy import REASON_TEXTS, STATUSES
from mmtline.utils.text import escape_csv_cell

FINDING_COLUMNS = (
    *("tower", "status", "reason", "class", "state", "model_state", "confidence", "no_pin_score", "detector_score"),
    *("fitting", "verdict", "defect_id", "photo", "x", "y", "width", "height", "time"),
    *("camera_latitude", "camera_longitude", "camera_altitude_m", "camera_heading", "tower_distance_m"),
    *("camera_altitude_reference", "reviewer", "severity", "position", "note", "photo_checked", "photo_problem"),
)
_COUNTED_STATUSES = STATUSES[:5]
PHOTO_COLUMNS = ("tower", "photo", "result", "problem", "checked", *_COUNTED_STATUSES)
REFLY_COLUMNS = (
    *("tower", "latitude", "longitude", "position_of", "coverage", "reason"),
    *("usable_photos", "unusable_photos", "missing_photos", "files"),
)

Row = dict[str, Any]


def write_findings_csv(path: Path, assessment: Assessment) -> None:
    """Write one row for each finding, worst first, and for each other object that has a verdict."""
    _write_csv(path, FINDING_COLUMNS, (_create_finding_row(*pair) for pair in assessment.list_findings()))


def write_findings_geojson(path: Path, assessment: Assessment) -> None:
    """Write the same rows at the camera's position, without altitude: RFC 7946 requires an ellipsoidal one."""
    features = []
    for photo, item in assessment.list_findings():
        position = [photo.record.camera.longitude, photo.record.camera.latitude]
        geometry = None if None in position else dict(type="Point", coordinates=position)
        properties = dict(_create_finding_row(photo, item), position_of="camera")
        features.append(dict(type="Feature", geometry=geometry, properties=properties))
    path.write_text(json.dumps(dict(type="FeatureCollection", features=features)), encoding="ascii")


def write_photos_csv(path: Path, assessment: Assessment) -> None:
    """Write one row for each photo, and for each file that should have been inspected and was not."""
    rows: list[Row] = []
    for photo in assessment.photos:
        counts = Counter(item.status for item in photo.items)
        row = dict(
            tower=photo.tower,
            photo=photo.file_name,
            result="usable" if photo.record.is_usable else "unusable",
            problem=describe_quality(photo.record),
            checked=_format_flag(photo.is_checked),
        )
        rows.append(row | {status: counts[status] for status in _COUNTED_STATUSES})
    for record, tower in assessment.failures:
        rows.append(dict(tower=tower, photo=record.file_name, result="not inspected", problem=record.reason))
    _write_csv(path, PHOTO_COLUMNS, rows)


def write_refly_csv(path: Path, assessment: Assessment) -> None:
    """Write one row for each tower whose coverage is not complete. Towers without any file come last."""
    towers = [tower for tower in assessment.towers.values() if tower.coverage != "complete"]
    rows = (
        dict(
            tower=tower.name,
            latitude=tower.position and tower.position[0],
            longitude=tower.position and tower.position[1],
            position_of=tower.position_of,
            coverage=tower.coverage,
            reason=tower.describe_problems(),
            usable_photos=tower.usable_count,
            unusable_photos=len(tower.unusable_names),
            missing_photos=len(tower.missing_names),
            files="; ".join([*tower.unusable_names, *tower.missing_names]),
        )
        for tower in sorted(towers, key=lambda tower: (tower.file_count == 0, tower.coverage != "none"))
    )
    _write_csv(path, REFLY_COLUMNS, rows)


def _create_finding_row(photo: Photo, item: Item) -> Row:
    camera, verdict = photo.record.camera, item.verdict
    x1, y1, x2, y2 = item.box
    is_detected = item.detector_score is not None
    if item.is_disputed:
        reviewers = [f"{entry.reviewer or 'unnamed'}: {entry.verdict} {entry.label}" for entry in item.verdicts]
    else:
        reviewers = [entry.reviewer for entry in item.verdicts if entry.reviewer]
    return {
        "tower": photo.tower,
        "status": item.status,
        "reason": REASON_TEXTS["disputed" if item.is_disputed else item.reason],
        "class": item.class_name,
        "state": item.label,
        "model_state": item.model_label if is_detected else "",
        "confidence": item.confidence,
        "no_pin_score": item.no_pin_score if is_detected else None,
        "detector_score": item.detector_score,
        "fitting": item.fitting,
        "verdict": verdict.verdict if verdict else "disputed" if item.is_disputed else "",
        "defect_id": verdict.defect if verdict else "",
        "photo": photo.file_name,
        "x": x1,
        "y": y1,
        "width": round(x2 - x1, 1),
        "height": round(y2 - y1, 1),
        "time": camera.time,
        "camera_latitude": camera.latitude,
        "camera_longitude": camera.longitude,
        "camera_altitude_m": camera.altitude,
        "camera_heading": camera.heading,
        "tower_distance_m": photo.tower_distance_m,
        "camera_altitude_reference": camera.altitude_reference,
        "reviewer": "; ".join(dict.fromkeys(reviewers)),
        "severity": verdict.severity if verdict else "",
        "position": verdict.position if verdict else "",
        "note": verdict.note if verdict else "",
        "photo_checked": _format_flag(photo.is_checked),
        "photo_problem": describe_quality(photo.record),
    }


def _format_flag(value: bool) -> str:
    return "yes" if value else "no"


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    # Without the byte-order mark, Excel reads the file in the system's code page.
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({name: escape_csv_cell(value) for name, value in row.items()} for row in rows)
