"""Matplotlib figures that render users' class and file names as plain text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from mmtline.utils.files import write_atomically
from mmtline.visualization.fonts import get_installed_fonts


@contextmanager
def create_figure(path: Path, size_inches: tuple[float, float]) -> Iterator[Figure]:
    """Yield a figure without mathtext parsing, and save it to `path` as a PNG when the block exits."""
    with matplotlib.rc_context({"font.family": list(get_installed_fonts()), "text.parse_math": False}):
        figure = Figure(size_inches, layout="constrained")
        yield figure
        with write_atomically(path) as temp_path:
            figure.savefig(temp_path, format="png", dpi=110)
