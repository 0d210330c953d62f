"""Building a `ModelMetadata` from a resolved config, and from validation scores."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from mmengine import Config

from mmtline.checkpoints.checkpoint import TASK_SCOPES
from mmtline.checkpoints.serialization import to_builtin_types
from mmtline.datasets.photo_dataset import BasePhotoDataset
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.structures.model_metadata import MIN_SUPPORT, ModelMetadata, Task

_CONFIG_FIELDS = dict(
    detector=("classes", "bolts", "defect_classes", "views", "merge"),
    classifier=("classes", "bolts", "crop_view"),
)


def get_task(cfg: Config) -> Task | None:
    """Return the task that belongs to the config's `default_scope`, or None for any other scope."""
    return next((task for task, scope in TASK_SCOPES.items() if scope == cfg.get("default_scope")), None)


def create_metadata(cfg: Config, task: Task, metainfo: Mapping[str, Any]) -> ModelMetadata:
    """Create the metadata of a model that is neither trained nor calibrated.

    Args:
        cfg: A resolved config.
        task: What the model does.
        metainfo: The result of `read_training_metainfo`. Entries that are not fields of `ModelMetadata` are unused.
    """
    values = {field.name: metainfo[field.name] for field in fields(ModelMetadata) if field.name in metainfo}
    values |= {key: cfg[key] for key in _CONFIG_FIELDS[task] if cfg.get(key) is not None}
    if cfg.model.get("defect_labels") is not None:
        values["defect_labels"] = list(cfg.model.defect_labels)
    return ModelMetadata(task=task, **to_builtin_types(values | dict(classes=list(values["classes"]))))


def apply_detection_scores(metadata: ModelMetadata, scores: Mapping[str, Any], dataset: Any) -> ModelMetadata:
    """Return `metadata` with the report thresholds and the guidance threshold that `PhotoMetric` found.

    Args:
        metadata: A detector's metadata.
        scores: The result of `PhotoValLoop.run`.
        dataset: The validation dataset. A class with fewer than `MIN_SUPPORT` objects in it gets no threshold.
    """
    counts = np.zeros(len(metadata.classes), int)
    for leaf in iter_leaf_datasets(dataset):
        if isinstance(leaf, BasePhotoDataset):
            for photo, labels in zip(leaf.split.photos, leaf.labels, strict=True):
                counts += np.bincount(labels[~photo.crowd], minlength=len(counts))
    thresholds = {
        name: round(scores[f"photo/{name}/threshold"], 3)
        for name, count in zip(metadata.classes, counts, strict=True)
        if count >= MIN_SUPPORT and f"photo/{name}/threshold" in scores
    }
    return replace(metadata, score_thresholds=thresholds, guidance=scores.get("photo/guidance/score"))
