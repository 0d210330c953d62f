"""Cluster bootstrap of scores. Photos of one tower are correlated, so whole groups are resampled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmtline.structures.annotations import PhotoAnnotation

RECALLS = np.linspace(0, 1, 101)
BOOTSTRAP_SAMPLE_COUNT = 1000
# With fewer groups, the bootstrap cannot estimate the variance of a score.
MIN_GROUP_COUNT = 5


class Matches(NamedTuple):
    """The D detections of one class in P photos, in descending order of score, matched at IoU 0.5.

    Attributes:
        photo_indices: (D,) the photo of each detection.
        is_true_positive: (D,) whether it matches an object.
        object_counts: (P,) the number of labelled objects in each photo.
    """

    photo_indices: np.ndarray
    is_true_positive: np.ndarray
    object_counts: np.ndarray


def get_photo_groups(photos: Sequence[PhotoAnnotation]) -> list[str]:
    """Return each photo's resampling unit: its `group`, or the photo itself if it has none."""
    return [photo.group or photo.file_name for photo in photos]


def draw_bootstrap_weights(groups: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Resample groups with replacement. The seed is fixed, so that all models are scored on the same samples.

    Args:
        groups: The group name of each of N items.

    Returns:
        (BOOTSTRAP_SAMPLE_COUNT, G) the multiplicity of each group in each sample, and (N,) each item's group index.
    """
    names, group_indices = np.unique(groups, return_inverse=True)
    probabilities = np.full(len(names), 1 / len(names))
    return np.random.default_rng(0).multinomial(len(names), probabilities, BOOTSTRAP_SAMPLE_COUNT), group_indices


def compute_precision_curve(matches: Matches, photo_weights: np.ndarray) -> np.ndarray:
    """Return COCO's precision at each of `RECALLS`, counting each photo `photo_weights` times. NaN without objects."""
    object_count = photo_weights @ matches.object_counts
    if not object_count:
        return np.full(len(RECALLS), np.nan)
    weights = photo_weights[matches.photo_indices]
    true_positives = np.cumsum(weights * matches.is_true_positive)
    envelope = np.maximum.accumulate((true_positives / np.cumsum(weights).clip(1))[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(true_positives / object_count, RECALLS)]


def bootstrap_ap50(class_matches: Sequence[Matches], groups: Sequence[str]) -> np.ndarray:
    """Return (BOOTSTRAP_SAMPLE_COUNT, classes) AP50 values; NaN where a sample has no object of a class."""
    samples, group_indices = draw_bootstrap_weights(groups)
    return np.array(
        [
            [compute_precision_curve(matches, weights[group_indices]).mean() for matches in class_matches]
            for weights in samples
        ]
    )


def bootstrap_ratios(numerators: np.ndarray, denominators: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """Resample `numerators.sum(0) / denominators.sum(0)`.

    Args:
        numerators: (N, ...) one row for each item.
        denominators: The same shape.
        groups: The group name of each item.

    Returns:
        (BOOTSTRAP_SAMPLE_COUNT, ...) ratios; NaN where a sample's sums are both 0.
    """
    samples, group_indices = draw_bootstrap_weights(groups)
    sums = np.zeros((2, samples.shape[1], *numerators.shape[1:]))
    np.add.at(sums[0], group_indices, numerators)
    np.add.at(sums[1], group_indices, denominators)
    with np.errstate(invalid="ignore"):
        return (samples @ sums[0]) / (samples @ sums[1])


def bootstrap_recalls(labels: np.ndarray, predicted: np.ndarray, class_count: int, groups: Sequence[str]) -> np.ndarray:
    """Return (BOOTSTRAP_SAMPLE_COUNT, class_count) recalls; NaN where a sample has no item of a class."""
    one_hot = labels[:, None] == np.arange(class_count)
    return bootstrap_ratios(one_hot & (labels == predicted)[:, None], one_hot, groups)


def average_classes(samples: np.ndarray) -> np.ndarray:
    """Return the mean of each row of (samples, classes) scores, ignoring NaN; NaN for a row without a score."""
    return np.ma.masked_invalid(samples).mean(1).filled(np.nan)


def compute_interval(samples: np.ndarray) -> list[float]:
    """Return the 5th and 95th percentile of bootstrap `samples`, ignoring NaN."""
    return np.nanpercentile(samples, [5, 95]).tolist()
