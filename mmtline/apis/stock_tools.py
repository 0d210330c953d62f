"""Running MMDetection's and MMPretrain's own scripts with mmtline loaded, as `mmtline tool` does."""

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path

import mmdet
import mmpretrain

import mmtline.plugin  # noqa: F401 (makes the libraries' models importable on mmcv-lite)
from mmtline.utils.errors import MmtlineError, format_list


def list_stock_tools() -> dict[str, Path]:
    """Return the installed scripts by name: `NAME` for MMDetection's, and `mmpretrain/NAME` for MMPretrain's."""
    tools: dict[str, Path] = {}
    for prefix, package in (("", mmdet), ("mmpretrain/", mmpretrain)):
        for path in sorted(Path(package.__path__[0], ".mim", "tools").rglob("*.py")):
            tools.setdefault(prefix + path.stem, path)  # analysis_tools/ precedes misc/, which has older namesakes
    return tools


def run_stock_tool(script: str, arguments: Sequence[str]) -> None:
    """Run a Python file, or the entry of `list_stock_tools` with that name, as the main program of this process."""
    tools = list_stock_tools()
    path = Path(script) if Path(script).is_file() else tools.get(script.removesuffix(".py"))
    if path is None:
        names = sorted(tools)
        raise MmtlineError(f"{script} is neither a file nor a stock script. Those are:{format_list(names, len(names))}")
    sys.argv = [str(path), *arguments]
    sys.path.insert(0, str(path.parent))  # as `python SCRIPT` does
    runpy.run_path(str(path), run_name="__main__")
