"""`mmtline convert`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmtline.cli.console import print_text

if TYPE_CHECKING:
    from mmtline.structures.model_metadata import ModelMetadata


def add_commands(commands: Any) -> None:
    """Add this module's subcommands to the result of `add_subparsers`."""
    parser = commands.add_parser("convert", help="convert a stock MMDetection or MMPretrain checkpoint for inspection")
    parser.add_argument("config", help="the config that the model was trained with")
    parser.add_argument("checkpoint", help="a file or URL; no code from it is run")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE")
    parser.add_argument("--data", type=Path, metavar="DIR", help="calibrate on this dataset's validation split")
    parser.add_argument(
        "--slice-size", type=int, metavar="PX", help="detector: a slice's side in photo pixels (default: no slicing)"
    )
    parser.add_argument(
        "--crop-context", type=float, metavar="X", help="classifier: a training crop's side over its bolt's long side"
    )
    parser.add_argument("--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE")
    parser.set_defaults(run=_run_convert)


def _run_convert(args: argparse.Namespace) -> None:
    from mmtline import compat

    compat.apply()
    from mmtline.apis.convert import convert_checkpoint
    from mmtline.apis.train import parse_options

    metadata, external_packages = convert_checkpoint(
        args.config,
        args.checkpoint,
        args.out,
        data=args.data,
        slice_size=args.slice_size,
        crop_context=args.crop_context,
        options=parse_options(args.cfg_options),
    )
    lines = [f"Wrote the {metadata.task} {args.out}", f"Classes: {', '.join(metadata.classes)}"]
    lines += _describe_detector(metadata) if metadata.task == "detector" else _describe_classifier(metadata)
    if args.data is None:
        lines.append("It is not calibrated. --data DIR calibrates it on a validation split.")
    if external_packages:
        lines.append(f"The command line does not import {external_packages}. Import them and call mmtline from Python.")
    for line in lines:
        print_text(line)


def _describe_detector(metadata: "ModelMetadata") -> list[str]:
    bolts = ", ".join(metadata.bolt_classes) or "none. Name them with --cfg-options bolts.pinned=NAME bolts.lost=NAME"
    lines = [f"Bolt classes: {bolts}", f"Views: {metadata.views}"]
    if len(metadata.views) == 1 and "fit" in metadata.views[0]:
        lines.append("Photos are reduced whole. If the model was trained on slices, pass --slice-size.")
    if "photo/AP50" in metadata.validation_scores:
        lines.append(f"Validation mAP50: {100 * metadata.validation_scores['photo/AP50']:.1f}")
        lines.append(f"Thresholds: {metadata.score_thresholds or 'no class could be calibrated'}")
        lines.append(f"Guided zoom: {'off' if metadata.guidance is None else 'on'}")
    return lines


def _describe_classifier(metadata: "ModelMetadata") -> list[str]:
    defects = ", ".join(metadata.classes[label] for label in metadata.defect_labels)
    lines = [f"Lost-pin classes: {defects or 'none. Name them with --cfg-options bolts.lost=NAME bolts.pinned=NAME'}"]
    if metadata.crop_context is None:
        lines.append("Its crops' context is unknown, so `mmtline inspect` will need --crop-context.")
    else:
        lines.append(f"Crop context: {metadata.crop_context:g} bolt lengths")
    if metadata.validation_scores:
        evidence = metadata.evidence
        lines.append(f"Calibrated on {len(evidence.real)} real and {len(evidence.generated)} generated lost pins.")
    return lines
