import numpy as np

from mmtline.data_tools.pin_traces import find_traced_pins
from mmtline.datasets import pin_masks
from mmtline.slicing.crops import BoltCrop, CropView
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.structures.bolt_roles import BoltNames


def test_predicted_mask_lands_on_the_pin_in_photo_coordinates(monkeypatch):
    predictor = object.__new__(pin_masks.PinMaskPredictor)
    predictor._view = view = CropView(96, 1.7)

    def segment_white_pixels(crops, pose=None):
        masks = np.stack([view.render(crop, pose)[..., 0] > 130 for crop in crops]).astype(np.float32)
        return masks.max((1, 2)), masks

    monkeypatch.setattr(predictor, "_predict", segment_white_pixels)
    monkeypatch.setattr(pin_masks, "load_starter_predictor", lambda: predictor)
    pixels = np.full((600, 800, 3), 100, np.uint8)
    pixels[210:222, 330:390] = 255
    boxes = np.array([[300.0, 200, 400, 280], [600, 400, 640, 440]])  # the first is reduced in its crop
    photo = PhotoAnnotation("a.jpg", (800, 600), boxes, ["bolt_pinned"] * 2, np.zeros(2, bool))
    assert not find_traced_pins(photo)

    ((index, mask),) = pin_masks.find_pin_masks(pixels, photo, BoltNames()).items()
    points = np.argwhere(mask.values)[:, ::-1] + mask.origin_xy
    assert index == 0
    np.testing.assert_allclose([*points.min(0), *points.max(0)], [330, 210, 389, 221], atol=3)


def test_starter_classifier_finds_no_clear_pin_on_a_blank_crop():
    (crop,) = pin_masks.load_starter_predictor().add_masks([BoltCrop(np.full((160, 160, 3), 100, np.uint8), 4)])
    assert (crop.pin_mask.shape, crop.is_pin_clear) == ((160, 160), False)
