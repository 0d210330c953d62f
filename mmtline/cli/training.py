"""`mmtline train`, `test`, `config` and `tool`."""

import argparse
import os
from pathlib import Path
from typing import Any

from mmtline.utils.errors import MmtlineError

_LATEST_CHECKPOINT = "auto"
_PREDICTION_SUFFIXES = (".pkl", ".pickle")


def add_commands(commands: Any) -> None:
    train = commands.add_parser("train", help="train a detector or a classifier")
    _add_run_arguments(train)
    train.add_argument(
        "--resume",
        nargs="?",
        const=_LATEST_CHECKPOINT,
        metavar="CKPT",
        help="continue from the latest or this checkpoint",
    )
    train.add_argument("--amp", action="store_true", help="train in mixed precision")
    train.add_argument("--auto-scale-lr", action="store_true", help="scale the learning rate with the total batch size")
    train.set_defaults(run=_run_train)

    test = commands.add_parser("test", help="score a checkpoint")
    _add_run_arguments(test)
    test.add_argument("checkpoint", help="a file, a URL or 'starter'")
    test.add_argument("--split", choices=("train", "val", "test"), help="the split to score (default: test)")
    test.add_argument(
        "--out", type=Path, metavar="FILE", help="write the predictions (.pkl), or else the scores as JSON"
    )
    test.add_argument("--show", action="store_true", help="show the predictions in a window")
    test.add_argument("--show-dir", metavar="DIR", help="draw the predictions; a detector's go to WORK_DIR/TIME/DIR")
    test.add_argument("--wait-time", type=float, default=2, metavar="SECONDS", help="for --show (default: 2)")
    test.add_argument("--tta", action="store_true", help="use test-time augmentation, by default a horizontal flip")
    test.set_defaults(run=_run_test)

    config = commands.add_parser("config", help="write a standalone copy of a config, or list the bundled ones")
    config.add_argument("name", nargs="?", help="a file, or a name such as cpu/recommended")
    config.add_argument("--out", type=Path, metavar="FILE", help="default: NAME.py in the current directory")
    config.add_argument("--data", type=Path, metavar="DIR", help="fill in this dataset's classes, for stock tools")
    _add_options_argument(config)
    config.set_defaults(run=_run_config)

    tool = commands.add_parser("tool", help="run one of MMDetection's or MMPretrain's own scripts with mmtline loaded")
    tool.add_argument("script", help="a Python file, or a name such as browse_dataset or mmpretrain/get_flops")
    tool.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's arguments")
    tool.set_defaults(run=_run_tool)


def _add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a bundled config's name")
    parser.add_argument("--data", type=Path, metavar="DIR", help="the dataset (default: data/detection or data/crops)")
    parser.add_argument("--work-dir", metavar="DIR", help="for logs and checkpoints (default: work_dirs/CONFIG)")
    _add_options_argument(parser)
    parser.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"), default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, help=argparse.SUPPRESS)


def _add_options_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="overrides")


def _load_config(args: argparse.Namespace) -> Any:
    from mmtline.apis.train import load_config, parse_options

    if args.local_rank is not None:  # `torch.distributed.launch` passes a flag, and mmengine reads the variable
        os.environ.setdefault("LOCAL_RANK", str(args.local_rank))
    options = dict(launcher=args.launcher) | parse_options(args.cfg_options)
    if args.work_dir:
        options["work_dir"] = args.work_dir
    return load_config(args.config, data=args.data, options=options)


def _run_train(args: argparse.Namespace) -> None:
    from mmtline.apis.train import train_model, use_mixed_precision

    cfg = _load_config(args)
    if args.amp:
        use_mixed_precision(cfg)
    if args.auto_scale_lr:
        if "base_batch_size" not in (cfg.get("auto_scale_lr") or {}):
            raise MmtlineError("--auto-scale-lr requires auto_scale_lr.base_batch_size in the config.")
        cfg.auto_scale_lr.enable = True
    if args.resume:
        cfg.resume = True
        cfg.load_from = None if args.resume == _LATEST_CHECKPOINT else args.resume
    train_model(cfg)


def _run_test(args: argparse.Namespace) -> None:
    from mmengine.dist import is_main_process

    from mmtline.apis import test
    from mmtline.utils.files import write_json

    cfg = _load_config(args)
    if args.split:
        test.select_test_split(cfg, args.split)
    if args.show or args.show_dir:
        test.enable_visualization(cfg, show=args.show, show_dir=args.show_dir, wait_time=args.wait_time)
    if args.tta:
        test.enable_tta(cfg)
    writes_predictions = args.out is not None and args.out.suffix in _PREDICTION_SUFFIXES
    scores = test.test_model(cfg, args.checkpoint, args.out if writes_predictions else None)
    if args.out and not writes_predictions and is_main_process():
        write_json(args.out, scores)


def _run_config(args: argparse.Namespace) -> None:
    from mmtline.utils.config_files import find_config, get_run_name, list_bundled_configs

    if args.name is None:
        if args.out or args.data or args.cfg_options:
            raise MmtlineError("--out, --data and --cfg-options require a config's name.")
        print("\n".join(list_bundled_configs()))
        return
    from mmtline.apis.train import parse_options, write_standalone_config

    path = args.out or Path(f"{get_run_name(find_config(args.name))}.py")
    write_standalone_config(args.name, path, data=args.data, options=parse_options(args.cfg_options))
    print(f"Wrote {path}")


def _run_tool(args: argparse.Namespace) -> None:
    from mmtline.apis.stock_tools import run_stock_tool

    run_stock_tool(args.script, args.arguments)
