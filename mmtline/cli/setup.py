"""`mmtline doctor`."""

import argparse
from typing import Any


def add_commands(commands: Any) -> None:
    """Add this module's subcommands to the result of `add_subparsers`."""
    doctor = commands.add_parser("doctor", help="check the installed stack, and print how to repair it")
    doctor.set_defaults(run=_run_doctor)


def _run_doctor(_: argparse.Namespace) -> int:
    from mmtline.apis.doctor import run_checks

    exit_status = 0
    for title, detail, problem in run_checks():
        if problem:
            print(f"FAIL  {title}: {problem}", flush=True)
            exit_status = 1
        else:
            print(f"ok    {title}: {detail}" if detail else f"ok    {title}", flush=True)
    return exit_status
