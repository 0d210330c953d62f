import numpy as np
import pytest
from mmengine import DefaultScope
from mmengine.registry import MODELS

from mmtline.apis.train import load_config
from mmtline.deploy.backends.base import get_default_input_size
from mmtline.deploy.backends.runtimes import list_variants
from mmtline.deploy.backends.torch_backend import TorchBackend
from mmtline.deploy.onnx_export import write_onnx
from mmtline.deploy.parity import ReferenceSample, create_reference_inputs, measure_parity
from mmtline.models.classifiers.wrapper import ClassifierWrapper
from mmtline.structures.model_metadata import ModelMetadata


@pytest.mark.parametrize(("name", "change"), [("scores", 0.5), ("scores", np.nan), ("boxes", 30), ("boxes", np.inf)])
def test_detector_parity_fails_on_wrong_scores_or_boxes(reference_detector, name, change):
    def run_with_error(images, size_wh):
        outputs = reference_detector.run(images, size_wh)
        return outputs | {name: outputs[name] + change}

    samples = reference_detector.create_reference_samples((96, 96))
    assert measure_parity(reference_detector.run, samples, "detector").passes
    assert not measure_parity(run_with_error, samples, "detector").passes


@pytest.mark.parametrize("name", ["scores", "vetoed", "flagged", "masks"])
def test_classifier_parity_fails_if_one_output_is_zeroed(name):
    masks = np.zeros((4, 16, 16))
    masks[:, 7, 2:14] = 0.9  # a pin covers 5% of the mask
    expected = dict(scores=np.full((4, 2), 0.5), vetoed=np.ones(4, bool), flagged=np.ones(4, bool), masks=masks)
    samples = [ReferenceSample(*create_reference_inputs("classifier", (48, 32), 4)[1], expected)]
    assert measure_parity(lambda *_: expected, samples, "classifier").passes
    assert not measure_parity(lambda *_: expected | {name: np.zeros_like(expected[name])}, samples, "classifier").passes


def test_classifier_with_a_wide_view_and_masks_passes_parity_in_each_runtime(tmp_path):
    config = load_config("bolt_recommended")
    config.model.backbone.update(init_cfg=None, arch=dict(depths=(1, 1, 1), channels=(8, 16, 32)))
    for part in ("neck", "head", "mask_head", "context_head"):
        config.model[part].in_channels = 32
    config.model.head.num_classes = config.model.context_head.num_classes = 3
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        model = MODELS.build(config.model)
    model.mask_head.register_forward_hook(lambda _, __, logits: (logits - logits.mean()) / logits.std())  # not all 0
    metadata = ModelMetadata(task="classifier", classes=["a", "b", "c"], crop_view=dict(config.crop_view))
    backend = TorchBackend(ClassifierWrapper(model).eval(), metadata)
    shape_wh = get_default_input_size(metadata, 1)
    assert shape_wh[0] > shape_wh[1]
    write_onnx(backend.wrapper, tmp_path / "model.onnx", shape_wh)
    samples = backend.create_reference_samples(shape_wh)
    assert np.ptp(samples[1].expected["masks"]) > 0.2
    for variant in list_variants(["openvino", "onnxruntime"]):
        assert measure_parity(variant.open_model(tmp_path / "model.onnx", 1, tmp_path), samples, "classifier").passes


def test_reference_inputs_have_the_requested_shape_and_different_crops():
    inputs = create_reference_inputs("classifier", (96, 48), 4)
    assert [images.shape for images, _ in inputs] == [(4, 48, 96, 3)] * 3
    assert len(np.unique(inputs[1][0], axis=0)) == 4
    assert create_reference_inputs("detector", (96, 64), divisor=32)[2][1].tolist() == [96, 33]
