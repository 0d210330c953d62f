from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import create_random_boxes
from mmdet.structures import DetDataSample
from mmengine import DefaultScope
from mmengine.registry import MODELS

from mmtline.apis.train import load_config
from mmtline.deploy.backends.torch_backend import TorchBackend
from mmtline.deploy.backends.torch_decoding import select_batch_detections
from mmtline.deploy.fusion import FusedConvNeXtBlock, fuse_layers
from mmtline.deploy.parity import create_reference_inputs
from mmtline.inspection.detector import Detector
from mmtline.models.detectors.wrappers import DenseDetectorWrapper, DetectorWrapper, wrap_detector
from mmtline.slicing.dense_decoding import select_detections
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.views import View
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.errors import MmtlineError

METADATA = ModelMetadata(task="detector", classes=["a", "b", "c"])


def build_untrained_detector(config_name):
    """Build a bundled detector with perturbed weights, so that its outputs differ between locations."""
    torch.manual_seed(0)
    model_config = load_config(config_name).model
    model_config.backbone.init_cfg = None
    head_config = model_config.roi_head.bbox_head if "roi_head" in model_config else model_config.bbox_head
    head_config.num_classes = 3
    model_config.test_cfg.nms_pre = 300
    with DefaultScope.overwrite_default_scope("mmdet"):
        model = MODELS.build(model_config).eval()
    for parameter in model.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    return model


def predict_with_mmdet(model, image):
    sample = DetDataSample(metainfo=dict(img_shape=image.shape[:2], ori_shape=image.shape[:2], scale_factor=(1, 1)))
    with torch.no_grad():
        (result,) = model.test_step(dict(inputs=[torch.from_numpy(image).permute(2, 0, 1)], data_samples=[sample]))
    return result.pred_instances.numpy()


@pytest.mark.parametrize(
    "config_name",
    ["cpu/cie_jhr_swin", "cpu/atss_resnet18", "cpu/baselines/retinanet", "cpu/baselines/fcos", "baselines/ssd512"],
)
def test_dense_wrapper_with_either_decoding_matches_mmdet(config_name):
    model = build_untrained_detector(config_name)
    size_wh = (512, 512) if "ssd" in config_name else (150, 100)
    image = create_reference_inputs("detector", size_wh)[1][0][0]
    backend = TorchBackend(wrap_detector(model), METADATA, half=False)
    assert isinstance(backend.wrapper, DenseDetectorWrapper)
    stock = predict_with_mmdet(model, image)
    stock = stock[(stock.bboxes[:, 2:] > stock.bboxes[:, :2]).all(1)][:100]
    assert len(stock) > 20
    expected = np.column_stack([stock.bboxes, 100 * stock.scores, stock.labels])

    (outputs,) = backend([image])
    test_cfg = backend.export_spec["test_cfg"]
    batch = {name: torch.from_numpy(values[None]) for name, values in outputs.items()}
    for detections in (
        select_detections(outputs, size_wh, test_cfg),
        *select_batch_detections(batch, size_wh, test_cfg),
    ):
        actual = np.column_stack([detections.boxes, 100 * detections.scores, detections.labels])
        assert np.abs(expected[:, None] - actual).max(2).min(1).max() < 0.01


def test_two_stage_detector_returns_its_own_predictions():
    model = build_untrained_detector("cpu/baselines/faster_rcnn")
    image = create_reference_inputs("detector", (96, 64))[1][0][0]
    backend = TorchBackend(wrap_detector(model), METADATA, half=False)
    assert isinstance(backend.wrapper, DetectorWrapper)
    (detections,) = backend.detect([image])
    assert len(detections) > 0
    np.testing.assert_allclose(detections.boxes, predict_with_mmdet(model, image).bboxes, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_batch_decoding_matches_single_window_decoding(seed):
    rng = np.random.default_rng(seed)
    outputs = dict(
        boxes=create_random_boxes(rng, 5 * 300, (260, 200), (1, 90)).reshape(5, 300, 4).astype(np.float32) - 20,
        scores=rng.random((5, 300, 3), np.float32) ** 4,
        qualities=rng.random((5, 300), np.float32),
        levels=np.tile(np.repeat(np.float32([0, 1, 2]), [220, 60, 20]), (5, 1)),
    )
    outputs["scores"][[0, 2, 4][seed % 3]] = 0  # an image without candidates
    test_cfg = dict(
        score_thr=0.2, nms_pre=[40, -1][seed % 2], min_bbox_size=4, nms=dict(iou_threshold=0.4), max_per_img=120
    )
    batch = select_batch_detections({name: torch.from_numpy(x) for name, x in outputs.items()}, (200, 150), test_cfg)
    assert sorted(map(len, batch))[0] == 0 < sorted(map(len, batch))[1]
    for index in range(5):
        expected = select_detections({name: x[index] for name, x in outputs.items()}, (200, 150), test_cfg)
        for column in ("boxes", "scores", "labels"):
            np.testing.assert_array_equal(getattr(batch[index], column), getattr(expected, column))


def test_windows_run_in_batches_with_single_window_results(detector_path, scene):
    detector = Detector.load(detector_path, "cpu", "torch")
    batch_sizes = []
    detector.backend.wrapper.register_forward_hook(lambda _, inputs, __: batch_sizes.append(len(inputs[0])))
    detector.backend.batch_pixels = 8 * 96 * 96
    detector.backend.half = False
    pyramid = ImagePyramid(scene)
    windows = View(scale=0.3, window=96, overlap=80).get_windows(pyramid.size_wh)
    batched = detector.predict(pyramid, windows)
    assert batch_sizes == [8, 8, 5]
    assert sum(map(len, batched)) > 10
    for window, detections in zip(windows, batched, strict=True):
        np.testing.assert_allclose(detections.boxes, detector.predict(pyramid, [window])[0].boxes, atol=1e-2)


def test_concurrent_photos_match_sequential_ones(reference_detector, scene):
    detector = Detector(reference_detector)
    photos = [scene, scene[::-1], scene[:, ::-1], scene[:300]]
    with ThreadPoolExecutor(4) as pool:
        concurrent = list(pool.map(detector, photos))
    assert len(concurrent[0]) > 0
    for photo, detections in zip(photos, concurrent, strict=True):
        np.testing.assert_array_equal(detections.boxes, detector(photo).boxes)


def test_reaching_max_per_img_warns(detector_path, scene):
    detector = Detector.load(detector_path, "cpu", "torch")
    detector.backend.export_spec["test_cfg"]["max_per_img"] = 2
    with pytest.warns(UserWarning, match="limit of 2 detections"):
        detector(scene)


def test_checkpoint_of_the_other_task_is_refused(classifier_path):
    with pytest.raises(MmtlineError, match="is a classifier, not a detector"):
        TorchBackend.load(classifier_path, "detector")


@pytest.mark.parametrize("use_convolutions", [False, True])
def test_fused_convnext_matches_the_stock_one(use_convolutions):
    backbone = build_untrained_detector("cpu/recommended").backbone
    for name, parameter in backbone.named_parameters():
        if name.endswith(("gamma", "norm.weight", "norm.bias")):
            torch.nn.init.normal_(parameter)
    fused = fuse_layers(backbone, use_convolutions)
    assert isinstance(fused.stages[0][0], FusedConvNeXtBlock)
    images = torch.randn(2, 3, 64, 96)
    torch.testing.assert_close(fused(images), backbone(images), atol=1e-4, rtol=1e-4)
