import os
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import ROOT
from mmengine import Config, MessageHub
from mmengine.registry import MODELS

import mmtline.plugin  # noqa: F401
from mmtline.checkpoints.checkpoint import Checkpoint, convert_to_mmtline_format, write_compact_checkpoint
from mmtline.checkpoints.components import find_unsafe_components
from mmtline.checkpoints.migrations import FORMAT_VERSION
from mmtline.checkpoints.serialization import load_tensors
from mmtline.structures.lost_pin_evidence import LostPinEvidence
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.errors import MmtlineError

DETECTOR = ROOT / "tests/formats/v2/calibrated/detector.pth"


class DirectoryCreator:
    """Unpickling an instance creates a directory."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def write_edited_detector(path, edit):
    content = torch.load(DETECTOR, weights_only=True)
    edit(content)
    torch.save(content, path)
    return path


def create_runner_checkpoint():
    """What mmengine's runner saves, with the log history that pickles functions."""
    hub = MessageHub("checkpoint-test")
    hub.update_scalar("loss", 1.0)
    hub.update_info("best_score", np.float64(0.5))
    return dict(
        meta=dict(iter=7, cfg="a = 1"), message_hub=hub.state_dict(), state_dict=torch.nn.Linear(3, 2).state_dict()
    )


def test_config_and_metadata_round_trip_through_safe_loading(tmp_path):
    model = dict(act_cfg=(dict(type="ReLU"), dict(type="Sigmoid")), widths={4: [1, (2.0, None)]}, cap=float("inf"))
    metadata = ModelMetadata(task="classifier", classes=["a", "b"], evidence=LostPinEvidence([0.5], [0.25]))
    content = create_runner_checkpoint()
    convert_to_mmtline_format(content, Config(dict(model=model, data_root="data")), metadata)
    torch.save(content, tmp_path / "a.pth")
    assert torch.load(tmp_path / "a.pth", weights_only=True)["message_hub"]["runtime_info"]["best_score"] == 0.5
    checkpoint = Checkpoint.read(tmp_path / "a.pth")
    assert checkpoint.config == dict(model=model, data_root="data")
    assert checkpoint.metadata == metadata


def test_compact_checkpoint_rounds_large_weights_and_drops_paths(tmp_path):
    def add_paths(content):
        content["meta"]["model"]["backbone"]["init_cfg"] = dict(type="Pretrained", checkpoint="/private/a.pth")
        content["message_hub"]["runtime_info"]["last_ckpt"] = "/private/b.pth"

    source = write_edited_detector(tmp_path / "source.pth", add_paths)
    write_compact_checkpoint(source, tmp_path / "compact.pth")
    assert b"/private" not in (tmp_path / "compact.pth").read_bytes()
    original, compact = Checkpoint.read(source), Checkpoint.read(tmp_path / "compact.pth")
    assert "work_dir" not in compact.config
    assert compact.metadata == replace(original.metadata, is_starter=True)
    assert compact.state_dict.keys() == original.state_dict.keys()
    rounded = [
        name for name, weight in original.state_dict.items() if not torch.equal(weight, compact.state_dict[name])
    ]
    assert len(rounded) == 2
    for name in rounded:
        weight = original.state_dict[name]
        assert ((compact.state_dict[name] - weight).abs().amax(1) <= weight.abs().amax(1) / 253).all()
    assert source.stat().st_size - (tmp_path / "compact.pth").stat().st_size > 3 * 2 * 25_000


@pytest.mark.parametrize("is_zip", [True, False], ids=["zip", "legacy"])
def test_stock_runner_file_gives_its_weights_and_runs_no_code(tmp_path, is_zip):
    content = create_runner_checkpoint()
    content["meta"]["extra"] = content["message_hub"]["extra"] = DirectoryCreator(tmp_path / "created")
    torch.save(content, tmp_path / "my model.pth", _use_new_zipfile_serialization=is_zip)
    loaded = load_tensors(tmp_path / "my model.pth")
    torch.testing.assert_close(dict(loaded["state_dict"]), dict(content["state_dict"]), rtol=0, atol=0)
    assert loaded["meta"]["iter"] == 7
    with pytest.raises(MmtlineError, match=r"mmtline convert CONFIG '.*my model\.pth' --out"):
        Checkpoint.read(tmp_path / "my model.pth")
    assert not (tmp_path / "created").exists()


def test_pickled_object_in_an_mmtline_checkpoint_is_refused(tmp_path):
    creator = DirectoryCreator(tmp_path / "created")
    path = write_edited_detector(tmp_path / "a.pth", lambda content: content.update(extra=creator))
    with pytest.raises(MmtlineError, match="could run code"):
        Checkpoint.read(path)
    assert not creator.path.exists()


@pytest.mark.parametrize("case", ["neck", "tuple", "nms", "scope", "tracker"])
def test_model_config_cannot_name_code(tmp_path, case):
    created = str(tmp_path / "created")
    expression = f"__import__('os').mkdir({created!r})"
    changes = dict(
        neck=dict(neck=dict(type="pathlib.Path.mkdir", self=created)),
        tuple=dict(neck=(dict(type="pathlib.Path.mkdir", self=created),)),
        nms=dict(test_cfg=dict(nms=dict(type=expression))),
        scope=dict(_scope_="this"),
        tracker=dict(train_cfg=dict(assigner=dict(type="CameraMotionCompensation", warp_mode=expression))),
    )
    path = write_edited_detector(tmp_path / "a.pth", lambda content: content["meta"]["model"].update(changes[case]))
    with pytest.raises(MmtlineError, match="not registered or could run code"):
        Checkpoint.read(path).build_model()
    assert not (tmp_path / "created").exists()


def test_only_library_modules_are_refused_by_name(monkeypatch):
    monkeypatch.setitem(MODELS.module_dict, "RailNeck", type("RailNeck", (), dict(__module__="tracks.timm_neck")))
    model = dict(type="ATSS", backbone=dict(type="mmpretrain.TIMMBackbone"), neck=dict(type="RailNeck"))
    assert find_unsafe_components(model, "mmdet") == ["mmpretrain.TIMMBackbone"]


def test_unusable_files_are_reported_by_cause(tmp_path):
    (tmp_path / "truncated.pth").write_bytes(DETECTOR.read_bytes()[:5000])
    (tmp_path / "text.pth").write_text("<html>Not found</html>")
    write_edited_detector(
        tmp_path / "new.pth", lambda content: content["meta"].update(mmtline_format=FORMAT_VERSION + 1)
    )
    for name, message in dict(truncated="damaged", text="damaged", new="Upgrade", absent="No such file").items():
        with pytest.raises(MmtlineError, match=rf"{name}\.pth.*{message}"):
            Checkpoint.read(tmp_path / f"{name}.pth")
    with pytest.raises(MmtlineError, match="is a detector, not a classifier"):
        Checkpoint.read(DETECTOR).build_model("classifier")
