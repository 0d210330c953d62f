"""Registration of the network components alone, for inference, which needs no datasets or engine."""

import functools
import importlib
import pkgutil
from pathlib import Path


@functools.cache
def register_models() -> None:
    """Import every module of `mmtline.models`, which registers its components, and the patch that SSD needs."""
    importlib.import_module("mmtline.compat.ssd")
    for module in pkgutil.walk_packages([str(Path(__file__).parent)], f"{__package__}."):
        importlib.import_module(module.name)
