"""Applying `--cfg-options` to a config, and refusing those that nothing would read."""

import copy
import difflib
import inspect
import re
from collections.abc import Mapping
from typing import Any

from mmengine import Config, registry
from mmengine.runner import Runner
from torch.utils.data import DataLoader

from mmtline.engine.config_resolution import (
    DATALOADER_KEYS,
    DATASET_SETTINGS,
    get_component_class,
    get_parameter_names,
    is_equivalent,
    iter_config_nodes,
    iter_dataset_configs,
)
from mmtline.engine.stock_config import unwrap_sliced_detector
from mmtline.slicing.crops import CropView
from mmtline.slicing.sliced_inference import MergeSettings
from mmtline.slicing.views import View
from mmtline.slicing.window_sampling import WindowSampler
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.errors import MmtlineError

# The top-level keys that mmengine and the test script read, besides the parameters of `Runner`.
_RUNNER_KEYS = (
    *("activation_checkpointing", "compile", "custom_imports", "efficient_conv_bn_eval", "find_unused_parameters"),
    *("model_wrapper_cfg", "runner_type", "sync_bn", "time_limit_minutes", "tta_model", "tta_pipeline"),
)
_OWN_IMPORTS = {"mmtline", "mmtline.plugin"}
# The keys of dictionaries that have no `type`, by a pattern of their path.
_KEYS_BY_PATH = {
    r"views\.\d+": get_parameter_names(View),
    "merge": get_parameter_names(MergeSettings),
    "bolts": get_parameter_names(BoltNames),
    "crop_view": get_parameter_names(CropView),
    r".*dataset\.sampling": get_parameter_names(WindowSampler) - {"photos", "labels"},
    r"\w+_dataloader": get_parameter_names(DataLoader) | {"num_batch_per_epoch", "disable_subprocess_warning"},
    "auto_scale_lr": {"enable", "base_batch_size"},
    "env_cfg": {"cudnn_benchmark", "mp_cfg", "dist_cfg", "resource_limit"},
    "randomness": {"seed", "diff_rank_seed", "deterministic"},
}
# Where to look up a `type`, by a pattern of the path, with the keys that mmengine removes before building it.
_REGISTRIES_BY_PATH: dict[str, tuple[tuple[registry.Registry, ...], set[str]]] = {
    r"model(\..*)?": ((registry.MODELS, registry.TASK_UTILS), set()),
    r"\w+_dataloader\..*": ((registry.DATASETS, registry.TRANSFORMS, registry.DATA_SAMPLERS), set()),
    r"(default|custom)_hooks\.\w+": ((registry.HOOKS,), {"priority"}),
    r"\w+_evaluator(\.\d+)?": ((registry.METRICS,), set()),
    r"(train|val|test)_cfg": ((registry.LOOPS,), set()),
    "optim_wrapper": ((registry.OPTIM_WRAPPERS,), {"constructor", "paramwise_cfg"}),
    r"optim_wrapper\.optimizer": ((registry.OPTIMIZERS,), set()),
    r"param_scheduler(\.\d+)?": ((registry.PARAM_SCHEDULERS,), {"convert_to_iter_based"}),
}
# In a model's `train_cfg` and `test_cfg`, which have no schema, a new key this similar to another is a misspelling.
_MISSPELLING_SIMILARITY = 0.8


def apply_overrides(cfg: Config, options: Mapping[str, Any]) -> Config:
    """Return a copy of `cfg` with `options` merged in.

    Args:
        cfg: A config, resolved or not.
        options: Values by dotted path, such as `{"train_cfg.max_epochs": 3}`.

    Raises:
        MmtlineError: If an option would have no effect. The message names the nearest valid key.
    """
    cfg = copy.deepcopy(cfg)
    unwrap_sliced_detector(cfg.get("model") or {})
    root_keys = {path.partition(".")[0] for path in options}
    for key in root_keys.intersection(DATASET_SETTINGS):
        _remove_inherited_values(cfg, key)
    if "data_root" in root_keys:
        _check_data_root_is_used(cfg, options)
    original_paths = _list_key_paths(cfg)
    for path, value in options.items():
        try:
            cfg.merge_from_dict({path: copy.deepcopy(value)})
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise MmtlineError(f"Cannot set {path}={value!r}: {error}") from error

    valid_root_keys = _get_root_keys(cfg, original_paths)
    for key in sorted(root_keys - valid_root_keys):
        candidates = {path for path in original_paths if path.partition(".")[0] in valid_root_keys}
        raise _create_unknown_key_error(key, candidates | valid_root_keys)
    for path, node in iter_config_nodes(cfg.to_dict()):
        new_keys = [key for key in node if path and f"{path}.{key}" not in original_paths]
        for key in new_keys:
            _check_new_key(cfg, path, node, str(key), original_paths)
    return cfg


def _remove_inherited_values(cfg: Config, key: str) -> None:
    """Remove the copies of a top-level setting that `resolve_config` made, so that they follow its new value."""
    for _, node in iter_config_nodes([cfg.get(name) for name in DATALOADER_KEYS]):
        if key in node and key in cfg and is_equivalent(node[key], cfg[key]) and _is_own_component(cfg, node):
            del node[key]


def _is_own_component(cfg: Config, node: dict[str, Any]) -> bool:
    return node.get("type") == "ViewCrop" or any(node is dataset.arguments for dataset in iter_dataset_configs(cfg))


def _check_data_root_is_used(cfg: Config, options: Mapping[str, Any]) -> None:
    datasets = list(iter_dataset_configs(cfg))
    if not datasets:
        raise MmtlineError(
            "data_root has no effect, because the config uses none of mmtline's datasets. Set "
            "train_dataloader.dataset.data_root and its counterparts."
        )
    for dataloader_key, arguments, _ in datasets:
        is_overridden = any(path.startswith(dataloader_key) and path.endswith(".data_root") for path in options)
        if arguments.get("data_root") and not is_overridden:
            raise MmtlineError(
                f"data_root={options['data_root']!r} has no effect on the dataset of {dataloader_key}, which has its "
                f"own, {arguments['data_root']!r}. Override that too, or remove it from the config."
            )


def _list_key_paths(cfg: Config) -> set[str]:
    return {f"{path}.{key}".lstrip(".") for path, node in iter_config_nodes(cfg.to_dict()) for key in node}


def _get_root_keys(cfg: Config, original_paths: set[str]) -> set[str]:
    """Return the top-level keys that something reads when `cfg` runs."""
    keys = set(inspect.signature(Runner).parameters).union(_RUNNER_KEYS) - {"cfg"}
    for dataset in iter_dataset_configs(cfg):
        keys |= get_parameter_names(dataset.dataset_class).intersection(DATASET_SETTINGS) | {"generate_lost_pins"}
    if "views" in keys:
        keys |= {"merge", "guidance", "allow_leaks"}
    imports = (cfg.get("custom_imports") or {}).get("imports") or ()
    if set([imports] if isinstance(imports, str) else imports) - _OWN_IMPORTS:  # that code may read any key
        keys |= {path for path in original_paths if "." not in path}
    return keys


def _check_new_key(cfg: Config, path: str, node: dict[str, Any], key: str, original_paths: set[str]) -> None:
    valid_keys = _get_valid_keys(cfg, path, node)
    if valid_keys is not None and key not in valid_keys | {"type", "_scope_", "_delete_"}:
        raise _create_unknown_key_error(f"{path}.{key}", {f"{path}.{name}" for name in valid_keys})
    if valid_keys is None and re.match(r"model\.(train|test)_cfg", path):
        siblings = [name for name in node if f"{path}.{name}" in original_paths]
        if difflib.get_close_matches(key, siblings, cutoff=_MISSPELLING_SIMILARITY):
            raise _create_unknown_key_error(f"{path}.{key}", {f"{path}.{name}" for name in siblings})


def _get_valid_keys(cfg: Config, path: str, node: dict[str, Any]) -> set[str] | None:
    """Return the keys that the dictionary at `path` may have, or None if they are unknown."""
    for pattern, keys in _KEYS_BY_PATH.items():
        if re.fullmatch(pattern, path):
            return keys
    # Layers such as `norm_cfg` are registered, but mmcv's builders take further keys for them.
    if "type" not in node or re.search(r"\.\w+_cfg$", path):
        return None
    for pattern, (registries, extra_keys) in _REGISTRIES_BY_PATH.items():
        for candidate in registries if re.fullmatch(pattern, path) else ():
            component_class = get_component_class(candidate, node, cfg.get("default_scope"))
            if inspect.isclass(component_class):
                return get_parameter_names(component_class) | extra_keys
    return None


def _create_unknown_key_error(path: str, valid_paths: set[str]) -> MmtlineError:
    def compute_similarity(candidate: str) -> tuple[float, int]:
        matcher = difflib.SequenceMatcher(None, path.rpartition(".")[2], candidate.rpartition(".")[2])
        return matcher.ratio(), -candidate.count(".")

    nearest = max(sorted(valid_paths), key=compute_similarity, default=None)
    hint = f" The nearest valid key is {nearest}." if nearest else ""
    return MmtlineError(f"Nothing reads the option {path} in this config.{hint}")
