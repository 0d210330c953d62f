"""Generated lost pins for a detector: in its training photos, and as evidence that it finds them."""

from dataclasses import replace
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmtline.data_tools.pin_removal import PinMask, remove_pins
from mmtline.datasets.pin_masks import find_pin_masks, list_pinned_bolts
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.engine.loops import build_detector
from mmtline.structures.annotations import DatasetSplit, PhotoAnnotation
from mmtline.structures.bolt_roles import BOLT, BoltNames
from mmtline.structures.lost_pin_evidence import LostPinEvidence, match_bolts
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.image_io import read_photo

_CANDIDATE_RECALL, _MIN_CANDIDATE_SUPPORT = 0.95, 20


class _PinRemover:
    """A dataset's `augment_photo`. Masks are found once, before loader workers start."""

    def __init__(self, split: DatasetSplit, bolts: BoltNames, probability: float) -> None:
        self.probability = probability
        self.masks = {
            photo.file_name: find_pin_masks(read_photo(split.get_photo_path(photo)), photo, bolts)
            for photo in split.photos
            if list_pinned_bolts(photo, bolts)
        }

    def __call__(
        self, pixels: np.ndarray, photo: PhotoAnnotation, rng: np.random.Generator
    ) -> tuple[np.ndarray, PhotoAnnotation]:
        masks = {i: mask for i, mask in self.masks.get(photo.file_name, {}).items() if rng.random() < self.probability}
        if not masks:
            return pixels, photo
        boxes = photo.boxes.copy()
        pixels, boxes[list(masks)] = remove_pins(pixels, boxes[list(masks)], list(masks.values()), rng)
        return pixels, replace(photo, boxes=boxes)


@HOOKS.register_module()
class LostPinHook(Hook):
    """Trains a detector on bolts whose pins are inpainted, and stores its scores on the validation split's.

    It acts only on a detector that learns all bolts as one class. The config's `generate_lost_pins=False` leaves
    only the real lost pins.

    Args:
        probability: The chance that a clear pin is removed when its photo is loaded.
    """

    def __init__(self, probability: float = 0.4) -> None:
        self.probability = probability

    def before_train(self, runner: Runner) -> None:
        for dataset in iter_leaf_datasets(runner.train_dataloader.dataset):
            if hasattr(dataset, "augment_photo") and dataset.bolts.merge and runner.cfg.get("generate_lost_pins", True):
                dataset.augment_photo = _PinRemover(dataset.split, dataset.bolts, self.probability)

    def update_metadata(self, runner: Runner, metadata: ModelMetadata) -> ModelMetadata:
        dataset: Any = runner.val_dataloader.dataset if runner.val_loop else None
        if metadata.task != "detector" or metadata.bolt_classes != [BOLT] or not hasattr(dataset, "bolts"):
            return metadata
        detector, bolts, rng = build_detector(runner, metadata), metadata.bolt_names, np.random.default_rng(0)
        generates_lost_pins = runner.cfg.get("generate_lost_pins", True)
        real: list[tuple[float, str]] = []
        generated: list[tuple[float, str]] = []
        other_scores: list[float] = []
        for photo in dataset.split.photos:
            roles = np.where(photo.crowd, "", [bolts.get_role(name) or "" for name in photo.names])
            if not ("lost" in roles or (generates_lost_pins and "pinned" in roles)):
                continue
            pixels = read_photo(dataset.split.get_photo_path(photo))
            masks: dict[int, PinMask] = find_pin_masks(pixels, photo, bolts) if generates_lost_pins else {}
            detections = detector(remove_pins(pixels, photo.boxes[list(masks)], list(masks.values()), rng)[0])
            detections = detections[detections.labels == metadata.classes.index(BOLT)]
            scores = (match_bolts(photo.boxes, detections.boxes) * detections.scores).max(1, initial=0)
            is_twin = np.isin(np.arange(len(roles)), list(masks))
            real += [(score, photo.tower) for score in scores[roles == "lost"].tolist()]
            generated += [(score, photo.tower) for score in scores[is_twin].tolist()]
            other_scores += scores[((roles == "pinned") | (roles == "unclear")) & ~is_twin & (scores > 0)].tolist()
        evidence = LostPinEvidence(
            [score for score, _ in real], [score for score, _ in generated], [tower for _, tower in real + generated]
        )
        runner.logger.info(
            f"Scored {len(evidence.real)} real and {len(evidence.generated)} generated lost pins; "
            f"{(evidence.real + evidence.generated).count(0)} were not detected."
        )
        # From the other bolts that need a pin: a threshold fitted to the evidence would make it look too good.
        has_support = len(other_scores) >= _MIN_CANDIDATE_SUPPORT
        threshold = float(np.quantile(other_scores, 1 - _CANDIDATE_RECALL)) if has_support else None
        return replace(metadata, evidence=evidence, candidate_threshold=threshold)
