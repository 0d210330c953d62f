"""Whether a photo is good enough for its bolts to be called healthy. docs/inspection.md gives the limits' basis."""

from collections.abc import Callable

import cv2
import numpy as np

from mmtline.slicing.scale_selection import MAX_SCALE
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.image_io import DecodedPhoto

MIN_HIGHLIGHT_LEVEL = 50
MAX_SHADOW_LEVEL = 140
# A white sky alone is harmless, so a photo with many clipped pixels is overexposed only if its shadows are pale too.
MAX_CLIPPED_RATIO = 0.35
MAX_SHADOW_LEVEL_IF_CLIPPED = 64
MIN_SHARPNESS = 0.28
# The median bolt's long side, over the 5th percentile of the training bolts'.
MIN_BOLT_SIZE_RATIO = 0.6
MAX_SEAM_STEP = 10
# Some cameras append a little junk to a sound JPEG. More than this, or junk and a faint seam, is damage.
MAX_EXCESS_BYTES = 256
MAX_SEAM_STEP_WITH_EXCESS = 5

_MIN_BOLT_COUNT = 3
_CLIPPED_LEVEL = 250
_TILE_PX = 96
_TILE_COUNT = 96
_SAMPLES_PER_TILE_SIDE = 8
# Eight directions, since motion blur leaves the edges along the motion sharp.
_GRADIENT_OFFSETS = ((2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (-1, 2), (-2, 2), (-2, 1))
_JPEG_BLOCK_PX = 8
_LETTERBOX_LEVEL = 16


def find_quality_issues(photo: DecodedPhoto, detections: Detections, detector: ModelMetadata) -> tuple[str, ...]:
    """Return the keys of `QUALITY_ISSUES` that apply to a photo.

    Args:
        photo: The decoded photo.
        detections: All of its detections.
        detector: The detector's metadata. A check whose training statistic it lacks is skipped.
    """
    size_ratio = max(photo.pixels.shape[:2]) / detector.photo_long_sides[1] if detector.photo_long_sides else 1.0
    shadow_level, highlight_level, clipped_ratio = measure_levels(photo.pixels)
    is_dark = highlight_level < MIN_HIGHLIGHT_LEVEL
    is_bright = shadow_level > (MAX_SHADOW_LEVEL_IF_CLIPPED if clipped_ratio > MAX_CLIPPED_RATIO else MAX_SHADOW_LEVEL)
    bolt_sides = _get_bolt_sides(detections, detector, detector.get_report_threshold)
    median_side = np.median(bolt_sides) if len(bolt_sides) else np.nan
    min_training_side = detector.bolt_long_sides[0] if detector.bolt_long_sides else 0
    # A crop or a panorama has an unusual size, but bolts of the usual one.
    has_usual_bolts = len(bolt_sides) >= _MIN_BOLT_COUNT and median_side >= min_training_side
    candidate_count = len(_get_bolt_sides(detections, detector, detector.get_candidate_threshold))
    issues = dict(
        damaged=_is_damaged(photo),
        dark=is_dark,
        bright=is_bright,
        # A dark or bright photo has no edges to measure.
        blurred=not (is_dark or is_bright) and measure_sharpness(photo.pixels, max(size_ratio, 1.0)) < MIN_SHARPNESS,
        low_resolution=size_ratio < 1 / MAX_SCALE and not has_usual_bolts,
        high_resolution=size_ratio > MAX_SCALE and not has_usual_bolts,
        small_bolts=median_side < min_training_side * MIN_BOLT_SIZE_RATIO,
        no_bolts=bool(detector.bolt_classes) and candidate_count == 0,
    )
    return tuple(code for code, applies in issues.items() if applies)


def measure_levels(pixels: np.ndarray) -> tuple[float, float, float]:
    """Return the 0.5th and 99th percentile of the luminance, in [0, 255], and the fraction of clipped pixels."""
    stride = max(max(pixels.shape) // 400, 1)
    gray = _convert_to_gray(pixels[::stride, ::stride])
    shadow, highlight = np.percentile(gray, (0.5, 99))
    return float(shadow), float(highlight), float(np.mean(gray >= _CLIPPED_LEVEL))


def measure_sharpness(pixels: np.ndarray, reduction: float = 1.0) -> float:
    """Measure the sharper edges of a photo, so that an empty sky or a defocused background does not count.

    Args:
        pixels: A BGR photo.
        reduction: The factor by which it is reduced first, at least 1.

    Returns:
        The largest luminance step across 2 px as a fraction of its tile's luminance range, in the worst direction.
        A Gaussian blur of sigma px gives about 0.8 / sigma. A photo smaller than one tile gives 1.
    """
    tiles = _extract_contrast_tiles(pixels, reduction)
    if not len(tiles):
        return 1.0
    contrasts = np.ptp(tiles, (1, 2))
    contrasts = contrasts.clip(max(contrasts.max() / 4, 1))  # in a flat tile, noise would pass for an edge
    steps = np.array([_measure_max_difference(tiles, dx, dy) * 2 / np.hypot(dx, dy) for dx, dy in _GRADIENT_OFFSETS])
    return float(np.percentile(steps / contrasts, 95, axis=1).min())


def measure_seam_step(jpeg_pixels: np.ndarray) -> float:
    """Return the largest colour step that runs along a JPEG block boundary for most of half the image's width.

    JPEG stores each block's mean relative to the previous block's. So one wrong bit shifts the colour of everything
    after it, often without a warning from the decoder.
    """
    height, width = jpeg_pixels.shape[:2]
    # A seam in the last 5% of the rows spoils little, and is more often a caption bar.
    rows = np.arange(_JPEG_BLOCK_PX, int(height * 0.95) - 1, _JPEG_BLOCK_PX)
    if not len(rows):
        return 0.0
    columns = np.linspace(0, width - 1, 128).astype(int)
    far_above, above, below, far_below = (
        jpeg_pixels[np.ix_(rows + offset, columns)].astype(np.float32) for offset in (-2, -1, 0, 1)
    )
    steps = (below - above) - (above - far_above + far_below - below) / 2  # without the scene's own gradient
    lower, upper = np.percentile(steps.reshape(len(rows), 2, -1, 3), (25, 75), axis=2)
    is_below_letterbox = above.max((1, 2)) < _LETTERBOX_LEVEL
    return float(np.maximum(lower, -upper)[~is_below_letterbox].max(initial=0))


def _is_damaged(photo: DecodedPhoto) -> bool:
    if photo.jpeg_pixels is None:
        return False
    max_step = MAX_SEAM_STEP_WITH_EXCESS if photo.excess_byte_count else MAX_SEAM_STEP
    return photo.excess_byte_count > MAX_EXCESS_BYTES or measure_seam_step(photo.jpeg_pixels) > max_step


def _get_bolt_sides(
    detections: Detections, detector: ModelMetadata, get_threshold: Callable[[str], float]
) -> np.ndarray:
    """Return the long sides of the bolts whose score reaches their class's threshold."""
    thresholds = np.array(
        [get_threshold(name) if name in detector.bolt_classes else np.inf for name in detector.classes]
    )
    return box_ops.compute_long_sides(detections.boxes[detections.scores >= thresholds[detections.labels]])


def _convert_to_gray(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_BGR2GRAY)


def _extract_contrast_tiles(pixels: np.ndarray, reduction: float) -> np.ndarray:
    """Return the luminance of the tiles with the highest contrast, (at most _TILE_COUNT, _TILE_PX, _TILE_PX)."""
    stride = round(_TILE_PX * reduction / _SAMPLES_PER_TILE_SIDE)
    side = stride * _SAMPLES_PER_TILE_SIDE
    row_count, column_count = pixels.shape[0] // side, pixels.shape[1] // side
    samples = pixels[: row_count * side : stride, : column_count * side : stride, 1]
    shape = (row_count, _SAMPLES_PER_TILE_SIDE, column_count, _SAMPLES_PER_TILE_SIDE)
    contrasts = samples.reshape(shape).std((1, 3), np.float32)
    tiles = []
    for index in np.argsort(-contrasts, axis=None, kind="stable")[:_TILE_COUNT]:
        top, left = np.multiply(divmod(index, column_count), side)
        tile = _convert_to_gray(pixels[top : top + side, left : left + side]).astype(np.float32)
        resized = cv2.resize(tile, (_TILE_PX, _TILE_PX), interpolation=cv2.INTER_AREA)
        tiles.append(cv2.blur(resized, (2, 2)))  # sensor noise would pass for sharp edges
    return np.array(tiles)


def _measure_max_difference(tiles: np.ndarray, dx: int, dy: int) -> np.ndarray:
    """Return each tile's largest luminance difference between pixels that are `dx`, `dy` apart."""
    if dx < 0:
        return _measure_max_difference(tiles[:, :, ::-1], -dx, dy)
    return np.abs(tiles[:, dy:, dx:] - tiles[:, : _TILE_PX - dy, : _TILE_PX - dx]).max((1, 2))
