"""Replacements for mmengine's uses of pkg_resources (removed in setuptools 82) and find_loader (Python 3.14)."""

import importlib.util
from pathlib import Path
from types import SimpleNamespace

from mmengine.config import config, utils
from mmengine.utils.dl_utils import misc


def _is_installed(package: str) -> bool:
    return importlib.util.find_spec(package) is not None


def _get_installed_path(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"The config inherits from {package}, which is not installed.")
    return str(Path(spec.origin).parent)


def _find_loader(module: str) -> object:
    spec = importlib.util.find_spec(module)
    return spec and spec.loader


def patch_package_lookups() -> None:
    """Replace the functions with which mmengine resolves `mmdet::` configs and detects compiled ops."""
    config.is_installed = utils.is_installed = _is_installed
    config.get_installed_path = _get_installed_path
    misc.pkgutil = SimpleNamespace(find_loader=_find_loader)
