"""Shared by the benchmarks: timing whole processes, reading `inspect`'s output, and recording results."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmtline.compat.versions import get_installed_versions
from mmtline.evaluation.average_precision import compute_average_precision, get_ground_truths
from mmtline.structures import box_ops
from mmtline.structures.annotations import DatasetSplit
from mmtline.structures.bolt_roles import BoltNames
from mmtline.structures.detections import Detections
from mmtline.utils.cpu import get_cpu_count
from mmtline.utils.files import read_json, write_bytes

RESULTS_DIRECTORY = Path(os.environ.get("MMTLINE_BENCHMARK_RESULTS") or Path(__file__).parent / "results")
MAX_DETECTIONS_PER_PHOTO = 1000
# A child's peak memory starts at its parent's size, so this small process starts the measured one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=file)
sys.exit(status)
"""


def run_python(*arguments: object, environment: Mapping[str, str] | None = None) -> dict[str, float]:
    """Run a Python process, and return its wall time (`seconds`) and its largest process's memory (`peak_mb`)."""
    with tempfile.NamedTemporaryFile("r") as cost_file:
        command = [sys.executable, "-S", "-c", _LAUNCHER, cost_file.name, sys.executable, *map(str, arguments)]
        subprocess.run(command, env={**os.environ, **(environment or {})}, check=True)
        seconds, peak_kb = cost_file.read().split()
    return dict(seconds=round(float(seconds), 2), peak_mb=int(peak_kb) // 1024)


def run_mmtline(*arguments: object, environment: Mapping[str, str] | None = None) -> dict[str, float]:
    """Run the command line with `arguments`. See `run_python`."""
    return run_python("-m", "mmtline", *arguments, environment=environment)


def format_flags(**values: object) -> list[str]:
    """Return `--name=value` for each of `values` that is not None."""
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def link_flight(split: DatasetSplit, directory: Path) -> Path:
    """Fill the new `directory` with symbolic links to the split's photos, and return it."""
    for photo in split.photos:
        link = directory / photo.file_name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(split.get_photo_path(photo).resolve())
    return directory


def parse_detections(rows: Sequence[Sequence[float]]) -> Detections:
    """Convert rows of x, y, width, height, score and label."""
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(box_ops.from_xywh(table[:, :4]), table[:, 4], table[:, 5].astype(np.int64))


def score_detections(split: DatasetSplit, detections: Sequence[Detections], classes: Sequence[str]) -> dict[str, float]:
    """Return the AP50 scores of each photo's best `MAX_DETECTIONS_PER_PHOTO` detections."""
    limited = [photo_detections.sort_by_score()[:MAX_DETECTIONS_PER_PHOTO] for photo_detections in detections]
    scores = compute_average_precision(get_ground_truths(split, classes, BoltNames()), limited, classes)
    return {name: value for name, value in scores.items() if name.endswith("AP50")}


def score_report(report_directory: Path, split: DatasetSplit) -> dict[str, float]:
    """Apply `score_detections` to the detections.json that `inspect` wrote for `link_flight`'s directory."""
    coco = read_json(report_directory / "detections.json")
    labels = {category["id"]: index for index, category in enumerate(coco["categories"])}
    image_ids = {image["file_name"]: image["id"] for image in coco["images"]}
    rows = defaultdict(list)
    for entry in coco["annotations"]:
        rows[entry["image_id"]].append([*entry["bbox"], entry["score"], labels[entry["category_id"]]])
    detections = [parse_detections(rows[image_ids[photo.file_name]]) for photo in split.photos]
    return score_detections(split, detections, [category["name"] for category in coco["categories"]])


def describe_machine() -> dict[str, Any]:
    """Return the processor, the usable cores, any GPU and the library versions."""
    cpu_info = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in cpu_info)}
    extensions = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8")
    machine = dict(
        arch=platform.machine(),
        cpu=fields.get("model name", platform.processor()),
        cpu_extensions=[name for name in extensions if name in fields.get("flags", "").split()],
        cores=get_cpu_count(),
        versions=get_installed_versions(),
    )
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        machine["gpu"] = subprocess.check_output(query, text=True).strip()
    return machine


def record_result(benchmark: str, entry: str, values: Mapping[str, Any]) -> None:
    """Print `values`, and store them with this machine's description as `entry` of results/BENCHMARK.json."""
    path = RESULTS_DIRECTORY / f"{benchmark}.json"
    rounded = json.loads(json.dumps(values), parse_float=lambda text: round(float(text), 4))
    entries = read_json(path) if path.exists() else {}
    entries[entry] = dict(rounded, machine=describe_machine())
    write_bytes(path, (json.dumps(entries, indent=1) + "\n").encode())
    print(json.dumps({entry: rounded}, indent=1))
