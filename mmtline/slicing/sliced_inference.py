"""Sliced inference: detection in a large photo through windows at several scales. This module does not import torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from mmtline.slicing.guided_zoom import get_guided_windows
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.views import View, Window, create_centered_window
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections

PredictFunction = Callable[[ImagePyramid, Sequence[Window]], Sequence[Detections]]
"""Returns each window's detections, in that window's pixels."""


@dataclass(frozen=True)
class MergeSettings:
    """A config's `merge` setting.

    Args:
        min_score: The minimum score of a detection.
        iou: The IoU threshold of the class-wise NMS over all windows and views.
        seam_px: A box within this distance of a window's inner border, in window pixels, counts as truncated.
        second_look_score: The minimum score of a truncated box that gets a refinement window centered on it, unless
            another window shows the object completely.
    """

    min_score: float = 0.05
    iou: float = 0.5
    seam_px: float = 2.0
    second_look_score: float = 0.1


class SlicedPrediction(NamedTuple):
    """The result of sliced inference, in photo pixels.

    Attributes:
        detections: The merged detections, in descending order of score.
        coarse_detections: The detections of the views before the last, without NMS across windows.
        hints: All boxes of those views, including low-scoring, small and truncated ones.
    """

    detections: Detections
    coarse_detections: Detections
    hints: Detections


def predict_sliced(
    pyramid: ImagePyramid,
    views: Sequence[View],
    predict: PredictFunction,
    settings: MergeSettings,
    guidance: float | None = None,
) -> SlicedPrediction:
    """Detect all objects in a photo. A box that a window truncates is never returned; it gets a refinement window.

    Args:
        pyramid: The photo.
        views: The scales to run, from coarse to fine.
        predict: The network.
        settings: How windows are merged.
        guidance: The minimum score of a hint for guided zoom, or None to run all windows of the last view.
    """
    *coarse_views, last_view = views
    coarse_detections = hints = Detections()
    for view in coarse_views:
        accepted, unfiltered = _predict_view(pyramid, view, view.get_windows(pyramid.size_wh), predict, settings)
        coarse_detections = Detections.concatenate([coarse_detections, accepted])
        hints = Detections.concatenate([hints, unfiltered])
    if guidance is None or not coarse_views:
        windows = last_view.get_windows(pyramid.size_wh)
    else:
        windows = get_guided_windows(hints, guidance, last_view, pyramid.size_wh)
    fine_detections, _ = _predict_view(pyramid, last_view, windows, predict, settings)
    detections = apply_batched_nms(Detections.concatenate([coarse_detections, fine_detections]), settings.iou)
    return SlicedPrediction(detections, coarse_detections, hints)


def _predict_view(
    pyramid: ImagePyramid, view: View, windows: Sequence[Window], predict: PredictFunction, settings: MergeSettings
) -> tuple[Detections, Detections]:
    """Run `windows` and their refinement windows. Return the boxes that `view` accepts, and all boxes."""
    accepted, truncated, unfiltered = _predict_windows(pyramid, view, windows, predict, settings)
    fragments = _select_unmatched_fragments(truncated, accepted, settings.second_look_score)
    refinement_windows = _create_refinement_windows(fragments, view, pyramid.size_wh)
    refined, _, refined_unfiltered = _predict_windows(pyramid, view, refinement_windows, predict, settings)
    return Detections.concatenate([accepted, refined]), Detections.concatenate([unfiltered, refined_unfiltered])


def _predict_windows(
    pyramid: ImagePyramid, view: View, windows: Sequence[Window], predict: PredictFunction, settings: MergeSettings
) -> tuple[Detections, Detections, Detections]:
    """Return, in photo pixels, the complete boxes in the size range of `view`, the truncated boxes, and all boxes."""
    accepted, truncated, unfiltered = [], [], []
    for window, window_detections in zip(windows, predict(pyramid, windows), strict=True):
        if not len(window_detections):
            continue
        window_boxes = box_ops.clip_boxes(window_detections.boxes, window.size_wh)
        boxes = box_ops.clip_boxes(window.to_photo(window_boxes), pyramid.size_wh)
        detections = Detections(boxes, window_detections.scores, window_detections.labels)
        long_sides_px = box_ops.compute_long_sides(window.from_photo(boxes))
        is_valid = (detections.scores >= settings.min_score) & (box_ops.compute_sizes(boxes) >= 1).all(1)
        is_truncated = _find_truncated_boxes(boxes, window, pyramid.size_wh, settings.seam_px)
        accepted.append(detections[is_valid & ~is_truncated & view.accepts_size(long_sides_px)])
        truncated.append(detections[is_valid & is_truncated & (long_sides_px <= view.sizes[1])])
        unfiltered.append(detections)
    return Detections.concatenate(accepted), Detections.concatenate(truncated), Detections.concatenate(unfiltered)


def _find_truncated_boxes(
    photo_boxes: np.ndarray, window: Window, photo_wh: tuple[int, int], margin_px: float
) -> np.ndarray:
    """Return a mask of the boxes within `margin_px` of a window border that is not a border of the photo."""
    borders = window.photo_box
    is_inner = np.concatenate([borders[:2] > 0.5, borders[2:] < np.subtract(photo_wh, 0.5)])
    distances_px = (photo_boxes - borders) * np.tile(window.scale, 2) * (1, 1, -1, -1)
    return ((distances_px < margin_px) & is_inner).any(1)


def _select_unmatched_fragments(truncated: Detections, complete: Detections, min_score: float) -> Detections:
    """Return the truncated boxes with `min_score` that no complete box of their class contains, best first."""
    truncated = truncated[truncated.scores >= min_score]
    complete = complete[complete.scores >= min_score]
    is_matched = np.zeros(len(truncated), bool)
    for index, (box, label) in enumerate(zip(truncated.boxes, truncated.labels, strict=True)):
        is_matched[index] = box_ops.compute_containment(box[None], complete.boxes[complete.labels == label]).any()
    return truncated[~is_matched].sort_by_score()


def _create_refinement_windows(fragments: Detections, view: View, photo_wh: tuple[int, int]) -> list[Window]:
    """Return windows centered on the objects that `fragments` are parts of. Nearby objects share a window."""
    windows = []
    while len(fragments):
        overlaps_first = box_ops.compute_intersections(fragments.boxes[:1], fragments.boxes)[0] > 0
        is_same_object = overlaps_first & (fragments.labels == fragments.labels[0])
        center = box_ops.compute_centers(box_ops.compute_enclosing_box(fragments.boxes[is_same_object]))
        window = create_centered_window(center, view.get_scale(photo_wh), view.get_size(photo_wh), photo_wh)
        windows.append(window)
        # Skip another fragment if it lies inside this window after padding each side by its long side.
        padding = box_ops.compute_long_sides(fragments.boxes)[:, None] * (-1, -1, 1, 1)
        padded_boxes = box_ops.clip_boxes(fragments.boxes + padding, photo_wh)
        is_covered = ((padded_boxes - window.photo_box) * (1, 1, -1, -1) >= -0.5).all(1)
        is_covered[0] = True
        fragments = fragments[~is_covered & ~is_same_object]
    return windows


def apply_batched_nms(detections: Detections, iou_threshold: float) -> Detections:
    """Return `detections` after class-wise non-maximum suppression, in descending order of score."""
    boxes = box_ops.to_xywh(detections.boxes).tolist()
    kept = cv2.dnn.NMSBoxesBatched(boxes, detections.scores.tolist(), detections.labels.tolist(), 0.0, iou_threshold)
    return detections[np.array(kept, np.int64).ravel()]
