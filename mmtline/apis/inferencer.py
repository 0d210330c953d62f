"""`mmtline.BoltInferencer`: the models and rules of `mmtline inspect`, for images in a user's own program."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from PIL import Image

from mmtline.apis.inspect import create_policy
from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.photo_quality import find_quality_issues
from mmtline.inspection.pipeline import InspectionPipeline
from mmtline.inspection.prefetching import map_in_threads
from mmtline.structures.detections import Detections
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import MAX_SIDE_PX, DecodedPhoto, convert_image, read_photo_file
from mmtline.visualization.previews import PreviewBox, draw_preview

if TYPE_CHECKING:
    from mmdet.structures import DetDataSample

ImageInput = str | os.PathLike[str] | np.ndarray | Image.Image


@dataclass(frozen=True, kw_only=True)
class BoltDetections(Detections):
    """The N objects that a report would show for one image. Indexing with a mask or a slice selects rows.

    Attributes:
        class_names: (N,) each object's detector class.
        state_names: (N,) each bolt's classifier class, or "".
        statuses: (N,) `suspected`, `review`, `unjudged`, `healthy` or `fitting`.
        quality_issues: Why the image is unusable, if it is. No bolt in such an image is `healthy`.
        size_wh: The upright image's size.
        image: The input as it was given. A path holds no pixels in memory.
    """

    class_names: np.ndarray
    state_names: np.ndarray
    statuses: np.ndarray
    quality_issues: tuple[str, ...]
    size_wh: tuple[int, int]
    image: ImageInput = field(repr=False)

    def __getitem__(self, index: np.ndarray | slice) -> "BoltDetections":
        names = {name: getattr(self, name)[index] for name in ("class_names", "state_names", "statuses")}
        return replace(self, **vars(super().__getitem__(index)), **names)

    def plot(self) -> np.ndarray:
        """Return a BGR copy of the image, with the boxes in their status's colour and a legend."""
        rows = zip(self.boxes, self.statuses, self.state_names, self.class_names, strict=True)
        boxes = [PreviewBox(box, status, state or class_name) for box, status, state, class_name in rows]
        return draw_preview(_decode_image(self.image).pixels, boxes)

    def to_data_sample(self) -> "DetDataSample":
        """Return MMDetection's result type, with the classifier's arrays and `statuses` in `pred_instances` too."""
        import torch
        from mmdet.structures import DetDataSample
        from mmengine.structures import InstanceData

        shape = self.size_wh[::-1]
        path = os.fspath(self.image) if isinstance(self.image, str | os.PathLike) else None
        sample = DetDataSample(metainfo=dict(img_path=path, img_shape=shape, ori_shape=shape, scale_factor=(1.0, 1.0)))
        sample.pred_instances = InstanceData(
            bboxes=torch.tensor(self.boxes, dtype=torch.float32),
            scores=torch.tensor(self.scores, dtype=torch.float32),
            labels=torch.tensor(self.labels),
            states=torch.tensor(self.states),
            state_scores=torch.tensor(self.state_scores, dtype=torch.float32),
            no_pin_scores=torch.tensor(self.no_pin_scores, dtype=torch.float32),
            statuses=self.statuses.tolist(),
        )
        return sample


class BoltInferencer:
    """Finds and classifies bolts in images. One instance can be called from several threads.

    Example: `mmtline.BoltInferencer()("photo.jpg").statuses`

    Args:
        detector: A detector checkpoint. None selects the starter detector and, by default, the starter classifier.
        classifier: A classifier checkpoint.
        **options: `min_score`, `max_miss_rate`, `defects`, `crop_context`, `device`, `runtime` and `exhaustive`, as
            for `mmtline.inspect`.
    """

    def __init__(
        self, detector: str | Path | None = None, classifier: str | Path | None = None, **options: Any
    ) -> None:
        self.pipeline = InspectionPipeline(detector, classifier, InspectionOptions(**options))
        self.policy = create_policy(self.pipeline)

    @overload
    def __call__(self, images: ImageInput) -> BoltDetections: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, images: Sequence[ImageInput]) -> list[BoltDetections]: ...
    def __call__(self, images: ImageInput | Sequence[ImageInput]) -> BoltDetections | list[BoltDetections]:
        """Inspect one image, or each of a list.

        Args:
            images: A path, a Pillow image, a uint8 array that is (H, W, 3) BGR or (H, W) grey, or a list of them.

        Returns:
            One result, or a list in the order of `images`.

        Raises:
            MmtlineError: If a file cannot be read, or an input has another type or shape.
        """
        if isinstance(images, list | tuple):
            return list(map_in_threads(self._inspect_image, images))
        return self._inspect_image(images)

    def _inspect_image(self, image: Any) -> BoltDetections:
        photo = _decode_image(image)
        detections = self.pipeline.predict(photo.pixels)
        issues = find_quality_issues(photo, detections, self.policy.detector)
        decisions = self.policy.decide_image(detections, is_usable=not issues)
        result = BoltDetections(
            **vars(detections) | dict(no_pin_scores=self.policy.discount_no_pin_scores(detections)),
            class_names=np.array(self.policy.detector.classes, object)[detections.labels],
            state_names=np.array([*self.policy.states, ""], object)[detections.states],  # UNCLASSIFIED is -1
            statuses=decisions.statuses,
            quality_issues=issues,
            size_wh=(photo.pixels.shape[1], photo.pixels.shape[0]),
            image=image,
        )
        return result[decisions.is_shown]


def _decode_image(image: object) -> DecodedPhoto:
    if isinstance(image, str | os.PathLike):
        return read_photo_file(Path(image)).decode()
    if isinstance(image, Image.Image):
        image = convert_image(image)
    if not isinstance(image, np.ndarray):
        raise MmtlineError(f"An image must be a path, a NumPy array or a Pillow image, got {type(image).__name__}.")
    pixels = np.dstack([image] * 3) if image.ndim == 2 else image
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,):
        raise MmtlineError(f"An image array must be uint8, (H, W, 3) or (H, W), got {image.dtype} {image.shape}.")
    if pixels.size == 0 or max(pixels.shape) > MAX_SIDE_PX:
        raise MmtlineError(f"An image's height and width must be in [1, {MAX_SIDE_PX}], got {image.shape[:2]}.")
    return DecodedPhoto(np.ascontiguousarray(pixels))
