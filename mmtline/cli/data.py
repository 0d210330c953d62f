"""`mmtline data`: importing, exporting, checking and generating datasets."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from mmtline.cli.console import print_table, print_text, show_progress
from mmtline.utils.errors import MmtlineError, format_list

_PAPER_INPUT_WH = (1999, 1200)
_LINK_HELP = "create symbolic links to the photos instead of copies"


def add_commands(commands: Any) -> None:
    """Add `data` and its actions to the subparsers `commands`."""
    parser = commands.add_parser("data", help="import, export and check datasets")
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    _add_import_action(actions)
    _add_export_action(actions)

    check = actions.add_parser(
        "check", help="find what would invalidate a training run", epilog="Exits with 1 if it finds a fault."
    )
    check.add_argument("dataset", type=Path, metavar="DIR")
    check.add_argument("--config", help="measure objects at this config's input size (default: 1999 x 1200)")
    check.add_argument("--out", type=Path, metavar="DIR", help="for the plots (default: work_dirs/check_NAME)")
    check.set_defaults(run=_run_check)

    get = actions.add_parser("get", help="download a benchmark")
    get.add_argument("name", choices=("line-photos",))
    get.add_argument("--out", type=Path, metavar="DIR", help="default: data/NAME")
    get.add_argument("--source", metavar="URL", help="a mirror of the photos' directory")
    get.set_defaults(run=_run_get)

    synth = actions.add_parser("synth", help="generate a labelled synthetic dataset")
    synth.add_argument("--out", type=Path, required=True, metavar="DIR")
    synth.add_argument("--count", type=int, default=100, help="scenes, split 7:1:2 (default: 100)")
    synth.add_argument("--seed", type=int, default=0)
    synth.set_defaults(run=_run_synth)

    crops = actions.add_parser("crops", help="extract the bolts of a detection dataset, for the classifier")
    crops.add_argument("dataset", type=Path, metavar="DIR")
    crops.add_argument("--out", type=Path, required=True, metavar="DIR")
    crops.add_argument("--classes", nargs="+", default=[], metavar="NAME", help="further classes that are bolts")
    crops.set_defaults(run=_run_crops)


def _add_import_action(actions: Any) -> None:
    parser = actions.add_parser(
        "import", help="convert COCO, VOC, YOLO, LabelMe, CVAT, Label Studio, class directories or verdicts"
    )
    parser.add_argument("sources", type=Path, nargs="+", metavar="SRC", help="directories, label or verdicts files")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--format",
        choices=("coco", "voc", "yolo", "labelme", "cvat", "label-studio", "folders"),
        help="the format to read if a source holds several",
    )
    repeatable: dict[str, Any] = dict(nargs="+", action="extend", default=[])
    parser.add_argument("--rename", metavar="OLD=NEW", help="rename or merge classes; OLD= drops one", **repeatable)
    parser.add_argument(
        "--attribute",
        metavar="NAME",
        help="make this attribute part of the class: a bolt with pin=lost becomes bolt_pin_lost",
        **repeatable,
    )
    parser.add_argument("--min-score", type=float, metavar="SCORE", help="import predictions from this score as labels")
    parser.add_argument(
        "--frame",
        choices=("upright", "stored"),
        help="the pixels that the boxes of EXIF-rotated photos refer to, where the stated size does not tell",
    )
    parser.add_argument(
        "--photos", type=Path, metavar="DIR", help="the photos of verdicts, or of a source that contains none"
    )
    parser.add_argument("--link", action="store_true", help=_LINK_HELP)
    parser.add_argument("--seed", type=int, default=0, help="of the split")
    parser.set_defaults(run=_run_import)


def _add_export_action(actions: Any) -> None:
    parser = actions.add_parser("export", help="write a report's boxes as pre-labels for a labelling tool")
    parser.add_argument("report", type=Path, metavar="REPORT", help="the output directory of inspect")
    parser.add_argument("--format", choices=("cvat", "coco", "yolo", "label-studio"), required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--count", type=int, metavar="N", help="only the N photos that rank highest (default: all)")
    parser.add_argument("--photos", type=Path, metavar="DIR", help="the flight, if it has moved")
    parser.add_argument("--link", action="store_true", help=_LINK_HELP)
    parser.set_defaults(run=_run_export)


def _print_counts(counts: Counter[tuple[str, str]]) -> None:
    from mmtline.structures.annotations import SPLITS

    names = sorted({name for _, name in counts})
    print_table(("class", *SPLITS), [(name, *(counts[split, name] for split in SPLITS)) for name in names])


def _print_crowd_count(count: int) -> None:
    print(f"Crowd regions (iscrowd), which are neither learnt nor scored: {count}")


def _run_import(args: argparse.Namespace) -> None:
    from mmtline.data_tools.importers import IMPORT_REPORT, ImportOptions, import_labels

    for pair in args.rename:
        if "=" not in pair:
            raise MmtlineError(f"--rename takes OLD=NEW pairs, got {pair!r}.")
    options = ImportOptions(
        label_format=args.format,
        rename=dict(pair.rsplit("=", 1) for pair in args.rename),
        class_attributes=args.attribute,
        min_score=args.min_score,
        frame=args.frame,
        photos_directory=args.photos,
        link=args.link,
        seed=args.seed,
    )
    result = import_labels(args.sources, args.out, options, show_progress)
    for heading, items in result.log.to_dict().items():
        print_text(f"{heading} ({len(items)}){format_list(items, 3)}")
    if result.photo_counts:
        print("Photos:", ", ".join(f"{count} {split}" for split, count in result.photo_counts.most_common()))
        _print_counts(result.box_counts)
        _print_crowd_count(result.crowd_count)
    if result.crop_counts:
        print("Crops:")
        _print_counts(result.crop_counts)
    print_text(f"Wrote {args.out}; {args.out / IMPORT_REPORT} names every change.")


def _run_export(args: argparse.Namespace) -> None:
    from mmtline.apis.export_labels import export_labels
    from mmtline.data_tools.export_manifest import RANKING_FILE

    result = export_labels(
        args.report,
        args.out,
        args.format,
        max_photo_count=args.count,
        photos_directory=args.photos,
        link=args.link,
        progress=show_progress,
    )
    if result.missing_photos:
        heading = "left out: photos that are missing or have changed (see --photos)"
        print_text(f"{heading} ({len(result.missing_photos)}){format_list(result.missing_photos)}")
    print_table(("class", "boxes"), sorted(Counter(name for photo in result.photos for name in photo.names).items()))
    print_text(
        f"Wrote {len(result.photos)} photos with model-labelled boxes to {args.out}. "
        f"Correct them in the order of {RANKING_FILE}, then run mmtline data import."
    )


def _run_check(args: argparse.Namespace) -> int:
    from mmtline.data_tools.box_statistics import FINEST_STRIDE_PX, find_smallest_class
    from mmtline.data_tools.validation import validate_dataset
    from mmtline.data_tools.validation_plots import draw_validation_plots
    from mmtline.slicing.views import View, parse_views
    from mmtline.utils.files import write_bytes

    views = [View(fit=_PAPER_INPUT_WH)]
    if args.config:
        from mmtline.utils.config_files import read_config

        views = parse_views(read_config(args.config).get("views"))
    report = validate_dataset(args.dataset, show_progress)
    _print_counts(report.counts)
    if report.splits:
        _print_crowd_count(report.crowd_count)
    smallest = find_smallest_class(report.splits, views)
    if smallest:
        print_text(
            f"At {args.config or ' x '.join(map(str, _PAPER_INPUT_WH))}, the smallest class, {smallest.name}, has a "
            f"median long side of {smallest.median_long_side:.1f} px; {smallest.fraction_below_stride:.0%} are below "
            f"one {FINEST_STRIDE_PX} px stride."
        )
    output_directory = args.out or Path("work_dirs", f"check_{args.dataset.resolve().name}")
    draw_validation_plots(report, output_directory)
    lines = report.format_problems()
    content = "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
    write_bytes(output_directory / "check.txt", content)
    print_text(f"{len(report.errors)} faults, {len(report.warnings)} doubts{format_list(lines, 30)}")
    print_text(f"The full list and the plots are in {output_directory}")
    return 1 if report.errors else 0


def _run_get(args: argparse.Namespace) -> None:
    from mmtline.data_tools import line_photos

    output_directory = args.out or Path("data", args.name)
    print(line_photos.CREDIT)
    photo_count = line_photos.download_dataset(output_directory, args.source or line_photos.SOURCE, show_progress)
    print_text(f"{photo_count} photos and their labels are in {output_directory}")


def _run_synth(args: argparse.Namespace) -> None:
    from mmtline.data_tools.coco import count_boxes
    from mmtline.data_tools.synthetic import write_synthetic_dataset

    splits = write_synthetic_dataset(args.out, count=args.count, seed=args.seed, progress=show_progress)
    _print_counts(count_boxes(splits))
    print_text(f"Wrote {args.count} synthetic scenes to {args.out}")


def _run_crops(args: argparse.Namespace) -> None:
    from mmtline.data_tools.crops import write_crops
    from mmtline.structures.bolt_roles import BoltNames

    bolts = BoltNames(plain=(*BoltNames.plain, *args.classes))
    _print_counts(write_crops(args.dataset, args.out, bolts, show_progress))
    print_text(f"Wrote the crops to {args.out}")
