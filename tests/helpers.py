import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

ROOT = Path(__file__).parents[1]

TINY_DETECTOR = {
    "model.backbone": dict(init_cfg=None, embed_dims=24, depths=(2, 1, 1, 1), out_indices=(1, 2, 3)),
    "model.neck.in_channels": [48, 96, 192],
    "model.test_cfg.score_thr": 0.0,
    "model.test_cfg.nms_pre": 6,
    "merge": dict(min_score=0.001),
    "views": [dict(fit=(96, 96)), dict(scale=0.3, window=96, overlap=16)],
    "train_dataloader.batch_size": 2,
    "train_dataloader.dataset.windows_per_epoch": 4,
    "train_cfg.max_epochs": 2,
    "generate_lost_pins": False,
}
TINY_CLASSIFIER = {
    "model.backbone": dict(init_cfg=None, arch=dict(depths=(1, 1, 1), channels=(8, 16, 32))),
    "model.head.in_channels": 32,
    "crop_view.size": 32,
    "generate_lost_pins": False,
    "train_cfg.max_epochs": 2,
}


def load_test_config(config, data, work_dir, options):
    from mmtline.apis.train import load_config

    return load_config(str(config), data=data, options=dict(options, work_dir=str(work_dir), log_level="WARNING"))


def train_test_model(config, data, work_dir, options):
    from mmtline.apis.train import train_model

    return train_model(load_test_config(config, data, work_dir, options))


def write_config_file(path, config, data, options):
    """Write a standalone config for another process."""
    load_test_config(config, data, path.parent / "work", options).dump(path)
    return path


def run_python_process(*arguments, cwd=None, env=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, errors="replace", timeout=400
    )


def run_torchrun(*arguments):
    """Run two processes on the loopback interface."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    launcher = ("-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}")
    return run_python_process(
        *launcher, *arguments, env=dict(CUDA_VISIBLE_DEVICES="", GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    )


def create_test_image(seed=0, size=(100, 60)):
    """Return a smooth image that JPEG preserves well and that differs for each seed."""
    blobs = np.random.default_rng(seed).integers(0, 256, (9, 12, 3), np.uint8)
    return Image.fromarray(blobs).resize(size, Image.Resampling.BICUBIC)


def save_image(image, path, orientation=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][274] = orientation
    image.save(path, **options)
    return path


def write_split(root, split, photos, categories=None, size=(100, 60)):
    """`photos` maps a file name to (class, [x, y, w, h]) or (class, box, iscrowd) entries."""
    categories = categories or {
        name: i for i, name in enumerate(dict.fromkeys(entry[0] for entries in photos.values() for entry in entries), 1)
    }
    coco = dict(images=[], annotations=[], categories=[dict(id=i, name=name) for name, i in categories.items()])
    for image_id, (name, entries) in enumerate(photos.items(), 1):
        save_image(create_test_image(list(name.encode()), size), root / "images" / name)
        coco["images"].append(dict(id=image_id, file_name=name, width=size[0], height=size[1]))
        for label, box, *crowd in entries:
            link = dict(id=len(coco["annotations"]) + 1, image_id=image_id, category_id=categories[label])
            coco["annotations"].append(dict(link, bbox=list(box), iscrowd=int(any(crowd))))
    (root / f"{split}.json").write_text(json.dumps(coco))
    return coco


def create_random_boxes(rng, count, size, sides=(8, 80)):
    extent = rng.uniform(*sides, (count, 2))
    corner = rng.random((count, 2)) * (np.array(size) - extent)
    return np.hstack([corner, corner + extent])
