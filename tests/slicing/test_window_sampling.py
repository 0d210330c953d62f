import numpy as np

from mmtline.slicing.views import View, Window
from mmtline.slicing.window_sampling import WindowSampler, get_visible_boxes
from mmtline.structures.annotations import PhotoAnnotation


def create_photo(*boxes):
    return PhotoAnnotation("", (2000, 1000), np.array(boxes, float).reshape(-1, 4), [], np.zeros(len(boxes), bool))


def test_visible_boxes_exclude_empty_and_mostly_truncated_boxes():
    touching, truncated, half = [100, 0, 130, 30], [95, 40, 125, 70], [85, 70, 115, 100]
    boxes, kept = get_visible_boxes(Window((0, 0), (1, 1), (100, 100)), create_photo(touching, truncated, half))
    assert (boxes.tolist(), kept.tolist()) == ([[85, 70, 100, 100]], [2])


def test_sampler_prefers_objects_in_the_size_range_and_also_samples_empty_photos():
    photos = [create_photo([300, 300, 330, 330], [1000, 100, 1900, 900]), create_photo()]
    sampler = WindowSampler(photos, [np.array([0, 1]), np.zeros(0, int)])
    samples = sampler.draw(View(scale=1, window=128, sizes=(0, 64)), [0, 1], 400, np.random.default_rng(0))
    assert 0.8 < np.mean([0 in get_visible_boxes(window, photos[index])[1] for index, window in samples]) < 0.92
    assert 15 < sum(index for index, _ in samples) < 50


def test_small_objects_become_marks_around_their_centers():
    tiny, small, boxed = [10, 10, 13, 13], [40, 40, 45, 44], [60, 60, 80, 70]
    boxes, kept = get_visible_boxes(Window((0, 0), (1, 1), (100, 100)), create_photo(tiny, small, boxed), mark=12)
    assert (boxes.tolist(), kept.tolist()) == ([[36.5, 36, 48.5, 48], boxed], [1, 2])
