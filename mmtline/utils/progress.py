"""The callback through which a caller displays the progress of a job."""

from collections.abc import Callable, Iterable

ProgressCallback = Callable[[Iterable, int], Iterable]
"""Takes a job's items and their count, and yields the same items."""


def hide_progress(items: Iterable, total: int) -> Iterable:
    """The `ProgressCallback` that displays nothing."""
    return items
