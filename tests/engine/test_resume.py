import json
import math
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import ROOT, TINY_CLASSIFIER, TINY_DETECTOR, load_test_config, train_test_model, write_config_file
from mmengine.registry import RUNNERS

from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.cli import main
from mmtline.utils.errors import MmtlineError

DETECTOR = "cpu/cie_jhr_swin"


def assert_same_weights(first_path, second_path):
    torch.testing.assert_close(Checkpoint.read(first_path).state_dict, Checkpoint.read(second_path).state_dict)


def test_killed_run_resumes_to_the_weights_of_an_uninterrupted_one(scenes, tmp_path):
    options = TINY_DETECTOR | {"train_cfg.max_epochs": 5, "model.backbone.drop_path_rate": 0.2}
    config = write_config_file(tmp_path / "config.py", DETECTOR, scenes, options)
    process = subprocess.Popen([sys.executable, ROOT / "tools/train.py", config], stdout=subprocess.DEVNULL)
    while not any((tmp_path / "work").glob("epoch_*.pth")) and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    (tmp_path / "work/last_checkpoint").write_text("")
    assert main(["train", str(config), "--resume", "auto"]) == 0
    assert not list((tmp_path / "work").glob("before_*"))
    assert_same_weights(
        tmp_path / "work/model.pth", train_test_model(DETECTOR, scenes, tmp_path / "uninterrupted", options)
    )


def test_classifier_resumes_from_moved_data_to_the_same_weights_and_calibration(crops, classifier, tmp_path):
    shutil.copy(classifier.with_name("epoch_1.pth"), tmp_path)
    moved_crops = shutil.copytree(crops, tmp_path / "moved")
    assert_same_weights(
        train_test_model("bolt_dual_branch", moved_crops, tmp_path, TINY_CLASSIFIER | dict(resume=True)), classifier
    )


def test_resume_after_the_last_epoch_validates_and_calibrates(scenes, detector, tmp_path):
    shutil.copy(detector.with_name("epoch_2.pth"), tmp_path)
    metadata = Checkpoint.read(train_test_model(DETECTOR, scenes, tmp_path, TINY_DETECTOR | dict(resume=True))).metadata
    assert metadata.validation_scores
    assert metadata == Checkpoint.read(detector).metadata


def test_resume_refuses_other_views_labels_or_a_final_checkpoint(scenes, detector, tmp_path):
    shutil.copy(detector.with_name("epoch_1.pth"), tmp_path)
    options = TINY_DETECTOR | dict(resume=True)
    with pytest.raises(MmtlineError, match="was trained with views="):
        train_test_model(DETECTOR, scenes, tmp_path, options | {"views.1.scale": 0.2})
    with pytest.raises(MmtlineError, match="has no optimizer state"):
        train_test_model(DETECTOR, scenes, tmp_path, options | dict(load_from=str(detector)))

    relabelled = shutil.copytree(scenes, tmp_path / "relabelled")
    document = json.loads((relabelled / "train.json").read_text())
    document["annotations"][0]["bbox"][0] += 1
    (relabelled / "train.json").write_text(json.dumps(document))
    with pytest.raises(MmtlineError, match="other photos or labels"):
        train_test_model(DETECTOR, relabelled, tmp_path, options)
    assert not (tmp_path / "model.pth").exists()


def test_resume_refuses_another_crop_view_or_other_crops(crops, classifier, tmp_path):
    shutil.copy(classifier.with_name("epoch_2.pth"), tmp_path)
    options = TINY_CLASSIFIER | dict(resume=True)
    with pytest.raises(MmtlineError, match="was trained with crop_view="):
        train_test_model("bolt_dual_branch", crops, tmp_path, options | {"crop_view.context": 3.5})
    fewer_crops = shutil.copytree(crops, tmp_path / "fewer")
    min((fewer_crops / "train/bolt_plain").glob("*.png")).unlink()
    with pytest.raises(MmtlineError, match="other photos or labels"):
        train_test_model("bolt_dual_branch", fewer_crops, tmp_path, options)


@pytest.mark.parametrize(("batch_size", "learning_rate"), [(1, 8e-4), (4, 8e-4), (2, 1e-4)])
def test_resume_with_another_batch_size_or_rate_continues_the_schedule(
    scenes, detector, tmp_path, batch_size, learning_rate
):
    shutil.copy(detector.with_name("epoch_1.pth"), tmp_path)  # 2 of 4 steps, with a batch size of 2
    options = {"resume": True, "train_dataloader.batch_size": batch_size, "optim_wrapper.optimizer.lr": learning_rate}
    runner = RUNNERS.build(load_test_config(DETECTOR, scenes, tmp_path, TINY_DETECTOR | options))
    runner.train()
    step_count = 2 * 4 // batch_size
    progress = [step / step_count for step in range(step_count // 2, step_count)]
    rates, _ = runner.message_hub.get_scalar("train/base_lr").data
    assert rates.tolist() == pytest.approx([learning_rate * (1 + math.cos(math.pi * value)) / 2 for value in progress])
    assert not Checkpoint.read(tmp_path / "model.pth").metadata.is_undertrained
    assert {int(state["step"]) for state in runner.optim_wrapper.optimizer.state.values()} == {2 + step_count // 2}
