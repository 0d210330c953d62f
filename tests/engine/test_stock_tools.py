"""MMDetection's and MMPretrain's own scripts and inferencers, in fresh processes."""

import json
import pickle
import re
from pathlib import Path

import mmdet
import mmpretrain
import numpy as np
import pytest
import torch
from helpers import TINY_DETECTOR, run_python_process, write_config_file, write_split

from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.cli import main
from mmtline.inspection.classifier import Classifier
from mmtline.inspection.detector import Detector
from mmtline.slicing.crops import BoltCrop
from mmtline.utils.image_io import read_photo

BOX = [20, 10, 30, 30]


def run_python(*arguments, **options):
    process = run_python_process(*arguments, **options)
    assert process.returncode == 0, process.stderr[-3000:]
    return process.stdout


def run_commands(commands, cwd):
    """Run several `mmtline` commands in one fresh process, which saves the time of importing torch again."""
    commands = [list(map(str, command)) for command in commands]
    program = f"from mmtline.cli import main\nfor command in {commands!r}:\n    assert main(command) == 0"
    return run_python("-c", program, cwd=cwd, env=dict(MPLBACKEND="agg"))


def get_train_script(library):
    return Path(library.__file__).parent / ".mim/tools/train.py"


def test_analysis_scripts_accept_a_resolved_config(shapes_config, shapes_detector, tmp_path):
    few_windows = ("--cfg-options", "train_dataloader.dataset.windows_per_epoch=2")
    output = run_commands(
        [
            ["config", shapes_config, "--data", shapes_config.parent, "--out", "full.py", *few_windows],
            ["tool", "browse_dataset", "full.py", "--output-dir", "browsed", "--not-show"],
            ["tool", "test", "full.py", shapes_detector, "--out", "out.pkl", "--show-dir", "drawn"],
            ["tool", "confusion_matrix", "full.py", "out.pkl", "confusion"],
            ["tool", "analyze_results", "full.py", "out.pkl", "analysis", "--topk", "1"],
            ["tool", "get_flops", "full.py", "--num-images", "1"],
        ],
        tmp_path,
    )
    assert len(pickle.loads((tmp_path / "out.pkl").read_bytes())) == 3
    assert len(list(tmp_path.glob("browsed/*.png"))) == 2
    assert len(list(tmp_path.glob("work_dirs/full/*/drawn/*.png"))) == 3
    assert (tmp_path / "confusion/confusion_matrix.png").exists()
    (best_image,) = tmp_path.glob("analysis/good/*.png")
    assert float(best_image.stem.rpartition("_")[2]) > 0.2  # the file name ends with the photo's mAP
    parameter_count = sum(value.numel() for value in Checkpoint.read(shapes_detector).build_model().parameters())
    assert float(re.search(r"Params: ([\d.]+)K", output)[1]) == pytest.approx(parameter_count / 1000, abs=0.001)


def test_inferencers_give_the_results_of_mmtline(shapes_config, shapes_detector, classifier, crops, tmp_path):
    photo = shapes_config.parent / "pictures/holdout0.png"
    crop = min((crops / "test/bolt_pinned").iterdir())
    run_python(
        "-c",
        f"""
import json
import mmtline.plugin
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmpretrain import ImageClassificationInferencer

weights, photo = {str(shapes_detector)!r}, {str(photo)!r}
results = DetInferencer(weights=weights, device="cpu")(photo, out_dir="drawn")["predictions"]
model = init_detector({str(shapes_detector.with_name("shapes.py"))!r}, weights, device="cpu")
instances = inference_detector(model, photo).pred_instances
results.append(dict(bboxes=instances.bboxes.tolist(), labels=instances.labels.tolist()))
inferencer = ImageClassificationInferencer(
    {str(classifier.with_name("bolt_dual_branch.py"))!r}, {str(classifier)!r}, device="cpu"
)
(state,) = inferencer({str(crop)!r})
json.dump([results, state["pred_class"], state["pred_scores"].tolist()], open("results.json", "w"))
""",
        cwd=tmp_path,
    )
    results, state_name, state_scores = json.loads((tmp_path / "results.json").read_text())
    expected = Detector.load(shapes_detector, runtime="torch")(read_photo(photo))
    assert set(expected.labels) == {0, 1}  # each class is in the size range of one view only
    for result in results:
        assert result["labels"] == expected.labels.tolist()
        np.testing.assert_allclose(result["bboxes"], expected.boxes, atol=1e-3)
    assert (tmp_path / "drawn/vis/holdout0.png").exists()
    loaded = Classifier.load(classifier, runtime="torch")
    (outputs,) = loaded.predict([BoltCrop(read_photo(crop), loaded.crop_context)])
    np.testing.assert_allclose(state_scores, outputs["scores"], atol=0.02)  # bfloat16 against float32
    assert state_name == loaded.metadata.classes[np.argmax(state_scores)]


def test_unknown_tool_lists_the_names(capsys):
    assert main(["tool", "browse"]) == 1
    assert "mmpretrain/get_flops" in capsys.readouterr().err


def test_mmdetection_train_script_takes_non_ascii_classes_from_the_data_in_any_locale(tmp_path):
    for split in ("train", "val"):
        write_split(tmp_path, split, {f"{split}.jpg": [("销钉缺失", BOX), ("it's", BOX)]})
    options = TINY_DETECTOR | dict(custom_imports=dict(imports=["mmtline"]))
    config = write_config_file(tmp_path / "config.py", "cpu/cie_jhr_swin", tmp_path, options)
    run_python(get_train_script(mmdet), config, env=dict(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0"))
    assert Checkpoint.read(tmp_path / "work/model.pth").metadata.classes == ["it's", "销钉缺失"]


STOCK_ATSS = """
_base_ = "mmdet::atss/atss_r50_fpn_1x_coco.py"
custom_imports = dict(imports=["mmtline"])
model = dict({model}, test_cfg=dict(score_thr=0.0, nms_pre=5))
load = [dict(type="LoadImageFromFile"), dict(type="Resize", scale_factor=1.0), dict(type="LoadAnnotations")]
data = dict(
    data_root=".", ann_file="train.json", data_prefix=dict(img="images"), pipeline=load + [dict(type="PackDetInputs")]
)
train_dataloader = val_dataloader = test_dataloader = dict(num_workers=0, persistent_workers=False, dataset=data)
val_evaluator = test_evaluator = dict(_delete_=True, type="DumpDetResults", out_file_path="{name}.pkl")
train_cfg = dict(max_epochs=1)
custom_hooks = [dict(type="PlainCheckpointHook")]
"""
STOCK_MODEL_CHANGES = dict(
    backbone="backbone=dict(_delete_=True, type='ConvSelfAttnSwin', embed_dims=24, depths=(2, 1, 1, 1)), neck=dict(in_channels=[24, 48, 96, 192])",
    head="backbone=dict(depth=18, base_channels=8, init_cfg=None), neck=dict(in_channels=[8, 16, 32, 64]), bbox_head=dict(type='DVRAtssHead')",
)


def test_backbone_and_head_each_train_and_predict_in_a_stock_config(tmp_path):
    coco = write_split(tmp_path, "train", {"a.jpg": [("person", BOX)]})
    coco["annotations"][0]["area"] = 900
    (tmp_path / "train.json").write_text(json.dumps(coco))
    for name, model in STOCK_MODEL_CHANGES.items():
        (tmp_path / f"{name}.py").write_text(STOCK_ATSS.format(name=name, model=model))
    tta_command = ["test", "head.py", "work_dirs/head/epoch_1.pth", "--tta", "--out", "tta.pkl"]
    run_commands([["tool", "train", "backbone.py"], ["tool", "train", "head.py"]], tmp_path)
    scores = {}
    for name in STOCK_MODEL_CHANGES:
        (sample,) = pickle.loads((tmp_path / f"{name}.pkl").read_bytes())
        scores[name] = sample["pred_instances"]["scores"].tolist()
        assert scores[name]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        assert main(tta_command) == 0
    (sample,) = pickle.loads((tmp_path / "tta.pkl").read_bytes())
    assert len(sample["pred_instances"]["scores"]) > len(scores["head"])


def test_classifier_parts_train_in_a_stock_mmpretrain_config(crops, tmp_path):
    (tmp_path / "own.py").write_text(f"""
_base_ = "mmpretrain::resnet/resnet18_8xb32_in1k.py"
custom_imports = dict(imports=["mmtline"])
model = dict(
    type="BoltClassifier",
    defect_labels=[0],
    head=dict(_delete_=True, type="DualBranchHead", num_classes=3, in_channels=512, loss=dict(type="SupConLabelLoss")),
    post_processor=dict(type="ExperienceLibraryPostProcessor"),
)
load, pack = [dict(type="LoadImageFromFile")], [dict(type="Resize", scale=32), dict(type="PackInputs")]
train_dataloader = dict(
    num_workers=1,
    sampler=dict(type="DualSampler"),
    collate_fn=dict(type="dual_collate"),
    dataset=dict(
        _delete_=True,
        type="DualDataset",
        dataset=dict(type="CustomDataset", data_root={str(crops / "train")!r}, pipeline=load),
        view_pipeline=[dict(type="RandomFlip", prob=0.5)] + pack,
    ),
)
val_dataloader = dict(
    num_workers=1, dataset=dict(_delete_=True, type="CustomDataset", data_root={str(crops / "train")!r}, pipeline=load + pack)
)
val_evaluator = dict(topk=1)
train_cfg = dict(max_epochs=1)
custom_hooks = [dict(type="CalibrationHook"), dict(type="PlainCheckpointHook")]
""")
    run_python(get_train_script(mmpretrain), "own.py", cwd=tmp_path)
    weights = torch.load(tmp_path / "work_dirs/own/epoch_1.pth", weights_only=True)["state_dict"]
    assert len(weights["post_processor.defect_centres"]) > 0
