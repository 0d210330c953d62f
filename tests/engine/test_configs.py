"""The bundled configs, and standalone ones that version 0.1.0 wrote."""

import shutil

import pytest
import torch
from helpers import ROOT, TINY_CLASSIFIER, TINY_DETECTOR, load_test_config, train_test_model, write_split
from mmengine.registry import RUNNERS

from mmtline.apis.test import test_model
from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.checkpoints.pretrained import read_backbone_weights
from mmtline.inspection.classifier import Classifier
from mmtline.inspection.detector import Detector
from mmtline.utils.config_files import list_bundled_configs, read_config

# These differ from another config only in the input size, which the test has to reduce anyway.
SAME_AS = {name: "cie_jhr_swin" for name in list_bundled_configs() if "table4" in name or name.endswith("table6_both")}
SAME_AS["ablations/table6_neither"] = "baselines/dynamic_atss"
# One config for each pretrained backbone keeps it. The others train with fewer blocks and random weights.
PRETRAINED_CONFIGS = (
    *("recommended", "cie_jhr_swin", "cpu/atss_resnet18", "baselines/retinanet", "baselines/ssd512"),
    *("bolt_dual_branch", "baselines/bolt_resnet18", "baselines/bolt_swin"),
)


@pytest.fixture(scope="module")
def data_root(tmp_path_factory, crops):
    """A directory that is both a detection dataset and a crop dataset."""
    root = tmp_path_factory.mktemp("both")
    for split in ("train", "val", "test"):
        write_split(root, split, {f"{split}.jpg": [("bolt_pinned", [10, 10, 30, 30]), ("ring", [40, 5, 50, 50])]})
        for directory in (crops / "train").iterdir():
            (root / split / directory.name).mkdir(parents=True)
            shutil.copy(min(directory.glob("*.png")), root / split / directory.name)
    return root


def get_one_step_options(name):
    config = read_config(name)
    options = {"train_cfg.max_epochs": 1, "train_dataloader.num_workers": 0, "default_hooks.checkpoint": None}
    options |= {"generate_lost_pins": False, "load_from": None}
    if config.default_scope == "mmdet" and "ssd512" not in name:
        options["views"] = [dict(fit=(96, 96))]
    if "rcnn" in name:
        options |= {"model.test_cfg.rpn.max_per_img": 20, "model.train_cfg.rpn_proposal.max_per_img": 20}
    if config.train_dataloader.dataset.type == "WindowDataset":
        options |= {"train_dataloader.batch_size": 1, "train_dataloader.dataset.windows_per_epoch": 1}
    backbone = config.model.backbone
    if name not in PRETRAINED_CONFIGS:
        options["model.backbone.init_cfg"] = None
        if "ConvNeXt" in backbone.type:
            options["model.backbone.arch.depths"] = (1, 1, 1)
        elif "Swin" in backbone.type:
            options["model.backbone.depths"] = (1,) * len(backbone.get("depths", range(4)))
    return options


@pytest.mark.parametrize("name", [name for name in list_bundled_configs() if name not in SAME_AS])
def test_bundled_config_trains_validates_and_loads_for_inspection(name, data_root, tmp_path):
    config = load_test_config(name, data_root, tmp_path, get_one_step_options(name))
    assert config.time_limit_minutes is None
    runner = RUNNERS.build(config)
    runner.train()
    model_class = Detector if config.default_scope == "mmdet" else Classifier
    metadata = model_class.load(tmp_path / "model.pth", runtime="torch").metadata
    assert metadata.validation_scores.keys() & {"photo/AP50", "crop/balanced_accuracy"}
    assert metadata.trained_steps == metadata.planned_steps > 0
    if name in PRETRAINED_CONFIGS:
        pretrained = read_backbone_weights(config.model.backbone.init_cfg.checkpoint)
        matrices = [(key, value) for key, value in runner.model.backbone.named_parameters() if value.dim() > 1]
        key, weight = next((key, value) for key, value in reversed(matrices) if key in pretrained)
        assert torch.cosine_similarity(weight.flatten(), pretrained[key].flatten(), 0) > 0.99
    shutil.rmtree(tmp_path)  # gigabytes, over all configs


@pytest.mark.parametrize(("name", "base_name"), SAME_AS.items())
def test_other_ablations_change_only_the_input_size(name, base_name):
    size = tuple(map(int, name.rpartition("_")[2].split("x"))) if "table4" in name else (1999, 1200)
    assert read_config(name).to_dict() == read_config(base_name).to_dict() | dict(views=[dict(fit=size)])


def find_differences(first, second, path=""):
    if not (isinstance(first, dict) and isinstance(second, dict)):
        return set() if first == second else {path}
    return set().union(
        *(find_differences(first.get(key), second.get(key), f"{path}.{key}") for key in {*first, *second})
    )


CIE_KEYS = {".model.backbone.conv_stages"}
JHR_KEYS = {f".model.bbox_head.{key}" for key in ("type", "point_convs", "num_keys", "attention_heads")}
GPU_KEYS = {
    *(".model.backbone.frozen", ".model.backbone.drop_path_rate", ".train_cfg.max_epochs"),
    *(".train_dataloader.batch_size", ".train_dataloader.num_workers", ".train_dataloader.dataset.windows_per_epoch"),
}


@pytest.mark.parametrize(
    ("first_name", "second_name", "expected_keys"),
    [
        ("cpu/baselines/dynamic_atss", "cpu/cie_jhr_swin", CIE_KEYS | JHR_KEYS),
        ("cpu/baselines/dynamic_atss", "cpu/ablations/cie", CIE_KEYS),
        ("cpu/baselines/dynamic_atss", "cpu/ablations/jhr", JHR_KEYS),
        ("cpu/baselines/dynamic_atss_convnext", "cpu/recommended", JHR_KEYS),
        ("recommended", "cpu/recommended", GPU_KEYS),
    ],
)
def test_related_configs_differ_only_where_intended(first_name, second_name, expected_keys):
    keys = ("model", "views", "merge", "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler")
    first, second = ({key: config[key] for key in keys} for config in map(read_config, (first_name, second_name)))
    assert find_differences(first, second) == expected_keys


def test_standalone_configs_of_the_first_release_still_train_and_test(scenes, crops, tmp_path):
    detector_options = TINY_DETECTOR | {
        "model.backbone": dict(init_cfg=None, arch=dict(depths=(1, 1, 1), channels=(8, 16, 32))),
        "model.neck.in_channels": [16, 32],
    }
    for name, data, options, metric in (
        ("cpu_recommended", scenes, detector_options, "photo/bolt/AP50"),
        ("bolt_dual_branch", crops, TINY_CLASSIFIER, "crop/balanced_accuracy"),
    ):
        config_path = ROOT / f"tests/formats/v1/configs/{name}.py"
        checkpoint = train_test_model(config_path, data, tmp_path / name, options)
        assert metric in Checkpoint.read(checkpoint).metadata.validation_scores
        assert metric in test_model(load_test_config(config_path, data, tmp_path / name, options), checkpoint)
