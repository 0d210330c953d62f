"""Deserializing torch files without running code from them."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mmtline.checkpoints.inert_unpickler import read_torch_file_data
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import translate_read_errors


def to_builtin_types(value: Any) -> Any:
    """Return `value` in the types that `torch.load(weights_only=True)` accepts on every supported torch."""
    if isinstance(value, Mapping):
        return {to_builtin_types(key): to_builtin_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_builtin_types(item) for item in value]
    if isinstance(value, tuple):
        return tuple(to_builtin_types(item) for item in value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is None or isinstance(value, torch.Tensor | str | int | float):
        return value
    return str(value)


def load_tensors(path: Path) -> dict[str, Any]:
    """Load the dictionary in a torch file.

    A file that holds only tensors and built-in values is returned whole. The stock mmengine runner also pickles
    its log history, including functions. Of such a file, only `state_dict` and `meta` are returned, and none of
    the other pickled classes or functions is imported or called.

    Raises:
        MmtlineError: If the file is missing, damaged or not a checkpoint.
    """
    with translate_read_errors(path, "the checkpoint "):
        path.open("rb").close()  # torch's errors do not distinguish a missing file from a damaged one
    try:
        try:
            # No mmap: a resumed optimizer would keep the file mapped, and Windows then refuses to delete it.
            content = torch.load(str(path), map_location="cpu", weights_only=True)
        except pickle.UnpicklingError:
            content = _load_stock_runner_file(path)
    except MmtlineError:
        raise
    except Exception as error:  # a damaged archive raises many exception types
        raise MmtlineError(f"{path} is damaged or is not a checkpoint ({error}). Copy it again.") from error
    if not isinstance(content, dict):
        raise MmtlineError(f"{path} is not a checkpoint: it holds a {type(content).__name__}. Check the path.")
    return content


def _load_stock_runner_file(path: Path) -> dict[str, Any]:
    content = read_torch_file_data(path)
    state_dict = content.get("state_dict") if isinstance(content, dict) else None
    meta = content.get("meta", {}) if isinstance(content, dict) else None
    has_weights = isinstance(state_dict, dict) and all(isinstance(item, torch.Tensor) for item in state_dict.values())
    if not has_weights or not isinstance(meta, dict) or "mmtline_format" in meta:
        raise MmtlineError(
            f"{path} holds pickled objects, and loading them could run code. Use a checkpoint that mmtline or "
            "mmengine's runner wrote, or save the model's state_dict alone in an environment where you trust the file."
        )
    return dict(meta=to_builtin_types(meta), state_dict=state_dict)
