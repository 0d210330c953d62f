"""Drawing shaded shapes in a local coordinate frame, and recording their bounding boxes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

_SUBPIXEL_BITS = 4


def create_ellipse(
    x: float, y: float, radius_x: float, radius_y: float | None = None, vertex_count: int = 28
) -> np.ndarray:
    """Return (vertex_count, 2) points on an ellipse; without `radius_y`, on a circle."""
    angles = np.linspace(0, 2 * np.pi, vertex_count, endpoint=False)
    return np.column_stack([x + radius_x * np.cos(angles), y + (radius_y or radius_x) * np.sin(angles)])


def create_rectangle(x1: float, y1: float, x2: float, y2: float) -> np.ndarray:
    """Return the (4, 2) corners of an axis-aligned rectangle."""
    return np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])


@dataclass(frozen=True)
class Pen:
    """A local coordinate frame and a color on a canvas. Derived pens width_ratio the canvas and the labels.

    Attributes:
        canvas: The (H, W, 3) BGR image.
        color: BGR, which each shape multiplies by its `brightness`.
        origin: The frame's origin in pixels.
        angle: The frame's rotation in radians.
        unit: Pixels per local unit.
        labels: The class name and box of each `record_label` block.
    """

    canvas: np.ndarray
    color: np.ndarray
    origin: np.ndarray = field(default_factory=lambda: np.zeros(2))
    angle: float = 0.0
    unit: float = 1.0
    labels: list[tuple[str, np.ndarray]] = field(default_factory=list)
    _drawn_points: list[np.ndarray] = field(default_factory=list)

    def move_to(self, x: float, y: float, *, rotation: float = 0.0, scale: float = 1.0) -> "Pen":
        """Return a pen whose frame is at the local point x, y, and is rotated and scaled relative to this one."""
        return replace(self, origin=self.to_pixels([(x, y)])[0], angle=self.angle + rotation, unit=self.unit * scale)

    def with_color(self, color: ArrayLike) -> "Pen":
        """Return a pen with the same frame and another color."""
        return replace(self, color=np.asarray(color, float))

    def to_pixels(self, points: ArrayLike) -> np.ndarray:
        """Map (N, 2) local points to canvas coordinates."""
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return np.asarray(points, float) @ np.array([[cos, sin], [-sin, cos]]) * self.unit + self.origin

    @contextmanager
    def record_label(self, name: str) -> Iterator[None]:
        """Append `name` and the bounding box of all that the block draws to `labels`."""
        start = len(self._drawn_points)
        yield
        points = np.concatenate(self._drawn_points[start:])
        self.labels.append((name, np.concatenate([points.min(0), points.max(0)]) + 0.5))

    def fill_polygon(self, points: ArrayLike, brightness: float = 1.0) -> None:
        """Fill a polygon, with a shadow along its lower right edge."""
        pixels = self.to_pixels(points)
        self._drawn_points.append(pixels)
        for shift, gain in ((max(self.unit * 0.06, 0.8), 0.5), (0, 1)):
            color = self._scale_color(brightness * gain)
            cv2.fillPoly(self.canvas, [_to_fixed_point(pixels + shift)], color, cv2.LINE_AA, _SUBPIXEL_BITS)

    def draw_rod(self, points: ArrayLike, width: float, brightness: float = 1.0, *, closed: bool = False) -> None:
        """Draw a polyline of `width` local units, shaded like a cylinder."""
        pixels = self.to_pixels(points)
        width_px = width * self.unit
        self._drawn_points.extend([pixels - width_px / 2, pixels + width_px / 2])
        for width_ratio, shift, gain in ((1, 0, 0.62), (0.66, -0.1, 0.95), (0.25, -0.18, 1.2)):
            line = [_to_fixed_point(pixels + shift * width_px)]
            thickness = max(round(width_px * width_ratio), 1)
            color = self._scale_color(brightness * gain)
            cv2.polylines(self.canvas, line, closed, color, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)

    def _scale_color(self, brightness: float) -> list[float]:
        return (self.color * brightness).clip(0, 255).tolist()


def _to_fixed_point(pixels: np.ndarray) -> np.ndarray:
    return np.round(pixels * 2**_SUBPIXEL_BITS).astype(np.int32)
