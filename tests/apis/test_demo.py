import functools
import json
import shutil

import pytest
from helpers import load_test_config
from mmengine.registry import MODELS

from mmtline.apis import demo, train
from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.cli import main
from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.pipeline import InspectionPipeline
from mmtline.utils.starter import get_starter_checkpoint

TINY_BACKBONE = {"model.backbone.arch": dict(depths=(1, 1, 1), channels=(8, 16, 32)), "load_from": None}
TINY_OPTIONS = {
    "demo/detector": TINY_BACKBONE
    | {"model.neck.in_channels": [16, 32], "train_dataloader.dataset.windows_per_epoch": 8},
    "demo/classifier": TINY_BACKBONE | {"model.neck.in_channels": 32, "model.head.in_channels": 32},
}


def test_demo_trains_inspects_each_scene_once_and_reuses_finished_steps(scenes, tmp_path, monkeypatch, capsys):
    shutil.copytree(scenes, tmp_path / "scenes")
    load_config, predict = train.load_config, InspectionPipeline.predict
    trained_configs, predicted_images = [], []

    def load_tiny_config(name, *, data, options):
        trained_configs.append(name)
        return load_config(name, data=data, options=options | TINY_OPTIONS[name])

    monkeypatch.setattr(train, "load_config", load_tiny_config)
    monkeypatch.setattr(InspectionPipeline, "predict", lambda *args: predicted_images.append(args) or predict(*args))
    # Exporting the models would take most of the test's time.
    monkeypatch.setattr(demo, "inspect", functools.partial(demo.inspect, runtime="torch"))
    monkeypatch.setattr(
        demo, "InspectionPipeline", functools.partial(InspectionPipeline, options=InspectionOptions(runtime="torch"))
    )
    for _ in range(2):
        assert main(["demo", "--out", str(tmp_path)]) == 0

    labels = json.loads((scenes / "test.json").read_text())
    (lost_id,) = (category["id"] for category in labels["categories"] if category["name"] == "bolt_pin_lost")
    lost_count = sum(entry["category_id"] == lost_id and not entry["iscrowd"] for entry in labels["annotations"])
    assert f" of {lost_count} lost pins are among the findings" in capsys.readouterr().out
    assert trained_configs == list(TINY_OPTIONS)
    assert len(predicted_images) == len(labels["images"])
    assert (tmp_path / "report/report.html").exists()


@pytest.mark.parametrize("task", ["detector", "classifier"])
def test_starter_has_every_backbone_weight_of_the_demo_model(task, tmp_path):
    config = load_test_config(f"demo/{task}", None, tmp_path, {})
    backbone = MODELS.build(dict(config.model.backbone, _scope_=config.default_scope))
    starter = Checkpoint.read(get_starter_checkpoint(task)).state_dict
    assert config.load_from == "starter"
    for name, weight in backbone.state_dict().items():
        assert starter[f"backbone.{name}"].shape == weight.shape
