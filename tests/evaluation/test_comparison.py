import csv
import shutil

import numpy as np
import pytest
from helpers import ROOT
from mmengine import Config

from mmtline.evaluation.comparison.plan import plan_runs
from mmtline.evaluation.comparison.run import Run, RunResult
from mmtline.evaluation.comparison.summary import Comparison, Row, describe_gap, summarize_runs
from mmtline.evaluation.comparison.writers import write_comparison
from mmtline.utils.errors import MmtlineError


def plan_comparison(configs, data, *, seeds=(0,), minutes=None, options=None):
    def apply_options(config):
        config.merge_from_dict(options or {})
        return config

    return plan_runs(
        configs, data=data, out=data, seeds=seeds, minutes=minutes, recipe=None, apply_options=apply_options
    )


def create_row(name, samples, group_count=8):
    result = RunResult(
        task="detector",
        metrics=dict(mAP50=float(np.mean(samples))),
        class_scores={name: 0.5},
        precision_curves=np.ones((1, 101)),
        bootstrap_samples=samples[:, None],
        group_count=group_count,
        seconds_per_item=1,
    )
    return Row(name, [result])


def test_runs_share_the_recipe_and_keep_their_model_and_optimizer(scenes):
    runs = plan_comparison(["cpu/cie_jhr_swin", "baselines/faster_rcnn"], scenes, minutes=7)
    recipe, stock = (Config.fromstring(run.config_text, ".py") for run in runs)
    assert {key for key in recipe if recipe[key] != stock[key]} == {"model", "optim_wrapper"}
    assert (stock.time_limit_minutes, stock.optim_wrapper.optimizer.lr) == (7, 1e-4)


def test_run_directory_changes_with_labels_and_settings(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    directories = {
        plan_comparison(["demo/detector"], data, **settings)[0].directory
        for settings in ({}, {}, dict(minutes=3), dict(seeds=[1]), dict(options={"train_cfg.max_epochs": 99}))
    }
    (data / "test.json").write_text((data / "test.json").read_text() + "\n")
    assert len(directories | {plan_comparison(["demo/detector"], data)[0].directory}) == 5


def test_task_comes_from_default_scope(scenes, tmp_path):
    with pytest.raises(MmtlineError, match="Compare them separately"):
        plan_comparison(["demo/detector", "demo/classifier"], scenes)
    path = tmp_path / "custom.py"
    path.write_text("model = dict(type='Custom', head=dict(type='CustomHead'))")
    with pytest.raises(MmtlineError, match="No config has a `default_scope`"):
        plan_comparison([str(path)], scenes)
    path.write_text(path.read_text() + "\ndefault_scope = 'mmdet'")
    assert "views" in Config.fromstring(plan_comparison([str(path)], scenes)[0].config_text, ".py")


def test_stored_results_reproduce_the_published_table(tmp_path):
    published = ROOT / "benchmarks/results/line-photos-seeds"
    runs = [Run(path.name.partition("-seed")[0], 0, path, "") for path in sorted(published.glob("runs/*"))]
    write_comparison(summarize_runs(runs, {}), tmp_path)
    for name in ("comparison.csv", "comparison.md"):
        assert (tmp_path / name).read_text("utf-8") == (published / name).read_text("utf-8")
    assert all((tmp_path / name).stat().st_size > 5000 for name in ("precision_recall.png", "speed.png"))


def test_gap_interval_is_paired_by_bootstrap_sample():
    shared, noise = np.random.default_rng(0).normal(0, 0.05, (2, 1000))
    best = create_row("best", 0.5 + shared)
    assert "noise" not in describe_gap(create_row("a", 0.48 + shared + noise / 10), best)
    assert describe_gap(create_row("b", 0.48 + shared + noise), best).endswith("within noise")
    assert "too few" in describe_gap(create_row("c", 0.48 + shared, group_count=2), best)


def test_names_are_escaped_in_csv_and_markdown(tmp_path):
    write_comparison(Comparison([create_row("=a|<b>_$x$", np.ones(1000))], []), tmp_path)
    with (tmp_path / "comparison.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["config"] for row in csv.DictReader(file)] == ["'=a|<b>_$x$"]
    assert r"| =a\|\<b\>\_\$x\$ |" in (tmp_path / "comparison.md").read_text()
