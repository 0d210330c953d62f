"""The starter classifier's pin masks against the traces, and the no-pin scores of the twins that each gives."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import record_result

from mmtline.data_tools.crop_files import read_bolt_crop
from mmtline.data_tools.crops import list_crops, read_crop_context
from mmtline.data_tools.pin_removal import create_twin
from mmtline.datasets.pin_masks import load_starter_predictor
from mmtline.inspection.classifier import Classifier
from mmtline.slicing.crops import BoltCrop
from mmtline.utils.starter import get_starter_checkpoint


def score_twins(classifier: Classifier, crops: list[BoltCrop]) -> dict[str, float]:
    """Return the number of twins of the clear pins, and the ratio of them with a no-pin score of 0.5 and of 0.05."""
    rng = np.random.default_rng(0)
    outputs = classifier.predict(create_twin(crop, rng) for crop in crops if crop.is_pin_clear)
    scores = np.array([row["scores"][classifier.metadata.defect_labels].sum() for row in outputs])
    return {"twins": len(scores), "at 0.5": (scores >= 0.5).mean(), "at 0.05": (scores >= 0.05).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("crops", type=Path, help="the crops of line-photos")
    parser.add_argument("--split", default="test")
    args = parser.parse_args()
    paths = [path for path, name in list_crops(args.crops, args.split) if name == "bolt_pinned"]
    traced = [read_bolt_crop(path, read_crop_context(args.crops)) for path in paths]
    predicted = list(load_starter_predictor().add_masks(replace(crop, pin_mask=None) for crop in traced))
    pairs = [(trace, prediction) for trace, prediction in zip(traced, predicted, strict=True) if trace.is_pin_clear]
    masks = [(trace.pin_mask, prediction.pin_mask) for trace, prediction in pairs]
    classifier = Classifier.load(get_starter_checkpoint("classifier"), runtime="torch")
    result = {
        "pinned": len(paths),
        "iou": np.mean([(trace & mask).sum() / (trace | mask).sum() for trace, mask in masks]),
        "coverage": np.mean([(trace & mask).sum() / trace.sum() for trace, mask in masks]),
        "traced": score_twins(classifier, traced),
        "predicted": score_twins(classifier, predicted),
        "predicted, where the trace is clear": score_twins(classifier, [prediction for _, prediction in pairs]),
    }
    record_result("pin_masks", args.split, result)


if __name__ == "__main__":
    main()
