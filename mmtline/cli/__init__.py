"""The `mmtline` command: argument parsing and printing. Commands import their API lazily, to keep `--help` fast."""

import argparse
import io
import sys
from collections.abc import Sequence

from mmtline import __version__
from mmtline.cli import convert, data, evaluate, inspect, review, setup, training
from mmtline.cli.console import print_text
from mmtline.utils.errors import MmtlineError


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of every subcommand."""
    parser = argparse.ArgumentParser(prog="mmtline", description="Find lost pins in drone photos of power lines.")
    parser.add_argument("--version", action="version", version=f"mmtline {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (inspect, review, evaluate, training, convert, data, setup):
        module.add_commands(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand, and return its exit status. `argv` defaults to the process's arguments."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an unencodable file name must not end a run
    args = build_parser().parse_args(argv)
    try:
        return args.run(args) or 0
    except MmtlineError as error:
        print_text(f"mmtline: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("mmtline: interrupted", file=sys.stderr)
        return 130
