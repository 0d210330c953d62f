import functools
import http.server
import shutil
import sys
import threading
from pathlib import Path

import pytest
import torch
from helpers import ROOT

from mmtline.checkpoints.checkpoint import Checkpoint, write_compact_checkpoint
from mmtline.checkpoints.sources import read_checkpoint_source
from mmtline.utils.errors import MmtlineError

DETECTOR = ROOT / "tests/formats/v2/calibrated/detector.pth"


@pytest.fixture
def server_url(tmp_path, monkeypatch):
    """Serves `tmp_path` on loopback."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_urls_with_one_file_name_are_cached_separately(tmp_path, server_url):
    for value in (1, 2):
        (tmp_path / str(value)).mkdir()
        torch.save(dict(weight=torch.tensor(value)), tmp_path / f"{value}/model.pth")
        assert read_checkpoint_source(f"{server_url}/{value}/model.pth")["state_dict"]["weight"] == value
    shutil.rmtree(tmp_path / "1")
    assert read_checkpoint_source(f"{server_url}/1/model.pth")["state_dict"]["weight"] == 1
    with pytest.raises(MmtlineError, match=r"Cannot download .*absent\.pth.*404"):
        read_checkpoint_source(f"{server_url}/absent.pth")


def test_starter_is_selected_by_task_and_has_float_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("mmtline.utils.starter._STARTER_DIRECTORY", tmp_path)
    write_compact_checkpoint(DETECTOR, tmp_path / "detector.pth")
    content = read_checkpoint_source("starter", "detector")
    assert content["meta"]["mmtline"]["is_starter"]
    torch.testing.assert_close(content["state_dict"], dict(Checkpoint.read(DETECTOR).state_dict), atol=0.01, rtol=0)
    with pytest.raises(MmtlineError, match=r"starter classifier .* is missing"):
        read_checkpoint_source("starter", "classifier")


def test_config_text_that_resume_would_execute_is_removed(tmp_path):
    torch.save(dict(meta=dict(config="print(1)", iter=3), state_dict={}), tmp_path / "a.pth")
    assert read_checkpoint_source(str(tmp_path / "a.pth"))["meta"] == dict(iter=3)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_loaded_file_is_not_memory_mapped(tmp_path):
    """Windows cannot delete a mapped file, as `max_keep_ckpts` does after a resume."""
    content = read_checkpoint_source(str(shutil.copy(DETECTOR, tmp_path)))
    assert content["state_dict"]
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
