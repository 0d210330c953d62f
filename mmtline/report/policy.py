"""The rules that turn stored scores and calibration evidence into statuses. They need no inference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmtline.structures import box_ops
from mmtline.structures.bolt_roles import normalize_class_name
from mmtline.structures.detections import Detections
from mmtline.structures.lost_pin_evidence import (
    DEFAULT_MAX_MISS_RATE,
    MissRateCalibration,
    calibrate_miss_rate,
    compute_detection_weights,
)
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.structures.verdicts import Resolution
from mmtline.utils.errors import MmtlineError

# In descending order of severity.
STATUSES = ("confirmed", "suspected", "review", "unjudged", "healthy", "rejected", "fitting", "removed")
FINDING_STATUSES = STATUSES[:3]
HIDDEN = "hidden"
SUSPECTED_SCORE = 0.5
QUEUE_SIZE_PER_PHOTO = 3
MIN_QUEUE_SIZE = 20
# A box inside another is the same object only if their long sides differ by at most this factor.
NESTED_SIZE_RATIO = 3

REASON_TEXTS = {
    "": "",
    "vetoed": "resembles too few known defects",
    "weak_detection": "weak detection",
    "models_disagree": "the detector calls it a defect, the classifier does not",
    "above_threshold": "no-pin score too high to be called healthy",
    "queued": "among the highest no-pin scores",
    "unusable_photo": "the photo is unusable",
    "disputed": "reviewers disagree",
}


@dataclass(frozen=True)
class Decisions:
    """The policy's result for one image, aligned with its N `Detections`.

    Attributes:
        statuses: (N,) strings: suspected, review, unjudged, healthy, fitting, or `HIDDEN` for a detection that is
            too weak to show or is a second box on one object.
        reasons: (N,) keys of `REASON_TEXTS`.
        defect_scores: (N,) the no-pin score, or the detector's score of a defect class if that is higher; else 0.
    """

    statuses: np.ndarray
    reasons: np.ndarray
    defect_scores: np.ndarray

    @property
    def is_finding(self) -> np.ndarray:
        return np.isin(self.statuses, FINDING_STATUSES)

    @property
    def is_shown(self) -> np.ndarray:
        return self.statuses != HIDDEN


class Policy:
    """Decides every status. Example: `Policy(detector.metadata, classifier.metadata).decide_image(detections)`.

    Args:
        detector: The detector's metadata.
        classifier: The classifier's metadata, or None.
        min_score: Overrides the report threshold of every class.
        defects: Further detector classes that are defects.
        max_miss_rate: The fraction of lost pins that may be missed or called healthy, in (0, 1).

    Attributes:
        calibration: The evidence at `max_miss_rate`, or None without a classifier that has a defect class.
        threshold: The no-pin score from which a bolt is a finding, at most 0.5. If None, no bolt is healthy.
        states: The classifier's classes, then a name for each bolt role that no model knows.
        roles: Maps classes and states to lost, unclear, pinned or plain. Every defect class maps to lost.

    Raises:
        MmtlineError: If `max_miss_rate` is out of range or `defects` names an unknown class.
    """

    def __init__(
        self,
        detector: ModelMetadata,
        classifier: ModelMetadata | None = None,
        *,
        min_score: float | None = None,
        defects: Sequence[str] = (),
        max_miss_rate: float = DEFAULT_MAX_MISS_RATE,
    ) -> None:
        if not 0 < max_miss_rate < 1:
            raise MmtlineError(f"max_miss_rate must be in (0, 1), such as 0.05 for 5%, got {max_miss_rate}.")
        classes = detector.classes
        if unknown := sorted(set(defects) - set(classes)):
            raise MmtlineError(f"defects names {unknown}, but the detector's classes are {classes}.")
        self.detector = detector
        self.classifier = classifier
        self.states = _list_states(detector, classifier)
        self.roles = _assign_roles(detector, classifier, self.states, defects)
        self._is_bolt_class = np.array([name in detector.bolt_classes for name in classes], bool)
        self._is_defect_class = np.array([self.roles.get(name) == "lost" for name in classes], bool)
        self._report_thresholds = np.array([detector.get_report_threshold(name, min_score) for name in classes])
        self._candidate_thresholds = np.array([detector.get_candidate_threshold(name, min_score) for name in classes])
        self._discount_thresholds = np.minimum(
            self._report_thresholds, list(map(detector.get_report_threshold, classes))
        )
        # The last entry is the one that the index `UNCLASSIFIED` selects.
        self._state_roles = np.array([*(self.roles.get(state, "") for state in self.states), ""])

        self.calibration: MissRateCalibration | None = None
        self.threshold: float | None = None
        if classifier is not None and classifier.defect_labels and detector.bolt_classes:
            self.calibration = self.calibrate(max_miss_rate)
            if self.calibration.threshold is not None:
                self.threshold = min(self.calibration.threshold, SUSPECTED_SCORE)

    @property
    def bolt_labels(self) -> list[str]:
        return list(dict.fromkeys([*self.states, *self.detector.bolt_classes]))

    @property
    def defect_labels(self) -> list[str]:
        return [label for label, role in self.roles.items() if role == "lost"]

    @property
    def label_statuses(self) -> dict[str, str]:
        """The status of an object to which a reviewer gave each label."""
        by_role = dict(lost="confirmed", plain="healthy", pinned="healthy")
        bolt_labels = self.bolt_labels
        return {
            label: by_role.get(self.roles.get(label, ""), "unjudged" if label in bolt_labels else "fitting")
            for label in (*self.states, *self.detector.classes)
        }

    def calibrate(self, max_miss_rate: float) -> MissRateCalibration:
        """Return both models' evidence at `max_miss_rate`. Requires a classifier and a bolt class."""
        assert self.classifier is not None
        candidate_threshold = float(self._candidate_thresholds[self._is_bolt_class].max())
        report_threshold = float(self._discount_thresholds[self._is_bolt_class].max())
        return calibrate_miss_rate(
            self.detector.evidence, self.classifier.evidence, candidate_threshold, max_miss_rate, report_threshold
        )

    def discount_no_pin_scores(self, detections: Detections) -> np.ndarray:
        """Return the (N,) no-pin scores that are reported: the classifier's, discounted where the detection is weak."""
        thresholds = self._discount_thresholds[detections.labels]
        return detections.no_pin_scores * compute_detection_weights(detections.scores, thresholds)

    def decide_image(self, detections: Detections, is_usable: bool = True) -> Decisions:
        """Return the decisions for one image, as a flight of one photo. See `decide_flight`."""
        return self.decide_flight([detections], [is_usable])[0]

    def decide_flight(self, images: Sequence[Detections], is_usable: Sequence[bool] | None = None) -> list[Decisions]:
        """Decide the status of every detection of a flight.

        Images in which no bolt can be healthy share one review queue, of `QUEUE_SIZE_PER_PHOTO` bolts for each.

        Args:
            images: Each image's detections, classified if there is a classifier.
            is_usable: For each image, whether its quality allows a bolt to be healthy. By default all do.

        Returns:
            One `Decisions` for each image.
        """
        usable = [True] * len(images) if is_usable is None else is_usable
        results, queue_inputs = [], []
        for detections, is_image_usable in zip(images, usable, strict=True):
            can_clear = is_image_usable and self.threshold is not None
            decisions = self._apply_thresholds(detections, is_image_usable)
            is_eligible = self._is_classified_candidate(detections) & (not can_clear)
            is_duplicate = self._hide_nested_boxes(detections, decisions, is_eligible)
            results.append(decisions)
            if not can_clear:
                queue_inputs.append((detections, decisions, is_eligible & ~is_duplicate))
        self._fill_review_queue(queue_inputs)
        return results

    def apply_resolution(self, model_status: str, resolution: Resolution) -> str:
        """Return the status of an object after its verdicts. A disputed object is an open finding."""
        if resolution.is_disputed:
            return "suspected" if model_status == "suspected" else "review"
        verdict = resolution.verdict
        if verdict is None:
            return model_status
        if verdict.verdict in STATUSES:
            return verdict.verdict
        return self.label_statuses.get(verdict.label, "unjudged")

    def _is_classified_candidate(self, detections: Detections) -> np.ndarray:
        return detections.is_classified & (detections.scores >= self._candidate_thresholds[detections.labels])

    def _apply_thresholds(self, detections: Detections, is_usable: bool) -> Decisions:
        labels, scores = detections.labels, detections.scores
        is_reported = scores >= self._report_thresholds[labels]
        is_classified = self._is_classified_candidate(detections)
        no_pin_scores = np.where(is_classified, self.discount_no_pin_scores(detections), 0.0)
        # A classifier without a defect class gives a score that only ranks.
        is_scored = is_classified & (self.calibration is not None)
        is_likely_lost = is_scored & (no_pin_scores >= SUSPECTED_SCORE)
        is_above_threshold = is_scored & (no_pin_scores >= (np.inf if self.threshold is None else self.threshold))
        is_detected_defect = self._is_defect_class[labels] & (scores >= self._candidate_thresholds[labels])
        is_contradicted = is_detected_defect & is_scored & ~is_likely_lost
        is_defect = is_likely_lost | is_detected_defect
        is_sound = (
            is_scored
            & (no_pin_scores < (self.threshold or 0.0))
            & np.isin(self._state_roles[detections.states], ("plain", "pinned"))
        )
        # The first rule that holds decides.
        rules = [
            (is_likely_lost & detections.vetoed, "review", "vetoed"),
            (is_contradicted, "review", "models_disagree"),
            (is_defect & ~is_reported, "review", "weak_detection"),
            (is_defect, "suspected", ""),
            (is_above_threshold, "review", "above_threshold"),
            (~is_reported, HIDDEN, ""),
            (~self._is_bolt_class[labels], "fitting", ""),
            (np.full(len(detections), not is_usable), "unjudged", "unusable_photo"),
            (is_sound, "healthy", ""),
            (is_reported, "unjudged", ""),
        ]
        conditions, statuses, reasons = zip(*rules, strict=True)
        rule_indices = np.argmax(conditions, axis=0)
        defect_scores = np.fmax(no_pin_scores, np.where(is_detected_defect, scores, 0.0))
        return Decisions(
            np.array(statuses, object)[rule_indices], np.array(reasons, object)[rule_indices], defect_scores
        )

    def _hide_nested_boxes(self, detections: Detections, decisions: Decisions, is_eligible: np.ndarray) -> np.ndarray:
        """Keep one box for each object in `decisions`, and return the mask of the boxes that were hidden."""
        is_bolt = self._is_bolt_class[detections.labels]
        is_finding, is_shown = decisions.is_finding, decisions.is_shown
        indices = np.flatnonzero(is_finding | (is_bolt & is_shown) | is_eligible)
        # A weak box that can only enter the queue comes last, so that it never hides a box that is shown.
        keys = (-detections.scores, -decisions.defect_scores, ~is_shown, ~is_finding)
        indices = indices[np.lexsort([key[indices] for key in keys])]
        kinds = np.where(is_bolt, -1, detections.labels)[indices]
        is_duplicate: np.ndarray = np.zeros(len(detections), bool)
        for group in _group_nested_boxes(detections.boxes[indices], kinds):
            kept, duplicates = indices[group[0]], indices[group[1:]]
            if (decisions.statuses[duplicates] == "suspected").any():
                decisions.statuses[kept] = "suspected"
                decisions.reasons[kept] = ""
            decisions.statuses[duplicates] = HIDDEN
            is_duplicate[duplicates] = True
        return is_duplicate

    def _fill_review_queue(self, images: list[tuple[Detections, Decisions, np.ndarray]]) -> None:
        """Give the eligible bolts with the highest scores the status `review`. Findings count towards the size."""
        entries = []
        for image_index, (detections, decisions, is_eligible) in enumerate(images):
            is_plain = self._state_roles[detections.states] == "plain"
            # Where scores are equal, bolts that need a pin come first, the least certain of them first.
            keys = (-decisions.defect_scores, is_plain, ~decisions.is_shown, detections.state_scores)
            indices = np.flatnonzero(is_eligible)
            for *key, index in zip(*(values[indices].tolist() for values in keys), indices.tolist(), strict=True):
                entries.append((*key, image_index, index))
        for *_, image_index, index in sorted(entries)[: max(QUEUE_SIZE_PER_PHOTO * len(images), MIN_QUEUE_SIZE)]:
            decisions = images[image_index][1]
            if decisions.statuses[index] not in FINDING_STATUSES:
                decisions.statuses[index] = "review"
                decisions.reasons[index] = "queued"


def _group_nested_boxes(boxes: np.ndarray, kinds: np.ndarray) -> list[list[int]]:
    """Return groups of two or more mutually nested boxes of one kind, each led by its lowest index.

    Mutual nesting keeps a large box from merging two separate bolts that it contains.
    """
    is_contained = box_ops.compute_containment(boxes, boxes)
    long_sides = box_ops.compute_long_sides(boxes)
    is_nested = (
        (is_contained | is_contained.T)
        & (np.maximum.outer(long_sides, long_sides) <= NESTED_SIZE_RATIO * np.minimum.outer(long_sides, long_sides))
        & (kinds[:, None] == kinds)
    )
    np.fill_diagonal(is_nested, False)
    is_grouped: np.ndarray = np.zeros(len(boxes), bool)
    groups = []
    for first in np.flatnonzero(is_nested.any(1)).tolist():
        if is_grouped[first]:
            continue
        group = [first]
        for other in np.flatnonzero(is_nested[first] & ~is_grouped).tolist():
            if is_nested[other, group].all():
                group.append(other)
        is_grouped[group] = True
        if len(group) > 1:
            groups.append(group)
    return groups


def _list_states(detector: ModelMetadata, classifier: ModelMetadata | None) -> list[str]:
    names = (classifier or detector).bolt_names
    states = list(classifier.classes) if classifier else list(filter(names.get_role, detector.bolt_classes))
    if detector.bolt_classes:  # a reviewer can assign any role, also one that no model predicts
        known_roles = {names.get_role(state) for state in states}
        if classifier and classifier.defect_labels:
            known_roles.add("lost")
        states += [name for role, name in names.get_default_names().items() if role not in known_roles]
    return states


def _assign_roles(
    detector: ModelMetadata, classifier: ModelMetadata | None, states: list[str], defects: Sequence[str]
) -> dict[str, str]:
    defect_classes = {normalize_class_name(name) for name in (*defects, *detector.defect_classes)}
    roles = {name: detector.bolt_names.get_role(name) for name in detector.classes}
    roles |= {state: (classifier or detector).bolt_names.get_role(state) for state in states}
    roles |= {name: "lost" for name in detector.classes if normalize_class_name(name) in defect_classes}
    if classifier:
        roles |= {classifier.classes[label]: "lost" for label in classifier.defect_labels}
    return {name: role for name, role in roles.items() if role}
