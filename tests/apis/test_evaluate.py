import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from flights import CLASSIFIER, DETECTOR
from helpers import write_split

import mmtline
from mmtline.cli import main
from mmtline.data_tools.pin_removal import PinMask
from mmtline.structures.detections import Detections
from mmtline.utils.errors import MmtlineError

PHOTO_WH = (960, 640)
FILE_NAME = "<img src=x>.png"
# Label, x, y, side, detector score and whether a pin is drawn.
BOLTS = [
    ("lost", 40, 40, 40, 0.9, False),
    ("lost", 140, 40, 40, 0.9, True),
    ("lost", 240, 40, 40, 0.1, False),
    ("lost", 860, 560, 24, 0.9, False),  # too small for the overview to hint at
    ("lost", 340, 40, 40, None, False),  # not drawn
    ("pinned", 40, 200, 40, 0.9, True),
    ("pinned", 140, 200, 40, 0.9, False),
]


class SquareBackend:
    """Detects blue squares of at least 8 px, whose red level is the score. A black center is a pin."""

    sha256 = backend_id = execution = "squares"

    def __init__(self, metadata):
        self.metadata = metadata
        self.export_spec = dict(test_cfg={})

    def detect(self, images):
        return [self._detect_squares(image) for image in images]

    def _detect_squares(self, image):
        stats = cv2.connectedComponentsWithStats((image[..., 0] > 220).astype(np.uint8))[2][1:, :4]
        stats = stats[stats[:, 2:].min(1) >= 8]
        scores = np.array([np.median(image[y : y + h, x : x + w, 2]) / 255 for x, y, w, h in stats])
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(float)
        return Detections(boxes, scores, np.zeros(len(boxes), np.int64))

    def __call__(self, images):
        lost_scores = [0.01 if image[len(image) // 2, len(image) // 2, 0] < 100 else 0.9 for image in images]
        return [dict(scores=np.array([s, 1 - s, 0, 0]), vetoed=False, flagged=False) for s in lost_scores]


@pytest.fixture
def square_models(monkeypatch):
    views = [dict(fit=(240, 240), sizes=(30, 1e9)), dict(scale=1.0, window=160, overlap=48)]
    metadata = dict(
        detector=replace(DETECTOR, views=views, guidance=0.05), classifier=replace(CLASSIFIER, crop_context=4.0)
    )
    for task in metadata:
        monkeypatch.setattr(
            f"mmtline.inspection.{task}.load_backend", lambda _, task, *__: SquareBackend(metadata[task])
        )
    monkeypatch.setattr("mmtline.inspection.pipeline.prepare_backends", lambda *_: None)
    return dict(detector="detector.pth", classifier="classifier.pth")


@pytest.fixture
def dataset(tmp_path):
    annotations = [(label, [x, y, side, side]) for label, x, y, side, *_ in BOLTS] + [("bird", [500, 300, 50, 50])]
    write_split(tmp_path / "data", "test", {FILE_NAME: annotations}, size=PHOTO_WH)
    tiles = np.random.default_rng(0).integers(40, 200, (PHOTO_WH[1] // 32, PHOTO_WH[0] // 32, 1), np.uint8)
    pixels = tiles.repeat(32, 0).repeat(32, 1).repeat(3, 2)
    for _, x, y, side, score, has_pin in BOLTS:
        if score is not None:
            pixels[y : y + side, x : x + side] = (255, 0, round(255 * score))
        if has_pin:
            pixels[y + 16 : y + 24, x + 16 : x + 24] = 0
    cv2.imwrite(str(tmp_path / "data/images" / FILE_NAME), pixels)
    return tmp_path / "data"


def test_evaluate_attributes_each_miss_and_agrees_with_inspect(dataset, square_models, tmp_path):
    evaluation = mmtline.evaluate(dataset, out=tmp_path / "out", **square_models)
    assert [(pin.status, pin.miss_stage) for pin in evaluation.pipeline.real.outcomes] == [
        ("suspected", None),
        ("healthy", "classifier"),
        (None, "threshold"),
        (None, "zoom"),
        (None, "detector"),
    ]
    assert [(alarm.box, alarm.label) for alarm in evaluation.pipeline.false_alarms] == [
        ([140, 200, 180, 240], "pinned")
    ]
    # Five of the seven bolts are detected, without a false positive. COCO samples 101 recalls.
    assert evaluation.detection.class_ap50["bolt"].value == pytest.approx(72 / 101)
    assert evaluation.detection.unknown_classes == ["bird"]
    assert evaluation.pipeline.generated is None

    mmtline.inspect(dataset / "images", out=tmp_path / "report", **square_models)
    with (tmp_path / "report/findings.csv").open(encoding="utf-8-sig", newline="") as file:
        findings = {(float(row["x"]), float(row["y"]), row["status"]) for row in csv.DictReader(file)}
    assert findings == {(40, 40, "suspected"), (140, 200, "suspected")}


@pytest.mark.parametrize(
    ("options", "expected_stages"),
    [
        (dict(exhaustive=True), [None, "classifier", "threshold", None, "detector"]),
        (dict(min_score=0.1), [None, "classifier", None, "zoom", "detector"]),
        # The evidence cannot support this rate, so the review queue takes every candidate.
        (dict(max_miss_rate=0.001), [None, None, "threshold", "zoom", "detector"]),
    ],
)
def test_inspection_options_change_the_outcomes(dataset, square_models, tmp_path, options, expected_stages):
    evaluation = mmtline.evaluate(dataset, out=tmp_path / "out", **square_models, **options)
    assert [pin.miss_stage for pin in evaluation.pipeline.real.outcomes] == expected_stages


def test_remove_pins_reports_generated_lost_pins_in_every_output(dataset, square_models, tmp_path, monkeypatch, capsys):
    masks = {5: PinMask((40, 200), np.pad(np.ones((12, 12), bool), 14))}
    monkeypatch.setattr("mmtline.datasets.pin_masks.find_pin_masks", lambda *_: masks)
    flags = [f"--{task}={path}" for task, path in square_models.items()]
    assert main(["evaluate", "--data", str(dataset), "--out", str(tmp_path / "out"), "--remove-pins", *flags]) == 0

    content = json.loads((tmp_path / "out/evaluation.json").read_text())
    (pin,) = content["generated"]["lost_pins"]
    assert (pin["photo"], pin["box"], pin["status"], pin["rank"]) == (FILE_NAME, [40, 200, 80, 240], "suspected", 2)
    assert content["real"]["finding_recall"] == dict(value=0.2, interval=None)
    assert content["false_alarms_per_photo"]["value"] == 1
    page = (tmp_path / "out/evaluation.html").read_text()
    for text in (capsys.readouterr().out, page, *content["notes"][:1]):
        assert "Generated lost pins are not real ones. They are the 1 of 2 pinned bolts" in text
    # Five real lost pins, one false alarm, and a generated lost pin with and without its pin.
    assert page.count("data:image/jpeg;base64,") == 8
    assert FILE_NAME not in page
    assert "&lt;img src=x&gt;.png" in page


def test_invalid_input_is_refused(dataset, square_models, tmp_path):
    with pytest.raises(MmtlineError, match=r"split must be one of .*, got 'dev'"):
        mmtline.evaluate(dataset, out=tmp_path / "out", split="dev", **square_models)
    write_split(dataset, "val", {"a.png": [("plain", [0, 0, 20, 20])]})
    with pytest.raises(MmtlineError, match=r"val\.json has no pinned bolt"):
        mmtline.evaluate(dataset, out=tmp_path / "out", split="val", remove_pins=True, **square_models)
    (tmp_path / "evaluation.json").write_text("[]")
    with pytest.raises(MmtlineError, match="no evaluation wrote"):
        mmtline.evaluate(dataset, out=tmp_path, **square_models)


def test_evaluate_without_a_classifier_replaces_its_earlier_output(dataset, square_models, tmp_path):
    mmtline.evaluate(dataset, out=tmp_path, **square_models)
    mmtline.evaluate(dataset, out=tmp_path, detector=square_models["detector"])
    content = json.loads((tmp_path / "evaluation.json").read_text())
    assert content["real"]["miss_counts"] == dict(zoom=1, detector=1, threshold=1, classifier=2)
    assert content["confusion_matrix"] == dict(
        rows=["lost", "pinned"], columns=["bolt", "missed"], counts=[[2, 3], [2, 0]]
    )
