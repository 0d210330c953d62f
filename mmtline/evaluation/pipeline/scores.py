"""Recall of lost pins and false alarm rates, with bootstrap intervals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmtline.evaluation import bootstrap
from mmtline.evaluation.pipeline.matching import FINDING_STATUSES, MISS_STAGES, BoltOutcome

# The false alarms per photo at which recall is measured: 0, 0.25, ... 5.
ALARM_RATES = tuple(index / 4 for index in range(21))
MISSED = "missed"


@dataclass(frozen=True)
class Estimate:
    """A score and its 90% bootstrap interval, which is None with fewer than `bootstrap.MIN_GROUP_COUNT` groups."""

    value: float
    interval: list[float] | None = None


@dataclass(frozen=True, kw_only=True)
class LostPinScores:
    """The scores of one kind of lost pin, real or generated.

    Attributes:
        count: The number of lost pins.
        finding_count: Those with status `suspected` or `review`.
        suspected_count: Those with status `suspected`.
        healthy_count: Those with status `healthy`.
        finding_recall: `finding_count / count`.
        suspected_recall: `suspected_count / count`.
        recall_at_alarms: For each of `ALARM_RATES`, the recall of the no-pin threshold that allows that rate.
        miss_counts: The lost pins that are no finding, by the stage that lost them.
    """

    count: int
    finding_count: int
    suspected_count: int
    healthy_count: int
    finding_recall: Estimate
    suspected_recall: Estimate
    recall_at_alarms: dict[float, Estimate]
    miss_counts: dict[str, int]


@dataclass(frozen=True)
class ConfusionMatrix:
    """`counts[row][column]` bolts have the label `rows[row]` and the prediction `columns[column]`."""

    rows: list[str]
    columns: list[str]
    counts: list[list[int]]


def create_estimate(value: float, samples: np.ndarray, group_count: int) -> Estimate:
    """Return `value` with the interval of its bootstrap `samples`, if it rests on enough groups."""
    if group_count < bootstrap.MIN_GROUP_COUNT:
        return Estimate(float(value))
    return Estimate(float(value), bootstrap.compute_interval(samples))


def score_lost_pins(
    lost_pins: Sequence[BoltOutcome], negatives: Sequence[BoltOutcome], groups: Sequence[str]
) -> LostPinScores:
    """Score a non-empty list of lost pins.

    Args:
        lost_pins: Their outcomes.
        negatives: The candidates of the unedited photos that are no lost pin.
        groups: The bootstrap group of each photo of the split.
    """
    totals = _count_by_photo(lost_pins, len(groups))
    found = _count_by_photo(_select_by_status(lost_pins, FINDING_STATUSES), len(groups))
    suspected = _count_by_photo(_select_by_status(lost_pins, ["suspected"]), len(groups))
    miss_counts = Counter(pin.miss_stage for pin in lost_pins)
    return LostPinScores(
        count=len(lost_pins),
        finding_count=int(found.sum()),
        suspected_count=int(suspected.sum()),
        healthy_count=len(_select_by_status(lost_pins, ["healthy"])),
        finding_recall=_estimate_ratio(found, totals, groups),
        suspected_recall=_estimate_ratio(suspected, totals, groups),
        recall_at_alarms=_estimate_recall_at_alarms(lost_pins, negatives, groups),
        miss_counts={stage: miss_counts[stage] for stage in MISS_STAGES},
    )


def estimate_alarm_rate(negatives: Sequence[BoltOutcome], statuses: Sequence[str], groups: Sequence[str]) -> Estimate:
    """Return the mean number of `negatives` per photo that have one of `statuses`."""
    counts = _count_by_photo(_select_by_status(negatives, statuses), len(groups))
    return _estimate_ratio(counts, np.ones(len(groups)), groups)


def compute_ranks(lost_pins: Sequence[BoltOutcome], negatives: Sequence[BoltOutcome]) -> list[int | None]:
    """Return 1 plus the number of `negatives` that score at least as high as each lost pin; None without a score."""
    scores = np.sort(_get_no_pin_scores(negatives))
    return [
        None if pin.no_pin_score is None else 1 + len(scores) - int(np.searchsorted(scores, pin.no_pin_score))
        for pin in lost_pins
    ]


def build_confusion_matrix(pairs: Sequence[tuple[str, str | None]], states: Sequence[str]) -> ConfusionMatrix:
    """Count pairs of label and predicted state. The columns are `states`, then `MISSED` for a prediction of None."""
    counts = Counter(pairs)
    labels = {label for label, _ in pairs}
    rows = [state for state in states if state in labels] + sorted(labels - set(states))
    return ConfusionMatrix(rows, [*states, MISSED], [[counts[row, state] for state in (*states, None)] for row in rows])


def _select_by_status(outcomes: Sequence[BoltOutcome], statuses: Sequence[str]) -> list[BoltOutcome]:
    return [outcome for outcome in outcomes if outcome.status in statuses]


def _get_photo_indices(outcomes: Sequence[BoltOutcome]) -> np.ndarray:
    return np.array([outcome.photo_index for outcome in outcomes], int)


def _get_no_pin_scores(outcomes: Sequence[BoltOutcome]) -> np.ndarray:
    return np.array([-np.inf if outcome.no_pin_score is None else outcome.no_pin_score for outcome in outcomes])


def _count_by_photo(outcomes: Sequence[BoltOutcome], photo_count: int) -> np.ndarray:
    return np.bincount(_get_photo_indices(outcomes), minlength=photo_count)


def _estimate_ratio(numerators: np.ndarray, denominators: np.ndarray, groups: Sequence[str]) -> Estimate:
    samples = bootstrap.bootstrap_ratios(numerators, denominators, groups)
    group_count = len({groups[index] for index in np.flatnonzero(denominators).tolist()})
    return create_estimate(numerators.sum() / denominators.sum(), samples, group_count)


def _estimate_recall_at_alarms(
    lost_pins: Sequence[BoltOutcome], negatives: Sequence[BoltOutcome], groups: Sequence[str]
) -> dict[float, Estimate]:
    negative_scores = _get_no_pin_scores(negatives)
    order = np.argsort(-negative_scores, kind="stable")
    negative_photos = _get_photo_indices(negatives)[order]
    thresholds = np.append(negative_scores[order], -np.inf)
    pin_scores = _get_no_pin_scores(lost_pins)
    pin_photos = _get_photo_indices(lost_pins)

    def compute_recalls(photo_weights: np.ndarray) -> np.ndarray:
        # Each threshold is the score of the first negative that would exceed the allowed number of false alarms.
        allowed_counts = np.floor(np.multiply(ALARM_RATES, photo_weights.sum()))
        indices = np.searchsorted(np.cumsum(photo_weights[negative_photos]), allowed_counts, side="right")
        pin_weights = photo_weights[pin_photos]
        with np.errstate(invalid="ignore"):
            return (pin_scores > thresholds[indices, None]) @ pin_weights / pin_weights.sum()

    group_weights, group_indices = bootstrap.draw_bootstrap_weights(groups)
    samples = np.array([compute_recalls(weights[group_indices]) for weights in group_weights])
    recalls = compute_recalls(np.ones(len(groups), int))
    group_count = len(set(group_indices[pin_photos]))
    return {
        rate: create_estimate(recalls[index], samples[:, index], group_count) for index, rate in enumerate(ALARM_RATES)
    }
