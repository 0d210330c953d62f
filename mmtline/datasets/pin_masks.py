"""Pin masks for bolts that nobody traced, from the starter classifier's mask head."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import cv2
import numpy as np
import torch

from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.data_tools.pin_removal import PinMask, create_twin
from mmtline.data_tools.pin_traces import find_traced_pins
from mmtline.models.classifiers.wrapper import ClassifierWrapper
from mmtline.models.registration import register_models
from mmtline.slicing.crops import BoltCrop, CropView, extract_bolt_crop
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.starter import get_starter_checkpoint

_BATCH_SIZE = 32
_MASK_THRESHOLD = 0.3  # below 0.5, since a remnant of the pin is worse than a wider edit
_MAX_TWIN_PINNED_SCORE = 0.5
# One mask shows the feature map's grid. The mean over rotated views does not.
_POSES = [cv2.getRotationMatrix2D((0, 0), angle, 1) for angle in (0, 112.5, 225, 337.5)]


class PinMaskPredictor:
    """Segments pins with a classifier checkpoint that has a mask head."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        metadata = checkpoint.metadata
        register_models()
        with torch.random.fork_rng(devices=[]):  # building a model must not shift a run's random numbers
            model: Any = checkpoint.build_model("classifier", "cpu")
        self._wrapper = ClassifierWrapper(model)
        self._view = CropView(**metadata.crop_view)
        self._is_pinned = np.array([metadata.bolt_names.get_role(name) == "pinned" for name in metadata.classes])

    def add_masks(self, crops: Iterable[BoltCrop]) -> Iterator[BoltCrop]:
        """Yield pinned `crops` with their masks. A pin is clear if it was seen, and is not seen once inpainted."""
        remaining, rng = iter(crops), np.random.default_rng(0)
        while batch := list(islice(remaining, _BATCH_SIZE)):
            masks_by_pose = [self._predict(batch, pose)[1] for pose in _POSES]
            masked = []
            for crop, *masks in zip(batch, *masks_by_pose, strict=True):
                restored = [self._view.restore_mask(mask, crop, pose) for mask, pose in zip(masks, _POSES, strict=True)]
                masked.append(replace(crop, pin_mask=np.mean(restored, 0) > _MASK_THRESHOLD))
            twin_pinned_scores, _ = self._predict([create_twin(crop, rng) for crop in masked])
            for crop, score in zip(masked, twin_pinned_scores, strict=True):
                yield replace(
                    crop, is_pin_clear=bool(np.count_nonzero(crop.pin_mask) and score < _MAX_TWIN_PINNED_SCORE)
                )

    @torch.no_grad()
    def _predict(self, crops: Sequence[BoltCrop], pose: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        images = torch.from_numpy(np.stack([self._view.render(crop, pose) for crop in crops]))
        scores, _, _, masks = self._wrapper(images, None)
        return scores.numpy()[:, self._is_pinned].sum(1), masks.numpy()


@functools.cache
def load_starter_predictor() -> PinMaskPredictor:
    return PinMaskPredictor(Checkpoint.read(get_starter_checkpoint("classifier")))


def list_pinned_bolts(photo: PhotoAnnotation, bolts: BoltNames) -> list[int]:
    """Return the annotation indices of a photo's pinned bolts."""
    return [i for i, name in enumerate(photo.names) if bolts.get_role(name) == "pinned" and not photo.crowd[i]]


def find_pin_masks(pixels: np.ndarray, photo: PhotoAnnotation, bolts: BoltNames) -> dict[int, PinMask]:
    """Return the mask of each clear pin of a photo, by annotation index: its trace, or else a predicted mask."""
    indices, traced = list_pinned_bolts(photo, bolts), find_traced_pins(photo)
    masks = {index: traced[index] for index in indices if index in traced}
    untraced = [index for index in indices if index not in traced]
    if untraced:
        pyramid = ImagePyramid(pixels)
        crops = load_starter_predictor().add_masks(extract_bolt_crop(pyramid, photo.boxes[i]) for i in untraced)
        masks |= {index: _to_photo_mask(crop, photo.boxes[index]) for index, crop in zip(untraced, crops, strict=True)}
    return {index: mask for index, mask in masks.items() if mask.is_clear}


def _to_photo_mask(crop: BoltCrop, box: np.ndarray) -> PinMask:
    assert crop.pin_mask is not None and crop.context is not None
    left, top, side = box_ops.compute_pixel_square(box, crop.context)
    return PinMask((left, top), cv2.resize(crop.pin_mask.astype(np.float32), (side, side)) > 0.5, crop.is_pin_clear)
