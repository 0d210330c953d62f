"""AP50 against input size, by evaluation alone: one checkpoint on whole photos at Table 4's sizes, and on windows."""

import argparse
from pathlib import Path

from measuring import record_result, score_detections

from mmtline.data_tools.coco import load_split
from mmtline.evaluation.split_detection import detect_split
from mmtline.inspection.detector import Detector
from mmtline.slicing.views import parse_views

INPUT_SIZES = ((1333, 800), (1666, 1000), (1999, 1200), (2166, 1300), (2332, 1400))
# For a model that was trained on whole photos: windows for small objects, at the CPU configs' scale.
ADDED_WINDOW_VIEW = dict(scale=0.7, window=896, overlap=64, sizes=(0, 128))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", help="the detector's name in the results")
    parser.add_argument("checkpoint", type=Path)
    args = parser.parse_args()
    detector = Detector.load(args.checkpoint, runtime="torch", exhaustive=True)
    split = load_split(args.data, "test")
    trained_views = detector.metadata.views
    view_settings = {f"{width}x{height}": [dict(fit=(width, height))] for width, height in INPUT_SIZES}
    view_settings["windows"] = trained_views if len(trained_views) > 1 else [*trained_views, ADDED_WINDOW_VIEW]
    scores = {}
    for name, views in view_settings.items():
        detector.views = parse_views(views)
        scores[name] = score_detections(split, detect_split(detector, split).detections, detector.metadata.classes)
    record_result("input_size", args.name, scores)


if __name__ == "__main__":
    main()
