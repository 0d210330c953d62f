"""Each bolt state's AP50, from a detector with a class for each state and from a detector with the classifier."""

import argparse
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from measuring import record_result

from mmtline.data_tools.coco import load_split
from mmtline.evaluation.average_precision import CocoEvaluation, GroundTruth
from mmtline.evaluation.bootstrap import bootstrap_ap50, compute_interval, get_photo_groups
from mmtline.evaluation.split_detection import detect_split
from mmtline.inspection.classifier import Classifier
from mmtline.inspection.detector import Detector
from mmtline.slicing.crops import extract_bolt_crop
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.structures.bolt_roles import BOLT
from mmtline.structures.detections import Detections

STATES = ("bolt_plain", "bolt_pinned", "bolt_unclear")  # the test split has too few lost pins for an AP


def detect_states(detector: Detector, pixels: np.ndarray) -> Detections:
    """Run a detector that has a class for each state. The labels index `STATES`."""
    detections = detector(pixels)
    parts = [detections[detections.labels == detector.metadata.classes.index(state)] for state in STATES]
    return _concatenate_states([(part.boxes, part.scores) for part in parts])


def classify_states(detector: Detector, classifier: Classifier, pixels: np.ndarray) -> Detections:
    """Return each detected bolt once for each of `STATES`, with its score times that state's probability."""
    pyramid = ImagePyramid(pixels)
    detections = detector(pyramid)
    bolts = detections[detections.labels == detector.metadata.classes.index(BOLT)]
    crops = (extract_bolt_crop(pyramid, box, classifier.crop_context) for box in bolts.boxes)
    classes = classifier.metadata.classes
    probabilities = np.reshape([outputs["scores"] for outputs in classifier.predict(crops)], (-1, len(classes)))
    return _concatenate_states([(bolts.boxes, bolts.scores * probabilities[:, classes.index(name)]) for name in STATES])


def _concatenate_states(states: Sequence[tuple[np.ndarray, np.ndarray]]) -> Detections:
    return Detections.concatenate(
        [Detections(boxes, scores, np.full(len(scores), label)) for label, (boxes, scores) in enumerate(states)]
    )


def get_state_ground_truth(photo: PhotoAnnotation) -> GroundTruth:
    """Return the photo's bolts, labelled by `STATES`. A crowd region may hold any state, so it is repeated for each."""
    pairs = [
        (index, label)
        for index, name in enumerate(photo.names)
        for label, state in enumerate(STATES)
        if name == state or (name in STATES and photo.crowd[index])
    ]
    indices, labels = np.array(pairs, int).reshape(-1, 2).T
    return GroundTruth(photo.boxes[indices], labels, photo.crowd[indices])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--classifier", type=Path, required=True)
    parser.add_argument("--pairs", nargs=3, action="append", required=True, metavar=("NAME", "ALONE", "MERGED"))
    args = parser.parse_args()
    split = load_split(args.data, "test")
    ground_truths = [get_state_ground_truth(photo) for photo in split.photos]
    classifier = Classifier.load(args.classifier, runtime="torch")
    for name, *checkpoints in args.pairs:
        alone, merged = (Detector.load(path, runtime="torch", exhaustive=True) for path in checkpoints)
        methods = {
            "alone": partial(detect_states, alone),
            "with the classifier": partial(classify_states, merged, classifier),
        }
        results, samples = {}, []
        for method, detect in methods.items():
            evaluation = CocoEvaluation(ground_truths, detect_split(detect, split).detections, STATES)
            results[method] = {key: value for key, value in evaluation.compute_scores().items() if key.endswith("AP50")}
            samples.append(bootstrap_ap50(list(map(evaluation.get_matches, STATES)), get_photo_groups(split.photos)))
        gains = samples[1] - samples[0]
        intervals = {state: compute_interval(gains[:, label]) for label, state in enumerate(STATES)}
        intervals["mean"] = compute_interval(np.nanmean(gains, 1))
        record_result("bolt_states", name, results | dict(gain_90_percent_interval=intervals))


if __name__ == "__main__":
    main()
