"""`inspect` and `BoltInferencer` with real networks."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_DETECTOR, load_test_config, run_python_process, run_torchrun

import mmtline
from mmtline.apis.test import test_model
from mmtline.inspection.result_store import ResultStore
from mmtline.utils.image_io import encode_image, read_photo

STORED = Path(__file__).parents[1] / "formats/v2/calibrated"
MODELS = dict(detector=STORED / "detector.pth", classifier=STORED / "classifier.pth")
OUTPUTS = ("detections.json", "findings.csv", "findings.geojson", "report.html")


@pytest.fixture
def flight(tmp_path):
    pixels = read_photo(STORED / "scene.png")
    (tmp_path / "flight").mkdir()
    for index, variant in enumerate((pixels, pixels[:, ::-1], pixels[::-1])):
        (tmp_path / f"flight/{index}.png").write_bytes(encode_image(variant, ".png"))
    return tmp_path / "flight"


def test_inspect_finds_the_boxes_that_the_test_loop_scores(scenes, detector, tmp_path):
    """With inspect's detections as the ground truth, the engine's own loop must score them as perfect."""
    data = shutil.copytree(scenes, tmp_path / "data")
    mmtline.inspect(data / "images/test", detector=detector, out=tmp_path / "out", runtime="torch")
    coco = json.loads((tmp_path / "out/detections.json").read_text())
    assert len(coco["annotations"]) >= 5
    for image in coco["images"]:
        image["file_name"] = f"test/{image['file_name']}"
    for annotation in coco["annotations"]:
        del annotation["score"]
    (data / "test.json").write_text(json.dumps(coco))
    scores = test_model(load_test_config("cpu/cie_jhr_swin", data, tmp_path / "work", TINY_DETECTOR), detector)
    assert scores["photo/AP75"] == pytest.approx(1)


def test_inferencer_matches_inspect_from_any_thread(flight, detector, classifier, tmp_path):
    options = dict(detector=detector, classifier=classifier, runtime="torch", min_score=0.001)
    mmtline.inspect(flight, out=tmp_path / "out", **options)
    inferencer = mmtline.BoltInferencer(**options)
    with ThreadPoolExecutor(3) as executor:
        results = list(executor.map(inferencer, sorted(flight.iterdir())))
    store = ResultStore(tmp_path / "out")
    for result, record in zip(results, store.read_records(store.read_manifest()), strict=True):
        decisions = inferencer.policy.decide_image(record.detections, record.is_usable)
        assert result.is_classified.any()
        np.testing.assert_equal(result.statuses, decisions.statuses[decisions.is_shown])
        for name, values in vars(record.detections[decisions.is_shown]).items():
            np.testing.assert_equal(getattr(result, name), values)


def test_two_ranks_write_the_outputs_of_one_process(flight, tmp_path):
    models = [argument for name, path in MODELS.items() for argument in (f"--{name}", path)]
    command = ("-m", "mmtline", "inspect", flight, *models, "--out")
    single = run_python_process(*command, tmp_path / "one", env=dict(CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1"))
    for process in (single, run_torchrun(*command, tmp_path / "two")):
        assert process.returncode == 0, process.stderr[-3000:]
        assert process.stdout.count("Guided zoom: on") == process.stdout.count("3 photos inspected") == 1
    for name in OUTPUTS:
        assert (tmp_path / "two" / name).read_bytes() == (tmp_path / "one" / name).read_bytes()
