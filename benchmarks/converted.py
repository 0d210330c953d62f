"""Stock detectors, trained by MMDetection's own script, through `convert` and `inspect` and through SAHI."""

import argparse
import contextlib
import tempfile
from pathlib import Path

import mmdet
from measuring import link_flight, record_result, run_mmtline, run_python, score_report
from mmengine import Config
from sahi.slicing import slice_coco
from through_sahi import SAHI_SETTINGS, measure_sahi

from mmtline.data_tools.coco import load_split
from mmtline.utils.files import read_json, write_json

SLICE_SIZE = 640
STOCK_DIRECTORY = Path(mmdet.__file__).parent / ".mim"
OVERRIDES_PATH = Path(__file__).resolve().parent / "peers/tile_training.py"
DETECTORS = dict(
    atss=(
        "atss/atss_r50_fpn_1x_coco.py",
        dict(
            bbox_head=dict(
                num_classes=5,
                in_channels=64,
                feat_channels=64,
                stacked_convs=2,
                anchor_generator=dict(octave_base_scale=4),
            )
        ),
    ),
    faster_rcnn=(
        "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
        dict(
            rpn_head=dict(in_channels=64, feat_channels=64, anchor_generator=dict(scales=[4])),
            roi_head=dict(
                bbox_roi_extractor=dict(out_channels=64),
                bbox_head=dict(num_classes=5, in_channels=64, fc_out_channels=256),
            ),
            train_cfg=dict(rcnn=dict(sampler=dict(num=128))),
            test_cfg=dict(rpn=dict(max_per_img=200)),
        ),
    ),
)


def write_coco_layout(data: Path, root: Path) -> None:
    """Write line-photos' training and validation photos with one bolt class, and SAHI's tiles of the former."""
    (root / "annotations").mkdir(parents=True)
    (root / "photos").symlink_to(data / "images")
    for split in ("train", "val"):
        coco = read_json(data / f"{split}.json")
        bolt_ids = [category["id"] for category in coco["categories"] if category["supercategory"] == "bolt"]
        fittings = [category for category in coco["categories"] if category["id"] not in bolt_ids]
        coco["categories"] = [dict(id=bolt_ids[0], name="bolt"), *sorted(fittings, key=lambda entry: entry["name"])]
        for entry in coco["annotations"]:
            entry["category_id"] = bolt_ids[0] if entry["category_id"] in bolt_ids else entry["category_id"]
        if split == "train":  # SAHI would turn a crowd region into an object
            coco["annotations"] = [entry for entry in coco["annotations"] if not entry["iscrowd"]]
        write_json(root / f"annotations/{split}.json", coco)
    slice_coco(
        str(root / "annotations/train.json"),
        str(root / "photos"),
        "tiles",
        str(root / "tiles"),
        ignore_negative_samples=True,
        slice_height=SLICE_SIZE,
        slice_width=SLICE_SIZE,
        min_area_ratio=0.4,
        out_ext=".jpg",
    )


def train_stock_detector(name: str, epoch_count: int) -> Path:
    """Write NAME.py in the current directory, and return its last checkpoint. An interrupted run resumes."""
    base, model = DETECTORS[name]
    config = Config.fromfile(STOCK_DIRECTORY / "configs" / base)
    config.merge_from_dict(Config.fromfile(OVERRIDES_PATH).to_dict())
    config.merge_from_dict(dict(model=model, work_dir=name, train_cfg=dict(max_epochs=epoch_count)))
    config.dump(f"{name}.py")
    checkpoint = Path(name, f"epoch_{epoch_count}.pth")
    if not checkpoint.exists():
        run_python(STOCK_DIRECTORY / "tools/train.py", f"{name}.py", "--resume")
    return checkpoint


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda text: Path(text).resolve(), help="the line-photos dataset")
    parser.add_argument("name", choices=DETECTORS)
    parser.add_argument("--work-dir", type=Path, required=True, help="finished steps in it are reused")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--train-only", action="store_true", help="stop before the steps that need an idle machine")
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    with contextlib.chdir(args.work_dir):
        if not Path("coco").exists():
            write_coco_layout(args.data, Path("coco"))
        stock_checkpoint = train_stock_detector(args.name, args.epochs)
        checkpoint = Path(args.name, "converted.pth")
        if not checkpoint.exists():
            flags = ["--out", checkpoint, "--slice-size", SLICE_SIZE, "--data", "coco"]
            run_mmtline("convert", f"{args.name}.py", stock_checkpoint, *flags)
        if args.train_only:
            return
        split, results = load_split(args.data, "test"), {}
        with tempfile.TemporaryDirectory() as directory:
            flight = link_flight(split, Path(directory, "flight"))
            for run in ("first", "warm"):
                report = Path(directory, run)
                environment = dict(MMTLINE_CACHE=f"{directory}/cache")
                cost = run_mmtline(
                    "inspect", flight, "--detector", checkpoint, "--out", report, environment=environment
                )
                results[run] = cost | score_report(report, split)
        for setting in SAHI_SETTINGS[:2]:
            results[f"sahi, overlap {setting.overlap_ratio}"] = measure_sahi(checkpoint, split, setting)
    record_result("converted", args.name, results)


if __name__ == "__main__":
    main()
