"""Files as each format version wrote them. Never regenerate these: add a directory for a new version."""

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from flights import read_findings

from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.data_tools.crops import read_crop_context
from mmtline.deploy.backends.runtimes import get_installed_runtimes
from mmtline.inspection.classifier import Classifier
from mmtline.inspection.detector import Detector
from mmtline.report import apply_verdicts
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.box_ops import compute_ious
from mmtline.structures.detections import Detections
from mmtline.structures.lost_pin_evidence import LostPinEvidence

FORMATS = Path(__file__).parent
# Format 2 with guidance, int8 ranges, thresholds and both libraries. outputs.json has what version 0.1.0 predicted.
CALIBRATED = FORMATS / "v2/calibrated"
OUTPUTS = json.loads((CALIBRATED / "outputs.json").read_text())
if cv2.__version__.startswith("4."):  # it interpolates crops differently, also under version 0.1.0
    OUTPUTS["bolts"] = json.loads((CALIBRATED / "bolts_opencv4.json").read_text())
SCENE = cv2.imread(str(CALIBRATED / "scene.png"))


@pytest.fixture(autouse=True)
def use_float32(monkeypatch):
    monkeypatch.setattr("mmtline.utils.precision.cpu_has_bfloat16", lambda: False)


def assert_classifier_outputs(classifier, pixels, boxes, expected, tolerance):
    bolts = Detections(np.array(boxes, float), np.ones(len(boxes)), np.zeros(len(boxes), int))
    bolts = classifier.classify_bolts(ImagePyramid(pixels), bolts)
    assert [classifier.metadata.classes[state] for state in bolts.states] == [row["state"] for row in expected]
    assert bolts.state_scores == pytest.approx([row["state_score"] for row in expected], abs=tolerance)
    assert bolts.no_pin_scores == pytest.approx([row["no_pin_score"] for row in expected], abs=tolerance)
    assert bolts.vetoed.tolist() == [row["vetoed"] for row in expected]


@pytest.mark.parametrize(("version", "runtime"), [("v1", "torch"), ("v2", "onnxruntime")])
def test_uncalibrated_checkpoints_reproduce_their_outputs(version, runtime):
    pixels = (np.indices((96, 128, 3)).prod(0) % 251).astype(np.uint8)
    expected = json.loads((FORMATS / "v1/answers.json").read_text())  # both versions have the same weights
    detections = Detector.load(FORMATS / version / "detector.pth", "cpu", runtime)(pixels)
    assert detections.boxes[0].tolist() == pytest.approx(expected["box"], abs=0.05)
    assert detections.scores[0] == pytest.approx(expected["score"], rel=1e-3)
    classifier = Classifier.load(FORMATS / version / "classifier.pth", "cpu", runtime)
    assert_classifier_outputs(classifier, pixels, [[40, 40, 60, 60]], [expected["judged"]], tolerance=0.01)


@pytest.mark.parametrize("mode", ["guided", "exhaustive"])
def test_calibrated_detector_reproduces_its_outputs(mode):
    detections = Detector.load(CALIBRATED / "detector.pth", "cpu", "torch", exhaustive=mode == "exhaustive")(SCENE)
    expected = OUTPUTS[mode]
    assert len(detections) == pytest.approx(expected["count"], rel=0.01)
    assert detections.labels[:10].tolist() == expected["labels"]
    assert detections.scores[:10] == pytest.approx(expected["scores"], rel=1e-3)
    assert detections.boxes[:10] == pytest.approx(np.array(expected["boxes"]), abs=0.05)


@pytest.mark.skipif("openvino" not in get_installed_runtimes(), reason="needs OpenVINO")
def test_calibrated_detector_still_runs_in_int8():
    detector = Detector.load(CALIBRATED / "detector.pth", "cpu", "openvino-int8")
    assert [name for name, _, _ in detector.metadata.int8_ranges] == [
        "model.backbone.stages.1.0.pointwise_conv1",
        "model.backbone.stages.1.0.pointwise_conv2",
    ]
    detections = detector(SCENE)
    assert detector.backend.execution.precision == "int8"
    # Which layers are quantized, and how they round, depends on the instruction set. An adjacent prior may then win.
    assert detections.scores[0] == pytest.approx(OUTPUTS["int8"]["scores"][0], rel=0.03)
    assert compute_ious(detections.boxes[:1], np.array(OUTPUTS["int8"]["boxes"][:1])).item() > 0.9


def test_calibrated_classifier_reproduces_its_outputs():
    classifier = Classifier.load(CALIBRATED / "classifier.pth", "cpu", "torch")
    assert_classifier_outputs(classifier, SCENE, OUTPUTS["bolt_boxes"], OUTPUTS["bolts"], tolerance=1e-3)


def test_format_2_migrates_to_metadata():
    detector = Checkpoint.read(CALIBRATED / "detector.pth")
    assert detector.metadata.guidance == 0.1
    assert detector.metadata.score_thresholds["grading_ring"] == 0.142
    assert detector.metadata.bolt_classes == ["bolt"]
    assert detector.metadata.trained_steps == detector.metadata.planned_steps == 384
    assert not {"guidance", "score_thresholds", "int8_ranges"} & detector.config.keys()

    classifier = Checkpoint.read(CALIBRATED / "classifier.pth")
    assert (classifier.metadata.defect_labels, classifier.metadata.crop_context) == ([0], 4.0)
    assert classifier.metadata.evidence == LostPinEvidence()
    model = classifier.build_model("classifier", "cpu")
    stored = torch.load(CALIBRATED / "classifier.pth", weights_only=True)["state_dict"]
    assert torch.equal(model.post_processor.defect_centres, stored["post_processor.defect_centres"])
    assert model.flag_threshold > 1


def test_format_2_run_that_a_time_limit_cut_is_undertrained(tmp_path):
    content = torch.load(CALIBRATED / "detector.pth", weights_only=True)
    content["meta"].update(epoch=2, iter=128)
    torch.save(content, tmp_path / "cut.pth")
    metadata = Checkpoint.read(tmp_path / "cut.pth").metadata
    assert (metadata.trained_steps, metadata.planned_steps) == (128, 384)


def test_format_1_restores_the_tuple_of_ssd_anchors(tmp_path):
    model = dict(bbox_head=dict(anchor_generator=dict(basesize_ratio_range=(0.1, 0.9))))
    meta = dict(mmtline_format=1, config_json=json.dumps(dict(model=model)))
    torch.save(dict(meta=meta, state_dict={}), tmp_path / "a.pth")
    assert Checkpoint.read(tmp_path / "a.pth").config["model"] == model


def test_version_1_inspection_accepts_version_1_verdicts(tmp_path):
    apply_verdicts(shutil.copytree(FORMATS / "v1/inspection", tmp_path / "out"), [FORMATS / "v1/verdicts.json"])
    findings = [(row["status"], float(row["x"])) for row in read_findings(tmp_path)]
    assert findings == [("confirmed", 10), ("suspected", 100)]


def test_version_1_crop_dataset_keeps_its_context():
    assert read_crop_context(FORMATS / "v1") == 4


def test_format_3_checkpoints_reproduce_the_outputs_of_their_format_2_sources():
    detector = Detector.load(FORMATS / "v3/detector.pth", "cpu", "torch", exhaustive=True)  # has int8 weights
    assert (detector.metadata.is_starter, detector.metadata.guidance) == (True, 0.1)
    detections = detector(SCENE)
    assert detections.scores[:2] == pytest.approx(OUTPUTS["exhaustive"]["scores"][:2], rel=0.02)
    assert detections.boxes[0] == pytest.approx(OUTPUTS["exhaustive"]["boxes"][0], abs=1)
    classifier = Classifier.load(FORMATS / "v3/classifier.pth", "cpu", "torch")
    assert classifier.metadata.evidence == LostPinEvidence(real=[0.5], generated=[0.25, 0.75], towers=[""] * 3)
    assert_classifier_outputs(classifier, SCENE, OUTPUTS["bolt_boxes"], OUTPUTS["bolts"], tolerance=1e-3)
