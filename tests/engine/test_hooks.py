import re
from dataclasses import replace

import pytest
from helpers import TINY_DETECTOR, load_test_config, train_test_model, write_split
from mmengine.hooks import Hook
from mmengine.registry import RUNNERS

from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.engine.config_resolution import resolve_config
from mmtline.engine.hooks import int8_hook
from mmtline.utils.errors import MmtlineError

DETECTOR = "cpu/cie_jhr_swin"
BOX = [20, 10, 30, 30]


class StepStampHook(Hook):
    def update_metadata(self, runner, metadata):
        assert not runner.model.training
        return replace(metadata, candidate_threshold=runner.iter)


def test_best_and_final_checkpoints_have_the_thresholds_of_their_own_validation(shapes_detector):
    (best_path,) = shapes_detector.parent.glob("best_photo_AP_*.pth")
    for path in (best_path, shapes_detector):
        metadata = Checkpoint.read(path).metadata
        expected = {name: round(metadata.validation_scores[f"photo/{name}/threshold"], 3) for name in ("bolt", "ring")}
        assert metadata.score_thresholds == expected
    first, last = (Checkpoint.read(shapes_detector.with_name(f"epoch_{epoch}.pth")).metadata for epoch in (1, 2))
    assert first.validation_scores["photo/AP"] < last.validation_scores["photo/AP"]
    assert Checkpoint.read(best_path).metadata == last


def test_only_the_final_checkpoint_is_calibrated_and_the_config_is_not_written(scenes, shapes_detector, tmp_path):
    config = load_test_config(
        DETECTOR, scenes, tmp_path, TINY_DETECTOR | {"load_from": str(shapes_detector), "train_cfg.val_interval": 1}
    )
    runner = RUNNERS.build(config)
    runner.register_hook(StepStampHook())
    runner.train()
    assert runner.cfg.to_dict() == resolve_config(config).to_dict()
    intermediate, final = (Checkpoint.read(tmp_path / name).metadata for name in ("epoch_1.pth", "model.pth"))
    assert (intermediate.candidate_threshold, intermediate.score_thresholds) == (None, {})
    assert (intermediate.trained_steps, intermediate.planned_steps) == (2, 4)
    assert (final.candidate_threshold, final.trained_steps, final.planned_steps) == (4, 4, 4)
    assert 0 < intermediate.training_seconds < final.training_seconds


def test_run_without_validation_still_updates_the_final_metadata(scenes, tmp_path):
    options = dict(val_cfg=None, val_dataloader=None, val_evaluator=None)
    options["train_cfg"] = dict(_delete_=True, type="IterBasedTrainLoop", max_iters=2)
    runner = RUNNERS.build(load_test_config(DETECTOR, scenes, tmp_path, TINY_DETECTOR | options))
    runner.register_hook(StepStampHook())
    runner.train()
    assert Checkpoint.read(tmp_path / "model.pth").metadata.candidate_threshold == 2


def test_log_has_the_expected_duration_and_a_validation_bar_but_no_frozen_weights(
    shapes_config, tmp_path, capfd, monkeypatch
):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("FORCE_COLOR", "1")
    options = {"model.backbone.frozen": ["stages.0"], "train_cfg.max_epochs": 1, "val_dataloader.dataset.indices": 3}
    options |= {"train_dataloader.batch_size": 1, "train_dataloader.dataset.windows_per_epoch": 23}
    config = load_test_config(shapes_config, None, tmp_path, options)
    config.log_level = "INFO"
    RUNNERS.build(config).train()
    log, progress_output = capfd.readouterr()
    assert re.search(r"Expected duration: 0:00:\d\d for the remaining 2 steps", log)
    assert "requires_grad" not in log
    assert re.findall(r"Validating.*?(\d/3)", progress_output) == ["0/3", "1/3", "2/3", "3/3"]


def test_training_warns_at_the_start_if_inspection_would_refuse_the_model(scenes, tmp_path, capfd):
    backbone = dict(_delete_=True, type="mmpretrain.TIMMBackbone", model_name="test_resnet", features_only=True)
    options = {"model.backbone": dict(backbone, out_indices=(2, 3, 4)), "model.neck.in_channels": [48, 192, 96]}
    options["train_cfg.max_epochs"] = 1
    checkpoint = train_test_model(DETECTOR, scenes, tmp_path, TINY_DETECTOR | options)
    assert re.search(r"will not load the checkpoints of this run.*TIMMBackbone", capfd.readouterr().out)
    with pytest.raises(MmtlineError, match="TIMMBackbone"):
        Checkpoint.read(checkpoint).build_model()


def test_int8_hook_stores_ranges_and_its_failure_does_not_lose_the_model(shapes_config, tmp_path, monkeypatch):
    options = {"train_cfg.max_epochs": 1, "train_dataloader.dataset.windows_per_epoch": 4}
    options |= {"model.bbox_head.feat_channels": 64, "model.bbox_head.stacked_convs": 2}  # large enough for int8
    ranges = Checkpoint.read(train_test_model(shapes_config, None, tmp_path / "working", options)).metadata.int8_ranges
    assert ranges
    assert all(minimum < maximum for _, minimum, maximum in ranges)

    def raise_not_implemented(*_):
        raise NotImplementedError("fake_quantize")

    monkeypatch.setattr(int8_hook, "calibrate_int8", raise_not_implemented)
    assert (
        Checkpoint.read(train_test_model(shapes_config, None, tmp_path / "failing", options)).metadata.int8_ranges == []
    )


def test_non_finite_loss_stops_the_run_and_names_the_photos(scenes, tmp_path):
    with pytest.raises(MmtlineError, match=r"(?s)loss_bbox.* not finite.*scene_000\d\.jpg"):
        train_test_model(DETECTOR, scenes, tmp_path, TINY_DETECTOR | {"model.bbox_head.loss_bbox.loss_weight": 1e39})
    assert not list(tmp_path.glob("*.pth"))


def test_time_limit_anneals_the_shortened_run_and_its_checkpoint_says_so(scenes, tmp_path):
    options = {"train_cfg.max_epochs": 50, "time_limit_minutes": 1e-6, "train_dataloader.batch_size": 1}
    runner = RUNNERS.build(load_test_config(DETECTOR, scenes, tmp_path, TINY_DETECTOR | options))
    runner.train()
    metadata = Checkpoint.read(tmp_path / "model.pth").metadata
    assert (metadata.trained_steps, metadata.planned_steps) == (4, 200)
    assert metadata.validation_scores
    assert not any(runner.optim_wrapper.get_lr()["lr"])
    assert (tmp_path / "epoch_1.pth").exists()


def test_validation_photo_that_is_a_training_photo_stops_the_run_unless_the_hook_is_removed(tmp_path):
    write_split(tmp_path, "train", {"a.jpg": [("bolt", BOX)]})
    write_split(tmp_path, "val", {"b.jpg": [("bolt", BOX)]})
    (tmp_path / "images/b.jpg").write_bytes((tmp_path / "images/a.jpg").read_bytes())
    with pytest.raises(MmtlineError, match=r"(?s)shares photos.*b\.jpg is .*a\.jpg"):
        train_test_model(DETECTOR, tmp_path, tmp_path / "work", TINY_DETECTOR)
    assert train_test_model(
        DETECTOR, tmp_path, tmp_path / "work", TINY_DETECTOR | {"default_hooks.leak_check": None}
    ).exists()
