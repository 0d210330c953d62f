"""A trained `BoltClassifier` as a function from detected bolts to their states."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mmtline.deploy.backends.base import Backend, Outputs
from mmtline.deploy.loading import load_backend
from mmtline.slicing.crops import BoltCrop, CropView, extract_bolt_crop
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections

_CROPS_PER_CALL = 512
_OUTLINE_GRID_PX = 96


class Classifier:
    """Example: `Classifier.load("model.pth").classify_bolts(ImagePyramid(pixels), bolts)`.

    Args:
        backend: The network.
        crop_context: A crop's side in bolt lengths, for a checkpoint that does not store it.
    """

    def __init__(self, backend: Backend, crop_context: float | None = None) -> None:
        self.backend, self.metadata = backend, backend.metadata
        self.view = CropView(**self.metadata.crop_view)
        self.crop_context = self.metadata.crop_context or crop_context
        self._uses_surroundings = self.metadata.uses_surroundings and self.view.wide_size > 0
        roles = [self.metadata.bolt_names.get_role(name) for name in self.metadata.classes]
        # Without a defect class, the probability that no pin is visible is the best available ranking.
        self._no_pin_labels = self.metadata.defect_labels or [i for i, role in enumerate(roles) if role == "unclear"]

    @classmethod
    def load(
        cls, path: str | Path, device: str | None = None, runtime: str | None = None, crop_context: float | None = None
    ) -> "Classifier":
        """Load a checkpoint into the fastest backend, or into the given `device` and `runtime`."""
        return cls(load_backend(Path(path), "classifier", device, runtime), crop_context)

    def classify_bolts(self, pyramid: ImagePyramid, bolts: Detections) -> Detections:
        """Return `bolts` with the classifier's arrays filled in. `crop_context` must be known."""
        assert self.crop_context is not None
        if not len(bolts):
            return bolts
        crops = (extract_bolt_crop(pyramid, box, self.crop_context, self._uses_surroundings) for box in bolts.boxes)
        outputs = list(self.predict(crops))
        scores = np.array([row["scores"] for row in outputs], float)
        outlines = np.full(len(bolts), None, object)
        for index, row in enumerate(outputs):
            if "masks" in row and row["masks"].max() > 0.5:
                outlines[index] = self._trace_outline(row["masks"], bolts.boxes[index]) or None
        return replace(
            bolts,
            states=scores.argmax(1),
            state_scores=scores.max(1),
            no_pin_scores=scores[:, self._no_pin_labels].sum(1),
            vetoed=np.array([row["vetoed"] for row in outputs], bool),
            flagged=np.array([row["flagged"] for row in outputs], bool),
            pin_outlines=outlines,
        )

    def predict(self, crops: Iterable[BoltCrop]) -> Iterator[Outputs]:
        """Yield the network's outputs for each crop, which is rendered as the training crops were."""
        images = (self._render(crop) for crop in crops)
        while batch := list(islice(images, _CROPS_PER_CALL)):
            yield from self.backend(batch)

    def _render(self, crop: BoltCrop) -> np.ndarray:
        surroundings = crop.surroundings if self._uses_surroundings else None
        return self.view.render(BoltCrop(crop.pixels, self.metadata.crop_context, surroundings))

    def _trace_outline(self, probabilities: np.ndarray, box: np.ndarray) -> list[list[list[float]]]:
        """Return the polygons around a close-up's pin mask, in photo pixels."""
        assert self.crop_context is not None
        span = self.view.get_span(self.crop_context) if self.metadata.crop_context else self.crop_context
        mask = cv2.resize(probabilities.astype(np.float32), (_OUTLINE_GRID_PX, _OUTLINE_GRID_PX)) > 0.5
        contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        polygons = [(cv2.approxPolyDP(contour, 1, True)[:, 0] + 0.5) / _OUTLINE_GRID_PX - 0.5 for contour in contours]
        side, center = span * box_ops.compute_long_sides(box), box_ops.compute_centers(box)
        return [(polygon * side + center).round(1).tolist() for polygon in polygons if len(polygon) >= 3]
