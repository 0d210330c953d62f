"""The plots of `mmtline data check`."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.patches import Rectangle

from mmtline.data_tools.box_statistics import group_long_sides_by_class
from mmtline.data_tools.validation import ValidationReport
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.views import View
from mmtline.structures import box_ops
from mmtline.structures.annotations import SPLITS
from mmtline.utils.image_io import PhotoError, read_photo
from mmtline.visualization.figures import create_figure
from mmtline.visualization.fonts import escape_missing_glyphs

_SAMPLE_GRID = (2, 3)
_BAR_HEIGHT = 0.28


def draw_validation_plots(report: ValidationReport, output_directory: Path) -> None:
    """Write class_counts.png, and for a detection dataset with objects also box_sizes.png and samples.png."""
    size_inches = (8, 1.5 + 0.45 * len(report.class_names))
    _draw_class_counts(report, output_directory / "class_counts.png", size_inches)
    long_sides = group_long_sides_by_class(report.splits)
    if long_sides:
        _draw_box_sizes(long_sides, output_directory / "box_sizes.png", size_inches)
        _draw_samples(report, output_directory / "samples.png")


def _draw_class_counts(report: ValidationReport, path: Path, size_inches: tuple[float, float]) -> None:
    names = report.class_names
    rows = np.arange(len(names))
    with create_figure(path, size_inches) as figure:
        axes = figure.subplots()
        for index, split in enumerate(SPLITS):
            counts = [report.counts[split, name] for name in names]
            bars = axes.barh(rows + (index - 1) * _BAR_HEIGHT, counts, _BAR_HEIGHT, label=split)
            axes.bar_label(bars, padding=2, fontsize=7)
        axes.set(yticks=rows, yticklabels=escape_missing_glyphs(names), xlabel="objects")
        axes.invert_yaxis()
        axes.legend()


def _draw_box_sizes(long_sides: Mapping[str, np.ndarray], path: Path, size_inches: tuple[float, float]) -> None:
    with create_figure(path, size_inches) as figure:
        axes = figure.subplots()
        for row, values in enumerate(long_sides.values()):
            axes.plot(np.percentile(values, [0, 100]), [row, row], "C0-", linewidth=1)
            axes.plot(np.percentile(values, [25, 75]), [row, row], "C0-", linewidth=7, solid_capstyle="butt")
            axes.plot(np.median(values), row, "w|")
        axes.set(
            yticks=range(len(long_sides)),
            yticklabels=escape_missing_glyphs(list(long_sides)),
            xscale="log",
            xlabel="long side in photo pixels: range, quartiles and median",
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter("")
        axes.invert_yaxis()


def _draw_samples(report: ValidationReport, path: Path) -> None:
    colors = {name: f"C{index}" for index, name in enumerate(report.class_names)}
    photos = [(split, photo) for split in report.splits for photo in split.photos if photo.names]
    sample_count = _SAMPLE_GRID[0] * _SAMPLE_GRID[1]
    with create_figure(path, (16, 8)) as figure:
        for index, (split, photo) in enumerate(photos[:: max(len(photos) // sample_count, 1)][:sample_count], 1):
            (title,) = escape_missing_glyphs([photo.file_name])
            axes = figure.add_subplot(*_SAMPLE_GRID, index, title=title, xticks=[], yticks=[])
            try:
                pyramid = ImagePyramid(read_photo(split.get_photo_path(photo)))
            except PhotoError:
                continue  # the report lists it
            preview = pyramid.extract_window(View(fit=(900, 900)).get_windows(pyramid.size_wh)[0])
            axes.imshow(preview[..., ::-1], extent=(0, pyramid.size_wh[0], pyramid.size_wh[1], 0))
            boxes = box_ops.to_xywh(photo.boxes)
            for (x, y, width, height), name, is_crowd in zip(boxes, photo.names, photo.crowd, strict=True):
                color = "white" if is_crowd else colors[name]
                axes.add_patch(Rectangle((x, y), width, height, fill=False, color=color))
        handles = [Rectangle((0, 0), 1, 1, color=color) for color in colors.values()]
        figure.legend(handles, escape_missing_glyphs(list(colors)), loc="outside lower center", ncols=8)
