from collections import Counter

import numpy as np
import pytest

from mmtline.data_tools.synthetic import parts, write_synthetic_dataset
from mmtline.data_tools.synthetic.pen import Pen
from mmtline.data_tools.synthetic.scene import CATEGORIES, draw_scene
from mmtline.structures.box_ops import compute_long_sides
from mmtline.utils.errors import MmtlineError


def test_seed_determines_files_and_output_is_not_overwritten(tmp_path):
    def write_scenes(name, seed):
        write_synthetic_dataset(tmp_path / name, count=3, seed=seed, size_wh=(320, 212))
        return [path.read_bytes() for path in sorted((tmp_path / name).rglob("*.*"))]

    assert write_scenes("a", 1) == write_scenes("b", 1) != write_scenes("c", 2)
    with pytest.raises(MmtlineError, match="not an empty directory"):
        write_scenes("a", 2)


@pytest.mark.parametrize("seed", range(5))
def test_lost_pin_changes_only_pin_pixels(seed):
    pens = [Pen(np.zeros((120, 120, 3), np.uint8), np.full(3, 150.0), np.array([60, 60]), unit=40) for _ in range(2)]
    for pen, has_pin in zip(pens, (True, False), strict=True):
        parts.draw_pivot_bolt(pen, np.random.default_rng(seed), has_pin=has_pin)
    assert np.array_equal(pens[0].labels[0][1], pens[1].labels[0][1])
    _, columns = np.nonzero((pens[0].canvas != pens[1].canvas).any(2))
    assert len(columns) > 100
    assert columns.min() > 52  # the nut is untouched


def test_scenes_match_paper_classes_imbalance_and_sizes():
    photos = [draw_scene(np.random.default_rng(seed), (536, 356))[1] for seed in range(40)]
    names = np.array([name for photo in photos for name in photo.names])
    long_sides = np.concatenate([compute_long_sides(photo.boxes) for photo in photos]) * 8  # in the paper's pixels
    counts = Counter(names)
    assert counts.keys() == CATEGORIES.keys()
    assert 7 < counts[parts.PINNED] / counts[parts.PIN_LOST] < 18
    assert 1170 < np.median(long_sides[names == "grading_ring"]) < 2100
    assert 30 < np.median(long_sides[names == parts.PINNED]) < 220
