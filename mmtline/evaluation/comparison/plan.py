"""Planning the runs of a comparison: each config's model and optimizer in one shared training recipe."""

import copy
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config

from mmtline.data_tools.coco import load_split
from mmtline.data_tools.crops import list_crops
from mmtline.evaluation.comparison.run import Run
from mmtline.structures.annotations import SPLITS
from mmtline.structures.model_metadata import Task
from mmtline.utils.config_files import find_config, get_run_name, read_config
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import compute_sha256

_TASK_BY_SCOPE: dict[str, Task] = dict(mmdet="detector", mmpretrain="classifier")
_DEFAULT_RECIPES = dict(detector="cpu/cie_jhr_swin", classifier="baselines/bolt_softmax")
_MAX_EPOCHS_WITH_TIME_LIMIT = 300
_MAX_DETECTIONS_PER_WINDOW = 1000  # MMDetection's default of 100 would truncate a crowded window


def plan_runs(
    names: Sequence[str],
    *,
    data: Path,
    out: Path,
    seeds: Sequence[int],
    minutes: float | None,
    recipe: str | None,
    apply_options: Callable[[Config], Config],
) -> list[Run]:
    """Build the config of every run. The other arguments are those of `mmtline.apis.compare.compare`.

    Args:
        apply_options: Returns a run's config with the user's overrides.

    Returns:
        The runs, ordered by seed, so that an interrupted comparison has a result for every model.
    """
    if minutes is not None and not minutes > 0:
        raise MmtlineError(f"minutes must be positive, got {minutes}.")
    configs = {get_run_name(find_config(name)): read_config(name) for name in names}
    if len(configs) < len(names):
        raise MmtlineError(f"Two of the configs {list(names)} would have the same row name. Rename one file.")
    for config in configs.values():
        if "model" not in config:
            raise MmtlineError(f"{config.filename} has no `model`. Name the config of a detector or a classifier.")
    shared_recipe = _select_recipe(list(configs.values()), recipe)
    task = _get_task([shared_recipe, *configs.values()])

    data_fingerprint = _compute_data_fingerprint(data, task)
    runs = []
    for seed in dict.fromkeys(seeds):
        for name, config in configs.items():
            merged = _apply_recipe(config, shared_recipe, task)
            if minutes:
                merged.merge_from_dict(
                    {"time_limit_minutes": minutes, "train_cfg.max_epochs": _MAX_EPOCHS_WITH_TIME_LIMIT}
                )
            merged = apply_options(merged)
            merged.merge_from_dict({"data_root": str(data.resolve()), "randomness.seed": seed})
            config_text = merged.pretty_text
            key = hashlib.sha256((config_text + data_fingerprint).encode()).hexdigest()[:10]
            runs.append(Run(name, seed, out / "runs" / f"{name}-seed{seed}-{key}", config_text))
    return runs


def _uses_line_runner(config: Config) -> bool:
    return config.get("runner_type") == "LineRunner"


def _select_recipe(configs: Sequence[Config], name: str | None) -> Config:
    if name is None:
        return next(filter(_uses_line_runner, configs), None) or read_config(_DEFAULT_RECIPES[_get_task(configs)])
    recipe = read_config(name)
    if not _uses_line_runner(recipe):
        raise MmtlineError(f"recipe must be one of mmtline's configs or inherit from one, got {name}.")
    return recipe


def _get_task(configs: Sequence[Config]) -> Task:
    """Return the task that `default_scope` declares. A config without one is built in the recipe's scope."""
    scopes = {config.filename: config.get("default_scope") for config in configs}
    tasks = {_TASK_BY_SCOPE[scope] for scope in scopes.values() if scope in _TASK_BY_SCOPE}
    if not tasks:
        raise MmtlineError(
            f"No config has a `default_scope` in {list(_TASK_BY_SCOPE)}, got {scopes}. Set it, or name a recipe."
        )
    if len(tasks) > 1:
        raise MmtlineError(
            f"Detectors and classifiers need different data, and `default_scope` is {scopes}. Compare them separately."
        )
    return tasks.pop()


def _apply_recipe(config: Config, recipe: Config, task: Task) -> Config:
    """Return the recipe's data, views, schedule and precision with the config's model and optimizer."""
    merged = copy.deepcopy(recipe)
    merged.model = copy.deepcopy(config.model)
    if not _uses_line_runner(config):
        _unset_class_counts(merged.model)
    if "optim_wrapper" in config:
        settings = {key: value for key, value in config.optim_wrapper.items() if key not in ("dtype", "loss_scale")}
        merged.optim_wrapper = settings | dict(type=recipe.optim_wrapper.type)
    imports = (config.get("custom_imports") or {}).get("imports", [])
    merged.custom_imports = dict(imports=["mmtline.plugin", *([imports] if isinstance(imports, str) else imports)])
    if task == "detector":
        test_cfg = merged.model.get("test_cfg")
        if isinstance(test_cfg, dict):
            test_cfg.get("rcnn", test_cfg)["max_per_img"] = _MAX_DETECTIONS_PER_WINDOW
    elif _uses_line_runner(config):
        # Sampling is part of a long-tail method, and determines the number of images in an epoch.
        for key in ("train_dataloader", "train_cfg", "custom_hooks"):
            merged[key] = copy.deepcopy(config.get(key))
    else:
        baseline = read_config(_DEFAULT_RECIPES["classifier"])
        merged.update(train_dataloader=baseline.train_dataloader, train_cfg=baseline.train_cfg)
        merged.model.update(type="BoltClassifier", defect_labels=None)
        merged.model.setdefault("data_preprocessor", baseline.model.data_preprocessor)
    return merged


def _unset_class_counts(node: Any) -> None:
    """Set every nested `num_classes` to None, so that the runner takes it from the comparison's data."""
    if isinstance(node, dict):
        if "num_classes" in node:
            node["num_classes"] = None
        _unset_class_counts(list(node.values()))
    elif isinstance(node, list | tuple):
        for child in node:
            _unset_class_counts(child)


def _compute_data_fingerprint(data: Path, task: Task) -> str:
    """Return the label hashes and the images' paths and sizes. A missing split raises here, before any training."""
    if task == "detector":
        splits = [load_split(data, name) for name in SPLITS]
        images = [split.get_photo_path(photo) for split in splits for photo in split.photos]
        label_hashes = [compute_sha256(split.path) for split in splits]
    else:
        images = [path for name in SPLITS for path, _ in list_crops(data, name)]
        label_hashes = []
    return repr([label_hashes, [(str(path.resolve()), path.stat().st_size) for path in images]])
