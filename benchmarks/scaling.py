"""How time and memory grow with the size of the input, on generated data."""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from measuring import record_result, run_mmtline

from mmtline.data_tools.synthetic.scene import draw_scene
from mmtline.inspection.records import CameraMetadata, InspectionManifest, PhotoRecord
from mmtline.inspection.result_store import ResultStore
from mmtline.structures.bolt_roles import BOLT, BoltNames
from mmtline.structures.detections import Detections
from mmtline.structures.lost_pin_evidence import LostPinEvidence
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.files import write_bytes
from mmtline.utils.image_io import encode_image

_PHOTOS_PER_TOWER = 50
_BOLTS_PER_PHOTO = 50
_SCENE_WH = (2144, 1424)
_VOC_OBJECT = (
    "<object><name>c{}</name><bndbox><xmin>{}</xmin><ymin>5</ymin><xmax>{}</xmax><ymax>20</ymax></bndbox></object>"
)


def measure_import(directory: Path, photo_count: int, _demo: Path) -> dict:
    """Import Pascal VOC labels with 20 boxes per photo. The photos are tiny, so that the labels dominate the time."""
    rng = np.random.default_rng(0)
    objects = "".join(_VOC_OBJECT.format(index % 5, index, index + 9) for index in range(20))
    for index in range(photo_count):
        path = directory / "source" / f"tower{index // _PHOTOS_PER_TOWER}" / f"DJI_{index % _PHOTOS_PER_TOWER}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode_image(cv2.resize(rng.integers(0, 256, (8, 8, 3), np.uint8), (32, 32))))
        path.with_suffix(".xml").write_text(f"<annotation>{objects}</annotation>")
    return run_mmtline("data", "import", directory / "source", "--out", directory / "dataset")


def measure_memory(directory: Path, photo_count: int, demo: Path) -> dict:
    """Inspect small photos full of fittings, so that retained results are not masked by the pixels' memory."""
    scenes = [draw_scene(np.random.default_rng(seed), _SCENE_WH)[0] for seed in range(min(photo_count, 20))]
    for index in range(photo_count):
        write_bytes(directory / "flight" / f"{index}.jpg", encode_image(scenes[index % 20][200:600, 200:600]))
    models = ("--detector", demo / "detector/model.pth", "--classifier", demo / "classifier/model.pth")
    run_mmtline("inspect", directory / "flight/0.jpg", *models, "--out", directory / "warm-up")
    return run_mmtline("inspect", directory / "flight", *models, "--out", directory / "report")


def measure_report(directory: Path, photo_count: int, _demo: Path) -> dict:
    """Write and use a report with 50 bolts per photo, 1% of them findings."""
    from playwright.sync_api import sync_playwright

    _write_result_store(directory, photo_count)
    report = directory / "report.html"
    results: dict = dict(writing=run_mmtline("review", directory), html_mb=report.stat().st_size / 1e6)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions = dict(
            open_s=lambda: page.goto(report.as_uri(), wait_until="domcontentloaded"),
            verdict_s=lambda: page.keyboard.press("c"),
            list_everything_s=lambda: page.select_option("[name=status]", label="Everything"),
        )
        for name, action in actions.items():
            start = time.perf_counter()
            action()
            results[name] = time.perf_counter() - start
            page.wait_for_timeout(2000)
    return results


def _write_result_store(directory: Path, photo_count: int) -> None:
    rng = np.random.default_rng(0)
    evidence = LostPinEvidence(generated=[0.9] * 99)
    states = list(BoltNames().get_default_names().values())  # lost, unclear, pinned, plain
    manifest = InspectionManifest(
        photos_root=str(directory),
        file_names=sorted(f"tower{index // _PHOTOS_PER_TOWER}/{index}.jpg" for index in range(photo_count)),
        detector=ModelMetadata(task="detector", classes=[BOLT], bolt_classes=[BOLT], evidence=evidence),
        classifier=ModelMetadata(task="classifier", classes=states, defect_labels=[0], evidence=evidence),
    )
    store = ResultStore(directory)
    store.start_run(manifest)
    image_path = directory / "image.jpg"
    write_bytes(image_path, encode_image(cv2.resize(draw_scene(rng, _SCENE_WH)[0], (2048, 1360))))
    for index, file_name in enumerate(manifest.file_names):
        labels = rng.choice(len(states), _BOLTS_PER_PHOTO, p=[0.01, 0.19, 0.1, 0.7])
        scores = np.full(_BOLTS_PER_PHOTO, 0.9)
        detections = Detections(
            np.arange(_BOLTS_PER_PHOTO)[:, None] * (80.0, 0, 80, 0) + (0, 90, 40, 130),
            scores,
            np.zeros(_BOLTS_PER_PHOTO, np.int64),
            states=labels,
            state_scores=scores,
            no_pin_scores=np.where(labels == 0, 0.9, rng.uniform(0, 0.1, _BOLTS_PER_PHOTO)),
        )
        record = PhotoRecord(
            file_name=file_name,
            sha256=f"{index:064}",
            size_wh=(4608, 2592),
            detections=detections,
            closeups=np.zeros(_BOLTS_PER_PHOTO, int),
            camera=CameraMetadata(latitude=30 + index * 1e-5, longitude=114 + index * 7e-5),
        )
        store.write_record(record)
        for path in (store.get_reduced_photo_path(file_name), store.get_closeup_sheet_path(file_name)):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.symlink_to(image_path)


# Each part's function and default photo counts.
PARTS = dict(
    importing=(measure_import, (10_000, 100_000)),
    memory=(measure_memory, (100, 1000)),
    report=(measure_report, (2000,)),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--demo", type=Path, default=Path("demo"), help="the demo directory, for its models")
    parser.add_argument("--photo-counts", type=int, nargs="+", help="default: each part's own")
    args = parser.parse_args()
    for name in args.parts:
        measure_part, default_counts = PARTS[name]
        results = {}
        for photo_count in args.photo_counts or default_counts:
            with tempfile.TemporaryDirectory() as directory:
                results[str(photo_count)] = measure_part(Path(directory), photo_count, args.demo)
        record_result("scaling", name, results)


if __name__ == "__main__":
    main()
