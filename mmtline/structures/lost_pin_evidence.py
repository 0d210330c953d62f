"""Scores on held-out lost pins, and the no-pin threshold that they support at a given miss rate."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from mmtline.structures import box_ops

DEFAULT_MAX_MISS_RATE = 0.05
_MIN_MATCH_IOU = 0.25
_TOLERANCE = 1e-9
# In line-photos' val split, a box at 0.6 of the report threshold is a bolt about a sixth as often as one at it.
_WEIGHT_EXPONENT = 4


@dataclass(frozen=True)
class LostPinEvidence:
    """One model's scores on lost pins that it was not trained on. A lost pin that was not detected scores 0.

    Attributes:
        real: One score for each labelled lost pin.
        generated: One score for each pinned bolt whose pin was inpainted.
        towers: The tower of each of `scores`, as any name. If empty, each lost pin is on a tower of its own.
    """

    real: list[float] = field(default_factory=list)
    generated: list[float] = field(default_factory=list)
    towers: list[str] = field(default_factory=list)

    @property
    def scores(self) -> np.ndarray:
        return np.array(self.real + self.generated, float)

    @property
    def tower_count(self) -> int:
        return len(set(self.towers)) or len(self.scores)

    def compute_weights(self) -> np.ndarray:
        """Return a weight for each of `scores`, such that each tower's sum to 1."""
        counts = Counter(self.towers)
        return np.array([1 / counts[tower] for tower in self.towers]) if counts else np.ones(len(self.scores))


@dataclass(frozen=True)
class StageResult:
    """How many held-out lost pins one stage of the pipeline was tested on, and how many of them it found."""

    real_count: int
    real_found: int
    generated_count: int
    generated_found: int
    tower_count: int

    @property
    def count(self) -> int:
        return self.real_count + self.generated_count

    @property
    def found(self) -> int:
        return self.real_found + self.generated_found


@dataclass(frozen=True)
class MissRateCalibration:
    """The result of `calibrate_miss_rate`.

    Attributes:
        threshold: Bolts with a lower no-pin score may be called healthy. None if the evidence is insufficient.
        max_miss_rate: The miss rate that was asked for.
        min_tower_count: The number of towers with lost pins that each stage needs to support that rate.
        detector: Lost pins that reached the classifier.
        classifier: Lost pins at or above `threshold`; without one, at or above 0.5.
    """

    threshold: float | None
    max_miss_rate: float
    min_tower_count: int
    detector: StageResult
    classifier: StageResult


def compute_detection_weights(bolt_scores: np.ndarray, report_thresholds: np.ndarray | float) -> np.ndarray:
    """Return the factor, in [0, 1], by which each detection's no-pin score is discounted. It is 1 from the threshold.

    Most boxes below the report threshold show no bolt, and the classifier has been trained on bolts only.
    """
    return np.minimum((bolt_scores + _TOLERANCE) / (report_thresholds + _TOLERANCE), 1) ** _WEIGHT_EXPONENT


def calibrate_miss_rate(
    detector: LostPinEvidence,
    classifier: LostPinEvidence,
    candidate_threshold: float,
    max_miss_rate: float = DEFAULT_MAX_MISS_RATE,
    report_threshold: float = 0.0,
) -> MissRateCalibration:
    """Choose the highest no-pin threshold at which both stages together miss at most `max_miss_rate` of lost pins.

    Each of the detector's lost pins is paired with each of the classifier's. The bound is conformal risk control over
    towers, since the pins of one tower are alike: if the recalls on the classifier's n towers sum to r, the expected
    recall on a new tower is at least r / (n + 1).

    Args:
        detector: Bolt scores of lost pins.
        classifier: The classifier's no-pin scores of lost pins.
        candidate_threshold: The minimum bolt score that reaches the classifier.
        max_miss_rate: In (0, 1).
        report_threshold: The argument of `compute_detection_weights`.
    """
    min_tower_count = math.ceil(1 / max_miss_rate - _TOLERANCE) - 1
    detector, classifier = (_prefer_real(evidence, min_tower_count) for evidence in (detector, classifier))
    threshold = None
    if detector.tower_count >= min_tower_count:
        threshold = _select_threshold(
            _group_detections(detector, candidate_threshold, report_threshold), classifier, 1 - max_miss_rate
        )
    detected = _count_found(detector, candidate_threshold)
    classified = _count_found(classifier, 0.5 if threshold is None else threshold)
    return MissRateCalibration(threshold, max_miss_rate, min_tower_count, detected, classified)


def match_bolts(labelled_boxes: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return which of M `boxes` show each of N labelled bolts, as (N, M) bool.

    A labelled box includes the pin, so the bare bolt is smaller. A match has IoU 0.25 and its center in the label.
    """
    centers = box_ops.compute_centers(boxes)
    is_inside = ((centers >= labelled_boxes[:, None, :2]) & (centers <= labelled_boxes[:, None, 2:])).all(2)
    return is_inside & (box_ops.compute_ious(labelled_boxes, boxes) >= _MIN_MATCH_IOU)


def _prefer_real(evidence: LostPinEvidence, min_tower_count: int) -> LostPinEvidence:
    real_evidence = LostPinEvidence(evidence.real, towers=evidence.towers[: len(evidence.real)])
    return real_evidence if real_evidence.tower_count >= min_tower_count else evidence


def _group_detections(evidence: LostPinEvidence, candidate_threshold: float, report_threshold: float) -> np.ndarray:
    """Return rows of a detection weight, rounded down to keep the rows few, and the share of lost pins that get it."""
    is_detected = _is_found(evidence.scores, candidate_threshold)
    percents = (100 * compute_detection_weights(evidence.scores[is_detected], report_threshold)).astype(int)
    shares = np.bincount(percents, evidence.compute_weights()[is_detected]) / evidence.tower_count
    return np.column_stack([np.flatnonzero(shares) / 100, shares[shares > 0]])


def _select_threshold(detections: np.ndarray, classifier: LostPinEvidence, min_recall: float) -> float | None:
    """Return the highest threshold with `min_recall`, for the `detections` of `_group_detections`."""
    samples = [(classifier.scores, classifier.compute_weights() / (classifier.tower_count + 1))]
    if classifier.real:  # generated lost pins must not outvote real ones
        samples.append((np.array(classifier.real), np.full(len(classifier.real), 1 / len(classifier.real))))
    thresholds = []
    for scores, shares in samples:
        pair_scores = np.outer(detections[:, 0], scores).ravel()
        order = np.argsort(-pair_scores)
        recalls = np.outer(detections[:, 1], shares).ravel()[order].cumsum()
        index = np.searchsorted(recalls, min_recall - _TOLERANCE)
        if index == len(order):
            return None
        thresholds.append(float(pair_scores[order[index]]))
    return min(thresholds)


def _is_found(scores: np.ndarray, threshold: float) -> np.ndarray:
    return (scores >= threshold) & (scores > 0)


def _count_found(evidence: LostPinEvidence, threshold: float) -> StageResult:
    real, generated = np.split(_is_found(evidence.scores, threshold), [len(evidence.real)])
    return StageResult(len(real), int(real.sum()), len(generated), int(generated.sum()), evidence.tower_count)
