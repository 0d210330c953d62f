"""Loading configs and training, as `mmtline train` and `mmtline config` do."""

from argparse import Namespace
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmengine import Config, DictAction
from mmengine.device import get_device
from mmengine.hooks import Hook
from mmengine.registry import RUNNERS
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

import mmtline.plugin  # noqa: F401 (registers the components that configs name)
from mmtline.engine.config_overrides import apply_overrides
from mmtline.engine.config_resolution import resolve_config
from mmtline.engine.runner import FINAL_CHECKPOINT
from mmtline.engine.stock_config import create_stock_config
from mmtline.utils.config_files import find_config, get_run_name, read_config
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import write_bytes
from mmtline.utils.progress import ProgressCallback


def parse_options(pairs: Sequence[str]) -> dict[str, Any]:
    """Parse the `KEY=VALUE` pairs of `--cfg-options`, with mmengine's syntax for lists and tuples."""
    for pair in pairs:
        if "=" not in pair:
            raise MmtlineError(f"--cfg-options takes KEY=VALUE pairs, got {pair!r}.")
    parsed = Namespace()
    try:
        DictAction([], "options")(None, parsed, pairs)
    except (AssertionError, RecursionError) as error:  # what mmengine raises for brackets that it cannot parse
        raise MmtlineError(
            f"--cfg-options cannot parse {list(pairs)}. It takes plain values, [lists] and (tuples); set a dict's "
            "entries one by one, as in views.2.scale=0.5."
        ) from error
    return parsed.options


def load_config(name: str, *, data: Path | None = None, options: Mapping[str, Any] | None = None) -> Config:
    """Load a config for `train_model` or `test_model`.

    Args:
        name: A file, or the name of a bundled config.
        data: Overrides `data_root`.
        options: Overrides by dotted path, as for `apply_overrides`.

    Returns:
        The unresolved config. `work_dir` defaults to `work_dirs/NAME`, and `runner_type` to `LineRunner`.
    """
    cfg = _read_with_overrides(name, data, options)
    cfg.setdefault("work_dir", str(Path("work_dirs", get_run_name(find_config(name)))))
    cfg.setdefault("runner_type", "LineRunner")
    return cfg


def use_mixed_precision(cfg: Config) -> None:
    """Select, in place, the optimizer wrapper that trains in mixed precision on this machine's device."""
    device = get_device()
    if device == "mps":
        raise MmtlineError("mmengine has no mixed precision on Apple's GPUs. Train without it.")
    if device == "cpu":
        cfg.optim_wrapper.type = "CpuAmpOptimWrapper"
        for key in ("loss_scale", "dtype"):  # bfloat16 is the only type, and needs no loss scaling
            cfg.optim_wrapper.pop(key, None)
    else:
        cfg.optim_wrapper.type = "AmpOptimWrapper"
        cfg.optim_wrapper.setdefault("loss_scale", "dynamic")


def train_model(cfg: Config, track: ProgressCallback | None = None) -> Path:
    """Train a model.

    Args:
        cfg: The result of `load_config`.
        track: Wraps the range of training steps, to show progress.

    Returns:
        The path of the final checkpoint.
    """
    runner = RUNNERS.build(cfg)
    if track:
        runner.register_hook(_ProgressCallbackHook(track))
    runner.train()
    return Path(runner.work_dir, FINAL_CHECKPOINT)


def write_standalone_config(
    name: str, output_path: Path, *, data: Path | None = None, options: Mapping[str, Any] | None = None
) -> None:
    """Write a config with all that it inherits.

    Args:
        name: A file, or the name of a bundled config.
        output_path: A file that does not exist yet.
        data: If given, the config is resolved for this dataset and written in the form that stock tools need.
        options: Overrides by dotted path.
    """
    if output_path.exists():
        raise MmtlineError(f"{output_path} exists already. Remove it, or name another file.")
    cfg = _read_with_overrides(name, data and data.resolve(), options)
    if data is not None:
        cfg = create_stock_config(resolve_config(cfg))
    write_bytes(output_path, cfg.pretty_text.encode())


def _read_with_overrides(name: str, data: Path | None, options: Mapping[str, Any] | None) -> Config:
    options = dict(options or {})
    if data is not None and options.setdefault("data_root", str(data)) != str(data):
        raise MmtlineError(f"The data is given twice, as {data} and as data_root={options['data_root']}. Remove one.")
    cfg = read_config(name)
    _import_custom_modules(cfg)
    cfg = apply_overrides(cfg, options)
    _import_custom_modules(cfg)  # an override may have added some
    return cfg


def _import_custom_modules(cfg: Config) -> None:
    try:
        import_modules_from_strings(**cfg.get("custom_imports") or dict(imports=None))
    except ImportError as error:
        raise MmtlineError(
            f"Cannot import the custom_imports of {cfg.filename}: {error}. Install the module, or add its directory "
            "to PYTHONPATH."
        ) from error


class _ProgressCallbackHook(Hook):
    def __init__(self, track: ProgressCallback) -> None:
        self._track = track

    def before_train(self, runner: Runner) -> None:
        step_count = runner.max_iters - runner.iter
        self._steps = iter(self._track(range(step_count), step_count))

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        next(self._steps, None)

    def before_val(self, runner: Runner) -> None:
        if runner.iter >= runner.max_iters:  # the last validation draws its own bar
            self.after_train(runner)

    def after_train(self, runner: Runner) -> None:
        deque(self._steps, maxlen=0)  # a bar ends when its items do, and a time limit may have dropped some
