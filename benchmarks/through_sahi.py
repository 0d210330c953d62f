"""One detector's accuracy through `mmtline inspect` and through SAHI with MMDetection. Needs `pip install sahi`."""

import argparse
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from measuring import (
    format_flags,
    link_flight,
    parse_detections,
    record_result,
    run_mmtline,
    run_python,
    score_detections,
    score_report,
)

from mmtline.data_tools.coco import load_split
from mmtline.structures.annotations import DatasetSplit
from mmtline.utils.files import read_json


class SahiSetting(NamedTuple):
    slice_size: int  # in photo pixels
    input_size: int  # slices and the whole photo are resized to it
    overlap_ratio: float


# The first is the most accurate on validation photos for `cpu/recommended` and `cpu/cie_jhr_swin`.
SAHI_SETTINGS = (
    SahiSetting(640, 448, 0.2),
    SahiSetting(640, 448, 0.1),
    SahiSetting(320, 224, 0.2),
    SahiSetting(896, 448, 0.2),
    SahiSetting(1280, 448, 0.2),
)


def measure_sahi(
    checkpoint_path: Path,
    split: DatasetSplit,
    setting: SahiSetting,
    device: str | None = None,
    environment: Mapping[str, str] | None = None,
) -> dict:
    """Return the time, memory and AP50 of one SAHI process on `split`. Converting the checkpoint is not timed."""
    import torch
    from mmengine import Config

    from mmtline.checkpoints.checkpoint import Checkpoint

    checkpoint = Checkpoint.read(checkpoint_path)
    classes = checkpoint.metadata.classes
    pipeline = [
        dict(type="LoadImageFromFile"),
        dict(type="Resize", scale=(setting.input_size, setting.input_size), keep_ratio=True),
        dict(type="PackDetInputs", meta_keys=("ori_shape", "img_shape", "scale_factor")),
    ]
    loader = dict(dataset=dict(type="CocoDataset", pipeline=pipeline, ann_file=""))
    config = dict(
        model=checkpoint.config["model"],
        train_dataloader=loader,
        test_dataloader=loader,
        default_scope="mmdet",
        visualizer=dict(type="DetLocalVisualizer"),
    )
    with tempfile.TemporaryDirectory() as directory:
        config_path, weights_path, output_path = (Path(directory, name) for name in ("cfg.py", "model.pth", "out.json"))
        Config(config).dump(config_path)
        torch.save(dict(state_dict=checkpoint.state_dict, meta=dict(dataset_meta=dict(classes=classes))), weights_path)
        cost = run_python(
            Path(__file__).parent / "peers/sahi_mmdet.py",
            config_path,
            weights_path,
            link_flight(split, Path(directory, "flight")),
            output_path,
            setting.slice_size,
            setting.overlap_ratio,
            *format_flags(device=device),
            environment=environment,
        )
        rows = read_json(output_path)
    detections = [parse_detections(rows[photo.file_name]) for photo in split.photos]
    return dict(setting=setting._asdict()) | cost | score_detections(split, detections, classes)


def tune_sahi(checkpoint_path: Path, data: Path) -> SahiSetting:
    """Record each of `SAHI_SETTINGS` on the validation split, and return the one with the best bolt AP50 plus mAP50."""
    split = load_split(data, "val")
    trials = {setting: measure_sahi(checkpoint_path, split, setting) for setting in SAHI_SETTINGS}
    record_result("sahi_tuning", checkpoint_path.parent.name, dict(trials=list(trials.values())))
    return max(trials, key=lambda setting: trials[setting]["bolt/AP50"] + trials[setting]["AP50"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", help="the detector's name in the results")
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--tune", action="store_true", help="choose SAHI's setting on the validation split")
    args = parser.parse_args()
    setting = tune_sahi(args.checkpoint, args.data) if args.tune else SAHI_SETTINGS[0]
    split = load_split(args.data, "test")
    with tempfile.TemporaryDirectory() as directory:
        report = Path(directory, "report")
        flight = link_flight(split, Path(directory, "flight"))
        cost = run_mmtline("inspect", flight, "--detector", args.checkpoint, "--out", report)
        results = dict(mmtline=cost | score_report(report, split), sahi=measure_sahi(args.checkpoint, split, setting))
    record_result("through_sahi", args.name, results)


if __name__ == "__main__":
    main()
