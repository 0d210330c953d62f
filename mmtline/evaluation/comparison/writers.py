"""Writing a comparison as Markdown, CSV and plots."""

import csv
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtline.evaluation.bootstrap import RECALLS, compute_interval
from mmtline.evaluation.comparison.summary import Comparison, Row, describe_gap
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import write_atomically, write_bytes
from mmtline.utils.text import escape_csv_cell
from mmtline.visualization.figures import create_figure
from mmtline.visualization.fonts import escape_missing_glyphs

MARKDOWN_FILE = "comparison.md"
_CSV_FILE = "comparison.csv"
_CURVES_FILE = "precision_recall.png"
_SPEED_FILE = "speed.png"

Cells = dict[str, str | float]


class _TaskTerms(NamedTuple):
    class_metric: str
    item: str
    groups: str


_TERMS = dict(detector=_TaskTerms("AP50", "photo", "towers"), classifier=_TaskTerms("F1", "crop", "photos"))


def check_output_directory(output_directory: Path) -> None:
    """Raise an `MmtlineError` if `write_comparison` would overwrite a file that no comparison wrote."""
    if (output_directory / "runs").is_dir():
        return
    for name in (MARKDOWN_FILE, _CSV_FILE, _CURVES_FILE, _SPEED_FILE):
        if (output_directory / name).exists():
            raise MmtlineError(
                f"{output_directory} contains {name}, which no comparison wrote. Choose another output directory."
            )


def write_comparison(comparison: Comparison, output_directory: Path) -> None:
    """Write the table as CSV and Markdown, and the plots if any run has finished."""
    table = [_build_cells(row, comparison.rows[0]) for row in comparison.rows]
    with (
        write_atomically(output_directory / _CSV_FILE) as temporary_path,
        temporary_path.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        lines = [*table[:1], *(cells.values() for cells in table)]
        csv.writer(file).writerows(map(escape_csv_cell, line) for line in lines)
    write_bytes(output_directory / MARKDOWN_FILE, _format_markdown(comparison, table).encode())
    if table:
        _draw_curves(comparison.rows, output_directory / _CURVES_FILE)
        _draw_speed(comparison.rows, output_directory / _SPEED_FILE)


def _get_terms(row: Row) -> _TaskTerms:
    return _TERMS[row.results[0].task]


def _build_cells(row: Row, best: Row) -> Cells:
    terms = _get_terms(row)
    low, high = compute_interval(row.bootstrap_primary_score())
    scores = {row.primary_metric: row.primary_score, "from": low, "to": high} | row.metrics
    scores |= {f"{name} {terms.class_metric}": value for name, value in row.class_scores.items()}
    validation_score = row.compute_mean("validation_score")
    return {
        "config": row.name,
        **{name: round(100 * value, 1) for name, value in scores.items()},
        "against the best": describe_gap(row, best),
        "seeds": len(row.results),
        "parameters (M)": round(row.compute_mean("parameter_count") / 1e6, 1),
        "epochs": round(row.compute_mean("epoch_count"), 1),
        "training (min)": round(row.compute_mean("training_seconds") / 60, 1),
        "peak memory (MB)": round(row.compute_mean("peak_mb")),
        f"ms per {terms.item}": round(1000 * row.compute_mean("seconds_per_item"), 1),
        f"validation {row.primary_metric}": "" if math.isnan(validation_score) else round(100 * validation_score, 1),
    }


def _escape_markdown(value: object) -> str:
    """Escape Markdown syntax. An underscore inside a word is not syntax, and stays."""
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(str(value).split()))


def _format_markdown(comparison: Comparison, table: list[Cells]) -> str:
    lines = ["# Comparison", ""]
    if table:
        best = comparison.rows[0]
        body = [table[0], ["---"] * len(table[0]), *(cells.values() for cells in table)]
        lines += [f"| {' | '.join(map(_escape_markdown, line))} |" for line in body]
        lines += [
            "",
            "Test split, in percent, as means over the seeds. `from` and `to`, and the brackets, are 90% intervals",
            f"from resampling the seeds and its {best.results[0].group_count} {_get_terms(best).groups}. "
            "With one seed they leave out how much training itself varies.",
        ]
        if any(row.compute_mean("job_count") > 1 for row in comparison.rows):
            lines.append("Runs shared the machine (`--jobs`), so their times cannot be compared.")
        lines += ["", f"![Precision against recall]({_CURVES_FILE})", f"![Accuracy against time]({_SPEED_FILE})"]
    if comparison.unfinished:
        lines += ["", "## Unfinished", ""]
        for run, cause in comparison.unfinished:
            lines.append("- " + _escape_markdown(f"{run.name}, seed {run.seed}: {cause}"))
    return "\n".join(lines) + "\n"


def _draw_curves(rows: list[Row], path: Path) -> None:
    classes = escape_missing_glyphs(list(rows[0].class_scores))
    curves = [np.mean([result.precision_curves for result in row.results], 0) for row in rows]
    column_count = min(len(classes), 4)
    row_count = math.ceil(len(classes) / column_count)
    with create_figure(path, (2.5 + 3 * column_count, 3 * row_count)) as figure:
        for index, name in enumerate(classes):
            axes = figure.add_subplot(row_count, column_count, index + 1)
            lines = [axes.plot(RECALLS, class_curves[index])[0] for class_curves in curves]
            axes.set(title=name, xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        figure.legend(lines, escape_missing_glyphs([row.name for row in rows]), loc="outside right upper")


def _draw_speed(rows: list[Row], path: Path) -> None:
    with create_figure(path, (8, 4.5)) as figure:
        axes = figure.subplots()
        points = []
        for row in rows:
            milliseconds = 1000 * row.compute_mean("seconds_per_item")
            points += axes.plot(milliseconds, 100 * row.primary_score, "o")
            low, high = compute_interval(100 * row.bootstrap_primary_score())
            axes.vlines(milliseconds, low, high, color=points[-1].get_color())
        axes.set(xlabel=f"ms per {_get_terms(rows[0]).item}", ylabel=rows[0].primary_metric)
        axes.set_xlim(left=0)
        figure.legend(points, escape_missing_glyphs([row.name for row in rows]), loc="outside right upper")
