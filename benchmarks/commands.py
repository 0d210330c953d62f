"""Time and peak memory of each command, and the classifier's throughput beside MMPretrain's. Needs an idle machine."""

import argparse
import tempfile
from pathlib import Path

import cv2
import numpy as np
from measuring import record_result, run_mmtline
from peers.mmpretrain_inferencer import measure_crop_throughput

from mmtline.data_tools.coco import load_split
from mmtline.structures.annotations import DatasetSplit
from mmtline.utils.files import write_bytes
from mmtline.utils.image_io import encode_image, read_photo
from mmtline.utils.starter import get_starter_checkpoint


def create_flights(split: DatasetSplit) -> dict[str, list[np.ndarray]]:
    """Make photos of other sizes from the split's. Larger ones are tiled, which keeps the bolts' size."""
    photos = [read_photo(split.get_photo_path(photo)) for photo in split.photos[:16:4]]
    crowded = max(split.photos, key=lambda photo: len(photo.boxes))
    left, top = (np.median(crowded.boxes[:, :2], 0).astype(int) - 500).clip(0)
    steelwork = read_photo(split.get_photo_path(crowded))[top : top + 1000, left : left + 1000]
    return {
        "one 12 MP photo": photos[:1],
        "one 12 MP photo of steelwork": [np.tile(steelwork, (5, 9, 1))[:2592, :4608]],
        "one 1 MP photo": [cv2.resize(photos[0], (1280, 720))],
        "four 6000 x 4000 photos": [np.tile(photo, (3, 3, 1))[:4000, :6000] for photo in photos],
        "four 48 MP photos": [np.tile(photo, (4, 3, 1))[:6000, :8000] for photo in photos],
    }


def measure_commands(data: Path, detector: Path, classifier: Path, work_directory: Path) -> dict:
    """Return the cost of each command. The model cache starts empty."""
    models = ("--detector", detector, "--classifier", classifier)
    commands: dict[str, tuple] = {}
    for name, photos in create_flights(load_split(data, "test")).items():
        for index, photo in enumerate(photos):
            write_bytes(work_directory / name / f"{index}.jpg", encode_image(photo))
        for title in (f"{name}, first", f"{name}, again"):
            commands[title] = ("inspect", work_directory / name, *models, "--out", work_directory / title)
    report = work_directory / "report"
    commands |= {
        "whole dataset": ("inspect", data / "images", *models, "--out", report),
        "whole dataset, nothing changed": ("inspect", data / "images", *models, "--out", report),
        "review": ("review", report),
        "export": ("export", detector, "--out", work_directory / "exported"),
        "data check": ("data", "check", data, "--out", work_directory / "check"),
        "data crops": ("data", "crops", data, "--out", work_directory / "crops"),
        "--help": ("--help",),
    }
    environment = dict(MMTLINE_CACHE=str(work_directory / "cache"))
    return {title: run_mmtline(*arguments, environment=environment) for title, arguments in commands.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--detector", type=Path, help="default: the starter detector")
    parser.add_argument("--classifier", type=Path, help="default: the starter classifier")
    args = parser.parse_args()
    detector = args.detector or get_starter_checkpoint("detector")
    classifier = args.classifier or get_starter_checkpoint("classifier")
    with tempfile.TemporaryDirectory() as directory:
        record_result("commands", "commands", measure_commands(args.data, detector, classifier, Path(directory)))
        record_result("commands", "crops per second", measure_crop_throughput(classifier, Path(directory, "crops")))


if __name__ == "__main__":
    main()
