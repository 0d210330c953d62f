"""Whole-process speed of `inspect`, with classifier and report, beside SAHI. Needs an idle machine and `sahi`."""

import argparse
import itertools
import tempfile
from pathlib import Path

import numpy as np
from measuring import format_flags, link_flight, record_result, run_mmtline, run_python, score_report
from pin_removal import measure_pin_removal
from through_sahi import SAHI_SETTINGS, measure_sahi, tune_sahi

from mmtline.data_tools.coco import load_split
from mmtline.inspection.result_store import ResultStore
from mmtline.utils.files import write_bytes
from mmtline.utils.image_io import encode_image, read_photo

# oneDNN (which OpenVINO and PyTorch use), PyTorch's own kernels and MKL each have their own limit.
AVX2_ENVIRONMENT = dict(ONEDNN_MAX_CPU_ISA="AVX2", ATEN_CPU_CAPABILITY="avx2", MKL_ENABLE_INSTRUCTIONS="AVX2")
SHAPE_COUNT = 14
LARGE_PHOTO_WH = (8000, 6000)
_INFERENCER_SCRIPT = """
import pathlib, sys, mmtline
inferencer = mmtline.BoltInferencer(**dict(flag[2:].split("=", 1) for flag in sys.argv[2:]))
for path in sorted(pathlib.Path(sys.argv[1]).rglob("*.*")):
    inferencer(path)
"""


class SpeedBenchmark:
    """The measurements of one run. All share a model cache that starts empty in `work_directory`."""

    def __init__(self, args: argparse.Namespace, work_directory: Path) -> None:
        self.args = args
        self.work_directory = work_directory
        self.split = load_split(args.data, "test")
        self.flight = link_flight(self.split, work_directory / "flight")
        self.flags = format_flags(detector=args.detector, classifier=args.classifier, device=args.device)
        self.environment = dict(MMTLINE_CACHE=str(work_directory / "cache")) | (AVX2_ENVIRONMENT if args.avx2 else {})

    def run_inspect(self, flight: Path, report_name: str) -> dict[str, float]:
        """Inspect `flight` into a new directory, so that no stored result is reused."""
        report = self.work_directory / "reports" / report_name
        return run_mmtline("inspect", flight, "--out", report, *self.flags, environment=self.environment)

    def measure_inspect(self) -> dict:
        """Time the first run after an install and a warm one, and score the warm one."""
        first = self.run_inspect(self.flight, "first")
        warm = self.run_inspect(self.flight, "warm")
        report = self.work_directory / "reports/warm"
        return dict(
            models=ResultStore(report).read_manifest().models,
            photos=len(self.split.photos),
            first=first,
            warm=warm | score_report(report, self.split),
            first_over_warm=first["seconds"] / warm["seconds"],
        )

    def measure_sahi(self, warm_seconds: float) -> dict:
        args = self.args
        setting = tune_sahi(args.peer_detector, args.data) if args.tune_sahi else SAHI_SETTINGS[0]
        result = measure_sahi(args.peer_detector, self.split, setting, args.device, self.environment)
        return result | dict(over_inspect=result["seconds"] / warm_seconds)

    def measure_inferencer(self, warm_seconds: float) -> dict:
        """Time a process that calls `BoltInferencer` on one photo after another."""
        cost = run_python("-c", _INFERENCER_SCRIPT, self.flight, *self.flags, environment=self.environment)
        return cost | dict(over_inspect=cost["seconds"] / warm_seconds)

    def measure_shapes(self) -> dict:
        """Time crops of one photo: all of one shape, warm, and then each of a new shape with the same area."""
        largest = max(self.split.photos, key=lambda photo: np.prod(photo.size_wh))
        pixels = read_photo(self.split.get_photo_path(largest))
        height, width = pixels.shape[:2]
        width_shares = dict(one=np.full(SHAPE_COUNT, 0.8), many=np.linspace(0.64, 1, SHAPE_COUNT))
        for name, shares in width_shares.items():
            for index, share in enumerate(shares):
                crop = pixels[: round(height * 0.64 / share), : round(width * share)]
                write_bytes(self.work_directory / name / f"{index}.jpg", encode_image(crop))
        self.run_inspect(self.work_directory / "one", "one shape, first")
        results = {name: self.run_inspect(self.work_directory / name, name) for name in width_shares}
        return results | dict(many_over_one=results["many"]["seconds"] / results["one"]["seconds"])

    def measure_memory(self) -> dict:
        """Measure flights of 48-megapixel photos, which are tiled from test photos to keep the bolts' size."""
        width, height = LARGE_PHOTO_WH
        sources = []
        for index, photo in enumerate(self.split.photos[: min(self.args.photo_counts)]):
            pixels = read_photo(self.split.get_photo_path(photo))
            repeats = (-(-height // pixels.shape[0]), -(-width // pixels.shape[1]), 1)
            sources.append(self.work_directory / "large" / f"{index}.jpg")
            write_bytes(sources[-1], encode_image(np.tile(pixels, repeats)[:height, :width]))
        return self._measure_repeated_photos("memory", sources)

    def measure_throughput(self) -> dict:
        """Measure flights of repeated test photos, long enough to hide a GPU's start-up."""
        return self._measure_repeated_photos("throughput", sorted(self.flight.rglob("*.*")))

    def _measure_repeated_photos(self, name: str, sources: list[Path]) -> dict:
        results = {}
        for count in self.args.photo_counts:
            flight = self.work_directory / f"{name}-{count}"
            flight.mkdir()
            for index, source in zip(range(count), itertools.cycle(sources)):
                (flight / f"{index}{source.suffix}").symlink_to(source.resolve())
            cost = self.run_inspect(flight, flight.name)
            results[count] = cost | dict(photos_per_second=count / cost["seconds"])
        return results


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the line-photos dataset")
    parser.add_argument("--peer-detector", type=Path, required=True, help="the checkpoint that SAHI runs")
    parser.add_argument("--tune-sahi", action="store_true", help="choose SAHI's setting on the validation split")
    parser.add_argument("--detector", type=Path, help="default: the starter models")
    parser.add_argument("--classifier", type=Path)
    parser.add_argument("--device", help="for both sides (default: a GPU if there is one)")
    parser.add_argument("--avx2", action="store_true", help="limit both sides to AVX2")
    parser.add_argument("--pins", type=Path, help="a pin-removal directory: also score retouched lost pins")
    parser.add_argument("--memory", action="store_true", help="also inspect long flights of 48-megapixel photos")
    parser.add_argument("--throughput", action="store_true", help="also inspect long flights of the test photos")
    parser.add_argument("--photo-counts", type=int, nargs="+", default=[100, 1000], help="the long flights' lengths")
    parser.add_argument("--name", default="starter", help="the run's name in the results (default: starter)")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    with tempfile.TemporaryDirectory() as directory:
        benchmark = SpeedBenchmark(args, Path(directory))
        results = benchmark.measure_inspect()
        warm_seconds = results["warm"]["seconds"]
        results["sahi"] = benchmark.measure_sahi(warm_seconds)
        results["inferencer"] = benchmark.measure_inferencer(warm_seconds)
        results["shapes"] = benchmark.measure_shapes()
        if args.pins:
            results["pin_removal"] = measure_pin_removal(
                args.data, args.pins, "test", Path(directory, "pins"), benchmark.flags, benchmark.environment
            )
        if args.memory:
            results["memory"] = benchmark.measure_memory()
        if args.throughput:
            results["throughput"] = benchmark.measure_throughput()
    qualifiers = [args.name, args.device, "AVX2" if args.avx2 else None]
    record_result("speed", ", ".join(filter(None, qualifiers)), results)


if __name__ == "__main__":
    main()
