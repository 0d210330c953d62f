"""Sampling of training windows, and the boxes that a window shows."""

from collections.abc import Sequence

import numpy as np

from mmtline.slicing.views import View, Window, create_centered_window
from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation

# A box with a smaller visible fraction is background, because its class cannot be recognized.
MIN_VISIBLE_RATIO = 0.4
# A box that is smaller than the stride of the finest level may contain no anchor center.
MIN_SIDE_PX = 6
MIN_MARKED_PX = 4
# Marked objects attract windows too, because bolts on steelwork have no larger object nearby.
_MARKED_WEIGHT = 0.2


class WindowSampler:
    """Samples training windows: most around an object in the view's size range, the others uniformly.

    Args:
        photos: All photos of the split.
        labels: Each photo's class indices.
        background: The fraction of windows that are placed uniformly.
        balance: The exponent of class balancing: 0 samples each object equally often, 1 each class.
    """

    def __init__(
        self,
        photos: Sequence[PhotoAnnotation],
        labels: Sequence[np.ndarray],
        *,
        background: float = 0.15,
        balance: float = 0.7,
    ) -> None:
        self.photos = photos
        self.labels = labels
        self.background = background
        self._class_weights = np.bincount(np.concatenate(labels)).clip(1) ** -float(balance)

    def draw(
        self, view: View, photo_indices: Sequence[int], count: int, rng: np.random.Generator
    ) -> list[tuple[int, Window]]:
        """Sample `count` windows of `view` from the photos at `photo_indices`, each with the index of its photo."""
        box_photo_indices = np.concatenate([np.full(len(self.labels[index]), index) for index in photo_indices])
        boxes = np.concatenate([self.photos[index].boxes for index in photo_indices])
        weights = np.concatenate([self._compute_object_weights(view, index) for index in photo_indices])
        windows = []
        for _ in range(count):
            if weights.any() and rng.random() >= self.background:
                box_index = rng.choice(len(weights), p=weights / weights.sum())
                photo_index, box = int(box_photo_indices[box_index]), boxes[box_index]
            else:
                photo_index, box = int(rng.choice(photo_indices)), None
            windows.append((photo_index, _sample_window(view, self.photos[photo_index].size_wh, box, rng)))
        return windows

    def _compute_object_weights(self, view: View, photo_index: int) -> np.ndarray:
        photo = self.photos[photo_index]
        labels = self.labels[photo_index]
        scale = view.get_scale(photo.size_wh)
        long_sides_px = box_ops.compute_long_sides(photo.boxes * np.tile(scale, 2))
        size_weights = view.accepts_size(long_sides_px) + _MARKED_WEIGHT * _find_marked(long_sides_px, view.mark)
        weights = self._class_weights[labels] * size_weights
        weights[photo.crowd] = 0
        # A window around one bolt of a cluster shows its neighbors too, so clustered objects get less weight.
        cells = np.column_stack(
            [box_ops.compute_centers(photo.boxes) // (view.get_size(photo.size_wh) / scale), labels]
        )
        _, cell_indices, cell_counts = np.unique(cells, axis=0, return_inverse=True, return_counts=True)
        return weights / np.sqrt(cell_counts[cell_indices.ravel()])


def _sample_window(view: View, photo_wh: tuple[int, int], box: np.ndarray | None, rng: np.random.Generator) -> Window:
    """Return a window with a jittered scale that contains `box`, or lies anywhere if `box` is None."""
    zoom, stretch = view.jitter ** rng.uniform(-1, 1, 2)
    scale = view.get_scale(photo_wh) * zoom * stretch ** np.array([0.25, -0.25])
    size_wh = view.get_size(photo_wh)
    if box is None:
        center = rng.random(2) * photo_wh
    else:
        max_offset = np.abs(size_wh / scale - box_ops.compute_sizes(box)) / 2
        center = box_ops.compute_centers(box) + rng.uniform(-1, 1, 2) * max_offset
    return create_centered_window(center, scale, size_wh, photo_wh)


def _find_marked(long_sides_px: np.ndarray, mark: float) -> np.ndarray:
    return (long_sides_px >= MIN_MARKED_PX) & (long_sides_px < mark)


def get_visible_boxes(window: Window, photo: PhotoAnnotation, mark: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Select the objects that a training window shows.

    Args:
        window: The window.
        photo: The annotations of its photo.
        mark: The view's `mark`: smaller objects become squares of this side.

    Returns:
        Their boxes in window pixels, clipped to the window, and their indices in `photo`.
    """
    full_boxes = window.from_photo(photo.boxes)
    is_marked = _find_marked(box_ops.compute_long_sides(full_boxes), mark)
    mark_centers = np.tile(box_ops.compute_centers(full_boxes[is_marked]), 2)
    full_boxes[is_marked] = mark_centers + mark * np.array([-0.5, -0.5, 0.5, 0.5])
    boxes = box_ops.clip_boxes(full_boxes, window.size_wh)
    is_visible = box_ops.compute_areas(boxes) >= MIN_VISIBLE_RATIO * box_ops.compute_areas(full_boxes)
    indices = np.flatnonzero(is_visible & (box_ops.compute_long_sides(boxes) >= MIN_SIDE_PX) & ~photo.crowd)
    return boxes[indices], indices


def mask_crowd_regions(pixels: np.ndarray, photo: PhotoAnnotation, labels: np.ndarray) -> None:
    """Fill each `iscrowd` region of `pixels` with its mean color, in place, except for labelled objects of its class.

    A masked object is learned neither as an object nor as background, whichever assigner the detector has.
    """
    is_preserved = ~photo.crowd & np.isin(labels, labels[photo.crowd])
    regions = [(slice(y1, y2), slice(x1, x2)) for x1, y1, x2, y2 in photo.boxes.round().astype(int)]
    preserved = [(regions[index], pixels[regions[index]].copy()) for index in np.flatnonzero(is_preserved)]
    for index in np.flatnonzero(photo.crowd):
        crowd_pixels = pixels[regions[index]]
        if crowd_pixels.size:
            crowd_pixels[:] = crowd_pixels.mean((0, 1))
    for region, content in preserved:
        pixels[region] = content
