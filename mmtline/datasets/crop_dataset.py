"""The classifier's dataset: bolt crops, and lost pins generated from the pinned ones."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mmengine.logging import print_log
from mmpretrain.datasets import CustomDataset
from mmpretrain.registry import DATASETS

from mmtline.data_tools.crop_files import has_surroundings, read_bolt_crop
from mmtline.data_tools.crops import list_crop_towers, list_crops, read_crop_context
from mmtline.data_tools.pin_removal import add_decoy, create_twin
from mmtline.datasets.pin_masks import load_starter_predictor
from mmtline.slicing.crops import BoltCrop, CropView
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.errors import MmtlineError

# A twin already has one edit, so fewer of them get a decoy too.
_DECOY_PROBABILITY, _TWIN_DECOY_PROBABILITY = 0.5, 0.15
_JPEG_PROBABILITY, _JPEG_QUALITY_RANGE = 0.6, (65, 96)


@DATASETS.register_module()
class CropDataset(CustomDataset):
    """One split of `train|val|test/<class>/` directories. The pipeline starts from the loaded crop, with `ViewCrop`.

    The training split has one further sample for each pinned crop: a twin, labelled as a lost pin and inpainted
    anew each time that it is loaded. Samples of every class then get decoy edits.

    Args:
        data_root: The directory that holds the splits.
        split: train, val or test.
        classes: The model's classes; by default those of `read_metainfo`.
        bolts: Arguments of `BoltNames`.
        crop_view: Arguments of `CropView`.
        generate_lost_pins: Whether to add twins.
        **custom_dataset: `CustomDataset`'s arguments. `ann_file` and `data_prefix` replace the split's directory.
    """

    def __init__(
        self,
        *,
        data_root: str,
        split: str = "train",
        classes: Sequence[str] | None = None,
        bolts: Mapping[str, Any] | None = None,
        crop_view: Mapping[str, Any] | None = None,
        generate_lost_pins: bool = True,
        **custom_dataset: Any,
    ) -> None:
        classes = classes or (custom_dataset.get("metainfo") or {}).get("classes")
        classes = list(classes or self.read_metainfo(data_root, bolts, generate_lost_pins)["classes"])
        names = BoltNames(**bolts or {})
        self.roles = [names.get_role(name) for name in classes]
        self.view, self.context = CropView(**crop_view or {}), read_crop_context(Path(data_root))
        self.generates_lost_pins = generate_lost_pins and "lost" in self.roles and "pinned" in self.roles
        self._has_twins = self.generates_lost_pins and split == "train" and not custom_dataset.get("test_mode")
        custom_dataset.setdefault("data_prefix", "" if custom_dataset.get("ann_file") else split)
        super().__init__(data_root=data_root, classes=classes, **custom_dataset)

    @staticmethod
    def read_metainfo(
        data_root: str, bolts: Mapping[str, Any] | None = None, generate_lost_pins: bool = True
    ) -> dict[str, Any]:
        """Return the config entries that the training split determines."""
        crops, names = list_crops(Path(data_root), "train"), BoltNames(**bolts or {})
        counts = Counter(name for _, name in crops)
        twin_count = sum(count for name, count in counts.items() if names.get_role(name) == "pinned")
        lost_classes = [name for name in sorted(counts) if names.get_role(name) == "lost"]
        lost_class = lost_classes[0] if lost_classes else names.get_default_names().get("lost")
        if generate_lost_pins and twin_count and lost_class:
            counts[lost_class] += twin_count
        classes = sorted(counts)
        if len(classes) < 2:
            raise MmtlineError(
                f"{Path(data_root, 'train')} has only the class {classes}. Label the bolts' states first."
            )
        roles = [names.get_role(name) for name in classes]
        return dict(
            classes=classes,
            class_counts=[counts[name] for name in classes],
            defect_labels=[label for label, role in enumerate(roles) if role == "lost"],
            pin_labels=[label for label, role in enumerate(roles) if role in ("lost", "pinned", "unclear")],
            crop_context=read_crop_context(Path(data_root)),
        )

    def load_data_list(self) -> list[dict[str, Any]]:
        samples = super().load_data_list() if self.ann_file else self._list_class_directories()
        self._pinned_paths = [s["img_path"] for s in samples if self.roles[s["gt_label"]] == "pinned"]
        self._has_twins = self._has_twins and bool(self._pinned_paths)
        if not self._has_twins:
            return samples
        sources, twin_count = self.list_twin_sources(), len(self._pinned_paths)
        print_log(f"Lost pins are generated from {len(sources)} of {twin_count} pinned crops.", "current")
        paths = np.resize(sources, twin_count).tolist() if sources else []
        return samples + [dict(img_path=path, gt_label=self.roles.index("lost"), is_twin=True) for path in paths]

    def _list_class_directories(self) -> list[dict[str, Any]]:
        directory, classes = Path(self.img_prefix), list(self.CLASSES)
        crops = list_crops(directory.parent, directory.name)
        unknown = sorted({name for _, name in crops} - set(classes))
        if unknown:
            raise MmtlineError(
                f"{directory} has the classes {unknown}, but the model's are {classes}. Use the same directory names "
                "in every split, and remove `classes` from a config that was written for other data."
            )
        return [dict(img_path=str(path), gt_label=classes.index(name)) for path, name in crops]

    @functools.cached_property
    def _pins(self) -> dict[str, tuple[np.ndarray, bool]]:
        """Each pinned crop's mask and whether its pin is clear: traced, or else predicted."""
        pins, untraced = {}, []
        for path in self._pinned_paths:
            crop = read_bolt_crop(Path(path), self.context)
            if crop.pin_mask is None:
                untraced.append(path)
            else:
                pins[path] = crop.pin_mask, crop.is_pin_clear
        if untraced:
            crops = load_starter_predictor().add_masks(read_bolt_crop(Path(path), self.context) for path in untraced)
            pins |= {path: (crop.pin_mask, crop.is_pin_clear) for path, crop in zip(untraced, crops, strict=True)}
        return pins

    def list_twin_sources(self) -> list[str]:
        """Return the paths of the pinned crops whose pin is clear."""
        return [path for path, (_, is_clear) in self._pins.items() if is_clear] if self.generates_lost_pins else []

    def list_towers(self) -> list[str]:
        """Return the tower of each sample."""
        paths = (self.get_data_info(index)["img_path"] for index in range(len(self)))
        return list_crop_towers(Path(self.data_root), paths)

    def has_surroundings(self) -> bool:
        """Return whether the wide view of at least half of the crops is known."""
        step = max(len(self) // 200, 1)
        paths = [Path(self.get_data_info(index)["img_path"]) for index in range(0, len(self), step)]
        return 2 * sum(map(has_surroundings, paths)) >= len(paths)

    def load_crop(self, path: str) -> BoltCrop:
        """Read a crop of this split, with its pin mask if that is known."""
        crop = read_bolt_crop(Path(path), self.context)
        if self.generates_lost_pins and path in self._pins:
            return replace(crop, pin_mask=self._pins[path][0])
        return crop

    def prepare_data(self, idx: int) -> Any:
        sample = self.get_data_info(idx)
        crop = self.load_crop(sample["img_path"])
        if self.roles[sample["gt_label"]] == "pinned" and crop.pin_mask is not None and not crop.pin_mask.any():
            crop = replace(crop, pin_mask=None)  # a hidden pin's position is unknown
        if self._has_twins:
            crop = self._retouch(crop, sample, np.random.default_rng(np.random.randint(2**31)))
        if self.roles[sample["gt_label"]] != "pinned":
            crop = replace(crop, pin_mask=np.zeros(crop.pixels.shape[:2], bool))
        return self.pipeline(dict(sample, img=crop.pixels, crop=crop, crop_view=self.view))

    def _retouch(self, crop: BoltCrop, sample: dict[str, Any], rng: np.random.Generator) -> BoltCrop:
        is_twin = sample.get("is_twin", False)
        if is_twin:
            crop = create_twin(crop, rng)
        may_hit_pin = self.roles[sample["gt_label"]] == "pinned" and crop.pin_mask is None
        if not may_hit_pin and rng.random() < (_TWIN_DECOY_PROBABILITY if is_twin else _DECOY_PROBABILITY):
            crop = add_decoy(crop, self._pins[self._pinned_paths[rng.integers(len(self._pinned_paths))]][0], rng)
        if rng.random() < _JPEG_PROBABILITY:  # or the lack of compression artifacts would mark an edit
            quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(*_JPEG_QUALITY_RANGE))]
            jpeg = cv2.imencode(".jpg", crop.pixels, quality)[1]
            crop = replace(crop, pixels=np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR)))
        return crop
