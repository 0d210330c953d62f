"""The form of a resolved config that MMDetection's own tools and inferencers need."""

import copy
from typing import Any

from mmengine import Config

from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.slicing.views import parse_views

SLICED_DETECTOR = "SlicedDetector"
_LOAD_IMAGE = dict(type="LoadImageFromFile")
_LOAD_ANNOTATIONS = dict(type="LoadAnnotations", with_bbox=True)
_PACK_INPUTS = dict(type="PackDetInputs")


def create_stock_config(cfg: Config, guidance: float | None = None) -> Config:
    """Return a copy of a resolved config that stock tools can use without `LineRunner`.

    A detector that is tested by sliced inference gets explicit pipelines, a visualizer, and a `SlicedDetector` as
    its model. None of that changes what `LineRunner` trains or scores.

    Args:
        cfg: The result of `resolve_config`.
        guidance: The calibrated hint threshold of guided zoom, or None to search every window.
    """
    cfg = copy.deepcopy(cfg)
    for dataset in _list_datasets(cfg, "test_dataloader"):
        # `ImageClassificationInferencer` builds its pipeline in the current scope, which a detector may have set.
        for transform in dataset.get("pipeline", ()) if dataset.get("type") == "CropDataset" else ():
            transform.setdefault("_scope_", "mmpretrain")
    if (cfg.get("test_cfg") or {}).get("type") != "PhotoTestLoop" or not cfg.get("views"):
        return cfg
    add_detection_visualizer(cfg)
    cfg.visualizer.setdefault("name", "visualizer")  # only a runner supplies a default
    for dataset in _list_datasets(cfg, "train_dataloader"):
        pipeline = list(dataset.get("pipeline", ()))
        names = [transform["type"] for transform in pipeline]
        dataset["pipeline"] = [
            step for step in (_LOAD_IMAGE, _LOAD_ANNOTATIONS) if step["type"] not in names
        ] + pipeline
    for dataset in _list_datasets(cfg, "val_dataloader"):
        # get_flops.py traces one pass over these inputs, which a full-size photo would not fit in memory for.
        view = parse_views(cfg.views)[0]
        resize = dict(type="Resize", scale=tuple(view.fit or (view.window, view.window)), keep_ratio=not view.stretch)
        dataset["pipeline"] = dataset.get("pipeline") or [_LOAD_IMAGE, resize, _LOAD_ANNOTATIONS, _PACK_INPUTS]
    for dataset in _list_datasets(cfg, "test_dataloader"):
        dataset["pipeline"] = dataset.get("pipeline") or [_LOAD_IMAGE, _LOAD_ANNOTATIONS, _PACK_INPUTS]
    cfg.model.update(
        type=SLICED_DETECTOR,
        detector=dict(type=cfg.model.type),
        slicing=dict(views=cfg.views, merge=cfg.get("merge") or {}, guidance=cfg.get("guidance", guidance)),
    )
    return cfg


def unwrap_sliced_detector(model: dict[str, Any]) -> None:
    """Undo, in place, what `create_stock_config` does to a config's `model`."""
    if model.get("type") == SLICED_DETECTOR:
        del model["slicing"]
        model.update(model.pop("detector"))


def add_detection_visualizer(cfg: Config) -> None:
    """Give `cfg`, in place, MMDetection's visualizer and visualization hook unless it has its own."""
    cfg.setdefault("visualizer", dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")]))
    cfg.setdefault("default_hooks", {})
    cfg.default_hooks.setdefault("visualization", dict(type="DetVisualizationHook"))


def _list_datasets(cfg: Config, dataloader_key: str) -> list[dict[str, Any]]:
    return list(iter_leaf_datasets(cfg[dataloader_key]["dataset"])) if cfg.get(dataloader_key) else []
