import numpy as np
import pytest
from mmdet.datasets.transforms import Resize
from mmpretrain.datasets.transforms import EfficientNetCenterCrop

from mmtline.checkpoints.stock_pipelines import derive_crop_view, derive_views
from mmtline.slicing.crops import BoltCrop, CropView
from mmtline.slicing.views import parse_views
from mmtline.utils.errors import MmtlineError


@pytest.mark.parametrize("seed", range(10))
def test_views_scale_photos_and_slices_as_the_stock_resize_does(seed):
    rng = np.random.default_rng(seed)
    width, height, slice_size, *scale = rng.integers(200, 1400, 5).tolist()
    keep_ratio = bool(seed % 2)
    resize = dict(scale=tuple(scale) if keep_ratio else (scale[0], scale[0]), keep_ratio=keep_ratio)
    overview, windows = parse_views(derive_views(resize, slice_size))
    for view, shape in ((overview, (height, width)), (windows, (slice_size, slice_size))):
        expected = Resize(**resize)(dict(img=np.zeros((*shape, 3), np.uint8)))
        assert view.get_size((width, height)) == pytest.approx(expected["img"].shape[1::-1], abs=1)
        assert view.get_scale((width, height)) == pytest.approx(expected["scale_factor"], rel=0.02)


def test_crop_view_renders_as_efficientnet_center_crop_does():
    pixels = np.random.default_rng(0).integers(0, 256, (96, 96, 3), np.uint8)
    view = CropView(**derive_crop_view([dict(type="EfficientNetCenterCrop", crop_size=64)], 1.5))
    assert np.array_equal(view.render(BoltCrop(pixels, 1.5)), EfficientNetCenterCrop(64)(dict(img=pixels))["img"])


@pytest.mark.parametrize(
    ("resize", "slice_size", "message"),
    [
        (None, None, "no Resize"),
        (dict(scale=(512, 256)), 640, "512 x 256"),
        (dict(scale=512), 0, "at least 32, got 0"),
        (dict(scale_factor=2.0), None, "must have a `scale`"),
    ],
)
def test_underivable_views_are_refused(resize, slice_size, message):
    with pytest.raises(MmtlineError, match=message):
        derive_views(resize, slice_size)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ([dict(type="Resize", scale=64), dict(type="mmpretrain.Equalize")], "cannot reproduce .* Equalize"),
        ([dict(type="CenterCrop", crop_size=32), dict(type="Resize", scale=64)], "then optionally a CenterCrop"),
        ([dict(type="Resize", scale=(64, 32))], "square"),
    ],
)
def test_classifier_pipeline_that_inspection_cannot_reproduce_is_refused(pipeline, message):
    with pytest.raises(MmtlineError, match=message):
        derive_crop_view(pipeline, None)
