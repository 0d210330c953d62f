"""Guided zoom: the last view runs only on windows around hints, the small detections of the coarser views."""

from collections.abc import Sequence

import numpy as np

from mmtline.slicing.views import View, Window, create_centered_window
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections

# A hint's box is imprecise, so it is padded by this margin, in the last view's pixels.
_HINT_MARGIN_PX = 6
# A truncated box gets a refinement window, so a box counts as covered if this fraction of it is visible.
_MIN_COVERED_RATIO = 0.8
# The candidates for the minimum score of a hint, in ascending order.
SCORE_THRESHOLDS = (0.0, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.125, 0.15, 0.2)
# Calibration counts the objects that only the last view detects, with at least this score.
MIN_MATCH_SCORE = 0.1
MIN_OBJECT_COUNT = 100
MIN_RECALL = 0.97
MIN_CRITICAL_RECALL = 0.98  # of the defects and the bolts that may need a pin
# Hints that need a larger fraction of all windows are unspecific, and save too little time to justify a miss.
MAX_WINDOW_RATIO = 0.5


def get_guided_windows(hints: Detections, min_score: float, view: View, photo_wh: tuple[int, int]) -> list[Window]:
    """Cover the hints greedily with windows.

    Args:
        hints: The coarser views' detections, in photo pixels. Those too large for `view` are ignored.
        min_score: The minimum score of a hint.
        view: The last view.
        photo_wh: The photo's size.

    Returns:
        Windows that each contain some hints completely, or all windows of `view` if these cost no more.
    """
    all_windows = view.get_windows(photo_wh)
    if view.fit is not None:
        return all_windows
    scale = view.get_scale(photo_wh)
    window_span = np.divide(view.get_size(photo_wh), scale)
    hints = hints[(hints.scores >= min_score) & (box_ops.compute_long_sides(hints.boxes) * scale[0] <= view.sizes[1])]
    boxes = box_ops.clip_boxes(hints.boxes + _HINT_MARGIN_PX / scale[0] * np.array([-1, -1, 1, 1]), photo_wh)
    boxes = boxes[np.argsort(boxes[:, 0], kind="stable")]
    windows: list[Window] = []
    while len(boxes):
        if len(windows) * view.window**2 >= len(all_windows) * np.prod(all_windows[0].size_wh):
            return all_windows
        selected = _select_boxes_for_window(boxes, window_span)
        center = box_ops.compute_centers(box_ops.compute_enclosing_box(boxes[selected]))
        windows.append(create_centered_window(center, scale, view.get_size(photo_wh), photo_wh))
        boxes = np.delete(boxes, selected, 0)
    return windows


def _select_boxes_for_window(boxes: np.ndarray, window_span: np.ndarray) -> np.ndarray:
    """Return the indices of the largest set of `boxes` that fits into one window with the first, the leftmost."""
    pair_sizes = np.maximum(boxes[:, 2:], boxes[0, 2:]) - np.minimum(boxes[:, :2], boxes[0, :2])
    neighbors = np.flatnonzero((pair_sizes <= window_span).all(1))
    if not len(neighbors):
        return np.zeros(1, int)  # the first box is larger than a window
    window_tops = np.minimum(boxes[neighbors, 1], boxes[0, 1])[:, None]
    fits = (boxes[neighbors, 1] >= window_tops) & (boxes[neighbors, 3] <= window_tops + window_span[1] + 1e-6)
    return neighbors[fits[fits.sum(1).argmax()]]


def measure_window_recall(
    hints: Detections, boxes: np.ndarray, is_critical: np.ndarray, view: View, photo_wh: tuple[int, int]
) -> np.ndarray:
    """Count, for one photo, the windows and the covered objects at each of `SCORE_THRESHOLDS`.

    Args:
        hints: The coarser views' detections.
        boxes: (N, 4) the ground-truth boxes that only the last view detects.
        is_critical: (N,) whether each is a defect or a bolt that may need a pin.
        view: The last view.
        photo_wh: The photo's size.

    Returns:
        (len(SCORE_THRESHOLDS) + 1, 3): the window count, the covered boxes and the covered critical boxes. The last
        row is for all windows of `view`.
    """
    rows = []
    for threshold in SCORE_THRESHOLDS:
        windows = get_guided_windows(hints, threshold, view, photo_wh)
        window_boxes = np.array([window.photo_box for window in windows]).reshape(-1, 4)
        visible_areas = box_ops.compute_intersections(boxes, window_boxes)
        is_covered = (visible_areas >= _MIN_COVERED_RATIO * box_ops.compute_areas(boxes)[:, None]).any(1)
        rows.append([len(windows), is_covered.sum(), is_covered[is_critical].sum()])
    return np.array([*rows, [len(view.get_windows(photo_wh)), len(boxes), is_critical.sum()]])


def calibrate_guidance(photo_counts: Sequence[np.ndarray]) -> dict[str, float]:
    """Choose the highest hint threshold that keeps `MIN_RECALL` and `MIN_CRITICAL_RECALL`.

    Args:
        photo_counts: The result of `measure_window_recall` for each validation photo.

    Returns:
        `score` (the threshold), its `recall`, and `windows` (the fraction of all windows that it needs). Empty if
        there are fewer than `MIN_OBJECT_COUNT` objects, or no threshold stays within `MAX_WINDOW_RATIO`.
    """
    *rows, (total_windows, total_boxes, total_critical) = np.sum(photo_counts, 0).tolist()
    if total_boxes < MIN_OBJECT_COUNT:
        return {}
    best: dict[str, float] = {}
    for threshold, (window_count, box_count, critical_count) in zip(SCORE_THRESHOLDS, rows, strict=True):
        if box_count < MIN_RECALL * total_boxes or critical_count < MIN_CRITICAL_RECALL * total_critical:
            break
        best = dict(score=threshold, recall=box_count / total_boxes, windows=window_count / total_windows)
    return best if best and best["windows"] <= MAX_WINDOW_RATIO else {}
