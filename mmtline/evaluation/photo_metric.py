"""The detection metric of the bundled configs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmdet.structures.bbox import get_box_tensor
from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS
from terminaltables import AsciiTable

from mmtline.evaluation.average_precision import GroundTruth, compute_average_precision
from mmtline.slicing import guided_zoom
from mmtline.structures.detections import Detections
from mmtline.utils.errors import MmtlineError

# The key of a validation sample's `guided_zoom.measure_window_recall` result.
GUIDANCE_COUNTS = "guidance_counts"
_COLUMNS = ("AP", "AP50", "AP75")


@dataclass(frozen=True)
class _PhotoResult:
    ground_truth: GroundTruth
    detections: Detections
    guidance_counts: np.ndarray | None


@METRICS.register_module()
class PhotoMetric(BaseMetric):
    """COCO average precision of `DetDataSample`s, without a limit on the number of detections.

    It returns the scores of `compute_average_precision`. After `PhotoValLoop` with several views, it adds those of
    `calibrate_guidance`, with the prefix `guidance/`.
    """

    default_prefix = "photo"

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            object_boxes, object_labels = read_instances(sample["gt_instances"])
            crowd_boxes, crowd_labels = read_instances(sample["ignored_instances"])
            ground_truth = GroundTruth(
                boxes=np.concatenate([object_boxes, crowd_boxes]),
                labels=np.concatenate([object_labels, crowd_labels]),
                crowd=np.repeat([False, True], [len(object_labels), len(crowd_labels)]),
            )
            boxes, labels = read_instances(sample["pred_instances"])
            detections = Detections(boxes, sample["pred_instances"]["scores"].cpu().double().numpy(), labels)
            self.results.append(_PhotoResult(ground_truth, detections, sample.get(GUIDANCE_COUNTS)))

    def compute_metrics(self, results: list[_PhotoResult]) -> dict[str, float]:
        classes = self.dataset_meta["classes"]
        ground_truths = [result.ground_truth for result in results]
        scores = compute_average_precision(ground_truths, [result.detections for result in results], classes)
        print_log(f"Scores on {len(results)} whole photos\n{_format_table(scores, classes)}", "current")
        photo_counts = [result.guidance_counts for result in results if result.guidance_counts is not None]
        if photo_counts:
            guidance = guided_zoom.calibrate_guidance(photo_counts)
            print_log(_describe_guidance(guidance), "current")
            scores |= {f"guidance/{name}": value for name, value in guidance.items()}
        return scores


def read_instances(instances: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 4) boxes and the (N,) labels of an `InstanceData`, or of its dictionary."""
    if "bboxes" not in instances:
        raise MmtlineError("The samples have no ground truth. Add LoadAnnotations to the dataset's pipeline.")
    return get_box_tensor(instances["bboxes"]).cpu().double().numpy(), instances["labels"].cpu().numpy()


def _format_table(scores: Mapping[str, float], classes: Sequence[str]) -> str:
    rows = [(name, f"{name}/", "") for name in classes]
    rows += [(f"({size})", "", f"_{size}") for size in ("small", "medium", "large")]
    table = [["class", *_COLUMNS]]
    for title, prefix, suffix in [*rows, ("(all)", "", "")]:
        values = [scores.get(prefix + column + suffix) for column in _COLUMNS]
        table.append([title, *("no objects" if value is None else f"{100 * value:.1f}" for value in values)])
    return AsciiTable(table).table


def _describe_guidance(guidance: Mapping[str, float]) -> str:
    if guidance:
        return (
            f"Guided zoom keeps {guidance['recall']:.1%} of the small objects with {guidance['windows']:.0%} of the "
            "windows. Inspection uses it."
        )
    return (
        f"Inspection will search every window. Guided zoom must keep {guided_zoom.MIN_RECALL:.0%} of at least "
        f"{guided_zoom.MIN_OBJECT_COUNT} small objects that validation detects, and "
        f"{guided_zoom.MIN_CRITICAL_RECALL:.0%} of the defects and the bolts that may need a pin, with at most "
        f"{guided_zoom.MAX_WINDOW_RATIO:.0%} of the windows."
    )
