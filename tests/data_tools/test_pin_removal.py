import cv2
import numpy as np
import pytest

from mmtline.data_tools import line_photos
from mmtline.data_tools.coco import read_coco
from mmtline.data_tools.pin_inpainting import inpaint_region
from mmtline.data_tools.pin_removal import PinMask, add_decoy, create_twin, remove_pins
from mmtline.data_tools.pin_traces import find_traced_pins
from mmtline.slicing.crops import BoltCrop, CropView, extract_bolt_crop
from mmtline.slicing.image_pyramid import ImagePyramid

BOX = np.array([180.0, 180, 220, 220])


def create_photo():
    """A grey photo with a white pin that reaches the right edge of `BOX`, and the pin's mask."""
    pixels, mask = np.full((400, 400, 3), 100, np.uint8), np.zeros((400, 400), bool)
    pixels[198:202, 200:220], mask[196:204, 198:222] = 255, True
    return pixels, mask


@pytest.mark.parametrize("seed", range(12))
def test_inpainting_restores_a_gradient_and_changes_only_the_mask(seed):
    expected = np.repeat(np.add.outer(np.arange(60), np.arange(80))[..., None], 3, 2).astype(np.uint8) + 50
    mask = cv2.line(np.zeros((60, 80), np.uint8), (0, 5 * seed), (50, 30), 1, 6) > 0
    pixels = np.where(mask[..., None], 255, expected).astype(np.uint8)
    inpaint_region(pixels, mask, np.random.default_rng(seed))
    assert np.array_equal(pixels[~mask], expected[~mask])
    assert np.abs(pixels[mask].astype(int) - expected[mask]).mean() < 4


def test_remove_pins_shrinks_only_the_edge_that_the_pin_reaches():
    pixels, mask = create_photo()
    padded_mask = PinMask((-10, -20), np.pad(mask, ((20, 5), (10, 5))))  # extends past every edge of the photo
    retouched, (box,) = remove_pins(pixels, BOX[None], [padded_mask], np.random.default_rng(0))
    assert (pixels.max(), retouched.max() < 115) == (255, True)
    assert box[[0, 1, 3]].tolist() == [180, 180, 220]
    assert 210 <= box[2] < 220


@pytest.mark.parametrize("seed", range(5))
def test_twin_shows_no_pin_in_either_view(seed):
    pixels, mask = create_photo()
    crop = extract_bolt_crop(ImagePyramid(pixels), BOX)
    crop = BoltCrop(crop.pixels, crop.context, crop.surroundings, mask[120:280, 120:280])
    view = CropView(96, 1.7, 64, 8)
    original, twin = view.render(crop), view.render(create_twin(crop, np.random.default_rng(seed)))
    assert min(original[:, :96].max(), original[:64, 96:].max()) > 140
    assert max(twin[:, :96].max(), twin[:64, 96:].max()) < 115


def test_decoy_edits_the_bolt_but_never_its_pin():
    rng = np.random.default_rng(0)
    pixels, mask = rng.integers(0, 256, (160, 160, 3), np.uint8), create_photo()[1][120:280, 120:280]
    changes = [(add_decoy(BoltCrop(pixels, 4, pin_mask=mask), mask, rng).pixels != pixels).any(2) for _ in range(30)]
    assert sum(changed.any() for changed in changes) > 25
    assert not (np.any(changes, 0) & mask).any()


@pytest.mark.parametrize(
    ("split", "pinned_count", "clear_count"), [("train", 201, 138), ("val", 33, 24), ("test", 67, 52)]
)
def test_bundled_traces_cover_every_pinned_bolt(split, pinned_count, clear_count):
    photos = read_coco(line_photos.LABELS / f"{split}.json").photos
    pins = [(photo.names[index], pin) for photo in photos for index, pin in find_traced_pins(photo).items()]
    assert [name for name, _ in pins] == ["bolt_pinned"] * pinned_count
    assert sum(pin.is_clear and pin.values.any() for _, pin in pins) == clear_count
