"""Finding photos that show the same picture: copied, re-encoded, resized, flipped or rotated by right angles.

A small descriptor finds similar pairs. `is_same_picture` then separates copies from other photos of one viewpoint.
"""

import filecmp
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mmtline.utils.image_io import open_photo, read_photo

_DESCRIPTOR_SIDE = 32
_NEIGHBOR_COUNT = 8
_MIN_CORRELATION = 0.97  # of two descriptors; photos of one tower from different positions stay far below it
_BATCH_SIZE = 1024
_MAX_COMPARISON_SIDE = 1024
# A pixel differs if it is this many gray levels outside the range of the other image's 3 x 3 neighborhood.
_MAX_GRAY_DIFFERENCE = 16
_MAX_DIFFERING_PIXELS = 2


def _read_gray(path: Path, min_side: int) -> np.ndarray:
    """Return the 8-bit luminance. A JPEG is decoded at a reduced size that is at least `min_side`."""
    with open_photo(path) as image:
        image.draft("L", (min_side, min_side))
        return np.asarray(image.convert("L")) if image.mode[0] not in "IF" else read_photo(path)[..., 0]


def compute_image_descriptor(path: Path) -> np.ndarray:
    """Return `compute_gray_descriptor` of an image file."""
    return compute_gray_descriptor(_read_gray(path, _DESCRIPTOR_SIDE * 4))


def compute_gray_descriptor(gray: np.ndarray) -> np.ndarray:
    """Return a (32, 32) high-pass thumbnail of unit norm, or zeros for a blank image.

    The high-pass filter removes the sky's gradient, which most photos share.
    """
    size_wh = (_DESCRIPTOR_SIDE, _DESCRIPTOR_SIDE)
    thumbnail = np.asarray(Image.fromarray(gray).resize(size_wh, Image.Resampling.HAMMING), np.float32)
    detail = thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), 2)
    norm = np.linalg.norm(detail)
    return (detail / norm if norm > 1 else np.zeros_like(detail)).astype(np.float16)


def _get_orientations(images: np.ndarray) -> list[np.ndarray]:
    """Return the eight flips and rotations of the last two axes."""
    return [np.rot90(side, turn_count, (-2, -1)) for side in (images, images[..., ::-1, :]) for turn_count in range(4)]


def find_duplicate_pairs(descriptors: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Return the sorted index pairs of descriptors that correlate in some orientation.

    A k-d tree over orientation-invariant features finds the candidates, so the time is not quadratic.
    """
    from scipy.spatial import KDTree

    indices = [index for index, descriptor in enumerate(descriptors) if descriptor.any()]
    if len(indices) < 2:
        return []
    thumbnails = np.stack([descriptors[index] for index in indices])
    # A flip changes only the signs of DCT coefficients, and a quarter turn transposes them.
    spectra = np.abs([cv2.dct(thumbnail.astype(np.float32))[3:7, 3:7] for thumbnail in thumbnails])
    features = (spectra + spectra.transpose(0, 2, 1))[:, np.tri(4, dtype=bool)]
    _, neighbors = KDTree(features).query(features, min(_NEIGHBOR_COUNT + 1, len(indices)), eps=1.0)
    pairs = set()
    for start in range(0, len(indices), _BATCH_SIZE):
        rows = slice(start, start + _BATCH_SIZE)
        queries = np.stack(_get_orientations(thumbnails[rows]), 1).reshape(-1, 8, _DESCRIPTOR_SIDE**2)
        candidates = thumbnails.reshape(len(indices), -1)[neighbors[rows]]
        correlations = (candidates.astype(np.float32) @ queries.astype(np.float32).transpose(0, 2, 1)).max(2)
        for row, column in np.argwhere(correlations > _MIN_CORRELATION):
            first, second = sorted((indices[start + row], indices[neighbors[start + row, column]]))
            pairs.add((first, second))
    return sorted(pair for pair in pairs if pair[0] != pair[1])


def is_same_picture(first_path: Path, second_path: Path) -> bool:
    """Return whether two similar photos agree everywhere, apart from orientation, size, exposure and compression."""
    if filecmp.cmp(first_path, second_path, shallow=False):
        return True
    first, second = (_read_gray(path, _MAX_COMPARISON_SIDE) for path in (first_path, second_path))
    first_descriptor = compute_gray_descriptor(first).astype(np.float32)
    correlations = [
        np.vdot(first_descriptor, oriented.astype(np.float32))
        for oriented in _get_orientations(compute_gray_descriptor(second))
    ]
    second = np.ascontiguousarray(_get_orientations(second)[int(np.argmax(correlations))])
    # Half the smaller resolution averages out compression noise.
    size_wh = np.minimum(first.shape[::-1], second.shape[::-1])
    size_wh = np.maximum(size_wh * min(0.5, _MAX_COMPARISON_SIDE / size_wh.max()), 1).astype(int)
    first, second = (
        cv2.resize(image.astype(np.float32), size_wh.tolist(), interpolation=cv2.INTER_AREA)
        for image in (first, second)
    )
    # Tones are matched in both directions, since clipping in one image cannot be inverted.
    counts = (
        _count_differences(_match_tones(first, second), second),
        _count_differences(first, _match_tones(second, first)),
    )
    return min(counts) <= _MAX_DIFFERING_PIXELS


def _match_tones(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return `source` under the quadratic tone curve that best fits `target`."""
    powers = np.vander((source.ravel() - source.mean()) / 255, 3)
    coefficients = np.linalg.lstsq(powers, target.ravel(), rcond=None)[0]
    return (powers @ coefficients).reshape(source.shape).astype(np.float32)


def _count_differences(first: np.ndarray, second: np.ndarray) -> int:
    """Count the pixels of either image that no pixel near them in the other one explains."""
    kernel = np.ones((3, 3), np.uint8)
    excesses = [
        np.maximum(image - cv2.dilate(other, kernel), cv2.erode(other, kernel) - image)
        for image, other in ((first, second), (second, first))
    ]
    return int((np.maximum(*excesses) > _MAX_GRAY_DIFFERENCE).sum())
