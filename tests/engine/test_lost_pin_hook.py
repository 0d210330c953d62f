"""The hook on a drawn photo with the benchmark's traced pins, and a scripted detector."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mmtline.data_tools import line_photos
from mmtline.data_tools.coco import read_coco
from mmtline.data_tools.pin_traces import find_traced_pins
from mmtline.engine.hooks import lost_pin_hook
from mmtline.structures.bolt_roles import BoltNames
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata


@pytest.fixture
def setup(monkeypatch):
    """One labelled photo, drawn grey with white pins, and a runner that has it as both splits."""
    split = read_coco(line_photos.LABELS / "val.json")
    photo = max(split.photos, key=lambda photo: photo.names.count("bolt_pinned"))
    pins = {index: pin for index, pin in find_traced_pins(photo).items() if pin.is_clear}
    pixels = np.full((*photo.size_wh[::-1], 3), 100, np.uint8)
    for pin in pins.values():
        rows, columns = np.nonzero(pin.values)
        pixels[rows + pin.origin_xy[1], columns + pin.origin_xy[0]] = 255
    monkeypatch.setattr(lost_pin_hook, "read_photo", lambda path: pixels)
    dataset = SimpleNamespace(split=replace(split, photos=[photo]), bolts=BoltNames(), augment_photo=None)
    loader, logger = SimpleNamespace(dataset=dataset), SimpleNamespace(info=lambda message: None)
    runner = SimpleNamespace(train_dataloader=loader, val_dataloader=loader, val_loop=True, cfg={}, logger=logger)
    return SimpleNamespace(runner=runner, dataset=dataset, photo=photo, pins=pins, pixels=pixels)


def test_training_photos_lose_their_clear_pins_and_keep_their_other_boxes(setup):
    lost_pin_hook.LostPinHook(probability=1).before_train(setup.runner)
    pixels, photo = setup.dataset.augment_photo(setup.pixels, setup.photo, np.random.default_rng(0))
    assert (setup.pixels.max(), pixels.max() < 130) == (255, True)
    changed_indices = np.flatnonzero((photo.boxes != setup.photo.boxes).any(1)).tolist()
    assert changed_indices
    assert set(changed_indices) <= set(setup.pins)


def test_evidence_has_each_twins_score_and_the_threshold_comes_from_other_bolts(setup, monkeypatch):
    photo, twin_indices, seen_maxima = setup.photo, list(setup.pins), []
    photo.names[:] = [name if index in setup.pins else "bolt_unclear" for index, name in enumerate(photo.names)]
    real_index = photo.names.index("bolt_unclear")
    photo.names[real_index] = "bolt_pin_lost"
    scores = np.full(len(photo.names), 0.08)
    scores[twin_indices], scores[real_index] = 0.7, 0.4

    def detect(pixels):
        seen_maxima.append(pixels.max())
        return Detections(photo.boxes, scores, np.zeros(len(scores), int))[np.arange(len(scores)) != twin_indices[0]]

    monkeypatch.setattr(lost_pin_hook, "build_detector", lambda runner, metadata: detect)
    metadata = ModelMetadata(task="detector", classes=["bolt"], bolt_classes=["bolt"])
    metadata = lost_pin_hook.LostPinHook().update_metadata(setup.runner, metadata)
    assert seen_maxima[0] < 130
    assert metadata.evidence.real == [0.4]
    assert metadata.evidence.towers == [photo.group] * (1 + len(twin_indices))
    assert metadata.evidence.generated == [0] + [0.7] * (len(twin_indices) - 1)
    assert metadata.get_candidate_threshold("bolt") == pytest.approx(0.08)
