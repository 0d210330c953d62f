"""Scores of a crop classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS
from terminaltables import AsciiTable

from mmtline.structures.model_metadata import MIN_SUPPORT


def get_common_classes(support: np.ndarray) -> np.ndarray:
    """Return a mask of the classes with `MIN_SUPPORT` crops, or of all present classes if under two have that."""
    is_common = support >= MIN_SUPPORT
    return is_common if is_common.sum() > 1 else support > 0


def compute_class_scores(labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str]) -> dict[str, float]:
    """Return accuracy, each class's precision, recall and F1, and their means over the classes that are present.

    If a class has under `MIN_SUPPORT` crops, the `common/` entries repeat the means without it.
    """
    from sklearn.metrics import precision_recall_fscore_support

    columns = precision_recall_fscore_support(
        labels, predicted, labels=range(len(classes)), average=None, zero_division=0
    )
    _, recall, f1, support = columns
    present, common = support > 0, get_common_classes(support)
    scores = dict(
        accuracy=(labels == predicted).mean(), balanced_accuracy=recall[present].mean(), macro_f1=f1[present].mean()
    )
    if (common != present).any():
        scores |= {"common/balanced_accuracy": recall[common].mean(), "common/macro_f1": f1[common].mean()}
    for index in np.flatnonzero(support).tolist():
        for metric, column in zip(("precision", "recall", "f1", "crops"), columns, strict=True):
            scores[f"{classes[index]}/{metric}"] = column[index]
    return {name: float(value) for name, value in scores.items()}


def compute_recall_at_false_alarms(is_defect: np.ndarray, scores: np.ndarray, rate: float) -> float:
    """Return the best recall of defects at a false positive rate of at most `rate`."""
    from sklearn.metrics import roc_curve

    false_alarms, recalls, _ = roc_curve(is_defect, scores, drop_intermediate=False)
    return float(recalls[false_alarms <= rate].max())


@METRICS.register_module()
class CropMetric(BaseMetric):
    """`compute_class_scores`, the defect's scores with and without vetoes and flags, and a confusion matrix.

    Args:
        defect_labels: The indices of the defect classes.
        false_alarm_rate: Where `defect_recall_at_N%_false_alarms` is measured.
        picture: The path of the confusion matrix's PNG.
    """

    default_prefix = "crop"

    def __init__(
        self, *, defect_labels: Sequence[int] | None = None, false_alarm_rate: float = 0.01, picture: str | None = None
    ) -> None:
        super().__init__()
        self.defect_labels, self.false_alarm_rate, self.picture = list(defect_labels or ()), false_alarm_rate, picture

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            review = sample.get("vetoed", False), sample.get("flagged", False)
            self.results.append((int(sample["gt_label"]), sample["pred_score"].float().cpu().numpy(), *review))

    def compute_metrics(self, results: list[tuple]) -> dict[str, float]:
        classes = self.dataset_meta["classes"]
        labels, probabilities, vetoed, flagged = map(np.array, zip(*results, strict=True))
        predicted = probabilities.argmax(1)
        scores = compute_class_scores(labels, predicted, classes)
        self._log_scores(scores, classes)
        if self.picture:
            from mmtline.evaluation.plots import draw_confusion_matrix

            draw_confusion_matrix(labels, predicted, classes, Path(self.picture))

        is_defect, called = np.isin(labels, self.defect_labels), np.isin(predicted, self.defect_labels)
        if is_defect.sum() >= MIN_SUPPORT and not is_defect.all():
            defect_scores = probabilities[:, self.defect_labels].sum(1)
            name = f"defect_recall_at_{100 * self.false_alarm_rate:g}%_false_alarms"
            scores[name] = compute_recall_at_false_alarms(is_defect, defect_scores, self.false_alarm_rate)
            for name, alarms in dict(
                called=called, unvetoed=called & ~vetoed, called_or_flagged=called | flagged
            ).items():
                scores[f"{name}/recall"] = float(alarms[is_defect].mean())
                scores[f"{name}/precision"] = float(is_defect[alarms].sum() / max(alarms.sum(), 1))
        return scores

    @staticmethod
    def _log_scores(scores: dict[str, float], classes: Sequence[str]) -> None:
        table = [["class", "crops", "precision", "recall", "f1"]]
        for name in classes:
            if crops := int(scores.get(f"{name}/crops", 0)):
                note = "" if crops >= MIN_SUPPORT else " (too few for a rate)"
                table.append(
                    [name, f"{crops}{note}", *(f"{100 * scores[f'{name}/{metric}']:.1f}" for metric in table[0][2:])]
                )
        print_log(f"Scores by class\n{AsciiTable(table).table}", "current")
