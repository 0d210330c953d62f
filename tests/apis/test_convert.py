"""Stock models, trained by the stock scripts on data in a layout of their own, from conversion to a report."""

import json
import shutil
from pathlib import Path

import cv2
import mmdet
import mmpretrain
import numpy as np
import pytest
import torch
from helpers import run_python_process
from mmdet.apis import inference_detector, init_detector
from mmengine import Config, DefaultScope
from mmengine.dataset import Compose, default_collate
from mmengine.registry import MODELS

import mmtline
from mmtline.apis.convert import convert_checkpoint
from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.checkpoints.serialization import load_tensors
from mmtline.cli import main
from mmtline.inspection.classifier import Classifier
from mmtline.inspection.detector import Detector
from mmtline.slicing.crops import BoltCrop
from mmtline.utils.errors import MmtlineError

DETECTOR_CONFIG = """
_base_ = "mmdet::{base}"
custom_imports = dict(imports=["mmtline"])  # for the ops that mmcv-lite lacks
model = dict(
    backbone=dict(depth=18, base_channels=8, stem_channels=8, init_cfg=None, frozen_stages=-1),
    neck=dict(in_channels=[8, 16, 32, 64], out_channels=32),
    **{heads},
)
pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="LoadAnnotations"),
    dict(type="Resize", scale=(160, 128), keep_ratio=True),
    dict(type="PackDetInputs"),
]
dataset = dict(
    data_root="coco",
    ann_file="annotations/instances.json",
    data_prefix=dict(img="jpegs/"),
    metainfo=dict(classes={classes}),
    pipeline=pipeline,
)
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0, persistent_workers=False, dataset=dataset)
val_evaluator = test_evaluator = dict(ann_file="coco/annotations/instances.json")
train_cfg = dict(max_epochs=1)
work_dir = "{name}"
"""
DETECTORS = dict(
    atss=dict(
        base="atss/atss_r50_fpn_1x_coco.py",
        heads="""dict(
            bbox_head=dict(num_classes={count}, in_channels=32, feat_channels=64, stacked_convs=1),
            test_cfg=dict(score_thr=0.0, nms_pre=20, max_per_img=200))""",
    ),
    faster_rcnn=dict(
        base="faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
        heads="""dict(
            rpn_head=dict(in_channels=32, feat_channels=16),
            roi_head=dict(
                bbox_roi_extractor=dict(out_channels=32),
                bbox_head=dict(num_classes={count}, in_channels=32, fc_out_channels=16)),
            train_cfg=dict(rcnn=dict(sampler=dict(num=16))),
            test_cfg=dict(rpn=dict(max_per_img=5), rcnn=dict(score_thr=0.0)))""",
    ),
)
CLASSIFIER_CONFIG = """
_base_ = "mmpretrain::resnet/resnet18_8xb32_in1k.py"
custom_imports = dict(imports=["mmtline"])
model = dict(backbone=dict(base_channels=8, stem_channels=8), head=dict(num_classes=3, in_channels=64, topk=1))
data_preprocessor = dict(num_classes=3)
pipeline = [
    dict(type="LoadImageFromFile"),
    dict(type="ResizeEdge", scale=48, edge="short"),
    dict(type="CenterCrop", crop_size=32),
    dict(type="PackInputs"),
]
dataset = dict(_delete_=True, type="CustomDataset", data_root="crops/train", pipeline=pipeline)
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0, persistent_workers=False, dataset=dataset)
val_evaluator = test_evaluator = dict(topk=1)
train_cfg = dict(max_epochs=1)
optim_wrapper = dict(optimizer=dict(lr=0.02))
randomness = dict(seed=0)
work_dir = "resnet"
"""
RUN_SCRIPTS = """
import runpy, sys
arguments = sys.argv[1:]
for script, config in zip(arguments[::2], arguments[1::2]):
    sys.argv = [script, config, "--cfg-options", "randomness.seed=0"]
    runpy.run_path(script, run_name="__main__")
"""


@pytest.fixture(autouse=True)
def use_float32(monkeypatch):
    monkeypatch.setattr("mmtline.utils.precision.cpu_has_bfloat16", lambda: False)


@pytest.fixture(scope="module")
def project(scenes, crops, tmp_path_factory):
    """A directory with NAME.py and NAME/epoch_1.pth for each stock model."""
    root = tmp_path_factory.mktemp("project")
    shutil.copytree(scenes / "images", root / "coco/jpegs")
    (root / "coco/annotations").mkdir()
    coco = json.loads(shutil.copy(scenes / "train.json", root / "coco/annotations/instances.json").read_text())
    for split in ("train", "val"):
        shutil.copytree(crops / "train", root / "crops" / split)
    classes = tuple(category["name"] for category in coco["categories"])
    arguments = []
    for name, parts in DETECTORS.items():
        heads = parts["heads"].format(count=len(classes))
        text = DETECTOR_CONFIG.format(base=parts["base"], heads=heads, classes=classes, name=name)
        (root / f"{name}.py").write_text(text)
        arguments += [Path(mmdet.__file__).parent / ".mim/tools/train.py", f"{name}.py"]
    (root / "resnet.py").write_text(CLASSIFIER_CONFIG)
    arguments += [Path(mmpretrain.__file__).parent / ".mim/tools/train.py", "resnet.py"]
    process = run_python_process("-c", RUN_SCRIPTS, *arguments, cwd=root)
    assert process.returncode == 0, process.stderr
    return root


def convert_model(project, name, out, **arguments):
    return convert_checkpoint(project / f"{name}.py", project / name / "epoch_1.pth", out, **arguments).metadata


def read_first_photo(project):
    return cv2.imread(str(min((project / "coco/jpegs").rglob("*.jpg"))))


@pytest.mark.parametrize("name", DETECTORS)
def test_converted_detector_predicts_as_mmdetection_does(project, tmp_path, name):
    metadata = convert_model(project, name, tmp_path / "a.pth", options={"merge.min_score": 0.0})
    assert metadata.views == [dict(fit=[160, 128])]
    assert metadata.merge == dict(min_score=0.0, second_look_score=0.25)
    assert "bolt_pin_lost" in metadata.bolt_classes
    assert not metadata.bolt_names.merge

    pixels = cv2.resize(read_first_photo(project), (160, 128))
    stock_model = init_detector(project / f"{name}.py", device="cpu")
    stock_model.load_state_dict(load_tensors(project / name / "epoch_1.pth")["state_dict"])
    expected = inference_detector(stock_model, pixels).pred_instances
    detections = Detector.load(tmp_path / "a.pth", "cpu", "torch")(pixels)
    assert len(detections) >= 3
    assert detections.scores[0] == pytest.approx(float(expected.scores.max()), rel=1e-4)
    expected_rows = torch.cat([expected.bboxes, 1000 * expected.scores[:, None], expected.labels[:, None]], 1).numpy()
    for row in np.column_stack([detections.boxes, 1000 * detections.scores, detections.labels]):
        assert np.abs(expected_rows - row).max(1).min() < 0.01


def test_converted_classifier_predicts_as_mmpretrain_does(project, tmp_path):
    metadata = convert_model(project, "resnet", tmp_path / "a.pth", crop_context=4.0)
    assert metadata.classes[metadata.defect_labels[0]] == "bolt_pin_lost"

    cfg = Config.fromfile(project / "resnet.py")
    pixels = cv2.resize(read_first_photo(project), (48, 48))
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        stock_model = MODELS.build(dict(cfg.model, data_preprocessor=cfg.data_preprocessor)).eval()
        batch = default_collate([Compose(cfg.pipeline[1:])(dict(img=pixels))])
    stock_model.load_state_dict(load_tensors(project / "resnet/epoch_1.pth")["state_dict"])
    (outputs,) = Classifier.load(tmp_path / "a.pth", "cpu", "torch").predict([BoltCrop(pixels)])
    assert outputs["scores"] == pytest.approx(stock_model.test_step(batch)[0].pred_score.tolist(), abs=1e-5)


@pytest.mark.parametrize("name", DETECTORS)
def test_stock_models_go_from_convert_to_a_report(project, tmp_path, capsys, name):
    photo = min((project / "coco/jpegs").rglob("*.jpg"))
    stock_path, detector, classifier = project / name / "epoch_1.pth", tmp_path / "a.pth", tmp_path / "b.pth"
    command = ["inspect", photo, "--detector", stock_path, "--out", tmp_path / "refused", "--runtime", "torch"]
    assert main([*map(str, command)]) == 1
    assert f"mmtline convert CONFIG {stock_path} --out" in capsys.readouterr().err

    command = ["convert", project / f"{name}.py", stock_path, "--out", detector, "--slice-size", 320]
    assert main([*map(str, command), "--data", str(project / "coco"), "--cfg-options", "merge.min_score=0.001"]) == 0
    assert "Validation mAP50" in capsys.readouterr().out
    metadata = Checkpoint.read(detector).metadata
    assert metadata.views[1:] == [
        dict(scale=0.2, window=128, overlap=13, sizes=[16, 128]),
        dict(scale=0.4, window=128, overlap=13, sizes=[0, 128]),
    ]
    assert metadata.photo_long_sides == [640, 640, 640]

    options = dict(generate_lost_pins=False)
    metadata = convert_model(project, "resnet", classifier, data=project / "crops", crop_context=4.0, options=options)
    assert len(metadata.evidence.real) == len(list((project / "crops/val/bolt_pin_lost").iterdir())) > 0

    models = dict(detector=detector, classifier=classifier, runtime="torch")
    summary = mmtline.inspect(photo, out=tmp_path / "out", min_score=0.001, **models)
    assert summary.report.is_file()
    assert json.loads((tmp_path / "out/detections.json").read_text())["annotations"]


def test_converted_detector_exports_and_evaluates(project, scenes, tmp_path):
    convert_model(project, "atss", tmp_path / "a.pth")
    assert main(["export", str(tmp_path / "a.pth"), "--out", str(tmp_path / "onnx")]) == 0
    assert list((tmp_path / "onnx").glob("*.onnx"))
    mmtline.evaluate(scenes, out=tmp_path / "scores", split="train", detector=tmp_path / "a.pth", runtime="torch")
    assert (tmp_path / "scores/evaluation.json").is_file()


def test_mismatched_inputs_are_refused_and_nothing_is_written(project, tmp_path):
    out = tmp_path / "a.pth"
    with pytest.raises(MmtlineError, match="does not match"):
        convert_checkpoint(project / "atss.py", project / "faster_rcnn/epoch_1.pth", out)
    with pytest.raises(MmtlineError, match="only one of them"):
        convert_model(project, "atss", out, options={"model.bbox_head.stacked_convs": 2})
    with pytest.raises(MmtlineError, match="name 2 classes"):
        convert_model(project, "atss", out, options=dict(classes=["a", "b"]))
    with pytest.raises(MmtlineError, match="slice_size applies to detectors"):
        convert_model(project, "resnet", out, slice_size=640)
    with pytest.raises(MmtlineError, match=r"bolt\.lost is not a key"):
        convert_model(project, "resnet", out, options={"bolt.lost": "a"})
    assert not out.exists()
    with pytest.raises(MmtlineError, match="exists"):
        convert_model(project, "atss", project / "atss/epoch_1.pth")
