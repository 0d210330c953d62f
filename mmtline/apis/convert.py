"""Converting a stock MMDetection or MMPretrain checkpoint to one that mmtline inspects with."""

import copy
import tempfile
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmengine import Config
from torch import nn

from mmtline.apis.train import load_config
from mmtline.checkpoints.checkpoint import build_safe_model, write_inference_checkpoint
from mmtline.checkpoints.components import list_external_packages
from mmtline.checkpoints.sources import read_checkpoint_source
from mmtline.checkpoints.stock_pipelines import derive_crop_view, derive_views, index_transforms
from mmtline.data_tools.crops import read_crop_context
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.engine.config_resolution import iter_config_nodes, read_training_metainfo
from mmtline.engine.loops import create_detector
from mmtline.engine.metadata import apply_detection_scores, create_metadata, get_task
from mmtline.engine.runner import LineRunner
from mmtline.structures.bolt_roles import BOLT, BoltNames
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.config_files import CONFIG_DIR, read_config
from mmtline.utils.errors import MmtlineError, format_list
from mmtline.utils.modules import unwrap_model

# The bundled configs that supply the validation loop, the calibration hooks and the default settings.
_BASE_CONFIGS = dict(detector="_base_/detection.py", classifier="_base_/classification.py")
_USER_SETTINGS = ("bolts", "defect_classes", "views", "merge", "crop_view", "generate_lost_pins")
# Stock heads give many boxes of 0.1 to 0.2, which would get more refinement windows than the photo has slices.
_SECOND_LOOK_SCORE = 0.25
_PADDING_DIVISOR = 32  # the coarsest stride of the necks whose configs pad in the pipeline, such as RTMDet's


class ConversionResult(NamedTuple):
    """The metadata of the written checkpoint, and the packages that must be imported before it is loaded."""

    metadata: ModelMetadata
    external_packages: list[str]


def convert_checkpoint(
    config: str | Path,
    checkpoint: str | Path,
    out: str | Path,
    *,
    data: str | Path | None = None,
    slice_size: int | None = None,
    crop_context: float | None = None,
    options: Mapping[str, Any] | None = None,
) -> ConversionResult:
    """Write a stock model in mmtline's checkpoint format. No code from `checkpoint` is run.

    Args:
        config: The config that the model was trained with.
        checkpoint: A path, a URL or `hf://OWNER/MODEL/FILE`.
        out: The new checkpoint, which must not exist.
        data: A dataset whose validation split calibrates the model: one of mmtline's, or for a detector the
            `data_root` of the config's own COCO files.
        slice_size: Detector: the side of a slice in photo pixels. By default, photos are not sliced.
        crop_context: Classifier: the side of its training crops in bolt lengths. By default, that of `data`.
        options: Config overrides. They may also set `classes`, `bolts`, `defect_classes` and `merge`.
    """
    out = Path(out)
    if out.exists():
        raise MmtlineError(f"{out} exists. Remove it, or choose another path.")
    stock_cfg = _read_stock_config(config, options or {})
    task = get_task(stock_cfg)
    if task is None or not stock_cfg.get("model"):
        raise MmtlineError(f"{config} must have a `model`, and the default_scope 'mmdet' or 'mmpretrain'.")
    content = read_checkpoint_source(str(checkpoint), task)

    cfg = _create_base_config(stock_cfg, _BASE_CONFIGS[task])
    cfg.classes = _read_classes(stock_cfg, content["meta"], checkpoint)
    data_root = None if data is None else Path(data)
    if task == "detector":
        if crop_context is not None:
            raise MmtlineError(f"crop_context applies to classifiers, but {config} is a detector.")
        metainfo = _configure_detector(cfg, stock_cfg, data_root, slice_size)
    else:
        if slice_size is not None:
            raise MmtlineError(f"slice_size applies to detectors, but {config} is a classifier.")
        metainfo = _configure_classifier(cfg, stock_cfg, data_root, crop_context)

    model = build_safe_model(cfg.model, cfg.default_scope, config).eval()
    _load_weights(model, content["state_dict"], checkpoint, config)
    metadata = replace(create_metadata(cfg, task, metainfo), trained_steps=content["meta"].get("iter", 0))
    if data_root is not None:
        metadata = _calibrate(cfg, model, metadata, data_root)
    elif task == "detector":
        _check_prediction(model, metadata, config)
    write_inference_checkpoint(out, cfg.to_dict(), model.state_dict(), metadata)
    return ConversionResult(metadata, list_external_packages(model))


def _read_stock_config(path: str | Path, options: Mapping[str, Any]) -> Config:
    cfg = load_config(str(path))
    for key in options:
        if key.partition(".")[0] not in (*cfg, "classes", *_USER_SETTINGS):
            raise MmtlineError(f"The override {key} is not a key of {path}, nor one of {_USER_SETTINGS}.")
    cfg.merge_from_dict(dict(options))
    return cfg


def _create_base_config(stock_cfg: Config, base_name: str) -> Config:
    cfg = read_config(str(CONFIG_DIR / base_name))
    for key in stock_cfg.keys() & _USER_SETTINGS:
        cfg[key] = copy.deepcopy(stock_cfg[key])
    cfg.model = copy.deepcopy(stock_cfg.model)
    if "data_preprocessor" in stock_cfg:  # as mmengine's runner does
        cfg.model.setdefault("data_preprocessor", copy.deepcopy(stock_cfg.data_preprocessor))
    return cfg


def _get_dataset(cfg: Config, *dataloader_keys: str) -> Mapping[str, Any]:
    """Return the dataset config of the first of the data loaders that `cfg` has, without its wrappers."""
    datasets = [next(iter_leaf_datasets(cfg[key]["dataset"])) for key in dataloader_keys if cfg.get(key)]
    return datasets[0] if datasets else {}


def _get_test_pipeline(cfg: Config) -> list[Mapping[str, Any]]:
    return _get_dataset(cfg, "test_dataloader", "val_dataloader").get("pipeline") or cfg.get("test_pipeline") or []


def _read_classes(stock_cfg: Config, meta: Mapping[str, Any], checkpoint: str | Path) -> list[str]:
    """Return the class names in label order: the config's top-level ones, the checkpoint's, or the dataset's."""
    dataset_metainfo = _get_dataset(stock_cfg, "train_dataloader", "test_dataloader").get("metainfo") or {}
    stored_classes = (meta.get("dataset_meta") or {}).get("classes") or meta.get("CLASSES")
    classes = stock_cfg.get("classes") or stored_classes or dataset_metainfo.get("classes") or []
    classes = [classes] if isinstance(classes, str) else [str(name) for name in classes]
    if stored_classes and sorted(classes) == sorted(map(str, stored_classes)):
        classes = list(map(str, stored_classes))  # a config's list need not be in label order
    class_counts = {
        node["num_classes"]
        for path, node in iter_config_nodes(stock_cfg.model)
        if node.get("num_classes") and path.split(".")[0] in ("head", "bbox_head", "roi_head")
    }
    if not classes or (class_counts and len(classes) not in class_counts):
        raise MmtlineError(
            f"The model has num_classes={sorted(class_counts)}, but {checkpoint} and its config name {len(classes)} "
            "classes. Set the config's top-level `classes` to the names, in label order."
        )
    return classes


def _configure_detector(cfg: Config, stock_cfg: Config, data: Path | None, slice_size: int | None) -> dict[str, Any]:
    """Set `views`, `bolts` and the validation data of `cfg`, and return the metadata fields that they determine."""
    transforms = index_transforms(_get_test_pipeline(stock_cfg), ("Resize", "FixScaleResize", "Pad"))
    if "views" not in cfg:
        cfg.views = derive_views(
            transforms.get("Resize") or transforms.get("FixScaleResize"), slice_size, with_hints=data is not None
        )
    elif slice_size is not None:
        raise MmtlineError("The config has `views`, so slice_size would be ignored. Remove one of them.")
    cfg["merge"] = dict(second_look_score=_SECOND_LOOK_SCORE) | dict(cfg.get("merge") or {})
    if "Pad" in transforms:
        preprocessor = cfg.model.setdefault("data_preprocessor", dict(type="DetDataPreprocessor"))
        preprocessor["pad_size_divisor"] = transforms["Pad"].get("size_divisor") or _PADDING_DIVISOR

    bolt_classes = [name for name in cfg.classes if BoltNames(**cfg.bolts).is_bolt(name)]
    cfg.bolts["merge"] = stock_cfg.get("bolts", {}).get("merge", bolt_classes == [BOLT])
    metainfo: dict[str, Any] = dict(classes=cfg.classes, bolt_classes=bolt_classes)
    cfg.update(train_cfg=None, optim_wrapper=None, param_scheduler=None)
    if data is not None:
        stock_dataset = _get_dataset(stock_cfg, "val_dataloader", "test_dataloader")
        if stock_dataset.get("ann_file") and not (data / "val.json").is_file():
            image_directory = (stock_dataset.get("data_prefix") or {}).get("img") or "."
            cfg.val_dataloader.dataset.update(ann_file=stock_dataset["ann_file"], data_prefix=dict(img=image_directory))
        cfg.data_root = str(data)
        sizes = read_training_metainfo(cfg)  # of the validation split, the only one that `cfg` has
        metainfo |= {key: sizes[key] for key in ("photo_long_sides", "bolt_long_sides")}
    return metainfo


def _configure_classifier(
    cfg: Config, stock_cfg: Config, data: Path | None, crop_context: float | None
) -> dict[str, Any]:
    """Make the model of `cfg` a `BoltClassifier`, set `crop_view`, and return the metadata fields of both."""
    model = cfg.model
    if model.type.rpartition(".")[2] not in ("ImageClassifier", "BoltClassifier") or "num_classes" not in model.head:
        raise MmtlineError(f"The model must be an ImageClassifier whose head has num_classes, got {model.type}.")
    if crop_context is not None and not 0.5 <= crop_context <= 20:
        raise MmtlineError(f"crop_context must be in [0.5, 20], got {crop_context}.")
    data_context = read_crop_context(data) if data else None
    if crop_context and data_context and crop_context > data_context:
        raise MmtlineError(f"crop_context is {crop_context}, but the crops of {data} show only {data_context}.")
    crop_context = crop_context or data_context
    if "crop_view" not in stock_cfg:
        cfg.crop_view = derive_crop_view(_get_test_pipeline(stock_cfg), crop_context)
    roles = [BoltNames(**cfg.bolts).get_role(name) for name in cfg.classes]
    defect_labels = model.get("defect_labels") or [label for label, role in enumerate(roles) if role == "lost"]
    model.update(type="BoltClassifier", defect_labels=defect_labels, train_cfg=None)
    cfg.custom_hooks = [dict(type="CalibrationHook", adjust_prior=False)]  # the model's scores stay as they are
    return dict(classes=cfg.classes, defect_labels=defect_labels, crop_context=crop_context)


def _load_weights(model: nn.Module, weights: Mapping[str, Any], checkpoint: str | Path, config: str | Path) -> None:
    """Load every weight, apart from the calibration buffers that only a `BoltClassifier` has."""
    weights = {name.removeprefix("module."): tensor for name, tensor in weights.items()}
    prefix = f"{checkpoint} does not match {config}. Use the config that it was trained with."
    try:
        missing, unexpected = model.load_state_dict(weights, strict=False)
    except RuntimeError as error:
        raise MmtlineError(
            f"{prefix} Tensors of another shape:{format_list(str(error).splitlines()[1:], 3)}"
        ) from error
    names = [name for name in missing if name not in ("logit_offset", "flag_threshold")]
    names += [name for name in unexpected if not name.startswith("data_preprocessor.")]
    if names:
        raise MmtlineError(f"{prefix} Tensors that only one of them has:{format_list(names, 5)}")


def _check_prediction(model: nn.Module, metadata: ModelMetadata, config: str | Path) -> None:
    """Run the detector once, so that a missing mmcv op fails now and not during an inspection."""
    try:
        create_detector(model, metadata)(np.zeros((64, 64, 3), np.uint8))
    except NotImplementedError as error:
        raise MmtlineError(f"The model of {config} cannot run here. {error}") from error


def _calibrate(cfg: Config, model: nn.Module, metadata: ModelMetadata, data: Path) -> ModelMetadata:
    """Validate and run the calibration hooks as the end of training does. Updates the buffers of `model`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as work_directory:
        cfg = copy.deepcopy(cfg)
        cfg.update(data_root=str(data), work_dir=work_directory, log_level="WARNING")
        if metadata.crop_context and read_crop_context(data) is None:
            cfg.crop_view.context /= metadata.crop_context  # the dataset takes such crops to be one bolt length
        runner = LineRunner.from_cfg(cfg, asdict(metadata))
        unwrap_model(runner).load_state_dict(model.state_dict())
        scores = runner.val()
        metadata = replace(metadata, validation_scores={name: float(value) for name, value in scores.items()})
        if metadata.task == "detector":
            metadata = apply_detection_scores(metadata, scores, runner.val_dataloader.dataset)
        for hook in runner.hooks:
            if hasattr(hook, "update_metadata"):
                metadata = hook.update_metadata(runner, metadata)
        model.load_state_dict(unwrap_model(runner).state_dict())
    return metadata
