"""Extraction of windows from a photo at any scale."""

import math

import cv2
import numpy as np

from mmtline.slicing.views import Window

PAD_BGR = (104, 116, 124)  # ImageNet's mean, which normalizes to zero


class ImagePyramid:
    """A photo and its lazily computed halvings, so that a window costs the same at any scale and does not alias.

    Args:
        pixels: (H, W, 3) the photo.
    """

    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        self.size_wh = (pixels.shape[1], pixels.shape[0])
        self._levels = [pixels]

    def extract_window(self, window: Window) -> np.ndarray:
        """Return the pixels of `window`, with `PAD_BGR` where it extends beyond the photo."""
        max_level = math.floor(math.log2(min(self.size_wh)))
        level = min(max(math.floor(-math.log2(max(window.scale))), 0), max_level)
        while len(self._levels) <= level:
            self._levels.append(_halve_image(self._levels[-1]))
        # OpenCV has integer coordinates at pixel centers; boxes have them at pixel corners.
        step = 1 / np.array(window.scale) / 2**level
        start = np.array(window.origin) / 2**level + step / 2 - 0.5
        matrix = np.array([[step[0], 0, start[0]], [0, step[1], start[1]]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self._levels[level], matrix, window.size_wh, flags=flags, borderValue=PAD_BGR)


def _halve_image(image: np.ndarray) -> np.ndarray:
    height = image.shape[0] // 2
    width = image.shape[1] // 2
    return cv2.resize(image[: height * 2, : width * 2], (width, height), interpolation=cv2.INTER_AREA)
