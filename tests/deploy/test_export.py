import json

import cv2
import numpy as np
import onnxruntime
import pytest

from mmtline.cli import main
from mmtline.deploy import parity
from mmtline.deploy.backends.base import pad_batch
from mmtline.deploy.export import export_checkpoint
from mmtline.utils.errors import MmtlineError


def test_exported_detector_runs_in_another_program(detector_path, reference_detector, scene, tmp_path, capsys):
    arguments = ["export", str(detector_path), "--out", str(tmp_path / "out"), "--photo-size", "1600", "900"]
    assert main(arguments) == 0
    description = json.loads((tmp_path / "out" / "model.json").read_text())
    metadata = reference_detector.metadata
    assert capsys.readouterr().out.count("onnxruntime f32") == len(set(description["files"]))
    assert description.keys() == {
        *("format", "files", "classes", "views", "merge", "guidance", "score_thresholds", "bolt_classes"),
        *("exports", "batch", "divisor", "test_cfg"),
    }
    assert (description["format"], description["files"][0]) == (1, "128x96.onnx")
    assert len(description["files"]) == len(description["views"])
    assert description["score_thresholds"] == [list(pair) for pair in metadata.score_thresholds.items()] != []

    images, size_wh = pad_batch([cv2.resize(scene, (128, 72))], 32)
    session = onnxruntime.InferenceSession(tmp_path / "out" / "128x96.onnx")
    for name, expected in reference_detector.run(images, size_wh).items():
        (actual,) = session.run([name], dict(images=images, size_wh=size_wh))
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)
    assert main(arguments) == 1  # the directory is not empty


def test_exported_classifier_has_the_documented_outputs(classifier_path, tmp_path):
    export_checkpoint(classifier_path, tmp_path / "out", (4000, 3000))
    description = json.loads((tmp_path / "out" / "model.json").read_text())
    assert {"classes", "crop_view", "crop_context", "defect_labels"} <= description.keys()
    session = onnxruntime.InferenceSession(tmp_path / "out" / description["files"][0])
    scores, vetoed, flagged = session.run(
        ["scores", "vetoed", "flagged"], dict(images=np.zeros((4, 32, 32, 3), "uint8"))
    )
    assert scores.sum(1) == pytest.approx([1] * 4, abs=1e-5)
    assert vetoed.shape == flagged.shape == (4,)


def test_failed_parity_writes_nothing(classifier_path, tmp_path, monkeypatch):
    monkeypatch.setattr(parity, "MAX_SCORE_ERROR", -1)
    with pytest.raises(MmtlineError, match="differs from PyTorch"):
        export_checkpoint(classifier_path, tmp_path / "out", (4000, 3000))
    assert not (tmp_path / "out").exists()
