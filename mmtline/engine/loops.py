"""Validation and testing by sliced inference on whole photos, with the `Detector` that inspection uses."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmdet.evaluation import CocoMetric
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from mmengine.registry import LOOPS
from mmengine.runner import Runner, TestLoop, ValLoop
from mmengine.structures import InstanceData

from mmtline.datasets.photo_dataset import PhotoTestDataset
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.deploy.backends.torch_backend import TorchBackend
from mmtline.engine.config_resolution import is_equivalent
from mmtline.engine.hooks.metadata_hook import get_metadata_hook
from mmtline.engine.metadata import create_metadata
from mmtline.evaluation.photo_metric import GUIDANCE_COUNTS, PhotoMetric, read_instances
from mmtline.inspection.detector import Detector
from mmtline.models.detectors.wrappers import wrap_detector
from mmtline.slicing import guided_zoom
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.sliced_inference import apply_batched_nms, predict_sliced
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.errors import MmtlineError
from mmtline.utils.modules import unwrap_model

_MATCH_IOU = 0.5


def build_detector(runner: Runner, metadata: ModelMetadata) -> Detector:
    """Return a `Detector` on the runner's live weights, and put the model in eval mode."""
    return create_detector(unwrap_model(runner), metadata)


def create_detector(model: torch.nn.Module, metadata: ModelMetadata) -> Detector:
    """Return a `Detector` that shares the weights of an MMDetection `model`, and put the model in eval mode."""
    is_cpu = next(model.parameters()).is_cpu  # bfloat16 is safe there; a GPU's float16 can overflow
    return Detector(TorchBackend(wrap_detector(model).eval(), metadata, half=is_cpu))


def to_instance_data(detections: Detections) -> InstanceData:
    """Return `detections` as the `pred_instances` of a `DetDataSample`."""
    return InstanceData(
        bboxes=torch.tensor(detections.boxes, dtype=torch.float32),
        scores=torch.tensor(detections.scores, dtype=torch.float32),
        labels=torch.tensor(detections.labels, dtype=torch.int64),
    )


@LOOPS.register_module()
class PhotoValLoop(ValLoop):
    """Validates on every window, and measures what guided zoom would keep. The arguments are `ValLoop`'s.

    Calibration needs the scores of `PhotoMetric`, so the loop adds one to an evaluator that lacks it.
    """

    def __init__(self, runner: Runner, dataloader: Any, evaluator: Any) -> None:
        super().__init__(runner, dataloader, evaluator)
        _check_data(self)
        if not any(metric.prefix == PhotoMetric.default_prefix for metric in self.evaluator.metrics):
            self.evaluator.metrics.append(PhotoMetric())
            self.evaluator.dataset_meta = self.dataloader.dataset.metainfo

    def run(self) -> dict[str, float]:
        self.detector = build_detector(self.runner, _create_loop_metadata(self))
        return super().run()

    def run_iter(self, idx: int, data_batch: dict[str, list]) -> None:
        self.runner.call_hook("before_val_iter", batch_idx=idx, data_batch=data_batch)
        outputs = list(map(self._predict, data_batch["data_samples"], data_batch["pixels"], data_batch["is_critical"]))
        self.evaluator.process(data_samples=outputs, data_batch=data_batch)
        self.runner.call_hook("after_val_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs)

    def _predict(self, sample: DetDataSample, pixels: np.ndarray, is_critical: np.ndarray) -> DetDataSample:
        detector = self.detector
        pyramid = ImagePyramid(pixels)
        prediction = predict_sliced(pyramid, detector.views, detector.predict, detector.merge)
        if len(detector.views) > 1:
            boxes, labels = read_instances(sample.gt_instances)
            is_detected = _match_ground_truth(boxes, labels, prediction.detections)
            needs_last_view = is_detected & ~_match_ground_truth(boxes, labels, prediction.coarse_detections)
            counts = guided_zoom.measure_window_recall(
                prediction.hints,
                boxes[needs_last_view],
                is_critical[needs_last_view],
                detector.views[-1],
                pyramid.size_wh,
            )
            sample.set_metainfo({GUIDANCE_COUNTS: counts})
        return _add_predictions(sample, prediction.detections)


@LOOPS.register_module()
class PhotoTestLoop(TestLoop):
    """Tests with the config's `views` and `merge`.

    It uses the config's `guidance` if that key exists, else the checkpoint's if the views are the same.

    Args:
        flip: Whether to merge in the detections on the horizontally flipped photo, as test-time augmentation.
    """

    def __init__(self, runner: Runner, dataloader: Any, evaluator: Any, flip: bool = False) -> None:
        super().__init__(runner, dataloader, evaluator)
        _check_data(self)
        self.flip = flip

    def run(self) -> dict[str, float]:
        metadata = _create_loop_metadata(self)
        hook = get_metadata_hook(self.runner)
        trained = hook.loaded_metadata if hook else None
        guidance = trained.guidance if trained and is_equivalent(trained.views, metadata.views) else None
        metadata = replace(metadata, guidance=self.runner.cfg.get("guidance", guidance))
        self.detector = build_detector(self.runner, metadata)
        return super().run()

    def run_iter(self, idx: int, data_batch: dict[str, list]) -> None:
        self.runner.call_hook("before_test_iter", batch_idx=idx, data_batch=data_batch)
        outputs = list(map(self._predict, data_batch["data_samples"], data_batch["pixels"]))
        self.evaluator.process(data_samples=outputs, data_batch=data_batch)
        self.runner.call_hook("after_test_iter", batch_idx=idx, data_batch=data_batch, outputs=outputs)

    def _predict(self, sample: DetDataSample, pixels: np.ndarray) -> DetDataSample:
        detections = self.detector(pixels)
        if self.flip:
            flipped = self.detector(np.ascontiguousarray(pixels[:, ::-1]))
            width = pixels.shape[1]
            flipped = replace(flipped, boxes=flipped.boxes[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (width, 0, width, 0))
            detections = apply_batched_nms(Detections.concatenate([detections, flipped]), self.detector.merge.iou)
        return _add_predictions(sample, detections)


def _create_loop_metadata(loop: ValLoop | TestLoop) -> ModelMetadata:
    return create_metadata(loop.runner.cfg, "detector", loop.dataloader.dataset.metainfo)


def _check_data(loop: ValLoop | TestLoop) -> None:
    """Raise if the loop's dataset or metrics would fail, or give wrong scores, after training."""
    for dataset in iter_leaf_datasets(loop.dataloader.dataset):
        if not isinstance(dataset, PhotoTestDataset):
            raise MmtlineError(
                f"{type(loop).__name__} requires a dataset of type 'PhotoTestDataset', got {type(dataset).__name__}. "
                "It takes the same data_root, ann_file, data_prefix and metainfo as CocoDataset."
            )
    classes = list(loop.dataloader.dataset.metainfo["classes"])
    for metric in loop.evaluator.metrics:
        if isinstance(metric, CocoMetric) and metric._coco_api is not None:
            # It takes label i for the i-th of the file's categories that the model has.
            names = [category["name"] for category in metric._coco_api.dataset["categories"]]
            if [name for name in names if name in classes] != classes:
                raise MmtlineError(
                    f"CocoMetric's ann_file has the categories {names}, but the model has the classes {classes}. "
                    "Remove the metric's ann_file, so that it takes the ground truth from the dataset."
                )


def _match_ground_truth(boxes: np.ndarray, labels: np.ndarray, detections: Detections) -> np.ndarray:
    """Return, for each ground-truth box, whether a detection of its class with `MIN_MATCH_SCORE` overlaps it."""
    detections = detections[detections.scores >= guided_zoom.MIN_MATCH_SCORE]
    overlaps = box_ops.compute_ious(boxes, detections.boxes) >= _MATCH_IOU
    return (overlaps & (labels[:, None] == detections.labels)).any(1)


def _add_predictions(sample: DetDataSample, detections: Detections) -> DetDataSample:
    sample.pred_instances = to_instance_data(detections)
    for instances in (sample.gt_instances, sample.ignored_instances):
        if "bboxes" in instances:
            instances.bboxes = get_box_tensor(instances.bboxes)  # as `DetDataPreprocessor` does for a stock loop
    return sample
