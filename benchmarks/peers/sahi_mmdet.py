"""The peer's process: a detector through SAHI and MMDetection's inferencer. Writes each photo's detections as JSON."""

import argparse
import importlib
import json
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "weights", "photos", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("slice_size", type=int, help="in photo pixels")
    parser.add_argument("overlap_ratio", type=float)
    parser.add_argument("--device", help="default: a GPU if there is one")
    args = parser.parse_args()

    importlib.import_module("mmtline.plugin")
    from mmengine.device import get_device
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        "mmdet",
        str(args.weights),
        config_path=str(args.config),
        confidence_threshold=0.05,
        device=args.device or get_device(),
    )
    rows = {}
    for path in sorted(args.photos.rglob("*.*")):
        result = get_sliced_prediction(
            str(path), model, args.slice_size, args.slice_size, args.overlap_ratio, args.overlap_ratio, verbose=0
        )
        rows[path.relative_to(args.photos).as_posix()] = [
            [*prediction.bbox.to_xywh(), prediction.score.value, prediction.category.id]
            for prediction in result.object_prediction_list
        ]
    args.out.write_text(json.dumps(rows, default=float))


if __name__ == "__main__":
    main()
