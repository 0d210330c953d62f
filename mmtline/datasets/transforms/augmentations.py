"""Augmentations that MMDetection lacks: the brightness and noise of the paper's Table 2, and transposition."""

from collections.abc import Sequence

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS


@TRANSFORMS.register_module()
class RandomExposure(BaseTransform):
    """Scales the brightness, changes the gamma and adds Gaussian noise, each with probability `prob`.

    Args:
        brightness: The range of the gain; 0 is black and 1 is unchanged.
        tint: The maximum relative difference of a channel's gain from the common one.
        gamma: The exponent is drawn log-uniformly from [1 / gamma, gamma]. Other values than 1 need a uint8 image.
        noise_variance: The variance, for intensities in [0, 1].
        prob: The probability of each operation.
    """

    def __init__(
        self,
        *,
        brightness: Sequence[float] = (0.1, 1.9),
        tint: float = 0.0,
        gamma: float = 1.0,
        noise_variance: float = 0.001,
        prob: float = 0.5,
    ) -> None:
        self.brightness = brightness
        self.tint = tint
        self.gamma = gamma
        self.noise_variance = noise_variance
        self.prob = prob

    def transform(self, results: dict) -> dict:
        image = np.ascontiguousarray(results["img"])
        if np.random.random() < self.prob:
            gain = np.random.uniform(self.brightness[0], self.brightness[1])
            image = cv2.transform(image, np.diag(gain * np.random.uniform(1 - self.tint, 1 + self.tint, 3)))
        if self.gamma != 1 and np.random.random() < self.prob:
            exponent = self.gamma ** np.random.uniform(-1, 1)
            image = cv2.LUT(image, (255 * np.linspace(0, 1, 256) ** exponent).round().astype(np.uint8))
        if self.noise_variance and np.random.random() < self.prob:
            noise = np.random.default_rng(np.random.randint(2**31)).standard_normal(image.shape, np.float32)
            image = cv2.add(image, noise * (255 * self.noise_variance**0.5), dtype=cv2.CV_8U)
        results["img"] = image
        return results


@TRANSFORMS.register_module()
class RandomTranspose(BaseTransform):
    """Transposes a square window and its boxes. Together with flips, that gives every multiple of 90 degrees.

    Other windows are unchanged, because a batch with both shapes would be mostly padding.

    Args:
        prob: The probability of transposing.
    """

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = prob

    def transform(self, results: dict) -> dict:
        height, width = results["img"].shape[:2]
        if height == width and np.random.random() < self.prob:
            results["img"] = cv2.transpose(np.ascontiguousarray(results["img"]))
            results["gt_bboxes"].tensor = results["gt_bboxes"].tensor[:, [1, 0, 3, 2]]
        return results
