import json

import numpy as np
import pytest
from helpers import save_image, train_test_model
from PIL import Image

# In this order, which is not alphabetical, and with category ids that are not consecutive.
SHAPE_CATEGORIES = [dict(id=7, name="ring"), dict(id=3, name="bolt")]
SHAPES_CONFIG = """
_base_ = "mmtline::cpu/recommended.py"
data_root = {data_root!r}
generate_lost_pins = False
views = [dict(fit=(64, 64), sizes=(14, 1e9), share=0.4), dict(scale=1.0, window=64, overlap=16, sizes=(0, 32), share=0.6)]
model = dict(
    backbone=dict(init_cfg=None, arch=dict(depths=(1, 1, 1), channels=(8, 16, 32)), frozen=[], drop_path_rate=0.0),
    neck=dict(in_channels=[16, 32], out_channels=16),
    bbox_head=dict(in_channels=16, feat_channels=16, stacked_convs=1, norm_cfg=dict(num_groups=2), num_keys=4),
)
images = dict(img="pictures")
train_dataloader = dict(dataset=dict(ann_file="labels/fit.json", data_prefix=images, windows_per_epoch=320))
val_dataloader = dict(dataset=dict(ann_file="labels/tune.json", data_prefix=images))
test_dataloader = dict(dataset=dict(ann_file="labels/holdout.json", data_prefix=images))
train_cfg = dict(max_epochs=2, val_interval=1)
optim_wrapper = dict(type="OptimWrapper", optimizer=dict(lr=6e-3), paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=1))))
default_hooks = dict(checkpoint=dict(save_best="auto"))
"""


def write_shapes(root, name, photo_count, rng):
    """Write a COCO file of noisy photos, each with one large green square and two small red ones."""
    images, annotations = [], []
    for index in range(photo_count):
        pixels = rng.integers(90, 130, (128, 160, 3), np.uint8)
        image_id = 100 + 3 * index
        cells = [
            (7, 0, 0, 96, 44, (30, 220, 30)),
            (3, 96, 0, 64, 18, (230, 30, 30)),
            (3, 96, 64, 64, 18, (230, 30, 30)),
        ]
        for category_id, left, top, cell_side, min_side, color in cells:
            side = int(rng.integers(min_side, min_side * 1.3))
            x, y = (int(start + rng.integers(2, cell_side - side - 2)) for start in (left, top))
            pixels[y : y + side, x : x + side] = color
            entry = dict(id=len(annotations) + 1, image_id=image_id, category_id=category_id, iscrowd=0)
            annotations.append(dict(entry, bbox=[x, y, side, side], area=side * side))
        save_image(Image.fromarray(pixels), root / "pictures" / f"{name}{index}.png")
        images.append(dict(id=image_id, file_name=f"{name}{index}.png", width=160, height=128))
    document = dict(info={}, images=images, annotations=annotations, categories=SHAPE_CATEGORIES)
    (root / "labels" / f"{name}.json").write_text(json.dumps(document))


@pytest.fixture(scope="session")
def shapes_config(tmp_path_factory):
    """A team's config: it inherits an installed one, and reads COCO files in a layout of its own."""
    root = tmp_path_factory.mktemp("shapes")
    (root / "labels").mkdir()
    rng = np.random.default_rng(0)
    for name, photo_count in (("fit", 12), ("tune", 8), ("holdout", 3)):
        write_shapes(root, name, photo_count, rng)
    (root / "shapes.py").write_text(SHAPES_CONFIG.format(data_root=str(root)))
    return root / "shapes.py"


@pytest.fixture(scope="session")
def shapes_detector(shapes_config):
    """The final checkpoint of a detector that has learned the shapes from random weights."""
    return train_test_model(shapes_config, None, shapes_config.parent / "work", {})
