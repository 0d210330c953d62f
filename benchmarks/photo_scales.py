"""The share of pinned and pin-lost bolts that reach the classifier, with the photos resized to 0.5x, 1x and 2x."""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from measuring import record_result

from mmtline.data_tools.coco import load_split
from mmtline.evaluation.split_detection import detect_split
from mmtline.inspection.pipeline import InspectionPipeline
from mmtline.structures.annotations import SPLITS, DatasetSplit
from mmtline.structures.detections import Detections
from mmtline.structures.lost_pin_evidence import match_bolts


def measure_scale(pipeline: InspectionPipeline, split: DatasetSplit, scale: float) -> dict[str, float]:
    """Count the labelled bolts that need a pin, and those that a candidate bolt matches at this `scale`."""
    metadata = pipeline.detector.metadata
    bolt_labels = [metadata.classes.index(name) for name in metadata.bolt_classes]

    def detect_candidates(pixels: np.ndarray) -> Detections:
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        detections = pipeline.predict(cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=interpolation))
        candidates = detections[pipeline.find_candidates(detections) & np.isin(detections.labels, bolt_labels)]
        return replace(candidates, boxes=candidates.boxes / scale)

    detections, _ = detect_split(detect_candidates, split)
    is_reached = []
    for photo, candidates in zip(split.photos, detections, strict=True):
        needs_pin = np.array([metadata.bolt_names.get_role(name) in ("pinned", "lost") for name in photo.names], bool)
        is_reached += match_bolts(photo.boxes[needs_pin & ~photo.crowd], candidates.boxes).any(1).tolist()
    return dict(
        bolts=len(is_reached),
        reached=sum(is_reached),
        share=sum(is_reached) / len(is_reached),
        candidates_per_photo=float(np.mean([len(candidates) for candidates in detections])),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="test")
    parser.add_argument("--detector", type=Path, help="default: the starter detector")
    parser.add_argument("--scales", type=float, nargs="+", default=[0.5, 1, 2])
    args = parser.parse_args()
    pipeline = InspectionPipeline(args.detector)
    split = load_split(args.data, args.split)
    results = {f"{scale:g}x": measure_scale(pipeline, split, scale) for scale in args.scales}
    record_result("photo_scales", f"{pipeline.get_model_names()[0]}, {args.data.name}, {args.split}", results)


if __name__ == "__main__":
    main()
