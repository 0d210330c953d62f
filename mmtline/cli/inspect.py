"""`mmtline inspect` and `mmtline export`."""

import argparse
import os
import sys
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtline.cli.console import print_summary, print_table, show_progress
from mmtline.utils.errors import format_list
from mmtline.utils.memory import keep_freed_memory
from mmtline.utils.text import escape_control_characters

if TYPE_CHECKING:
    from mmtline.inspection.options import InspectionOptions

EXIT_NOT_ALL_INSPECTED = 3


def add_commands(commands: Any) -> None:
    _add_inspect_command(commands)
    _add_export_command(commands)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that choose the models and how they run. `get_inspection_options` collects them."""
    parser.add_argument("--detector", type=Path, metavar="CKPT", help="(default: both starter models)")
    parser.add_argument("--classifier", type=Path, metavar="CKPT", help="classifies each bolt")
    parser.add_argument(
        "--min-score", type=float, metavar="S", help="the minimum detector score shown (default: calibrated per class)"
    )
    parser.add_argument(
        "--max-miss-rate",
        type=float,
        default=argparse.SUPPRESS,
        metavar="R",
        help="the fraction of lost pins that may be missed or called healthy (default: 0.05)",
    )
    parser.add_argument("--defects", nargs="+", default=[], metavar="CLASS", help="detector classes that are defects")
    parser.add_argument(
        "--crop-context", type=float, metavar="X", help="crop side over bolt length, if mmtline did not cut the crops"
    )
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    parser.add_argument(
        "--runtime", metavar="NAME", help="openvino-int8, openvino, onnxruntime or torch (default: the fastest)"
    )
    parser.add_argument("--exhaustive", action="store_true", help="run every window, without guided zoom")


def get_inspection_options(args: argparse.Namespace) -> "InspectionOptions":
    """Return the options among parsed arguments; those that `args` lacks keep their defaults."""
    from mmtline.inspection.options import InspectionOptions

    return InspectionOptions(
        **{field.name: getattr(args, field.name) for field in fields(InspectionOptions) if field.name in args}
    )


def _add_inspect_command(commands: Any) -> None:
    parser = commands.add_parser(
        "inspect",
        help="turn a flight's photos into a defect report",
        epilog=f"Run it again to resume. Exits with {EXIT_NOT_ALL_INSPECTED} if some files could not be inspected.",
    )
    parser.add_argument("photos", type=Path, metavar="PHOTOS", help="a directory, or one photo")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_model_arguments(parser)
    parser.add_argument(
        "--towers", type=Path, metavar="CSV", help="name, latitude, longitude (default: subdirectories are towers)"
    )
    parser.add_argument(
        "--tower-columns", nargs=3, metavar=("NAME", "LAT", "LON"), help="the CSV's headings (default: recognized)"
    )
    parser.add_argument(
        "--tower-distance",
        dest="tower_distance_m",
        type=float,
        default=argparse.SUPPRESS,
        metavar="M",
        help="the maximum distance from a photo to its tower, in metres (default: 100)",
    )
    parser.add_argument(
        "--previous", type=Path, metavar="REPORT", help="an earlier flight's --out, to list its defects"
    )
    parser.set_defaults(run=_run_inspect)


def _add_export_command(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a detector or a classifier as ONNX, and check it")
    parser.add_argument("checkpoint", type=Path, metavar="CKPT")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--photo-size",
        type=int,
        nargs=2,
        default=(4000, 3000),
        metavar=("W", "H"),
        help="sets the input size of the views that depend on the photo's (default: 4000 3000)",
    )
    parser.set_defaults(run=_run_export)


def _run_inspect(args: argparse.Namespace) -> int:
    from mmtline.apis.inspect import inspect

    keep_freed_memory()
    is_rank_zero = os.environ.get("RANK", "0") == "0"

    def print_line(line: str) -> None:
        if is_rank_zero:
            print(escape_control_characters(line), flush=True)

    summary = inspect(
        args.photos,
        out=args.out,
        detector=args.detector,
        classifier=args.classifier,
        towers=args.towers,
        tower_columns=args.tower_columns,
        previous=args.previous,
        progress=show_progress,
        log=print_line,
        **vars(get_inspection_options(args)),
    )
    if not is_rank_zero:
        return 0
    print_summary(summary)
    if not summary.skipped:
        return 0
    reasons = [f"{name}: {reason}" for name, reason in summary.skipped.items()]
    print(f"Not inspected:{format_list(reasons)}", file=sys.stderr)
    return EXIT_NOT_ALL_INSPECTED


def _run_export(args: argparse.Namespace) -> None:
    from mmtline.deploy.export import export_checkpoint

    rows = [
        (file, runtime, f"{parity.score_error:.1e}", f"{parity.box_error:.1e}", "yes" if parity.passes else "no")
        for file, runtime, parity in export_checkpoint(args.checkpoint, args.out, tuple(args.photo_size))
    ]
    print_table(("file", "runtime", "score error", "box error", "agrees with PyTorch"), rows)
    print(escape_control_characters(f"Wrote {args.out}"))
