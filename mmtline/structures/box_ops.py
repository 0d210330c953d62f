"""Geometry of boxes, which are arrays of shape (..., 4) in the order x1, y1, x2, y2."""

import numpy as np

# A box counts as a part of another if more than this fraction of its area lies inside it.
CONTAINMENT_RATIO = 0.7


def compute_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the widths and heights, (..., 2)."""
    return boxes[..., 2:] - boxes[..., :2]


def compute_long_sides(boxes: np.ndarray) -> np.ndarray:
    """Return the larger of each box's width and height."""
    return compute_sizes(boxes).max(-1)


def compute_areas(boxes: np.ndarray) -> np.ndarray:
    """Return the areas; an inverted box has area 0."""
    return compute_sizes(boxes).clip(0).prod(-1)


def compute_centers(boxes: np.ndarray) -> np.ndarray:
    """Return the centers' x and y, (..., 2)."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def compute_enclosing_box(boxes: np.ndarray) -> np.ndarray:
    """Return the smallest box, (4,), that contains all of `boxes`, (N, 4) with N > 0."""
    return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def compute_pixel_square(box: np.ndarray, context: float) -> tuple[int, int, int]:
    """Return the left, top and side, in whole pixels, of the square of `context` long sides around one `box`."""
    side = max(round(float(compute_long_sides(box)) * context), 2)
    left, top = np.round(compute_centers(box) - side / 2).astype(int).tolist()
    return left, top, side


def clip_boxes(boxes: np.ndarray, size_wh: tuple[float, float]) -> np.ndarray:
    """Return `boxes` clipped to an image of size `size_wh`."""
    return boxes.clip(0, np.tile(size_wh, 2))


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert to COCO's x, y, width, height."""
    return np.concatenate([boxes[..., :2], compute_sizes(boxes)], -1)


def from_xywh(boxes: np.ndarray) -> np.ndarray:
    """Convert from COCO's x, y, width, height."""
    return np.concatenate([boxes[..., :2], boxes[..., :2] + boxes[..., 2:]], -1)


def compute_intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection area of each pair, (len(first), len(second))."""
    top_left = np.maximum(first[:, None, :2], second[None, :, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return (bottom_right - top_left).clip(0).prod(-1)


def compute_ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of each pair, (len(first), len(second))."""
    intersections = compute_intersections(first, second)
    unions = compute_areas(first)[:, None] + compute_areas(second)[None] - intersections
    return intersections / np.maximum(unions, 1e-9)


def compute_containment(inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """Return whether each `inner` box is a part of each `outer` box, (len(inner), len(outer))."""
    return compute_intersections(inner, outer) > CONTAINMENT_RATIO * compute_areas(inner)[:, None]
