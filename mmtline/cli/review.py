"""`mmtline review`."""

import argparse
from pathlib import Path
from typing import Any

from mmtline.cli.console import print_summary


def add_commands(commands: Any) -> None:
    """Add `review` to the subparsers `commands`."""
    parser = commands.add_parser("review", help="apply saved verdicts to a report, and write its work order")
    parser.add_argument("out", type=Path, metavar="DIR", help="the directory that inspect wrote")
    parser.add_argument("verdicts", type=Path, nargs="*", metavar="VERDICTS", help="files saved from the report")
    parser.add_argument(
        "--max-miss-rate",
        type=float,
        metavar="RATE",
        help="the fraction of lost pins that may be missed, such as 0.02 (default: the rate that DIR has)",
    )
    parser.add_argument(
        "--previous", type=Path, metavar="REPORT", help="an earlier flight's directory, whose defects are listed"
    )
    parser.set_defaults(run=_run_review)


def _run_review(args: argparse.Namespace) -> None:
    from mmtline.report import apply_verdicts

    print_summary(apply_verdicts(args.out, args.verdicts, max_miss_rate=args.max_miss_rate, previous=args.previous))
