"""Matching the pipeline's bolts to labelled bolts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.structures.lost_pin_evidence import match_bolts

_MIN_CROWD_COVERAGE = 0.5

MissStage = Literal["zoom", "detector", "threshold", "classifier"]
MISS_STAGES: tuple[MissStage, ...] = ("zoom", "detector", "threshold", "classifier")
FINDING_STATUSES = ("suspected", "review")


@dataclass(frozen=True)
class BoltPredictions:
    """The N bolts that the pipeline detected in one photo, and the policy's decisions on them.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2.
        detector_scores: (N,) in [0, 1].
        is_candidate: (N,) whether the detector score reaches the candidate threshold.
        no_pin_scores: (N,) the score by which findings are ranked; NaN for a bolt that is no candidate.
        states: (N,) the predicted state's name.
        statuses: (N,) the status in the report; "" for a bolt that the report does not show.
    """

    boxes: np.ndarray
    detector_scores: np.ndarray
    is_candidate: np.ndarray
    no_pin_scores: np.ndarray
    states: np.ndarray
    statuses: np.ndarray

    @property
    def is_finding(self) -> np.ndarray:
        return np.isin(self.statuses, FINDING_STATUSES)


@dataclass(frozen=True, kw_only=True)
class BoltOutcome:
    """What the pipeline reported for one lost pin or one false alarm.

    Attributes:
        photo_index: The index of the photo in the split.
        box: x1, y1, x2, y2 of the label for a lost pin, and of the detection for a false alarm.
        label: The labelled class; None for a detection that matches no labelled bolt.
        status: The status in the report; None if the report does not show the bolt.
        state: The predicted state; None if the bolt was no candidate.
        detector_score: None if the bolt was not detected.
        no_pin_score: None if the bolt was no candidate.
        miss_stage: For a lost pin that is no finding, the stage that lost it.
    """

    photo_index: int
    box: list[float]
    label: str | None
    status: str | None = None
    state: str | None = None
    detector_score: float | None = None
    no_pin_score: float | None = None
    miss_stage: MissStage | None = None


def match_lost_pin(
    photo_index: int, box: np.ndarray, label: str, bolts: BoltPredictions, exhaustive_boxes: np.ndarray
) -> BoltOutcome:
    """Determine the outcome of one lost pin.

    Args:
        photo_index: The index of its photo in the split.
        box: (4,) its labelled box.
        label: Its labelled class.
        bolts: The predictions for its photo.
        exhaustive_boxes: (M, 4) the candidates of a search without guided zoom.

    Returns:
        The outcome for the matching detection with the most severe status, then the highest scores.
    """
    indices = np.flatnonzero(match_bolts(box[None], bolts.boxes))
    stage: MissStage | None
    if bolts.is_finding[indices].any():
        stage = None
    elif bolts.is_candidate[indices].any():
        stage = "classifier"
    elif match_bolts(box[None], exhaustive_boxes).any():
        stage = "zoom"
    else:
        stage = "threshold" if len(indices) else "detector"
    if not len(indices):
        return BoltOutcome(photo_index=photo_index, box=box.tolist(), label=label, miss_stage=stage)
    statuses = bolts.statuses[indices]
    no_pin_scores = np.nan_to_num(bolts.no_pin_scores[indices], nan=-1)
    order = np.lexsort(
        (bolts.detector_scores[indices], no_pin_scores, statuses != "", statuses == "review", statuses == "suspected")
    )
    return _create_outcome(photo_index, box, label, bolts, indices[order[-1]], stage)


def find_negatives(
    photo_index: int, photo: PhotoAnnotation, is_bolt: np.ndarray, is_lost: np.ndarray, bolts: BoltPredictions
) -> list[BoltOutcome]:
    """Return the candidates that are no lost pin. Those that are findings are the false alarms.

    A candidate that lies mostly inside a crowd region of bolts is ignored, because its state is unknown.

    Args:
        photo_index: The index of `photo` in the split.
        photo: The annotations.
        is_bolt: For each annotation, whether it is a bolt.
        is_lost: For each annotation, whether it is a lost pin.
        bolts: The predictions for `photo`.
    """
    matches_lost_pin = match_bolts(photo.boxes[is_lost & ~photo.crowd], bolts.boxes).any(0)
    crowd_areas = box_ops.compute_intersections(bolts.boxes, photo.boxes[is_bolt & photo.crowd])
    is_in_crowd = (crowd_areas >= _MIN_CROWD_COVERAGE * box_ops.compute_areas(bolts.boxes)[:, None]).any(1)
    indices = np.flatnonzero(bolts.is_candidate & ~matches_lost_pin & ~is_in_crowd)
    bolt_indices = np.flatnonzero(is_bolt & ~photo.crowd)
    matches = _find_best_columns(_compute_match_ious(photo.boxes[bolt_indices], bolts.boxes[indices]).T)
    labels = [None if match is None else photo.names[bolt_indices[match]] for match in matches]
    return [
        _create_outcome(photo_index, bolts.boxes[index], label, bolts, index)
        for index, label in zip(indices.tolist(), labels, strict=True)
    ]


def predict_states(labelled: np.ndarray, bolts: BoltPredictions) -> list[str | None]:
    """Return the predicted state of each of the (L, 4) labelled boxes; None if no candidate matches it."""
    states = bolts.states[bolts.is_candidate]
    matches = _find_best_columns(_compute_match_ious(labelled, bolts.boxes[bolts.is_candidate]))
    return [None if match is None else str(states[match]) for match in matches]


def _compute_match_ious(labelled: np.ndarray, detected: np.ndarray) -> np.ndarray:
    return box_ops.compute_ious(labelled, detected) * match_bolts(labelled, detected)


def _find_best_columns(ious: np.ndarray) -> list[int | None]:
    return [int(row.argmax()) if row.any() else None for row in ious]


def _create_outcome(
    photo_index: int,
    box: np.ndarray,
    label: str | None,
    bolts: BoltPredictions,
    index: int,
    miss_stage: MissStage | None = None,
) -> BoltOutcome:
    no_pin_score = float(bolts.no_pin_scores[index])
    return BoltOutcome(
        photo_index=photo_index,
        box=box.tolist(),
        label=label,
        status=str(bolts.statuses[index]) or None,
        state=str(bolts.states[index]) if bolts.is_candidate[index] else None,
        detector_score=float(bolts.detector_scores[index]),
        no_pin_score=None if np.isnan(no_pin_score) else no_pin_score,
        miss_stage=miss_stage,
    )
