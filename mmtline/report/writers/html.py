"""report.html, which needs the images beside it, and work-order.html, which is self-contained."""

import base64
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from mmtline import __version__
from mmtline.inspection.report_images import Surroundings
from mmtline.inspection.result_store import get_record_id
from mmtline.report.assessment import MAX_FITTING_SIZE_RATIO, MIN_FITTING_OVERLAP, Assessment, Item, Photo
from mmtline.report.coverage import create_natural_key, describe_quality, get_photo_position
from mmtline.report.evidence import describe_evidence
from mmtline.report.policy import FINDING_STATUSES, REASON_TEXTS, STATUSES
from mmtline.report.work_items import WorkItem, format_label, get_defect_title
from mmtline.structures import verdicts
from mmtline.utils.image_io import PhotoError, encode_image, read_photo
from mmtline.visualization import previews

# The side of a work order's close-up, in long sides of the defect's box.
WORK_ORDER_CONTEXT = 4
_EMBEDDED_IMAGE_PX = 1280
_GENERIC_DIRECTORY_NAMES = ("images", "photos", "dcim", "test")
_COORDINATE_SOURCES = dict(tower="", target="rangefinder target", camera="camera position")


def write_page(
    path: Path,
    assessment: Assessment,
    surroundings: Mapping[str, Sequence[Surroundings]],
    earlier_defects: Sequence[WorkItem],
) -> None:
    """Write the review page.

    Args:
        path: The output file, in the inspection directory.
        assessment: The flight. The page receives the models' statuses and the verdicts separately.
        surroundings: The native-resolution images of each photo, by file name.
        earlier_defects: The defects of an earlier flight.
    """
    policy = assessment.policy
    labels = list(policy.label_statuses)
    tower_names = {*assessment.towers, *(item.tower for item in earlier_defects)}
    data = dict(
        verdictRules=dict(
            format=verdicts.FORMAT,
            version=verdicts.VERSION,
            kinds=verdicts.KINDS,
            labellingKinds=verdicts.LABELLING,
            severities=verdicts.SEVERITIES,
            followUpStates=verdicts.FOLLOW_UP_STATES,
            minMatchIou=verdicts.MIN_MATCH_IOU,
            sameBoxIou=verdicts.SAME_BOX_IOU,
        ),
        fittingRules=dict(minOverlap=MIN_FITTING_OVERLAP, maxSizeRatio=MAX_FITTING_SIZE_RATIO),
        images=dict(
            sheetColumns=previews.CLOSEUP_COLUMNS,
            closeupContext=previews.CLOSEUP_CONTEXT,
            reducedPx=previews.REDUCED_PX,
            workOrderContext=WORK_ORDER_CONTEXT,
        ),
        photosRoot=assessment.manifest.photos_root,
        isCalibrated=policy.threshold is not None,
        statuses=STATUSES,
        findingStatuses=FINDING_STATUSES,
        reasons=list(REASON_TEXTS.values()),
        coordinateSources=_COORDINATE_SOURCES,
        labels=[
            dict(name=label, status=status, text=format_label(label), title=get_defect_title(label, policy))
            for label, status in policy.label_statuses.items()
        ],
        states=policy.states,
        boltClasses=policy.detector.bolt_classes,
        towerOrder=sorted(tower_names, key=create_natural_key),
        towers=[
            dict(
                name=tower.name,
                position=tower.position if tower.position_of == "tower" else None,
                coverage=tower.coverage,
                usableCount=tower.usable_count,
                fileCount=tower.file_count,
                problems=tower.describe_problems(),
            )
            for tower in assessment.towers.values()
        ],
        photos=[_serialize_photo(photo, labels, surroundings[photo.file_name]) for photo in assessment.photos],
        earlierDefects=[asdict(item) for item in earlier_defects],
        followUps=[vars(entry) for entry in assessment.review.follow_ups.values()],
    )
    unusable = [(photo, describe_quality(photo.record)) for photo in assessment.photos if not photo.record.is_usable]
    _render_template("report.html", path, assessment, data=data, evidence=describe_evidence(policy), unusable=unusable)


def write_work_order(
    path: Path, assessment: Assessment, items: Sequence[WorkItem], earlier_defects: Sequence[WorkItem]
) -> None:
    """Write `items`, which are sorted by tower, with their images embedded. `path` is in the inspection directory."""
    states = verdicts.resolve_follow_ups(assessment.review.follow_ups.values())
    counts = assessment.count_statuses()
    _render_template(
        "work_order.html",
        path,
        assessment,
        towers=[list(group) for _, group in itertools.groupby(enumerate(items, 1), key=lambda pair: pair[1].tower)],
        item_count=len(items),
        open_count=counts["suspected"] + counts["review"],
        unchecked_count=sum(item.key not in states for item in earlier_defects),
        context=WORK_ORDER_CONTEXT,
        coordinate_sources=_COORDINATE_SOURCES,
        embed_image=lambda name: _embed_image(path.parent / name),
    )


def _render_template(name: str, path: Path, assessment: Assessment, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mmtline.report", "page"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.policies["json.dumps_kwargs"] = dict(separators=(",", ":"))
    dates = sorted({photo.record.camera.time[:10] for photo in assessment.photos if photo.record.camera.time})
    stream = environment.get_template(name).stream(
        title=_get_flight_title(assessment.photos_root.resolve()),
        dates=" to ".join(dict.fromkeys(dates[:1] + dates[-1:])),
        assessment=assessment,
        version=__version__,
        **values,
    )
    stream.dump(str(path), encoding="utf-8", errors="backslashreplace")


def _get_flight_title(root: Path) -> str:
    """Return the directory's name, preceded by its parents' for as long as it is a generic one."""
    if root.name.lower() in _GENERIC_DIRECTORY_NAMES:
        return f"{_get_flight_title(root.parent)} / {root.name}"
    return root.name


def _embed_image(path: Path) -> str:
    """Return a JPEG data URL, or "" if the image cannot be read."""
    try:
        pixels = read_photo(path)
    except PhotoError:
        return ""
    scale = _EMBEDDED_IMAGE_PX / max(pixels.shape)
    if scale < 1:
        pixels = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    return f"data:image/jpeg;base64,{base64.b64encode(encode_image(pixels)).decode()}"


def _serialize_photo(photo: Photo, labels: list[str], surroundings: Sequence[Surroundings]) -> dict[str, Any]:
    camera, review = photo.record.camera, photo.review
    coordinates, coordinates_of = get_photo_position(photo.record)
    values: dict[str, Any] = dict(
        name=photo.file_name,
        id=get_record_id(photo.file_name),
        sha256=photo.sha256,
        size=photo.size_wh,
        towerName=photo.tower,
        time=camera.time,
        camera=None if camera.latitude is None else (camera.latitude, camera.longitude),
        coordinates=coordinates,
        coordinatesOf=coordinates_of,
        problem=describe_quality(photo.record),
        surroundings=[
            dict(url=f"photos/{path.parent.name}/{path.name}", region=region) for path, region in surroundings
        ],
        rows=[_serialize_item(item, labels) for item in photo.items if item.detector_score is not None],
    )
    if review:
        values["review"] = dict(
            verdicts=[vars(verdict) for verdict in review.verdicts.values()],
            reviewed=review.reviewed,
            reviewed_time=review.reviewed_time,
            accepted=[dict(box=box, label=label) for box, label in review.accepted],
        )
    return values


def _serialize_item(item: Item, labels: list[str]) -> tuple:
    """Return a row of indices, which page/flight.js unpacks. A flight can have 100,000 of them."""
    return (
        item.model_box,
        labels.index(item.class_name),
        labels.index(item.model_label),
        STATUSES.index(item.model_status),
        list(REASON_TEXTS).index(item.reason),
        item.confidence,
        item.no_pin_score,
        item.closeup,
        "".join(map(_format_svg_path, item.pin_outline or ())),
    )


def _format_svg_path(polygon: Sequence[Sequence[float]]) -> str:
    steps: list[list[int]] = np.diff(np.round(polygon).astype(int), axis=0, prepend=0).tolist()
    return "M{} {}l{}z".format(*steps[0], " ".join(f"{x} {y}" for x, y in steps[1:]) or "0 0")
