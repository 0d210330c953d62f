"""Bolt recall and quality verdicts on degraded crops, and the share of untouched photos called unusable."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from measuring import record_result

from mmtline.data_tools.coco import load_split
from mmtline.evaluation.average_precision import get_ground_truths
from mmtline.inspection.detector import Detector
from mmtline.inspection.photo_quality import find_quality_issues, measure_levels, measure_sharpness
from mmtline.slicing.views import View
from mmtline.structures import box_ops
from mmtline.structures.annotations import SPLITS, DatasetSplit
from mmtline.utils.image_io import DecodedPhoto, read_photo, read_photo_file

# The detector's last view runs on a square around the most bolts. Quality is measured on a larger region around it.
CROP_PX = 640
REGION_PX = 1600
MIN_BOLT_COUNT = 3

Degradation = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def scale_brightness(gain: float, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.convertScaleAbs(pixels, alpha=gain)


def defocus(sigma: float, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def blur_motion(length: int, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    kernel = np.zeros((length, length), np.float32)
    kernel[length // 2] = 1
    rotation = cv2.getRotationMatrix2D((length // 2, length // 2), rng.uniform(0, 180), 1)
    rotated = cv2.warpAffine(kernel, rotation, (length, length))
    return cv2.filter2D(pixels, -1, rotated / rotated.sum())


DEGRADATIONS: dict[str, Degradation] = {
    "untouched": partial(scale_brightness, 1),
    **{f"brightness x{gain}": partial(scale_brightness, gain) for gain in (0.3, 0.15, 2, 4)},
    **{f"defocus {sigma} px": partial(defocus, sigma) for sigma in (2, 3, 5)},
    **{f"motion {length} px": partial(blur_motion, length) for length in (9, 21)},
}
REDUCTIONS = (0.5, 0.25)


def measure_degradations(detector: Detector, split: DatasetSplit) -> list[dict]:
    """Return one row for each photo with a bolt and each degradation."""
    metadata, rng = detector.metadata, np.random.default_rng(0)
    scale = detector.views[-1].scale or 1
    detector.views, detector.guidance = [View(scale=scale, window=round(CROP_PX * scale))], None
    detector.metadata = replace(metadata, photo_long_sides=[])  # the crop's size says nothing of its scale
    bolt_label = metadata.classes.index(metadata.bolt_classes[0])
    threshold = metadata.get_report_threshold(metadata.bolt_classes[0])
    rows = []
    for photo, truth in zip(split.photos, get_ground_truths(split, metadata.classes, metadata.bolt_names), strict=True):
        pixels = read_photo(split.get_photo_path(photo))
        size_wh = np.array(pixels.shape[1::-1])
        boxes = truth.boxes[(truth.labels == bolt_label) & ~truth.crowd]
        if not len(boxes):
            continue
        corners = (box_ops.compute_centers(boxes) - CROP_PX / 2).clip(0, size_wh - CROP_PX).astype(int)
        is_inside = ((boxes[:, :2] >= corners[:, None]) & (boxes[:, 2:] <= corners[:, None] + CROP_PX)).all(2)
        best = is_inside.sum(1).argmax()
        expected = boxes[is_inside[best]] - np.tile(corners[best], 2)
        left, top = (corners[best] - (REGION_PX - CROP_PX) // 2).clip(0, size_wh - REGION_PX)
        region = pixels[top : top + REGION_PX, left : left + REGION_PX]
        x, y = corners[best] - (left, top)
        variants = [(name, degrade(region, rng), 1.0) for name, degrade in DEGRADATIONS.items()]
        for factor in REDUCTIONS:
            reduced = cv2.resize(region, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
            variants.append((f"reduced x{factor}", reduced, factor))
        for name, degraded, factor in variants:
            # A reduced photo is enlarged again, as the choice of scale does.
            detections = detector(cv2.resize(degraded, (REGION_PX, REGION_PX))[y : y + CROP_PX, x : x + CROP_PX])
            found = detections[(detections.labels == bolt_label) & (detections.scores >= threshold)]
            detections = replace(detections, boxes=detections.boxes * factor)
            rows.append(
                dict(
                    photo=photo.file_name,
                    degradation=name,
                    bolt_count=len(expected),
                    found_count=int((box_ops.compute_ious(expected, found.boxes).max(1, initial=0) >= 0.5).sum()),
                    levels=measure_levels(degraded),
                    sharpness=measure_sharpness(degraded),
                    median_side=float(np.median(box_ops.compute_long_sides(found.boxes))) * factor if len(found) else 0,
                    issues=find_quality_issues(DecodedPhoto(degraded), detections, detector.metadata),
                )
            )
    return rows


def summarize_degradations(rows: list[dict]) -> dict[str, dict[str, int]]:
    """Count, for each degradation, the bolts found and the crops whose recall halved or that are called unusable."""
    baseline = {row["photo"]: row["found_count"] for row in rows if row["degradation"] == "untouched"}
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows:
        is_halved = baseline[row["photo"]] >= max(2 * row["found_count"], MIN_BOLT_COUNT)
        is_unusable = bool(row["issues"])
        for name in (row["degradation"], "all"):
            totals[name].update(
                bolts=row["bolt_count"],
                found=row["found_count"],
                crops=1,
                halved=int(is_halved),
                unusable=int(is_unusable),
                halved_and_unusable=int(is_halved and is_unusable),
            )
        if is_halved and not is_unusable:
            print(f"Recall halved, but usable: {row}")
    return dict(totals)


def measure_untouched(detector: Detector, data: Path) -> dict:
    """Return the number of photos in all splits, and the issues of each one that is called unusable."""
    issues = {}
    for split in (load_split(data, name) for name in SPLITS):
        for annotation in split.photos:
            photo = read_photo_file(split.get_photo_path(annotation)).decode()
            issues[annotation.file_name] = find_quality_issues(photo, detector(photo.pixels), detector.metadata)
    return dict(photos=len(issues), unusable={name: codes for name, codes in issues.items() if codes})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="val", help="of the degraded crops")
    parser.add_argument("--untouched", action="store_true", help="inspect every whole photo instead")
    args = parser.parse_args()
    detector = Detector.load(args.checkpoint)
    if args.untouched:
        record_result("photo_quality", "untouched", measure_untouched(detector, args.data))
    else:
        rows = measure_degradations(detector, load_split(args.data, args.split))
        record_result("photo_quality", f"degraded, {args.split}", summarize_degradations(rows))


if __name__ == "__main__":
    main()
