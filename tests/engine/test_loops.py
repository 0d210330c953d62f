import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_CLASSIFIER, TINY_DETECTOR, load_test_config, train_test_model, write_config_file
from mmengine.registry import RUNNERS

from mmtline.apis.test import test_model
from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.cli import main
from mmtline.inspection.detector import Detector
from mmtline.slicing import guided_zoom, sliced_inference
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import read_photo


def run_test_command(config, checkpoint, work_dir, *arguments):
    command = ["test", config, checkpoint, "--work-dir", work_dir, "--cfg-options", "log_level=WARNING", *arguments]
    assert main(list(map(str, command))) == 0


def test_detector_learns_a_tiny_dataset(shapes_config, shapes_detector, tmp_path):
    scores = test_model(load_test_config(shapes_config, None, tmp_path, {}), shapes_detector)
    assert min(scores["photo/bolt/AP50"], scores["photo/ring/AP50"]) > 0.9


def test_coco_metric_agrees_with_photo_metric(shapes_config, shapes_detector, tmp_path):
    options = dict(test_evaluator=[dict(type="PhotoMetric"), dict(type="CocoMetric")])
    scores = test_model(load_test_config(shapes_config, None, tmp_path, options), shapes_detector)
    assert 0.1 < scores["photo/AP"] < 0.99  # else agreement would prove little
    for coco_name, name in (("mAP", "AP"), ("mAP_50", "AP50"), ("mAP_75", "AP75"), ("mAP_s", "AP_small")):
        assert scores[f"coco/bbox_{coco_name}"] == pytest.approx(scores[f"photo/{name}"], abs=5.1e-4)  # it rounds


def test_coco_metric_with_ann_file_needs_the_category_order_of_the_model(shapes_config, shapes_detector, tmp_path):
    annotation_path = shapes_config.parent / "labels/holdout.json"
    metrics = [dict(type="PhotoMetric"), dict(type="CocoMetric", ann_file=str(annotation_path))]
    with pytest.raises(MmtlineError, match=r"categories \['ring', 'bolt'\].*classes \['bolt', 'ring'\]"):
        test_model(load_test_config(shapes_config, None, tmp_path, dict(test_evaluator=metrics)), shapes_detector)

    document = json.loads(annotation_path.read_text())
    document["categories"].reverse()
    (tmp_path / "sorted.json").write_text(json.dumps(document))
    metrics[1]["ann_file"] = str(tmp_path / "sorted.json")
    scores = test_model(load_test_config(shapes_config, None, tmp_path, dict(test_evaluator=metrics)), shapes_detector)
    assert scores["coco/bbox_mAP"] == pytest.approx(scores["photo/AP"], abs=5.1e-4)


def test_command_dumps_and_draws_the_predictions_of_the_detector(shapes_config, shapes_detector, tmp_path):
    run_test_command(shapes_config, shapes_detector, tmp_path, "--out", tmp_path / "out.pkl", "--show-dir", "drawn")
    detector = Detector.load(shapes_detector, runtime="torch")
    samples = pickle.loads((tmp_path / "out.pkl").read_bytes())
    assert [sample["img_id"] for sample in samples] == [100, 103, 106]
    for sample in samples:
        expected = detector(read_photo(Path(sample["img_path"])))
        np.testing.assert_allclose(sample["pred_instances"]["bboxes"], expected.boxes, atol=1e-3)
    drawings = sorted(tmp_path.glob("*/drawn/*"))
    assert [path.name for path in drawings] == ["holdout0.png", "holdout1.png", "holdout2.png"]
    assert read_photo(drawings[0]).shape == (128, 320, 3)  # ground truth next to predictions


def test_command_dumps_and_draws_the_predictions_of_the_classifier(crops, classifier, tmp_path):
    config = write_config_file(tmp_path / "config.py", "bolt_dual_branch", crops, TINY_CLASSIFIER)
    flags = ("test_dataloader.dataset.indices=2", "--out", tmp_path / "out.pkl", "--show-dir", tmp_path / "drawn")
    run_test_command(config, classifier, tmp_path, *flags)
    samples = pickle.loads((tmp_path / "out.pkl").read_bytes())
    assert [float(sample["pred_score"].sum()) for sample in samples] == pytest.approx([1, 1], abs=0.01)
    assert len(list(tmp_path.glob("drawn/*.png"))) == 2


def test_split_flag_reproduces_the_validation_scores_and_tta_changes_them(shapes_config, shapes_detector, tmp_path):
    scores = {}
    for name, flags in (("plain", ()), ("tta", ("--tta",))):
        run_test_command(shapes_config, shapes_detector, tmp_path, "--split", "val", "--out", tmp_path / name, *flags)
        scores[name] = json.loads((tmp_path / name).read_text())
    assert scores["plain"] == pytest.approx(Checkpoint.read(shapes_detector).metadata.validation_scores)
    assert scores["tta"]["photo/AP"] != scores["plain"]["photo/AP"]
    assert scores["tta"]["photo/AP50"] > 0.9  # boxes that were not flipped back would be false positives


def test_validation_stores_guidance_and_testing_uses_it_only_for_the_same_views(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(guided_zoom, "calibrate_guidance", lambda _: dict(score=0.125, recall=1, windows=0.2))
    # Without PhotoMetric in the config, the loop has to add it.
    options = TINY_DETECTOR | {"val_evaluator": dict(type="CocoMetric"), "train_cfg.max_epochs": 1}
    checkpoint = train_test_model("cpu/cie_jhr_swin", scenes, tmp_path, options)
    assert Checkpoint.read(checkpoint).metadata.guidance == 0.125

    thresholds = []
    monkeypatch.setattr(sliced_inference, "get_guided_windows", lambda _, score, *__: thresholds.append(score) or [])
    for options in ({}, {"views.1.scale": 0.2}, {"guidance": None}, {"guidance": 0.5}):
        test_model(load_test_config("cpu/cie_jhr_swin", scenes, tmp_path, TINY_DETECTOR | options), checkpoint)
    assert thresholds == [0.125, 0.5]


def test_stock_dataset_in_a_photo_loop_is_refused_before_training(shapes_config, tmp_path):
    config = load_test_config(shapes_config, None, tmp_path, {})
    data_root = str(shapes_config.parent)
    config.val_dataloader.dataset = dict(
        type="CocoDataset", data_root=data_root, ann_file="labels/tune.json", data_prefix=dict(img="pictures")
    )
    with pytest.raises(MmtlineError, match="requires a dataset of type 'PhotoTestDataset', got CocoDataset"):
        RUNNERS.build(config).train()
