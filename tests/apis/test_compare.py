import csv
import os
import threading

import numpy as np
import pytest
from helpers import TINY_CLASSIFIER, TINY_DETECTOR, load_test_config, write_config_file
from mmengine import Config

from mmtline.apis import test as test_api
from mmtline.apis.compare import compare
from mmtline.cli import main
from mmtline.utils.errors import MmtlineError

STOCK_CONFIG = """
_base_ = ["mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"]
model = dict(backbone=dict(init_cfg=None), neck=dict(out_channels=8), bbox_head=dict(in_channels=8, feat_channels=8, num_classes=3))
"""
# It fails on import, and then prints a line that is not the cause.
BROKEN_MODULE = """
import atexit
atexit.register(print, "last line of the log")
raise RuntimeError("the real cause")
"""


def read_table(output_directory):
    with (output_directory / "comparison.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["config"]: row for row in csv.DictReader(file)}


def test_compare_trains_a_stock_config_isolates_a_failure_and_keeps_finished_runs(
    scenes, tmp_path, capsys, monkeypatch
):
    recipe = str(write_config_file(tmp_path / "recipe.py", "cpu/cie_jhr_swin", scenes, TINY_DETECTOR))
    (tmp_path / "stock.py").write_text(STOCK_CONFIG)
    (tmp_path / "broken.py").write_text("model = dict(type='Custom')\ncustom_imports = dict(imports='broken_module')")
    (tmp_path / "broken_module.py").write_text(BROKEN_MODULE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    configs = [str(tmp_path / "broken.py"), str(tmp_path / "stock.py")]
    output_directory = tmp_path / "out"
    assert main(["compare", *configs, "--recipe", recipe, "--data", str(scenes), "--out", str(output_directory)]) == 3
    assert "failed: RuntimeError: the real cause" in capsys.readouterr().err
    assert "- broken, seed 0: RuntimeError: the real cause" in (output_directory / "comparison.md").read_text()
    table = read_table(output_directory)
    assert list(table) == ["stock"]
    assert table["stock"]["against the best"] == "undertrained at this budget"
    assert float(table["stock"]["parameters (M)"]) == pytest.approx(11.2, abs=0.1)
    assert float(table["stock"]["epochs"]) == TINY_DETECTOR["train_cfg.max_epochs"]

    started_runs = []
    comparison = compare(
        configs[1:], data=scenes, out=output_directory, recipe=recipe, on_run_start=started_runs.append
    )
    assert (started_runs, read_table(output_directory)) == ([], table)
    assert comparison.rows[0].compute_mean("training_seconds") > 0


def test_classifier_scores_equal_mmtline_test_averaged_over_seeds(crops, tmp_path):
    config = write_config_file(tmp_path / "dual.py", "bolt_dual_branch", crops, TINY_CLASSIFIER)
    (row,) = compare([str(config)], data=crops, out=tmp_path / "out", seeds=[0, 1], jobs=2).rows
    checkpoints = sorted(tmp_path.glob("out/runs/*/model.pth"))
    assert len(row.results) == 2
    assert checkpoints[0].read_bytes() != checkpoints[1].read_bytes()
    scores = [test_api.test_model(load_test_config(config, crops, tmp_path, {}), path) for path in checkpoints]
    assert row.metrics["accuracy"] == pytest.approx(np.mean([entry["crop/accuracy"] for entry in scores]), abs=0.03)
    validation_options = {"test_dataloader.dataset.split": "val"}
    scores = [
        test_api.test_model(load_test_config(config, crops, tmp_path, validation_options), path) for path in checkpoints
    ]
    balanced = [entry.get("crop/common/balanced_accuracy", entry["crop/balanced_accuracy"]) for entry in scores]
    assert row.compute_mean("validation_score") == pytest.approx(np.mean(balanced), abs=0.03)
    assert "Runs shared the machine" in (tmp_path / "out/comparison.md").read_text()


def test_concurrent_runs_have_no_time_limit(scenes, tmp_path, monkeypatch):
    barrier = threading.Barrier(2, timeout=60)
    config_texts = []

    def execute_run(run, *_):
        config_texts.append(run.config_text)
        return f"failed after passing the barrier with index {barrier.wait()}"

    monkeypatch.setattr("mmtline.apis.compare._execute_run", execute_run)
    config = str(write_config_file(tmp_path / "limited.py", "cpu/cie_jhr_swin", scenes, dict(time_limit_minutes=1)))
    assert len(compare([config], data=scenes, out=tmp_path / "out", seeds=[0, 1], jobs=2).unfinished) == 2
    assert [Config.fromstring(text, ".py").time_limit_minutes for text in config_texts] == [None, None]
    with pytest.raises(MmtlineError, match="jobs must be 1 when minutes is set"):
        compare([config], data=scenes, out=tmp_path, jobs=2, minutes=5)


def test_compare_refuses_unknown_options_and_foreign_files(scenes, tmp_path):
    with pytest.raises(MmtlineError, match=r"nearest valid key is train_cfg\.max_epochs"):
        compare(["cpu/cie_jhr_swin"], data=scenes, out=tmp_path, options={"train_cfg.max_epoch": 1})
    (tmp_path / "comparison.md").write_text("user content")
    with pytest.raises(MmtlineError, match="no comparison wrote"):
        compare(["cpu/cie_jhr_swin"], data=scenes, out=tmp_path)
