"""Running a callback when a module is imported, without importing it now."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def call_after_import(module_name: str, callback: Callable[[ModuleType], None]) -> None:
    """Call `callback` with the module `module_name` when its first import completes."""
    sys.meta_path.insert(0, _PostImportFinder(module_name, callback))


class _PostImportFinder:
    def __init__(self, module_name: str, callback: Callable[[ModuleType], None]) -> None:
        self._module_name = module_name
        self._callback = callback
        self._is_searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._module_name or self._is_searching:
            return None
        self._is_searching = True  # the search below consults this finder too
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        execute_module = spec.loader.exec_module

        def execute_and_notify(module: ModuleType) -> None:
            execute_module(module)
            self._callback(module)

        spec.loader.exec_module = execute_and_notify
        return spec
