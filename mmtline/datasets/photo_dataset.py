"""Detection datasets of whole photos, read from COCO files."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import HorizontalBoxes

from mmtline.data_tools.coco import get_split_path, index_coco, load_coco, read_coco
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.views import parse_views
from mmtline.slicing.window_sampling import mask_crowd_regions
from mmtline.structures import box_ops
from mmtline.structures.annotations import DatasetSplit, PhotoAnnotation
from mmtline.structures.bolt_roles import BoltNames, normalize_class_name
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_json
from mmtline.utils.image_io import read_photo

PhotoAugmentation = Callable[[np.ndarray, PhotoAnnotation, np.random.Generator], tuple[np.ndarray, PhotoAnnotation]]
"""Changes a decoded BGR photo and its annotation. The number and order of the boxes must stay the same."""

# The arguments of the stock loading transforms that describe what these datasets do themselves.
_LOADING_DEFAULTS = dict(backend_args=None, to_float32=False, with_bbox=True, with_label=True, with_mask=False)


class BasePhotoDataset(BaseDetDataset):
    """One validated COCO file. Classes are matched by name, and photos without boxes are kept.

    Args:
        data_root: The base of relative paths. By default it contains `images/` and one `{split}.json` per split.
        split: The stem of the annotation file, unless `ann_file` is given.
        ann_file: A COCO file.
        data_prefix: `dict(img=DIRECTORY)`, the base of the file names; by default `images/` next to the COCO file.
        classes: The model's classes. The default is `metainfo["classes"]`, else the classes of the training data.
        metainfo: As in MMDetection.
        bolts: Arguments of `BoltNames`.
        views: Arguments of each `View`.
        pipeline: MMDetection transforms. The dataset decodes photos itself, so `LoadImageFromFile` is optional.
        filter_cfg: `filter_empty_gt` and `min_size`, as in `CocoDataset`.
        **kwargs: Further arguments of `BaseDetDataset`, such as `indices` and `lazy_init`.

    Attributes:
        split: The photos and their annotations.
        labels: The class index of each box, for each photo of `split`.
    """

    builtin_transforms: tuple[str, ...] = ("LoadImageFromFile",)
    split: DatasetSplit
    labels: list[np.ndarray]
    data_list: list[dict[str, Any]]

    def __init__(
        self,
        *,
        data_root: str = "",
        split: str = "train",
        ann_file: str = "",
        data_prefix: Mapping[str, str] | None = None,
        classes: Sequence[str] | None = None,
        metainfo: Mapping[str, Any] | None = None,
        bolts: Mapping[str, Any] | None = None,
        views: Sequence[Mapping[str, Any]] = ({"fit": (1999, 1200)},),
        pipeline: Sequence[Any] = (),
        filter_cfg: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.views = parse_views(views)
        self.bolts = BoltNames(**bolts or {})
        self._split_name = split
        if data_prefix and data_prefix.keys() != {"img"}:
            raise MmtlineError(f"data_prefix must be dict(img=DIRECTORY), got {dict(data_prefix)}.")
        if filter_cfg and filter_cfg.keys() - {"filter_empty_gt", "min_size"}:
            raise MmtlineError(f"filter_cfg takes filter_empty_gt and min_size, got {dict(filter_cfg)}.")
        metainfo = self._load_metainfo(metainfo)
        classes = classes or metainfo.get("classes") or self.read_metainfo(data_root, ann_file, bolts)["classes"]
        super().__init__(
            data_root=data_root,
            ann_file=ann_file,
            data_prefix=dict(data_prefix or {}),
            metainfo=dict(metainfo, classes=tuple(classes)),
            pipeline=[transform for transform in pipeline if not self._is_builtin_transform(transform)],
            filter_cfg=filter_cfg,
            **kwargs | dict(serialize_data=False),  # workers read `split`, so serializing would save no memory
        )

    @staticmethod
    def read_metainfo(
        data_root: str = "",
        ann_file: str = "",
        bolts: Mapping[str, Any] | None = None,
        classes: Sequence[str] | None = None,
        split: str = "train",
    ) -> dict[str, Any]:
        """Read the fields of `ModelMetadata` that the training data determines. No photo is opened.

        Returns:
            `classes`, `bolt_classes`, `class_counts`, `photo_long_sides` and `bolt_long_sides`.
        """
        coco = read_coco(_get_annotation_path(data_root, ann_file, split))
        bolt_names = BoltNames(**bolts or {})
        if all(photo.crowd.all() for photo in coco.photos):
            raise MmtlineError(f"{coco.path} has no boxes to train on. Label some photos first.")
        classes = list(classes or coco.get_detector_classes(bolt_names))
        bolt_classes = [name for name in classes if bolt_names.is_bolt(name, coco.categories.get(name, ""))]
        is_object = ~np.concatenate([photo.crowd for photo in coco.photos])
        labels = np.concatenate(coco.get_labels(classes, bolt_names))[is_object]
        long_sides = box_ops.compute_long_sides(np.concatenate([photo.boxes for photo in coco.photos]))[is_object]
        bolt_sides = long_sides[np.isin(labels, [classes.index(name) for name in bolt_classes])]
        return dict(
            classes=classes,
            bolt_classes=bolt_classes,
            class_counts=np.bincount(labels, minlength=len(classes)).tolist(),
            photo_long_sides=np.percentile([max(photo.size_wh) for photo in coco.photos], [0, 50, 100]).tolist(),
            bolt_long_sides=np.percentile(bolt_sides, [5, 50, 95]).round(1).tolist() if len(bolt_sides) else [],
        )

    def full_init(self) -> None:
        if self._fully_initialized:
            return
        super().full_init()
        if not self.data_list:
            raise MmtlineError(f"filter_cfg and indices leave no photo of {self.split.path}. Remove them.")
        selected_indices = [data_info["photo_index"] for data_info in self.data_list]
        self.split = replace(self.split, photos=[self.split.photos[index] for index in selected_indices])
        self.labels = [self.labels[index] for index in selected_indices]
        self.data_list = [dict(data_info, photo_index=index) for index, data_info in enumerate(self.data_list)]

    def load_data_list(self) -> list[dict[str, Any]]:
        # `BaseDataset` has already joined `ann_file` and `data_prefix` to `data_root`.
        path = _get_annotation_path("" if self.ann_file else self.data_root, self.ann_file, self._split_name)
        self.split = load_coco(path, Path(self.data_prefix["img"]) if self.data_prefix else None)
        self.labels = self.split.get_labels(self.metainfo["classes"], self.bolts)
        image_ids = [image["id"] for image, _ in index_coco(read_json(path)).images]
        return [
            dict(
                photo_index=index,
                img_id=image_ids[index],
                img_path=str(self.split.get_photo_path(photo)),
                width=photo.size_wh[0],
                height=photo.size_wh[1],
                instances=[
                    dict(bbox=box.tolist(), bbox_label=int(label), ignore_flag=int(is_crowd))
                    for box, label, is_crowd in zip(photo.boxes, self.labels[index], photo.crowd, strict=True)
                ],
            )
            for index, photo in enumerate(self.split.photos)
        ]

    def filter_data(self) -> list[dict[str, Any]]:
        if self.test_mode or not self.filter_cfg:
            return self.data_list
        return [
            data_info
            for data_info in self.data_list
            if min(data_info["width"], data_info["height"]) >= self.filter_cfg.get("min_size", 0)
            and (data_info["instances"] or not self.filter_cfg.get("filter_empty_gt"))
        ]

    def _is_builtin_transform(self, transform: Any) -> bool:
        if not isinstance(transform, Mapping) or str(transform["type"]).split(".")[-1] not in self.builtin_transforms:
            return False
        for key, value in transform.items():
            if key not in ("type", "_scope_") and (key, value) not in _LOADING_DEFAULTS.items():
                raise MmtlineError(
                    f"{type(self).__name__} loads photos and boxes itself, and does not support "
                    f"{transform['type']}({key}={value!r}). Remove that argument."
                )
        return True


@DATASETS.register_module()
class PhotoDataset(BasePhotoDataset):
    """Training samples of whole photos, resized to the config's single `fit` view as at inference.

    `iscrowd` regions are masked. `LoadAnnotations` is optional. See `BasePhotoDataset` for the arguments.

    Attributes:
        augment_photo: If set, it is applied to each decoded photo, and labels follow the names that it returns.
    """

    builtin_transforms = ("LoadImageFromFile", "LoadAnnotations")
    augment_photo: PhotoAugmentation | None = None

    def prepare_data(self, idx: int) -> Any:
        if len(self.views) > 1 or self.views[0].fit is None:
            raise MmtlineError("PhotoDataset needs `views` to be a single `fit` view. For windows, use WindowDataset.")
        photo_index = self.data_list[idx]["photo_index"]
        pyramid, photo, labels = self._load_training_photo(photo_index, create_worker_rng())
        (window,) = self.views[0].get_windows(photo.size_wh)
        boxes = window.from_photo(photo.boxes[~photo.crowd])
        return self._run_pipeline(photo_index, pyramid.extract_window(window), boxes, labels[~photo.crowd])

    def _load_training_photo(
        self, photo_index: int, rng: np.random.Generator
    ) -> tuple[ImagePyramid, PhotoAnnotation, np.ndarray]:
        """Return the decoded, augmented and masked photo, with its annotation and labels after augmentation."""
        photo = self.split.photos[photo_index]
        labels = self.labels[photo_index]
        pixels = read_photo(self.split.get_photo_path(photo))
        if self.augment_photo is not None:
            pixels, photo = self.augment_photo(pixels, photo, rng)
            categories = dict.fromkeys(photo.names, "") | self.split.categories
            augmented_split = replace(self.split, photos=[photo], categories=categories)
            (labels,) = augmented_split.get_labels(self._metainfo["classes"], self.bolts)
        mask_crowd_regions(pixels, photo, labels)
        return ImagePyramid(pixels), photo, labels

    def _run_pipeline(self, photo_index: int, image: np.ndarray, boxes: np.ndarray, labels: np.ndarray) -> Any:
        return self.pipeline(
            dict(
                img=image,
                img_id=photo_index,
                img_path=str(self.split.get_photo_path(self.split.photos[photo_index])),
                img_shape=image.shape[:2],
                ori_shape=image.shape[:2],
                scale_factor=(1.0, 1.0),
                gt_bboxes=HorizontalBoxes(boxes.astype(np.float32)),
                gt_bboxes_labels=labels,
                gt_ignore_flags=np.zeros(len(labels), bool),
            )
        )


@DATASETS.register_module()
class PhotoTestDataset(BasePhotoDataset):
    """Unmodified photos with all their annotations, for `PhotoValLoop` and `PhotoTestLoop`.

    Those loops slice the entry `pixels` of each item, which is the photo at full resolution. The pipeline's `inputs`
    are for stock tools only.

    Args:
        defect_classes: Classes that guided zoom must keep as reliably as bolts that may need a pin.
        pipeline: MMDetection test transforms, which must not change the annotations.
        **kwargs: Arguments of `BasePhotoDataset`.
    """

    def __init__(self, *, defect_classes: Sequence[str] = (), pipeline: Sequence[Any] = (), **kwargs: Any) -> None:
        self._defect_classes = set(map(normalize_class_name, defect_classes))
        default_pipeline = [dict(type="mmdet.LoadAnnotations"), dict(type="mmdet.PackDetInputs")]
        kwargs.setdefault("test_mode", True)
        super().__init__(pipeline=pipeline or default_pipeline, **kwargs)

    def prepare_data(self, idx: int) -> dict[str, Any]:
        data_info = self.get_data_info(idx)
        photo = self.split.photos[data_info["photo_index"]]
        pixels = read_photo(self.split.get_photo_path(photo))
        shape = pixels.shape[:2]
        item = self.pipeline(dict(data_info, img=pixels, img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0)))
        if isinstance(item.get("data_samples"), DetDataSample):
            item["data_samples"].set_metainfo(dict(instances=data_info["instances"]))  # CocoMetric's ground truth
        is_critical = np.array([self._is_critical(name) for name in photo.names], bool)
        return dict(item, pixels=pixels, is_critical=is_critical[~photo.crowd])

    def _is_critical(self, name: str) -> bool:
        """Return whether the class is a defect, or a bolt that may need a pin."""
        is_bolt = self.bolts.is_bolt(name, self.split.categories[name])
        may_need_pin = is_bolt and self.bolts.get_role(name) not in ("plain", "unclear")
        return may_need_pin or normalize_class_name(name) in self._defect_classes


def create_worker_rng() -> np.random.Generator:
    """Return a generator seeded from NumPy's global one, which mmengine seeds in each process and worker."""
    return np.random.default_rng(np.random.randint(2**31))


def _get_annotation_path(data_root: str | None, ann_file: str, split: str) -> Path:
    root = Path(data_root or "")
    return root / ann_file if ann_file else get_split_path(root, split)
