"""COCO average precision by pycocotools, with classes matched by index and no limit on the number of detections."""

import contextlib
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmtline.evaluation.bootstrap import RECALLS, Matches
from mmtline.structures import box_ops
from mmtline.structures.annotations import DatasetSplit
from mmtline.structures.bolt_roles import BoltNames
from mmtline.structures.detections import Detections


class GroundTruth(NamedTuple):
    """The N labelled objects of one photo.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2.
        labels: (N,) class indices.
        crowd: (N,) whether the box is a crowd region, which is neither object nor background.
    """

    boxes: np.ndarray
    labels: np.ndarray
    crowd: np.ndarray


def get_ground_truths(split: DatasetSplit, classes: Sequence[str], bolts: BoltNames) -> list[GroundTruth]:
    """Return the ground truth of each photo of `split`, with labels that index the detector's `classes`."""
    return [
        GroundTruth(photo.boxes, labels, photo.crowd)
        for photo, labels in zip(split.photos, split.get_labels(classes, bolts), strict=True)
    ]


def compute_average_precision(
    ground_truths: Sequence[GroundTruth], detections: Sequence[Detections], classes: Sequence[str]
) -> dict[str, float]:
    """Compute COCO's AP, AP50 and AP75.

    Args:
        ground_truths: One entry for each photo.
        detections: One entry for each photo, in the same order.
        classes: The names that the labels index.

    Returns:
        Scores in [0, 1]: overall (`AP50`), by size (`AP50_small`) and by class (`bolt/AP50`). `bolt/threshold` is the
        minimum score with the best F1 at IoU 0.5. Sizes are COCO's, in photo pixels: small is under 32 x 32, large
        over 96 x 96. A class or size without ground truth has no entry and is excluded from the means.
    """
    return CocoEvaluation(ground_truths, detections, classes).compute_scores()


class CocoEvaluation:
    """Detections matched to ground truth once, for scores and bootstrap samples. See `compute_average_precision`."""

    def __init__(
        self, ground_truths: Sequence[GroundTruth], detections: Sequence[Detections], classes: Sequence[str]
    ) -> None:
        self._classes = list(classes)
        self._photo_count = len(ground_truths)
        expected, predicted = [], []
        for image_id, (truth, result) in enumerate(zip(ground_truths, detections, strict=True)):
            expected += _build_annotations(image_id, truth.boxes, truth.labels, iscrowd=truth.crowd)
            predicted += _build_annotations(image_id, result.boxes, result.labels, score=result.scores)
        with contextlib.redirect_stdout(io.StringIO()):
            self._coco = COCOeval(self._build_coco(expected), self._build_coco(predicted), "bbox")
            self._coco.params.maxDets = [len(predicted) + 1]
            self._coco.evaluate()
            self._coco.accumulate()

    def compute_scores(self) -> dict[str, float]:
        """Return the scores that `compute_average_precision` describes."""
        # (IoU threshold, recall, class, size); -1 where there is no ground truth
        precision = self._coco.eval["precision"][..., 0]
        scores: dict[str, float] = {}
        for index, suffix in enumerate(("", "_small", "_medium", "_large")):
            scores |= {metric + suffix: value for metric, value in _compute_means(precision[..., index]).items()}
        for index, name in enumerate(self._classes):
            class_precision = precision[:, :, index, 0]
            scores |= {f"{name}/{metric}": value for metric, value in _compute_means(class_precision).items()}
            curve = class_precision[0]
            if curve.max() > 0:
                best_index = np.argmax(curve * RECALLS / np.maximum(curve + RECALLS, 1e-9))
                scores[f"{name}/threshold"] = float(self._coco.eval["scores"][0, best_index, index, 0, 0])
        return scores

    def get_matches(self, class_name: str) -> Matches:
        """Return the detections of one class, matched at IoU 0.5."""
        # pycocotools orders its matches by class, then size range (all sizes first), then photo.
        start = self._classes.index(class_name) * len(self._coco.params.areaRng) * self._photo_count
        object_counts = np.zeros(self._photo_count, int)
        rows = [np.zeros((0, 3))]
        for entry in filter(None, self._coco.evalImgs[start : start + self._photo_count]):
            object_counts[entry["image_id"]] = len(entry["gtIgnore"]) - np.count_nonzero(entry["gtIgnore"])
            columns = (entry["dtScores"], np.full(len(entry["dtIds"]), entry["image_id"]), entry["dtMatches"][0])
            rows.append(np.column_stack(columns)[~entry["dtIgnore"][0].astype(bool)])
        scores, photo_indices, matched_ids = np.concatenate(rows).T
        order = np.argsort(-scores, kind="stable")
        return Matches(photo_indices[order].astype(int), matched_ids[order] > 0, object_counts)

    def _build_coco(self, annotations: list[dict]) -> COCO:
        coco = COCO()
        coco.dataset = dict(
            images=[dict(id=index) for index in range(self._photo_count)],
            categories=[dict(id=index) for index in range(len(self._classes))],
            # pycocotools reads a match with id 0 as no match.
            annotations=[dict(entry, id=number) for number, entry in enumerate(annotations, 1)],
        )
        coco.createIndex()
        return coco


def _compute_means(precision: np.ndarray) -> dict[str, float]:
    parts = {"AP": precision, "AP50": precision[0], "AP75": precision[5]}
    return {name: float(part[part >= 0].mean()) for name, part in parts.items() if (part >= 0).any()}


def _build_annotations(image_id: int, boxes: np.ndarray, labels: np.ndarray, **columns: np.ndarray) -> list[dict]:
    columns |= dict(bbox=box_ops.to_xywh(boxes), area=box_ops.compute_areas(boxes), category_id=labels)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), image_id=image_id) for row in rows]
