"""`mmtline evaluate`, `compare` and `demo`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtline.cli.console import print_summary, print_table, print_text, show_progress
from mmtline.cli.inspect import add_model_arguments

if TYPE_CHECKING:
    from mmtline.evaluation.comparison.run import Run

SOME_RUNS_FAILED = 3


def add_commands(commands: Any) -> None:
    """Add this module's subcommands to the argparse subparsers `commands`."""
    evaluate = commands.add_parser("evaluate", help="measure how many lost pins inspect finds in a labelled dataset")
    evaluate.add_argument("--data", type=Path, required=True, metavar="DIR", help="a detection dataset")
    evaluate.add_argument("--out", type=Path, required=True, metavar="DIR")
    evaluate.add_argument("--split", choices=("train", "val", "test"), default="test", help="default: test")
    evaluate.add_argument("--remove-pins", action="store_true", help="also generate lost pins from the pinned bolts")
    add_model_arguments(evaluate)
    evaluate.set_defaults(run=_run_evaluate)

    compare = commands.add_parser(
        "compare",
        help="train and test several configs under one recipe, and tabulate them",
        epilog=f"Run it again to resume. Exits with {SOME_RUNS_FAILED} if some runs failed.",
    )
    compare.add_argument("configs", nargs="+", metavar="CONFIG", help="all detectors, or all classifiers")
    compare.add_argument("--data", type=Path, required=True, metavar="DIR")
    compare.add_argument("--out", type=Path, required=True, metavar="DIR")
    compare.add_argument("--seeds", type=int, nargs="+", default=[0], metavar="N", help="default: 0")
    compare.add_argument("--minutes", type=float, metavar="M", help="train each this long, not the recipe's epochs")
    compare.add_argument(
        "--recipe", metavar="CONFIG", help="gives views and schedule (default: the first of mmtline's)"
    )
    compare.add_argument("--jobs", type=int, default=1, metavar="N", help="concurrent runs (default: 1)")
    compare.add_argument(
        "--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="overrides for all runs"
    )
    compare.set_defaults(run=_run_compare)

    demo = commands.add_parser("demo", help="fine-tune the starter models on synthetic scenes, and inspect unseen ones")
    demo.add_argument("--out", type=Path, default=Path("demo"), metavar="DIR", help="default: demo")
    demo.set_defaults(run=_run_demo)


def _run_evaluate(args: argparse.Namespace) -> None:
    from mmtline.apis.evaluate import evaluate
    from mmtline.evaluation.pipeline import tables
    from mmtline.evaluation.pipeline.page import PAGE_FILE

    arguments = {name: value for name, value in vars(args).items() if name != "run"}
    evaluation = evaluate(**arguments, progress=show_progress, log=print_text)
    print(f"Photos: {len(evaluation.file_names)}. Groups: {evaluation.group_count}. Brackets are 90% intervals.\n")
    for build_table in (
        tables.build_lost_pin_table,
        tables.build_false_alarm_table,
        tables.build_confusion_table,
        tables.build_detection_table,
    ):
        table = build_table(evaluation)
        if table.rows:
            print_table(table.header, table.rows)
            print()
    for note in evaluation.notes:
        print_text(f"Note: {note}")
    print_text(f"Page: {args.out / PAGE_FILE}")


def _run_compare(args: argparse.Namespace) -> int:
    from mmtline.apis.compare import compare
    from mmtline.apis.train import parse_options
    from mmtline.evaluation.comparison.summary import describe_gap
    from mmtline.evaluation.comparison.writers import MARKDOWN_FILE

    arguments = {name: getattr(args, name) for name in ("data", "out", "seeds", "minutes", "recipe", "jobs")}
    comparison = compare(args.configs, options=parse_options(args.cfg_options), on_run_start=_print_run, **arguments)
    if comparison.rows:
        best = comparison.rows[0]
        cells = [(row.name, f"{100 * row.primary_score:.1f}", describe_gap(row, best)) for row in comparison.rows]
        print_table(("config", best.primary_metric, "against the best"), cells)
    for run, cause in comparison.unfinished:
        print_text(f"{run.name}, seed {run.seed}, failed: {cause}\n  See {run.log_path}", file=sys.stderr)
    print(f"Table: {args.out / MARKDOWN_FILE}")
    return SOME_RUNS_FAILED if comparison.unfinished else 0


def _print_run(run: "Run") -> None:
    print(f"{run.name}, seed {run.seed}. Its log is {run.log_path}", flush=True)


def _run_demo(args: argparse.Namespace) -> None:
    from mmtline.apis.demo import run_demo
    from mmtline.compat.versions import require_working_versions

    require_working_versions()
    result = run_demo(args.out, on_step=lambda step: print(f"\n== {step}", flush=True), progress=show_progress)
    pipeline = result.evaluation.pipeline
    detection = result.evaluation.detection
    assert pipeline.real and detection.mean_ap50, "the synthetic test split has lost pins"
    print(
        f"\nOn unseen synthetic scenes: bolt AP50 {100 * detection.class_ap50['bolt'].value:.1f}, "
        f"mAP50 {100 * detection.mean_ap50.value:.1f}. {pipeline.real.scores.finding_count} of "
        f"{pipeline.real.scores.count} lost pins are among the findings, "
        f"with {len(pipeline.false_alarms)} false alarms."
    )
    print_summary(result.summary)
    print(f"Evaluation: {result.evaluation_page}")
