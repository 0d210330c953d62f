"""Converting every label to an axis-aligned box in pixels of the upright photo."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.samples import Label, Sample, compute_bounding_box
from mmtline.structures import box_ops

MIN_BOX_SIDE_PX = 0.1


class ExifGeometry(NamedTuple):
    """A photo's size after its EXIF orientation, and that orientation, 1 to 8."""

    upright_wh: tuple[int, int]
    orientation: int

    @property
    def stored_wh(self) -> tuple[int, int]:
        return self.upright_wh[::-1] if self.orientation >= 5 else self.upright_wh


def is_in_stored_frame(sample: Sample, geometry: ExifGeometry) -> bool:
    """Return whether the declared size proves that the labelling tool ignored the EXIF orientation."""
    return sample.declared_wh == geometry.stored_wh != geometry.upright_wh


def apply_orientation(boxes: np.ndarray, geometry: ExifGeometry) -> np.ndarray:
    """Map (N, 4) boxes from the stored pixels to the upright photo."""
    corners = boxes.reshape(-1, 2, 2)
    if geometry.orientation >= 5:
        corners = corners[..., ::-1]
    is_mirrored = (geometry.orientation in (2, 3, 6, 7), geometry.orientation in (3, 4, 7, 8))
    corners = np.where(is_mirrored, geometry.upright_wh - corners, corners)
    return np.concatenate([corners.min(1), corners.max(1)], 1)


def _apply_rotation(box: np.ndarray, label: Label) -> np.ndarray:
    """Return the bounding box of the label's rotated rectangle or ellipse, where `box` is in pixels."""
    angle = np.radians(label.rotation)
    matrix = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    half_size = box_ops.compute_sizes(box) / 2
    center = box[:2] + (matrix @ half_size if label.is_corner_pivot else half_size)
    half_extent = np.linalg.norm(matrix * half_size, ord=2 if label.is_ellipse else 1, axis=1)
    return np.concatenate([center - half_extent, center + half_extent])


def normalize_boxes(sample: Sample, geometry: ExifGeometry, assume_stored_frame: bool, log: ImportLog) -> bool:
    """Rewrite the labels of `sample` as clipped, axis-aligned boxes in upright pixels.

    Args:
        sample: Modified in place.
        geometry: Of the sample's photo.
        assume_stored_frame: Whether boxes are in stored pixels where the declared size does not tell.
        log: Receives each change.

    Returns:
        False if the sample must be left out: its photo has another size, or would wrongly count as background.
    """
    declared_wh = sample.declared_wh if sample.declared_wh and all(sample.declared_wh) else None
    if declared_wh not in (None, geometry.upright_wh, geometry.stored_wh):
        log.add(Event.SIZE_MISMATCH, f"{sample.name}: {geometry.upright_wh}, labelled as {declared_wh}")
        return False
    if sample.declared_wh and not declared_wh:
        log.add(Event.SIZE_FROM_PHOTO, sample.name)
    is_frame_known = declared_wh is not None and geometry.stored_wh != geometry.upright_wh
    is_stored = is_in_stored_frame(sample, geometry) if is_frame_known else assume_stored_frame
    if sample.labels and geometry.orientation != 1 and (is_stored or not is_frame_known):
        log.add(Event.EXIF_APPLIED if is_stored else Event.ASSUMED_UPRIGHT, sample.name)

    stated_boxes = np.array([label.box for label in sample.labels], float).reshape(-1, 4)
    if sample.is_normalized:
        stated_boxes *= np.tile(geometry.stored_wh if is_stored else geometry.upright_wh, 2)
    is_finite = np.isfinite(stated_boxes).all(1) & np.isfinite([label.rotation for label in sample.labels])
    boxes = np.sort(stated_boxes.reshape(-1, 2, 2), 1).reshape(-1, 4)
    is_swapped = (boxes != stated_boxes).any(1)
    for index, label in enumerate(sample.labels):
        if label.rotation and is_finite[index]:
            boxes[index] = _apply_rotation(boxes[index], label)
    if is_stored:
        boxes = apply_orientation(boxes, geometry)
    clipped_boxes = box_ops.clip_boxes(boxes, geometry.upright_wh)
    has_area = is_finite & (box_ops.compute_sizes(clipped_boxes) >= MIN_BOX_SIDE_PX).all(1)

    labels = []
    for index, label in enumerate(sample.labels):
        description = f"{label.name} {list(label.box)} on {sample.name}"
        if not has_area[index]:
            log.add(Event.EMPTY_BOX, description)
            sample.has_skipped_shapes = True
            continue
        if is_swapped[index]:
            log.add(Event.SWAPPED_CORNERS, description)
        if label.rotation:
            log.add(Event.BOUNDING_BOX, f"{description}, rotated by {label.rotation:g} degrees")
        if np.abs(clipped_boxes[index] - boxes[index]).max() > 0.01:
            log.add(Event.CLIPPED_BOX, description)
        box = tuple(clipped_boxes[index].round(2).tolist())
        labels.append(Label(label.name, box, label.is_crowd, group_id=label.group_id))
    sample.labels = _merge_groups(labels, sample.name, log)
    sample.declared_wh = geometry.upright_wh
    sample.is_normalized = False
    if sample.has_unread_objects or (sample.has_skipped_shapes and not sample.labels):
        log.add(Event.UNREAD_LABELS, sample.name)
        return False
    return True


def _merge_groups(labels: Sequence[Label], photo_name: str, log: ImportLog) -> list[Label]:
    """Replace the shapes that share a class and a `group_id` with their bounding box."""
    groups: dict[object, list[Label]] = {}
    for index, label in enumerate(labels):
        groups.setdefault((label.name, label.group_id) if label.group_id else index, []).append(label)
    merged_labels = []
    for group in groups.values():
        if len(group) > 1:
            log.add(Event.MERGED_GROUP, f"{len(group)} shapes of {group[0].name} on {photo_name}")
        box = compute_bounding_box([label.box for label in group])
        merged_labels.append(replace(group[0], box=box, is_crowd=any(label.is_crowd for label in group), group_id=""))
    return merged_labels
