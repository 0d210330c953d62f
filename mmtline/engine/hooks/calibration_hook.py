"""Calibrating a `BoltClassifier` on validation crops."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import default_collate
from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import Runner
from mmpretrain.registry import HOOKS
from torch import Tensor

from mmtline.data_tools.crops import list_crop_towers
from mmtline.data_tools.pin_removal import create_twin
from mmtline.datasets.crop_dataset import CropDataset
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.models.classifiers.bolt_classifier import BoltClassifier
from mmtline.models.classifiers.experience_library import DEFAULT_FLAG_RATE
from mmtline.structures.lost_pin_evidence import LostPinEvidence
from mmtline.structures.model_metadata import MIN_SUPPORT, ModelMetadata
from mmtline.utils.modules import unwrap_model
from mmtline.utils.precision import cpu_bfloat16

_BATCH_SIZE = 64


def compute_prior_offset(logits: Tensor, labels: Tensor, class_counts: np.ndarray) -> Tensor:
    """Return the multiple of the log class prior with the best balanced accuracy plus macro-F1.

    Resampling changes the prior that a model learns. One number is all that a small validation split can estimate.
    """
    log_prior = logits.new_tensor(np.log(class_counts.clip(1) / class_counts.sum()))
    support = labels.bincount(minlength=len(class_counts))
    is_scored = support >= MIN_SUPPORT

    def compute_objective(multiple: float) -> float:
        predicted = (logits + multiple * log_prior).argmax(1)
        correct = labels[predicted == labels].bincount(minlength=len(support))[is_scored]
        predicted_counts = predicted.bincount(minlength=len(support))[is_scored]
        return float((correct / support[is_scored] + 2 * correct / (support[is_scored] + predicted_counts)).sum())

    offset = max(sorted(np.arange(-1.5, 1.51, 0.25).tolist(), key=abs), key=compute_objective) * log_prior
    if is_scored.any():
        # No unscored class gets a more extreme offset than a scored one.
        offset[~is_scored] = offset[~is_scored].clamp(offset[is_scored].min(), offset[is_scored].max())
    return offset


@HOOKS.register_module()
class CalibrationHook(Hook):
    """Sets the logit offset, the thresholds and the experience library, and scores held-out lost pins.

    It runs before each validation and at the end of training. The lost pins are the validation split's own,
    and one twin of each of its clear pins.

    Args:
        adjust_prior: Whether to set the logit offset. The paper has none.
    """

    priority = "LOW"  # after a time limit has moved the last epoch, and before the checkpoint is saved

    def __init__(self, adjust_prior: bool = True) -> None:
        self.adjust_prior = adjust_prior
        self._evidence = LostPinEvidence()
        self._is_training = False
        self._is_calibrated = False

    def before_train(self, runner: Runner) -> None:
        if not runner.cfg.get("val_dataloader"):
            raise ValueError("CalibrationHook needs a val_dataloader.")
        self._is_training = True

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if batch_idx == 0 or self._is_calibrated:
            unwrap_model(runner).reset_calibration()
            self._is_calibrated = False

    def after_train_epoch(self, runner: Runner) -> None:
        if self.is_last_train_epoch(runner):
            self._calibrate(runner)

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if not hasattr(runner.train_loop, "run_epoch") and self.is_last_train_iter(runner):
            self._calibrate(runner)

    def before_val(self, runner: Runner) -> None:
        if self._is_training:
            self._calibrate(runner)

    def update_metadata(self, runner: Runner, metadata: ModelMetadata) -> ModelMetadata:
        self._calibrate(runner)
        dataset = runner.val_dataloader.dataset
        uses_surroundings = isinstance(dataset, CropDataset) and dataset.has_surroundings()
        return replace(metadata, evidence=self._evidence, uses_surroundings=uses_surroundings)

    @torch.no_grad()
    def _calibrate(self, runner: Runner) -> None:
        if self._is_calibrated:
            return
        self._is_calibrated = True
        model = unwrap_model(runner).eval()
        model.reset_calibration()
        for buffer in model.buffers():  # every rank must compute the thresholds that rank 0 saves
            if buffer.numel():
                broadcast(buffer)

        dataset = runner.val_dataloader.dataset
        twins = _create_twin_samples(dataset) if isinstance(dataset, CropDataset) else []
        embeddings, logits = _embed(model, chain(map(dataset.__getitem__, range(len(dataset))), twins))
        labels = np.array([*dataset.get_gt_labels(), *model.defect_labels[:1] * len(twins)])
        label_tensor = torch.as_tensor(labels, device=logits.device)
        train_dataset = _get_unaugmented_train_dataset(runner)
        train_labels = np.asarray(train_dataset.get_gt_labels())
        if self.adjust_prior:
            class_counts = np.bincount(train_labels, minlength=logits.shape[1])
            model.logit_offset.copy_(compute_prior_offset(logits, label_tensor, class_counts))

        scores, is_defect = (logits + model.logit_offset).softmax(1), model.is_defect(label_tensor)
        no_pin_scores, predicted_defect = model.compute_no_pin_scores(scores), model.is_defect(scores.argmax(1))
        real_scores = no_pin_scores[: len(dataset)][is_defect[: len(dataset)]]
        towers = _list_lost_pin_towers(dataset, model.defect_labels) if isinstance(dataset, CropDataset) else []
        self._evidence = LostPinEvidence(real_scores.tolist(), no_pin_scores[len(dataset) :].tolist(), towers)
        runner.logger.info(f"Calibrated on {len(real_scores)} real and {len(twins)} generated lost pins.")

        library = model.post_processor
        flag_rate = DEFAULT_FLAG_RATE if library is None else library.flag_rate
        sound_scores = no_pin_scores[~predicted_defect & ~is_defect]
        if flag_rate and len(sound_scores) and model.defect_labels:
            model.flag_threshold.copy_(sound_scores.quantile(1 - flag_rate))
        defect_indices = np.flatnonzero(np.isin(train_labels, model.defect_labels)).tolist()
        if library is not None and defect_indices:
            library.build(_embed(model, map(train_dataset.__getitem__, defect_indices))[0])
            library.calibrate(embeddings, predicted_defect, is_defect & (is_defect.sum() >= MIN_SUPPORT))


def _create_twin_samples(dataset: CropDataset) -> list[dict]:
    rng = np.random.default_rng(0)
    twins = (create_twin(dataset.load_crop(path), rng) for path in dataset.list_twin_sources())
    return [dataset.pipeline(dict(img=twin.pixels, crop=twin, crop_view=dataset.view)) for twin in twins]


def _list_lost_pin_towers(dataset: CropDataset, defect_labels: list[int]) -> list[str]:
    real_towers = compress(dataset.list_towers(), np.isin(dataset.get_gt_labels(), defect_labels))
    return [*real_towers, *list_crop_towers(Path(dataset.data_root), dataset.list_twin_sources())]


def _get_unaugmented_train_dataset(runner: Runner) -> Any:
    dataset = copy.copy(next(iter(iter_leaf_datasets(runner.train_dataloader.dataset))))
    dataset.pipeline = next(iter(iter_leaf_datasets(runner.val_dataloader.dataset))).pipeline
    return dataset


def _embed(model: BoltClassifier, samples: Iterable[dict]) -> tuple[Tensor, Tensor]:
    """Return the embeddings and the uncalibrated logits of packed samples."""
    embeddings, logits, remaining = [], [], iter(samples)
    with cpu_bfloat16(model):
        while batch := list(islice(remaining, _BATCH_SIZE)):
            inputs = default_collate([sample["inputs"] for sample in batch])
            features = model.extract_crop_features(model.data_preprocessor(dict(inputs=inputs))["inputs"])
            embeddings.append(model.head.pre_logits(features.head_inputs).float())
            logits.append(model.compute_logits(features))
    return torch.cat(embeddings), torch.cat(logits)
