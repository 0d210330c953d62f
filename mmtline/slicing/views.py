"""Views, the scales at which a detector sees a photo, and their windows. Training and inference share them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmtline.utils.errors import MmtlineError

MAX_VIEW_SCALE = 8


@dataclass(frozen=True)
class Window:
    """A resized rectangle of a photo.

    Attributes:
        origin: The x and y of its top-left corner, in photo pixels.
        scale: Window pixels per photo pixel, along x and y.
        size_wh: Its size in window pixels.
    """

    origin: tuple[float, float]
    scale: tuple[float, float]
    size_wh: tuple[int, int]

    def from_photo(self, photo_boxes: np.ndarray) -> np.ndarray:
        """Convert boxes from photo pixels to window pixels."""
        return (photo_boxes - np.tile(self.origin, 2)) * np.tile(self.scale, 2)

    def to_photo(self, window_boxes: np.ndarray) -> np.ndarray:
        """Convert boxes from window pixels to photo pixels."""
        return window_boxes / np.tile(self.scale, 2) + np.tile(self.origin, 2)

    @property
    def photo_box(self) -> np.ndarray:
        """The window's extent in photo pixels."""
        return self.to_photo(np.array([0, 0, *self.size_wh]))


def create_centered_window(
    center: np.ndarray, scale: np.ndarray, size_wh: tuple[int, int], photo_wh: tuple[int, int] | None = None
) -> Window:
    """Create the window around a point.

    Args:
        center: The x and y of the point, in photo pixels.
        scale: Window pixels per photo pixel, along x and y.
        size_wh: The window's size.
        photo_wh: If given, the window is shifted to lie inside a photo of this size. A photo that is smaller than the
            window lies in its top-left corner.
    """
    span = np.divide(size_wh, scale)
    origin = center - span / 2
    if photo_wh is not None:
        origin = np.minimum(origin, photo_wh - span).clip(0)
    return Window((float(origin[0]), float(origin[1])), (float(scale[0]), float(scale[1])), size_wh)


@dataclass(frozen=True)
class View:
    """One entry of a config's `views`: an overview of the whole photo (`fit`), or a grid of windows (`scale`).

    Args:
        fit: The maximum long and short side to which the whole photo is resized.
        stretch: Whether to resize to exactly `fit`, without keeping the aspect ratio, as SSD does.
        scale: Window pixels per photo pixel.
        window: The side of a window.
        overlap: The minimum overlap of adjacent windows, in window pixels.
        widest: The side up to which inference may enlarge windows, which reduces overlaps and truncated boxes.
        sizes: The range of long sides, in window pixels, of the objects that this view learns and reports.
        share: This view's relative share of the training steps.
        mark: Objects smaller than this are learned as squares of this side, which are hints for guided zoom.
        jitter: Training multiplies or divides the scale by up to this factor, and the aspect ratio by its square root.
    """

    fit: Sequence[int] | None = None
    stretch: bool = False
    scale: float | None = None
    window: int = 640
    overlap: int = 64
    widest: int = 0
    sizes: Sequence[float] = (0, 1e9)
    share: float = 1.0
    mark: float = 0
    jitter: float = 1.35

    def __post_init__(self) -> None:
        if (self.fit is None) == (self.scale is None):
            raise ValueError(f"exactly one of fit and scale must be set, got fit={self.fit} and scale={self.scale}")
        if self.scale is not None and not 0 < self.scale <= MAX_VIEW_SCALE:
            raise ValueError(f"scale must be in (0, {MAX_VIEW_SCALE}], got {self.scale}")
        if self.scale is not None and not 0 <= self.overlap < self.window:
            raise ValueError(f"overlap must be in [0, window) = [0, {self.window}), got {self.overlap}")
        if not 0 <= self.mark <= self.sizes[0]:  # a larger mark would be reported as an object
            raise ValueError(f"mark must be in [0, sizes[0]] = [0, {self.sizes[0]}], got {self.mark}")

    def get_scale(self, photo_wh: tuple[int, int]) -> np.ndarray:
        """Return the window pixels per photo pixel, along x and y."""
        if self.fit is None:
            return np.full(2, self.scale)
        if self.stretch:
            return np.divide(self.fit, photo_wh)
        return np.full(2, min(max(self.fit) / max(photo_wh), min(self.fit) / min(photo_wh)))

    def get_size(self, photo_wh: tuple[int, int]) -> tuple[int, int]:
        """Return the width and height of the overview, or of a window that is not enlarged."""
        if self.fit is None:
            return self.window, self.window
        width, height = np.ceil(self.get_scale(photo_wh) * photo_wh - 1e-6).astype(int).tolist()
        return width, height

    def get_windows(self, photo_wh: tuple[int, int]) -> list[Window]:
        """Return the fewest evenly spaced windows of equal size that cover the photo, row by row."""
        scale = self.get_scale(photo_wh)
        if self.fit is not None:
            return [Window((0, 0), (scale[0], scale[1]), self.get_size(photo_wh))]
        origins, sides = [], []
        for extent in scale * photo_wh:
            count = max(math.ceil((extent - self.overlap) / (max(self.window, self.widest) - self.overlap)), 1)
            side = max(math.ceil((extent + (count - 1) * self.overlap) / count - 1e-6), self.window)
            sides.append(side)
            origins.append((np.linspace(0, max(extent - side, 0), count) / scale[0]).tolist())
        return [Window((x, y), (scale[0], scale[1]), (sides[0], sides[1])) for y in origins[1] for x in origins[0]]

    def accepts_size(self, long_sides_px: np.ndarray) -> np.ndarray:
        """Return a mask of the long sides, in window pixels, that lie in `sizes`."""
        return (long_sides_px >= self.sizes[0]) & (long_sides_px <= self.sizes[1])


def parse_views(settings: Sequence[Mapping[str, Any]]) -> list[View]:
    """Convert a config's `views`, or raise an `MmtlineError` that names the invalid entry."""
    if not settings:
        raise MmtlineError(f"The config's `views` must have at least one entry, got {settings!r}.")
    views = []
    for index, setting in enumerate(settings):
        try:
            views.append(View(**setting))
        except (TypeError, ValueError) as error:
            raise MmtlineError(f"The config's `views` has an invalid entry, views[{index}]: {error}.") from error
    return views
