"""Terminal output. Users' text is never interpreted as markup or as control sequences."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from mmtline.utils.errors import format_list
from mmtline.utils.text import escape_control_characters

if TYPE_CHECKING:
    from mmtline.report import Summary


def show_progress(items: Iterable, total: int) -> Iterable:
    """Yield `items` while drawing a progress bar of `total` steps on standard error."""
    from rich import progress
    from rich.console import Console

    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        yield from bar.track(items, total=total)


def print_text(text: str, file: TextIO | None = None) -> None:
    """Print `text` with every control character but the line feed escaped."""
    print(*map(escape_control_characters, text.split("\n")), sep="\n", file=file)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, with the control characters in each cell escaped."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None)
    for title in header:
        table.add_column(Text(escape_control_characters(title)))
    for row in rows:
        table.add_row(*(Text(escape_control_characters(str(cell))) for cell in row))
    Console().print(table)


def print_summary(summary: "Summary") -> None:
    """Print a report's counts, its evidence and notes, and the paths of its outputs."""
    counts = summary.counts
    print(
        f"{summary.inspected} photos inspected, {len(summary.skipped)} not. Defects: {counts['confirmed']} confirmed, "
        f"{counts['suspected']} suspected, {counts['review']} to review. "
        f"Other bolts: {counts['healthy']} healthy, {counts['unjudged']} not judged."
    )
    lines = [summary.evidence, *(f"Note: {note}" for note in summary.notes)]
    if summary.auxiliary:
        lines.append(f"Need no inspection: {summary.auxiliary}.")
    for line in lines:
        print(escape_control_characters(line))
    if summary.unusable:
        reasons = [f"{name}: {reason}" for name, reason in summary.unusable.items()]
        print(f"Unusable photos, in which no bolt is called healthy: {len(reasons)}{format_list(reasons)}")
    directory = summary.report.parent
    if summary.refly_count:
        print_text(f"Towers to fly again: {summary.refly_count}, listed in {directory / 'refly.csv'}")
    if summary.work_item_count:
        print_text(f"Work order: {directory / 'work-order.html'}")
    print_text(f"Report: {summary.report}")
