"""Drone inspection of power lines, on MMDetection and MMPretrain."""

import importlib
import sys
from typing import Any

from mmtline.utils.import_hooks import call_after_import

__version__ = "0.1.0"
__all__ = ["BoltInferencer", "evaluate", "inspect"]

_LAZY_EXPORTS = {
    "BoltInferencer": "mmtline.apis.inferencer",
    "evaluate": "mmtline.apis.evaluate",
    "inspect": "mmtline.apis.inspect",
}


def _patch_custom_imports(config_module: Any) -> None:
    """Make a config's `custom_imports` of "mmtline" register the components, though this module has already run."""
    import_modules = config_module.import_modules_from_strings

    def import_modules_and_plugin(imports: Any, allow_failed_imports: bool = False) -> Any:
        if "mmtline" in ([imports] if isinstance(imports, str) else imports or ()):
            importlib.import_module("mmtline.plugin")
        return import_modules(imports, allow_failed_imports)

    config_module.import_modules_from_strings = import_modules_and_plugin


# Registration imports torch, which `--help` and a warm inspection must not. So it waits for a config that asks for it.
if "mmengine" in sys.modules:
    importlib.import_module("mmtline.plugin")
else:
    call_after_import("mmengine.config.config", _patch_custom_imports)


def __getattr__(name: str) -> Any:
    if name in _LAZY_EXPORTS:
        return getattr(importlib.import_module(_LAZY_EXPORTS[name]), name)
    raise AttributeError(f"module 'mmtline' has no attribute {name!r}")
