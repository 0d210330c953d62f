"""The result of evaluating the pipeline on one split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmtline.evaluation import bootstrap
from mmtline.evaluation.pipeline import matching, scores
from mmtline.evaluation.pipeline.detection_scores import DetectionScores
from mmtline.evaluation.pipeline.matching import FINDING_STATUSES, BoltOutcome, BoltPredictions
from mmtline.evaluation.pipeline.scores import ConfusionMatrix, Estimate, LostPinScores
from mmtline.structures.annotations import PhotoAnnotation

GENERATED_LABEL = "lost pin (generated)"


@dataclass(frozen=True)
class InspectedPhoto:
    """One photo of the split, unedited or with pins removed, and the pipeline's predictions for it.

    Attributes:
        photo_index: Its index in the split.
        lost_indices: The annotations that are scored as lost pins.
        bolts: The predictions.
        exhaustive_boxes: (M, 4) the candidates of a search without guided zoom. Needed only if a lost pin has none.
    """

    photo_index: int
    lost_indices: Sequence[int]
    bolts: BoltPredictions
    exhaustive_boxes: np.ndarray


@dataclass(frozen=True)
class LostPinResults:
    """The outcomes of one kind of lost pin, real or generated, with aligned `ranks` (see `scores.compute_ranks`)."""

    scores: LostPinScores
    outcomes: list[BoltOutcome]
    ranks: list[int | None]


@dataclass(frozen=True, kw_only=True)
class PipelineScores:
    """How the pipeline treats the bolts of one split.

    Attributes:
        real: The labelled lost pins; None if there are none.
        generated: The bolts whose pin was removed; None if there are none.
        false_alarms: Findings on the unedited photos that are no lost pin, in descending order of no-pin score.
        false_alarms_per_photo: Their mean number.
        false_suspected_per_photo: The same for status `suspected` alone.
        confusion_matrix: Labelled against predicted states.
    """

    real: LostPinResults | None
    generated: LostPinResults | None
    false_alarms: list[BoltOutcome]
    false_alarms_per_photo: Estimate
    false_suspected_per_photo: Estimate
    confusion_matrix: ConfusionMatrix

    @property
    def lost_pins(self) -> dict[str, LostPinResults]:
        """The results under "real" and "generated", for each kind that the split has."""
        kinds = dict(real=self.real, generated=self.generated)
        return {kind: results for kind, results in kinds.items() if results is not None}


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The result of `mmtline.evaluate`.

    Attributes:
        split_path: The split's COCO file.
        file_names: Its photos, which `BoltOutcome.photo_index` indexes.
        group_count: The number of towers, or other groups, that were resampled.
        models: A display name for each checkpoint.
        options: The inspection options.
        notes: What a reader must know to interpret the scores.
        pipeline: The scores on bolts.
        detection: The detector's scores on all classes.
    """

    split_path: str
    file_names: list[str]
    group_count: int
    models: list[str]
    options: dict[str, object]
    notes: list[str]
    pipeline: PipelineScores
    detection: DetectionScores


def score_pipeline(
    photos: Sequence[PhotoAnnotation],
    bolt_roles: Mapping[str, str | None],
    states: Sequence[str],
    original: Sequence[InspectedPhoto],
    generated: Sequence[InspectedPhoto],
) -> PipelineScores:
    """Compare the pipeline's predictions with the labels.

    Args:
        photos: The split's annotations.
        bolt_roles: The role of each labelled class that is a bolt; None for a bolt without a known state.
        states: Every state that the pipeline can predict.
        original: One entry for each of `photos`.
        generated: One entry for each photo from which pins were removed.
    """
    negatives: list[BoltOutcome] = []
    state_pairs: list[tuple[str, str | None]] = []
    for inspected in original:
        photo = photos[inspected.photo_index]
        is_bolt = np.array([name in bolt_roles for name in photo.names], bool)
        is_lost = np.array([bolt_roles.get(name) == "lost" for name in photo.names], bool)
        negatives += matching.find_negatives(inspected.photo_index, photo, is_bolt, is_lost, inspected.bolts)
        indices = np.flatnonzero(is_bolt & ~photo.crowd)
        predicted = matching.predict_states(photo.boxes[indices], inspected.bolts)
        state_pairs += [(photo.names[index], state) for index, state in zip(indices, predicted, strict=True)]
    for inspected in generated:
        boxes = photos[inspected.photo_index].boxes[list(inspected.lost_indices)]
        state_pairs += [(GENERATED_LABEL, state) for state in matching.predict_states(boxes, inspected.bolts)]
    groups = bootstrap.get_photo_groups(photos)
    false_alarms = [outcome for outcome in negatives if outcome.status in FINDING_STATUSES]
    return PipelineScores(
        real=_evaluate_lost_pins(photos, original, negatives, groups),
        generated=_evaluate_lost_pins(photos, generated, negatives, groups),
        false_alarms=sorted(false_alarms, key=lambda outcome: -(outcome.no_pin_score or 0)),
        false_alarms_per_photo=scores.estimate_alarm_rate(negatives, FINDING_STATUSES, groups),
        false_suspected_per_photo=scores.estimate_alarm_rate(negatives, ["suspected"], groups),
        confusion_matrix=scores.build_confusion_matrix(state_pairs, states),
    )


def _evaluate_lost_pins(
    photos: Sequence[PhotoAnnotation],
    inspected_photos: Sequence[InspectedPhoto],
    negatives: Sequence[BoltOutcome],
    groups: Sequence[str],
) -> LostPinResults | None:
    outcomes = []
    for inspected in inspected_photos:
        photo = photos[inspected.photo_index]
        outcomes += [
            matching.match_lost_pin(
                inspected.photo_index,
                photo.boxes[index],
                photo.names[index],
                inspected.bolts,
                inspected.exhaustive_boxes,
            )
            for index in inspected.lost_indices
        ]
    if not outcomes:
        return None
    ranks = scores.compute_ranks(outcomes, negatives)
    return LostPinResults(scores.score_lost_pins(outcomes, negatives, groups), outcomes, ranks)
