"""Inpainting methods for thin regions. Training mixes them, so that no method's artifacts identify a lost pin."""

from collections.abc import Callable

import cv2
import numpy as np

_DIRECTION_COUNT = 8
_MARGIN_PX = 8


def _inpaint_telea(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.inpaint(pixels, mask.astype(np.uint8), int(rng.integers(2, 6)), cv2.INPAINT_TELEA)


def _inpaint_navier_stokes(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.inpaint(pixels, mask.astype(np.uint8), int(rng.integers(2, 6)), cv2.INPAINT_NS)


def _inpaint_along_edges(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Interpolate along the direction whose two ends agree best, which continues the edges that cross the region."""
    height, width = mask.shape
    points = np.argwhere(mask)  # (N, 2)
    angles = (np.arange(2 * _DIRECTION_COUNT) + rng.random()) * np.pi / _DIRECTION_COUNT
    steps = np.arange(1, 25, 1.5)
    offsets = (np.stack([np.sin(angles), np.cos(angles)], 1)[:, None] * steps[:, None]).round().astype(int)
    rows = (points[:, 0, None, None] + offsets[..., 0]).clip(0, height - 1)  # (N, 2D, S)
    columns = (points[:, 1, None, None] + offsets[..., 1]).clip(0, width - 1)
    is_known = ~mask[rows, columns]
    first_known = is_known.argmax(2)[..., None]
    end_rows, end_columns = (np.take_along_axis(values, first_known, 2)[..., 0] for values in (rows, columns))
    colors = pixels[end_rows, end_columns].astype(np.float32).reshape(len(points), 2, _DIRECTION_COUNT, 3)
    distances = np.where(is_known.any(2), steps[first_known[..., 0]], 1e3).reshape(len(points), 2, _DIRECTION_COUNT)
    lengths = distances.sum(1)
    estimates = (colors * distances[:, ::-1, :, None]).sum(1) / lengths[..., None]

    # Neighboring pixels share their costs, or each would choose a direction of its own.
    costs = np.zeros((height, width, _DIRECTION_COUNT), np.float32)
    costs[mask] = np.abs(colors[:, 0] - colors[:, 1]).mean(2) + 0.5 * lengths.clip(max=100)
    coverage = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 2)[mask, None]
    costs = cv2.GaussianBlur(costs, (0, 0), 2)[mask] / coverage
    weights = np.exp((costs.min(1, keepdims=True) - costs) / rng.uniform(1, 4))
    result = pixels.copy()
    result[mask] = ((estimates * weights[..., None]).sum(1) / weights.sum(1, keepdims=True)).round()
    return cv2.GaussianBlur(result, (0, 0), rng.uniform(0.5, 1))


_METHODS: tuple[Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray], ...] = (
    _inpaint_telea,
    _inpaint_navier_stokes,
    _inpaint_along_edges,
    _inpaint_along_edges,
)


def inpaint_region(pixels: np.ndarray, mask: np.ndarray, rng: np.random.Generator) -> None:
    """Fill a region from its surroundings, in place, by a random method and with random grain.

    Args:
        pixels: (H, W, 3) uint8.
        mask: (H, W) bool, true in the region.
        rng: Chooses the method and its parameters.
    """
    if not mask.any():
        return
    left, top, width, height = cv2.boundingRect(mask.astype(np.uint8))
    region = np.s_[
        max(top - _MARGIN_PX, 0) : top + height + _MARGIN_PX, max(left - _MARGIN_PX, 0) : left + width + _MARGIN_PX
    ]
    patch, mask = pixels[region], mask[region]
    filled = _METHODS[rng.integers(len(_METHODS))](np.ascontiguousarray(patch), mask, rng)
    grain = cv2.GaussianBlur(rng.standard_normal(mask.shape, np.float32), (0, 0), 0.8) * rng.uniform(0, 5)
    patch[mask] = (filled[mask] + grain[mask, None]).round().clip(0, 255)
