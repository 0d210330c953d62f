"""Scoring a checkpoint, as `mmtline test` does."""

import copy
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.registry import METRICS, RUNNERS
from mmengine.runner import Runner

import mmtline.plugin  # noqa: F401 (registers the components that configs name)
from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.checkpoints.sources import fetch_checkpoint
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.engine.config_resolution import DERIVED_KEYS, iter_config_nodes, iter_dataset_configs
from mmtline.engine.metadata import get_task
from mmtline.engine.runner import LineRunner
from mmtline.engine.stock_config import add_detection_visualizer
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.errors import MmtlineError


def test_model(cfg: Config, checkpoint: str | Path, predictions_path: Path | None = None) -> dict[str, float]:
    """Score a checkpoint on the config's test split.

    Classes and class counts come from the checkpoint, so the training data is not needed. So does `bolts`, unless
    the config sets other values than the defaults.

    Args:
        cfg: The result of `load_config`.
        checkpoint: A path, a URL or "starter".
        predictions_path: A `.pkl` file for the predictions, as the stock `tools/test.py --out` writes them.

    Returns:
        The evaluator's scores.
    """
    runner = _build_test_runner(cfg, checkpoint)
    if predictions_path is not None:
        dump_type = "DumpResults" if get_task(cfg) == "classifier" else "DumpDetResults"
        predictions_path.parent.mkdir(parents=True, exist_ok=True)
        runner.test_evaluator.metrics.append(METRICS.build(dict(type=dump_type, out_file_path=str(predictions_path))))
    return runner.test()


test_model.__test__ = False  # type: ignore[attr-defined]  # pytest would collect it where it is imported


def select_test_split(cfg: Config, split: str) -> None:
    """Make the test data loader of `cfg` read the split "train", "val" or "test", in place."""
    datasets = {dataset.dataloader_key: dataset.arguments for dataset in iter_dataset_configs(cfg)}
    if "test_dataloader" not in datasets:
        raise MmtlineError("Selecting a split requires one of mmtline's datasets. Override test_dataloader instead.")
    target = datasets["test_dataloader"]
    source = dict(datasets.get(f"{split}_dataloader", {}))
    if any(dataset.get(key) for dataset in (source, target) for key in ("ann_file", "data_prefix")):
        for key in ("data_root", "ann_file", "data_prefix"):
            target.pop(key, None)
            target.update({key: source[key]} if key in source else {})
    target.update(split=split, test_mode=True)


def enable_visualization(cfg: Config, *, show: bool, show_dir: str | None, wait_time: float) -> None:
    """Turn on the visualization hook of `cfg` in place, as the stock `tools/test.py` does.

    Args:
        cfg: The result of `load_config`.
        show: Whether to show each result in a window.
        show_dir: Where to write the images. A detector's is relative to the run's log directory.
        wait_time: The seconds for which a window stays open.
    """
    if get_task(cfg) == "classifier":
        cfg.setdefault("visualizer", dict(type="UniversalVisualizer"))
        hook = dict(type="VisualizationHook", enable=True, interval=1, show=show, wait_time=wait_time, out_dir=show_dir)
    else:
        add_detection_visualizer(cfg)
        hook = dict(draw=True, show=show, wait_time=wait_time, test_out_dir=show_dir)
    cfg.merge_from_dict({"default_hooks.visualization": hook})


def enable_tta(cfg: Config) -> None:
    """Turn on test-time augmentation in place: the config's `tta_model` and `tta_pipeline`, else a horizontal flip."""
    if cfg.test_cfg.get("type") == "PhotoTestLoop":
        if "tta_model" in cfg or "tta_pipeline" in cfg:
            raise MmtlineError("PhotoTestLoop only flips photos. Remove tta_model and tta_pipeline from the config.")
        cfg.test_cfg.flip = True
        return
    if any(iter_dataset_configs(cfg)):
        raise MmtlineError("Test-time augmentation supports detectors and stock classifiers, but not CropDataset.")
    if get_task(cfg) == "classifier":
        cfg.setdefault("tta_model", dict(type="AverageClsScoreTTA"))
    else:
        merge_cfg = dict(nms=dict(type="nms", iou_threshold=0.5), max_per_img=100)
        cfg.setdefault("tta_model", dict(type="DetTTAModel", tta_cfg=merge_cfg))
    for dataset in iter_leaf_datasets(cfg.test_dataloader.dataset):
        *transforms, pack = dataset.pipeline
        if "meta_keys" in pack and get_task(cfg) == "detector":
            pack = dict(pack, meta_keys=(*pack.meta_keys, "flip", "flip_direction"))
        flips = [dict(type="RandomFlip", prob=1.0), dict(type="RandomFlip", prob=0.0)]
        dataset.pipeline = cfg.get("tta_pipeline", [*transforms, dict(type="TestTimeAug", transforms=[flips, [pack]])])
    cfg.custom_hooks = [*(cfg.get("custom_hooks") or ()), dict(type="PrepareTTAHook", tta_cfg=cfg.tta_model)]


def _build_test_runner(cfg: Config, source: str | Path) -> Runner:
    cfg = copy.deepcopy(cfg)
    cfg.load_from = str(source)
    cfg.resume = False
    if not any(iter_dataset_configs(cfg)):
        return RUNNERS.build(cfg)
    checkpoint = Checkpoint.read(fetch_checkpoint(str(source), get_task(cfg)))
    metainfo: dict[str, Any] = asdict(checkpoint.metadata)
    for _, component in iter_config_nodes(checkpoint.config["model"]):
        metainfo |= {key: component[key] for key in DERIVED_KEYS if key in component}
    if BoltNames(**cfg.get("bolts") or {}) == BoltNames() and not cfg.get("classes"):
        cfg.bolts = checkpoint.metadata.bolts
    return LineRunner.from_cfg(cfg, metainfo)
