import numpy as np
import pytest
import torch
from PIL import Image

from mmtline.evaluation.crop_metric import CropMetric, compute_class_scores, compute_recall_at_false_alarms


def test_constant_prediction_has_chance_balanced_accuracy():
    scores = compute_class_scores(np.array([0] * 490 + [1] * 10), np.zeros(500, int), ["normal", "lost"])
    assert (scores["accuracy"], scores["balanced_accuracy"], scores["lost/recall"]) == (0.98, 0.5, 0)
    assert (
        compute_class_scores(np.array([0] * 98 + [1] * 2), np.zeros(100, int), ["normal", "lost"])["balanced_accuracy"]
        == 0.5
    )


def test_recall_at_a_false_alarm_rate():
    is_defect, scores = (
        np.array([0] * 100 + [1] * 4, bool),
        np.array([*np.linspace(0, 0.5, 98), 0.7, 0.9, 0.95, 0.8, 0.6, 0.1]),
    )
    assert [compute_recall_at_false_alarms(is_defect, scores, rate) for rate in (0, 0.01, 0.02)] == [0.25, 0.5, 0.75]


def test_metric_scores_vetoes_and_draws_confusion_matrix(tmp_path):
    metric = CropMetric(defect_labels=[1], picture=str(tmp_path / "matrix.png"))
    metric.dataset_meta = dict(classes=["正常", "$lost$"])
    cases = [(0, 0.1, False)] * 10 + [(0, 0.8, True)] * 5 + [(1, 0.9, False)] * 5
    metric.process(
        None, [dict(gt_label=label, pred_score=torch.tensor([1 - p, p]), vetoed=vetoed) for label, p, vetoed in cases]
    )
    scores = metric.compute_metrics(metric.results)
    assert [scores[name] for name in ("called/precision", "unvetoed/precision", "unvetoed/recall")] == pytest.approx(
        [0.5, 1, 1]
    )
    assert Image.open(tmp_path / "matrix.png").width > 300
