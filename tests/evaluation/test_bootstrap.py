import numpy as np
import pytest
from helpers import create_random_boxes
from sklearn.metrics import recall_score

from mmtline.evaluation import bootstrap
from mmtline.evaluation.average_precision import CocoEvaluation, GroundTruth, compute_average_precision
from mmtline.structures.detections import Detections

GROUPS = ["a", "a", "b", "c", "c", "d"]


def create_noisy_photo(rng):
    count = rng.integers(0, 12)
    truth = GroundTruth(create_random_boxes(rng, count, (500, 500)), rng.integers(0, 2, count), rng.random(count) < 0.2)
    boxes = np.vstack([truth.boxes + rng.normal(0, 3, (count, 4)), create_random_boxes(rng, 5, (500, 500))])
    return truth, Detections(boxes, rng.random(count + 5), np.append(truth.labels, rng.integers(0, 2, 5)))


@pytest.mark.parametrize("seed", range(4))
def test_bootstrap_ap50_equals_pycocotools_on_repeated_photos(seed):
    rng = np.random.default_rng(seed)
    photos = [create_noisy_photo(rng) for _ in GROUPS]
    classes = ["x", "y"]
    evaluation = CocoEvaluation(*zip(*photos, strict=True), classes)
    samples = bootstrap.bootstrap_ap50([evaluation.get_matches(name) for name in classes], GROUPS)
    weights, group_indices = bootstrap.draw_bootstrap_weights(GROUPS)
    for index in range(4):
        repeated = [photos[i] for i in np.repeat(range(6), weights[index][group_indices])]
        scores = compute_average_precision(*zip(*repeated, strict=True), classes)
        assert samples[index] == pytest.approx([scores.get(f"{name}/AP50", np.nan) for name in classes], nan_ok=True)


def test_bootstrap_recalls_equal_scikit_learn():
    labels, predicted = np.random.default_rng(0).integers(0, 3, (2, 120))
    weights, group_indices = bootstrap.draw_bootstrap_weights(GROUPS * 20)
    expected = recall_score(labels, predicted, average=None, sample_weight=weights[7][group_indices])
    assert bootstrap.bootstrap_recalls(labels, predicted, 3, GROUPS * 20)[7] == pytest.approx(expected)
