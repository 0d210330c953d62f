"""A tiny classifier learns a drawn dataset that has no lost pin: a bolt needs a pin where its surroundings are red."""

import cv2
import numpy as np
import pytest
import torch
from helpers import TINY_CLASSIFIER, train_test_model

from mmtline.data_tools.crop_files import encode_bolt_crop
from mmtline.data_tools.crops import write_crop_manifest
from mmtline.engine.hooks.calibration_hook import compute_prior_offset
from mmtline.inspection.classifier import Classifier
from mmtline.slicing.crops import BoltCrop, extract_bolt_crop
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.detections import Detections
from mmtline.utils.files import write_bytes

BOX = np.array([152.0, 152, 168, 168])
STATES = {"bolt_plain": (False, False), "bolt_pinned": (True, True), "bolt_pin_lost": (True, False)}


def draw_photo(state, rng):
    needs_pin, has_pin = STATES[state]
    pixels = np.full((320, 320, 3), (40, 40, 200) if needs_pin else (200, 40, 40), np.uint8)
    pixels[124:196, 124:196] = rng.integers(40, 80)
    mask = np.zeros((320, 320), np.uint8)
    if has_pin:
        cv2.line(pixels, (153, 160), (167, 160), (255, 255, 255), 3)
        cv2.line(mask, (153, 160), (167, 160), 1, 7)
    return pixels, mask > 0


@pytest.fixture(scope="module")
def learned_classifier(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("drawn"), np.random.default_rng(0)
    write_crop_manifest(root, {f"photo{index}": f"tower{index % 4}" for index in range(20)})
    for split, count in (("train", 64), ("val", 20)):
        for state in ("bolt_plain", "bolt_pinned"):
            for index in range(count):
                pixels, mask = draw_photo(state, rng)
                crop = extract_bolt_crop(ImagePyramid(pixels), BOX)
                crop = BoltCrop(crop.pixels, 4, crop.surroundings, mask[128:192, 128:192], bool(mask.any()))
                write_bytes(root / split / state / f"photo{index}_0.png", encode_bolt_crop(crop))
    options = TINY_CLASSIFIER | {
        "generate_lost_pins": True,
        "crop_view.wide_size": 32,
        "model.mask_head.in_channels": 32,
        "model.context_head.in_channels": 32,
        "model.neck.in_channels": 32,
        "model.frozen": [],
        "train_dataloader.batch_size": 8,
        "train_cfg.max_epochs": 6,
        "optim_wrapper.optimizer.lr": 3e-3,
    }
    return train_test_model("bolt_recommended", root, root / "work", options)


@pytest.mark.parametrize("runtime", ["torch", "onnxruntime"])
def test_classifier_learns_lost_pins_from_twins_and_context(learned_classifier, runtime):
    classifier, rng = Classifier.load(learned_classifier, "cpu", runtime), np.random.default_rng(1)
    bolt = Detections(BOX[None], np.ones(1), np.zeros(1, int))
    results = {state: classifier.classify_bolts(ImagePyramid(draw_photo(state, rng)[0]), bolt) for state in STATES}
    assert [classifier.metadata.classes[result.states[0]] for result in results.values()] == list(STATES)
    assert results["bolt_pin_lost"].pin_outlines[0] is None
    outline = np.concatenate(results["bolt_pinned"].pin_outlines[0])
    assert (outline.min(0) + outline.max(0)) / 2 == pytest.approx([160, 160], abs=3)
    assert 6 < np.ptp(outline[:, 0]) < 28


def test_training_stores_scores_of_generated_validation_defects(learned_classifier):
    metadata = Classifier.load(learned_classifier, "cpu", "torch").metadata
    assert (len(metadata.evidence.real), len(metadata.evidence.generated)) == (0, 20)
    assert metadata.evidence.tower_count == 4
    assert np.median(metadata.evidence.generated) > 0.5
    assert metadata.uses_surroundings


def test_training_stores_library_and_scores_of_real_validation_defects(classifier, crops):
    loaded = Classifier.load(classifier, "cpu", "torch")
    train_count, val_count = (len(list(crops.glob(f"{split}/bolt_pin_lost/*"))) for split in ("train", "val"))
    assert len(loaded.backend.wrapper.model.post_processor.defect_centres) == train_count
    assert (len(loaded.metadata.evidence.real), loaded.metadata.evidence.generated) == (val_count, [])
    assert classifier.with_name("confusion_val.png").exists()


def test_prior_offset_removes_a_bias_towards_the_rare_class():
    labels = torch.tensor([0] * 90 + [1] * 10)
    logits = torch.eye(2)[labels] + torch.tensor([0, 2.0])
    assert ((logits + compute_prior_offset(logits, labels, np.array([90, 10]))).argmax(1) == labels).all()
