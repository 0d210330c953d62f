import functools
import http.server
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch
from helpers import (
    ROOT,
    TINY_CLASSIFIER,
    TINY_DETECTOR,
    load_test_config,
    run_torchrun,
    train_test_model,
    write_config_file,
    write_split,
)
from mmengine.registry import RUNNERS

from mmtline.apis.test import test_model
from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.cli import main
from mmtline.utils.errors import MmtlineError

DETECTOR = "cpu/cie_jhr_swin"
BOX = [20, 10, 30, 30]


def test_missing_data_error_says_how_to_generate_some(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", str(ROOT / "configs/cie_jhr_swin.py")]) == 1
    assert "mmtline data synth --out data/detection" in capsys.readouterr().err


def test_new_run_archives_the_checkpoints_of_the_previous_one(scenes, detector, tmp_path):
    shutil.copy(detector, tmp_path / "epoch_9.pth")
    train_test_model(DETECTOR, scenes, tmp_path, TINY_DETECTOR)
    (archived,) = tmp_path.rglob("epoch_9.pth")
    assert archived.parent.name.startswith("before_")


def test_testing_needs_no_training_data_and_refuses_another_model(scenes, detector, tmp_path):
    shutil.copytree(scenes, tmp_path / "data", ignore=shutil.ignore_patterns("train*"))
    assert "photo/bolt/AP50" in test_model(
        load_test_config(DETECTOR, tmp_path / "data", tmp_path, TINY_DETECTOR), detector
    )
    with pytest.raises(MmtlineError, match="does not fit this config"):
        test_model(
            load_test_config(DETECTOR, scenes, tmp_path, TINY_DETECTOR | {"model.bbox_head.stacked_convs": 3}), detector
        )


def test_load_from_takes_a_url_and_other_classes(detector, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for split in ("train", "val"):
        write_split(tmp_path, split, {f"{split}.jpg": [("bolt", BOX), ("nest", BOX)]})
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=detector.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {"load_from": f"http://127.0.0.1:{server.server_port}/model.pth", "optim_wrapper.optimizer.lr": 0.0}
        try:
            fine_tuned = Checkpoint.read(train_test_model(DETECTOR, tmp_path, tmp_path, TINY_DETECTOR | options))
        finally:
            server.shutdown()
    assert fine_tuned.metadata.classes == ["bolt", "nest"]
    parent = Checkpoint.read(detector)
    name = "bbox_head.atss_cls.weight"
    assert torch.equal(fine_tuned.state_dict[name][0], parent.state_dict[name][parent.metadata.classes.index("bolt")])


@pytest.mark.parametrize(("platform", "start_method"), [("darwin", "spawn"), ("linux", "fork")])
def test_workers_are_not_forked_on_macos(scenes, tmp_path, monkeypatch, platform, start_method):
    start_methods = []
    monkeypatch.setattr("mmtline.engine.runner.sys", type("sys", (), dict(platform=platform)))
    monkeypatch.setattr(torch.multiprocessing, "set_start_method", lambda method, force: start_methods.append(method))
    RUNNERS.build(load_test_config(DETECTOR, scenes, tmp_path, TINY_DETECTOR))
    assert start_methods == [start_method]


def test_dist_train_script_trains_on_two_processes_when_one_has_no_boxes(tmp_path):
    write_split(tmp_path, "train", {"boxes.jpg": [("bolt", BOX)], "empty.jpg": []})
    write_split(tmp_path, "val", {name: [("bolt", BOX)] for name in ("a.jpg", "b.jpg", "c.jpg")})
    options = {key: value for key, value in TINY_DETECTOR.items() if key.startswith(("model", "train_cfg", "generate"))}
    options |= {"views": [dict(fit=(96, 96))], "train_dataloader.num_workers": 0}
    config = write_config_file(tmp_path / "config.py", "cie_jhr_swin", tmp_path, options)
    with socket.socket() as port_socket:
        port_socket.bind(("127.0.0.1", 0))
        port = port_socket.getsockname()[1]
    environment = dict(os.environ, CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    environment |= dict(MASTER_ADDR="127.0.0.1", PORT=str(port))
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [ROOT / "tools/dist_train.sh", config, "2", "--cfg-options", "log_level=INFO"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert process.returncode == 0, process.stderr[-3000:]
    assert "Scores on 3 whole photos" in process.stdout
    assert Checkpoint.read(tmp_path / "work/model.pth").metadata.trained_steps == 2  # one photo each, twice


def test_torchrun_without_a_launcher_flag_trains_and_calibrates_one_classifier(crops, classifier, tmp_path):
    config = write_config_file(tmp_path / "config.py", "bolt_dual_branch", crops, TINY_CLASSIFIER)
    process = run_torchrun(ROOT / "tools/train.py", config)
    assert process.returncode == 0, process.stderr[-3000:]
    checkpoint = Checkpoint.read(tmp_path / "work/model.pth")
    assert checkpoint.metadata.trained_steps < Checkpoint.read(classifier).metadata.trained_steps
    assert checkpoint.state_dict["logit_offset"].isfinite().all()
    assert checkpoint.metadata.validation_scores
