"""The user-facing error type, which the command line prints without a traceback."""

from collections.abc import Sequence

from mmtline.utils.text import escape_control_characters


class MmtlineError(Exception):
    """An error that the user can resolve. The message names the file, the cause and the remedy."""


def format_list(items: Sequence[str], max_items: int = 10) -> str:
    """Return up to `max_items` items as indented lines for a message, followed by the number of omitted ones."""
    lines = [escape_control_characters(str(item)) for item in items[:max_items]]
    if len(items) > max_items:
        lines.append(f"... and {len(items) - max_items} more")
    return "".join(f"\n  {line}" for line in lines)
