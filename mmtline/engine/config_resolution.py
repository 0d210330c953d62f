"""Filling the entries that a config leaves to its top-level settings and to the training data."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from mmengine import Config, DefaultScope
from mmengine.dataset import BaseDataset
from mmengine.registry import DATASETS, Registry

from mmtline.checkpoints.serialization import to_builtin_types
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.engine.schedulers import create_unsupported_argument_error
from mmtline.engine.stock_config import unwrap_sliced_detector
from mmtline.utils.errors import MmtlineError

DATALOADER_KEYS = ("train_dataloader", "val_dataloader", "test_dataloader")
# Top-level settings that describe the model, so that all datasets must agree on them.
MODEL_SETTINGS = ("classes", "bolts", "defect_classes", "views", "crop_view")
# Top-level settings that every dataset with such a parameter receives, unless it sets its own.
DATASET_SETTINGS = ("data_root", "generate_lost_pins", *MODEL_SETTINGS)
# Entries of the model and the evaluators that the training data gives, besides `num_classes`.
DERIVED_KEYS = ("class_counts", "defect_labels", "pin_labels")
# The class counts of COCO and ImageNet, which stock model configs come with, count as unset.
_STOCK_CLASS_COUNTS = (80, 1000)


class DatasetConfig(NamedTuple):
    """The config of one of mmtline's datasets, with its class and the key of its data loader."""

    dataloader_key: str
    arguments: dict[str, Any]
    dataset_class: Any


def resolve_config(cfg: Config, metainfo: Mapping[str, Any] | None = None) -> Config:
    """Return a copy of `cfg` in which the unset entries are filled. Resolving the result again changes nothing.

    The top-level `DATASET_SETTINGS` go to mmtline's datasets. `classes`, and each `num_classes` or entry of
    `DERIVED_KEYS` that is None, come from the training data. A config without mmtline's datasets is only copied.

    Args:
        cfg: The config, which is not modified.
        metainfo: Replaces the result of `read_training_metainfo`, so that a test needs no training data.

    Raises:
        MmtlineError: If two entries, or an entry and the data, contradict each other.
    """
    cfg = copy.deepcopy(cfg)
    unwrap_sliced_detector(cfg.model)
    for _, scheduler in iter_config_nodes(cfg.get("param_scheduler")):
        if scheduler.get("type") == "WarmCosineLR" and "end" in scheduler:
            raise create_unsupported_argument_error("end", scheduler["end"])
    datasets = list(iter_dataset_configs(cfg))
    if not datasets:
        return cfg
    _share_settings(cfg, datasets)
    metainfo = metainfo or read_training_metainfo(cfg)
    classes = list(metainfo["classes"])
    if cfg.get("classes") and list(cfg.classes) != classes:
        raise MmtlineError(f"The config's classes are {list(cfg.classes)}, but the training data has {classes}.")
    cfg.classes = cfg.get("classes") or classes
    _share_settings(cfg, datasets)

    values = {key: metainfo[key] for key in DERIVED_KEYS if key in metainfo} | dict(num_classes=len(classes))
    if cfg.model.get("defect_labels") is not None:
        values["defect_labels"] = cfg.model.defect_labels
    for key in ("model", "val_evaluator", "test_evaluator"):
        _fill_unset_values(cfg.get(key), values, key)
    for _, transform in iter_config_nodes([cfg.get(key) for key in DATALOADER_KEYS]):
        if transform.get("type") == "ViewCrop":  # stock inferencers run the pipeline without the dataset
            transform.setdefault("crop_view", copy.deepcopy(cfg.get("crop_view")))
            transform.setdefault("crop_context", metainfo.get("crop_context"))
    return cfg


def read_training_metainfo(cfg: Config) -> dict[str, Any]:
    """Call `read_metainfo` of the first of mmtline's datasets in `cfg`, with the arguments that it names."""
    _, arguments, dataset_class = next(iter_dataset_configs(cfg))
    available = {key: cfg[key] for key in DATASET_SETTINGS if key in cfg} | arguments
    return dataset_class.read_metainfo(
        **{
            name: available.get(name)
            for name, parameter in inspect.signature(dataset_class.read_metainfo).parameters.items()
            if name in available or parameter.default is parameter.empty
        }
    )


def iter_dataset_configs(cfg: Config) -> Iterator[DatasetConfig]:
    """Yield the configs of mmtline's datasets, training ones first. Those are the classes with `read_metainfo`."""
    for key in DATALOADER_KEYS:
        for arguments in iter_leaf_datasets(cfg[key]["dataset"]) if cfg.get(key) else ():
            dataset_class = get_component_class(DATASETS, arguments, cfg.get("default_scope"))
            if hasattr(dataset_class, "read_metainfo"):
                yield DatasetConfig(key, arguments, dataset_class)


def iter_config_nodes(node: Any, path: str = "") -> Iterator[tuple[str, dict]]:
    """Yield each dictionary in `node`, parents first, with its dotted path below `path`."""
    if isinstance(node, dict):
        yield path, node
    if isinstance(node, dict | list | tuple):
        for key, child in list(node.items() if isinstance(node, dict) else enumerate(node)):
            yield from iter_config_nodes(child, f"{path}.{key}" if path else str(key))


def get_component_class(registry: Registry, component: Mapping[str, Any], default_scope: str | None) -> Any:
    """Return the class that `registry.build(component)` would instantiate, or None if it is not registered."""
    if not isinstance(component.get("type"), str):
        return component.get("type")
    with (
        DefaultScope.overwrite_default_scope(default_scope),
        registry.switch_scope_and_registry(component.get("_scope_")) as scoped_registry,
    ):
        return scoped_registry.get(component["type"])


def get_parameter_names(component_class: type) -> set[str]:
    """Return the constructor's parameter names, with those of the base classes to which it passes `**kwargs`."""
    names: set[str] = set()
    for base in component_class.__mro__:
        if "__init__" in vars(base):
            parameters = list(inspect.signature(vars(base)["__init__"]).parameters.values())[1:]
            names.update(parameter.name for parameter in parameters)
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
                break
    return names - {"args", "kwargs"}


def is_equivalent(first: Any, second: Any) -> bool:
    """Compare two config values, without distinguishing lists from tuples."""

    def normalize(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: normalize(item) for key, item in value.items()}
        return [normalize(item) for item in value] if isinstance(value, list | tuple) else value

    return normalize(to_builtin_types(first)) == normalize(to_builtin_types(second))


def _share_settings(cfg: Config, datasets: list[DatasetConfig]) -> None:
    """Give each of `DATASET_SETTINGS` to the datasets that lack it, after checking that they agree."""
    for dataloader_key, arguments, _ in datasets:
        metainfo = BaseDataset._load_metainfo(arguments.get("metainfo"))  # reads a file of class names
        settings = [(key, arguments.get(key)) for key in MODEL_SETTINGS] + [("classes", metainfo.get("classes"))]
        for key, value in settings:
            if value is not None and cfg.get(key) is None:
                cfg[key] = value
            elif value is not None and not is_equivalent(value, cfg[key]):
                raise MmtlineError(
                    f"The dataset of {dataloader_key} has {key}={value}, but the config has {key}={cfg[key]}. "
                    f"Set `{key}` only at the top level."
                )
    for dataloader_key, arguments, dataset_class in datasets:
        for key in sorted(get_parameter_names(dataset_class).intersection(DATASET_SETTINGS)):
            if arguments.get(key) is None and cfg.get(key) is not None:
                arguments[key] = copy.deepcopy(cfg[key])
        if not any(arguments.get(key) for key in ("data_root", "ann_file", "data_prefix")):
            raise MmtlineError(f"The dataset of {dataloader_key} names no data. Set `data_root` at the top level.")


def _fill_unset_values(root: Any, values: Mapping[str, Any], root_path: str) -> None:
    for path, node in iter_config_nodes(root, root_path):
        if "rpn_head" in path.split("."):  # a region proposal network has one class, whatever the data has
            continue
        for key in values.keys() & node.keys():
            if node[key] is None or (key == "num_classes" and node[key] in _STOCK_CLASS_COUNTS):
                node[key] = copy.deepcopy(values[key])
            elif key in ("num_classes", "class_counts") and not is_equivalent(node[key], values[key]):
                raise MmtlineError(
                    f"{path}.{key} is {node[key]}, but the training data gives {values[key]}. Set it to None to use "
                    "that value."
                )
