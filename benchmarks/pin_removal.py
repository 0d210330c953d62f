"""Recall of retouched lost pins: inspect the three flights of a pin-removal directory, and run its score.py."""

import argparse
import csv
import itertools
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import format_flags, record_result, run_mmtline, run_python

from mmtline.data_tools.coco import read_coco
from mmtline.inspection.result_store import ResultStore
from mmtline.structures import box_ops
from mmtline.structures.annotations import SPLITS
from mmtline.structures.lost_pin_evidence import match_bolts
from mmtline.utils.files import read_json

FLIGHTS = ("original", "removed", "control")


def measure_pin_removal(
    data: Path,
    pins: Path,
    split: str,
    work_directory: Path,
    flags: list[str],
    environment: dict[str, str] | None = None,
) -> dict:
    """Build, inspect and score the flights.

    Args:
        data: The line-photos dataset.
        pins: The directory with make_flights.py, score.py and the retouched patches.
        split: val or test.
        work_directory: Receives flights/ and reports/.
        flags: Further flags of `mmtline inspect`.
        environment: Further environment variables for it.

    Returns:
        The output of score.py.
    """
    flights = work_directory / "flights"
    reports = work_directory / "reports"
    sources = format_flags(pins=pins, photos=data / "images", labels=data / f"{split}.json")
    run_python(pins / "make_flights.py", split, flights, *sources)
    for name in FLIGHTS:
        run_mmtline("inspect", flights / name, "--out", reports / name, *flags, environment=environment)
    return json.loads(subprocess.check_output([sys.executable, pins / "score.py", split, reports, "--pins", pins]))


def rank_real_lost_pins(data: Path, work_directory: Path, flags: list[str]) -> list[dict]:
    """Inspect every photo with a real lost pin, and rank each pin among the bolts of the original flight."""
    flight, lost_pins = work_directory / "flights/real", []
    flight.mkdir(exist_ok=True)
    for split in (read_coco(data / f"{name}.json") for name in SPLITS):
        for photo in split.photos:
            for box in photo.boxes[[name == "bolt_pin_lost" for name in photo.names]]:
                shutil.copyfile(split.get_photo_path(photo), flight / photo.file_name)
                lost_pins.append((split.path.stem, photo.file_name, box))
    run_mmtline("inspect", flight, "--out", work_directory / "reports/real", *flags)
    real_bolts, other_bolts = (read_scored_bolts(work_directory / "reports" / name) for name in ("real", "original"))
    with (work_directory / "reports/real/findings.csv").open(encoding="utf-8-sig", newline="") as file:
        findings = [
            dict(row, bbox=[float(row[key]) for key in ("x", "y", "width", "height")]) for row in csv.DictReader(file)
        ]
    results = []
    for split_name, file_name, box in lost_pins:
        score = max((bolt["no_pin_score"] for bolt in select_matches(real_bolts, file_name, box)), default=None)
        status = next((row["status"] for row in select_matches(findings, file_name, box)), "not a finding")
        rank = None if score is None else 1 + sum(bolt["no_pin_score"] > score for bolt in other_bolts)
        results.append(dict(split=split_name, photo=file_name, status=status, no_pin_score=score, rank=rank))
    return results


def read_scored_bolts(report: Path) -> list[dict]:
    coco = read_json(report / "detections.json")
    file_names = {image["id"]: image["file_name"] for image in coco["images"]}
    return [dict(row, photo=file_names[row["image_id"]]) for row in coco["annotations"] if "no_pin_score" in row]


def select_matches(rows: list[dict], file_name: str, box: np.ndarray) -> list[dict]:
    rows = [row for row in rows if row["photo"] == file_name]
    boxes = box_ops.from_xywh(np.array([row["bbox"] for row in rows]).reshape(-1, 4))
    return list(itertools.compress(rows, match_bolts(box[None], boxes)[0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the line-photos dataset")
    parser.add_argument("pins", type=Path, help="the pin-removal directory")
    parser.add_argument("--split", choices=("val", "test"), default="test")
    parser.add_argument("--detector", type=Path, help="default: the starter models")
    parser.add_argument("--classifier", type=Path)
    parser.add_argument("--name", default="starter", help="the models' name in the results (default: starter)")
    parser.add_argument("--work-dir", type=Path, help="keep the flights and reports here, and resume from it")
    args = parser.parse_args()
    if args.name == "starter" and (args.detector or args.classifier):
        parser.error("--name is required with --detector or --classifier")
    flags = format_flags(detector=args.detector, classifier=args.classifier)
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = args.work_dir or Path(temporary_directory)
        scores = measure_pin_removal(args.data, args.pins, args.split, work_directory, flags)
        scores["real_lost_pins"] = rank_real_lost_pins(args.data, work_directory, flags)
        models = ResultStore(work_directory / "reports" / FLIGHTS[0]).read_manifest().models
    record_result("pin_removal", f"{args.name}, {args.split}", dict(scores, models=models))


if __name__ == "__main__":
    main()
