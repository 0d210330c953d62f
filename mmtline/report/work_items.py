"""Confirmed defects as entries of a work order. page/work_order.js builds the same entries from unsaved verdicts."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from mmtline.inspection.report_images import write_surroundings
from mmtline.inspection.result_store import ResultStore
from mmtline.report.assessment import Assessment, Item, Photo
from mmtline.report.coverage import create_natural_key, get_photo_position
from mmtline.report.policy import Policy
from mmtline.structures.verdicts import SEVERITIES, Box, combine_details, resolve_follow_ups


@dataclass(frozen=True, kw_only=True)
class WorkItem:
    """One defect, with no reference to the records of its flight.

    Attributes:
        key: Identifies the defect in the follow-ups of later flights.
        coordinates: Latitude and longitude, or None.
        coordinates_of: `tower`, `target` or `camera`.
        title: What is wrong, in plain words.
        reviewers: The names of those who confirmed it.
        photo: The file name of the first view.
        date: The day on which that photo was taken, or "".
        view_count: The number of joined findings.
        size_wh: The size of that photo, in whose pixels `box` and `region` are.
        region: The part of the photo that the image `closeup` shows.
        closeup: The POSIX path, below the inspection directory, of an image of `region`.
        is_native: Whether `closeup` has the photo's resolution.
        locator: The path of a reduced copy of the whole photo.
        is_earlier: Whether the defect comes from an earlier flight.
    """

    key: str
    tower: str
    coordinates: Sequence[float] | None
    coordinates_of: str
    title: str
    severity: str
    position: str
    note: str
    reviewers: list[str]
    photo: str
    date: str
    view_count: int
    size_wh: Sequence[int]
    box: Box
    region: Sequence[int]
    closeup: str
    is_native: bool
    locator: str
    is_earlier: bool = False


def list_confirmed_defects(store: ResultStore, assessment: Assessment) -> list[WorkItem]:
    """Return one entry for each confirmed defect of the flight, and store its surroundings if they are missing."""
    return [_create_work_item(store, assessment, views) for views in assessment.group_defects()]


def list_work_items(store: ResultStore, assessment: Assessment, earlier: Sequence[WorkItem]) -> list[WorkItem]:
    """Return the flight's confirmed defects and the `earlier` ones marked open, by tower and then by severity."""
    states = resolve_follow_ups(assessment.review.follow_ups.values())
    items = [*list_confirmed_defects(store, assessment), *(item for item in earlier if states.get(item.key) == "open")]
    return sorted(items, key=lambda item: (create_natural_key(item.tower), (*SEVERITIES, "").index(item.severity)))


def format_label(label: str) -> str:
    """Return a class name as plain words."""
    return re.sub(r"[_\s]+", " ", label).strip()


def get_defect_title(label: str, policy: Policy) -> str:
    """Return the heading of a confirmed defect that has `label`."""
    is_other_defect = policy.roles.get(label) == "lost" and not (
        (policy.classifier or policy.detector).bolt_names.get_role(label) or policy.detector.bolt_names.get_role(label)
    )
    return "Lost pin" if label in policy.bolt_labels and not is_other_defect else f"Defect: {format_label(label)}"


def _create_work_item(store: ResultStore, assessment: Assessment, views: list[tuple[Photo, Item]]) -> WorkItem:
    photo, item = views[0]
    verdicts = [view.verdict for _, view in views if view.verdict]
    severity, position, note = combine_details(verdicts)
    tower = assessment.towers[photo.tower]
    coordinates, coordinates_of = (
        (tower.position, "tower") if tower.position_of == "tower" else get_photo_position(photo.record)
    )
    title = get_defect_title(item.label, assessment.policy)
    locator = store.get_reduced_photo_path(photo.file_name)
    (surroundings,) = write_surroundings(store, assessment.manifest, photo.record, [item.model_box])
    closeup, region = surroundings or (locator, (0, 0, *photo.size_wh))
    return WorkItem(
        key="-".join([photo.sha256[:16], *(str(math.floor(value)) for value in item.model_box)]),
        tower=photo.tower,
        coordinates=coordinates,
        coordinates_of=coordinates_of,
        title=f"{title} on the {format_label(item.fitting)}" if item.fitting else title,
        severity=severity,
        position=position,
        note=note,
        reviewers=list(dict.fromkeys(entry.reviewer for _, view in views for entry in view.verdicts if entry.reviewer)),
        photo=photo.file_name,
        date=(photo.record.camera.time or "")[:10],
        view_count=len(views),
        size_wh=photo.size_wh,
        box=item.box,
        region=region,
        closeup=closeup.relative_to(store.path).as_posix(),
        is_native=surroundings is not None,
        locator=locator.relative_to(store.path).as_posix(),
    )
