"""The detector's AP50 on a split, with bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmtline.evaluation import bootstrap
from mmtline.evaluation.average_precision import CocoEvaluation, GroundTruth
from mmtline.evaluation.pipeline.scores import Estimate, create_estimate
from mmtline.structures.annotations import DatasetSplit
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata


@dataclass(frozen=True)
class DetectionScores:
    """The result of `score_detections`.

    Attributes:
        mean_ap50: The mean over `class_ap50`; None if that is empty.
        class_ap50: The AP50 of each of the detector's classes that has labelled boxes.
        unknown_classes: Labelled classes that the detector does not have. They are not scored.
    """

    mean_ap50: Estimate | None
    class_ap50: dict[str, Estimate]
    unknown_classes: list[str]


def score_detections(split: DatasetSplit, detections: Sequence[Detections], detector: ModelMetadata) -> DetectionScores:
    """Score the `detections` of each photo of `split`, which may come from another source than the training data."""
    classes = detector.classes
    targets = {name: detector.bolt_names.get_detector_class(name, parent) for name, parent in split.categories.items()}
    labels = {name: classes.index(target) for name, target in targets.items() if target in classes}
    unknown_classes = sorted({name for photo in split.photos for name in photo.names} - labels.keys())
    ground_truths = []
    for photo in split.photos:
        is_known = np.array([name in labels for name in photo.names], bool)
        photo_labels = np.array([labels[name] for name in photo.names if name in labels], np.int64)
        ground_truths.append(GroundTruth(photo.boxes[is_known], photo_labels, photo.crowd[is_known]))
    evaluation = CocoEvaluation(ground_truths, detections, classes)
    scores = evaluation.compute_scores()
    matches = {name: evaluation.get_matches(name) for name in classes if f"{name}/AP50" in scores}
    if not matches:
        return DetectionScores(None, {}, unknown_classes)

    groups = bootstrap.get_photo_groups(split.photos)
    samples = bootstrap.bootstrap_ap50(list(matches.values()), groups)
    labelled_groups = {name: {groups[i] for i in np.flatnonzero(matches[name].object_counts)} for name in matches}
    class_ap50 = {
        name: create_estimate(scores[f"{name}/AP50"], class_samples, len(labelled_groups[name]))
        for name, class_samples in zip(matches, samples.T, strict=True)
    }
    group_count = len(set().union(*labelled_groups.values()))
    mean_ap50 = create_estimate(scores["AP50"], bootstrap.average_classes(samples), group_count)
    return DetectionScores(mean_ap50, class_ap50, unknown_classes)
