"""Both models as one function from a photo's pixels to its classified detections."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmtline import __version__
from mmtline.deploy.loading import prepare_backends
from mmtline.inspection.classifier import Classifier
from mmtline.inspection.detector import Detector
from mmtline.inspection.options import InspectionOptions
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import Task
from mmtline.utils.errors import MmtlineError
from mmtline.utils.starter import get_starter_checkpoint


class InspectionPipeline:
    """Detects objects and classifies the bolts among them. Its methods are thread-safe.

    Args:
        detector: A detector checkpoint. None selects the starter detector and, by default, the starter classifier.
        classifier: A classifier checkpoint.
        options: The settings.
    """

    def __init__(
        self,
        detector: str | Path | None = None,
        classifier: str | Path | None = None,
        options: InspectionOptions | None = None,
    ) -> None:
        self.options = options = options or InspectionOptions()
        self._paths = _resolve_checkpoints(detector, classifier)
        prepare_backends(self._paths, options.device, options.runtime)
        self.detector = Detector.load(self._paths["detector"], options.device, options.runtime, options.exhaustive)
        self.classifier = self._load_classifier() if "classifier" in self._paths else None
        metadata = self.detector.metadata
        self._is_bolt_class = np.array([name in metadata.bolt_classes for name in metadata.classes], bool)
        self._candidate_thresholds = np.array(
            [metadata.get_candidate_threshold(name, options.min_score) for name in metadata.classes]
        )

    def predict(self, pixels: np.ndarray | ImagePyramid) -> Detections:
        """Return every detection in an upright BGR photo, best first, with the candidate bolts classified."""
        pyramid = pixels if isinstance(pixels, ImagePyramid) else ImagePyramid(pixels)
        detections = self.detector(pyramid)
        # Rounding first makes a stored detection classify exactly as a new one does.
        detections = replace(detections, boxes=detections.boxes.round(1), scores=detections.scores.round(4))
        return self.classify_candidates(pyramid, detections)

    def classify_candidates(self, pyramid: ImagePyramid, detections: Detections) -> Detections:
        """Return `detections` with the rows of `find_unclassified_candidates` classified."""
        mask = self.find_unclassified_candidates(detections)
        if self.classifier is None or not mask.any():
            return detections
        return detections.replace_rows(mask, self.classifier.classify_bolts(pyramid, detections[mask]))

    def find_candidates(self, detections: Detections) -> np.ndarray:
        """Return the (N,) mask of detections whose score reaches their class's candidate threshold."""
        return detections.scores >= self._candidate_thresholds[detections.labels]

    def find_unclassified_candidates(self, detections: Detections) -> np.ndarray:
        """Return the (N,) mask of candidate bolts that still need the classifier, if there is one."""
        is_pending = ~detections.is_classified & (self.classifier is not None)
        return is_pending & self._is_bolt_class[detections.labels] & self.find_candidates(detections)

    def compute_key(self) -> str:
        """Return a hash of everything besides the photo that a detection or a classification depends on."""
        backends = [(model.backend.sha256, model.backend.backend_id) for model in self._get_models().values()]
        crop_context = self.classifier.crop_context if self.classifier else None
        settings = [__version__, backends, self.detector.guidance, crop_context]
        return hashlib.sha256(json.dumps(settings).encode()).hexdigest()

    def get_model_names(self) -> list[str]:
        """Return each checkpoint's directory, name and short hash."""
        return [
            f"{self._paths[task].parent.name}/{self._paths[task].name} ({model.backend.sha256[:8]})"
            for task, model in self._get_models().items()
        ]

    def describe_execution(self) -> list[str]:
        """Return a line for each model with its device, runtime and precision, and one on guided zoom."""
        lines = [
            f"{task.capitalize()}: {name} on {model.backend.execution}"
            for (task, model), name in zip(self._get_models().items(), self.get_model_names(), strict=True)
        ]
        if self.detector.guidance is not None:
            return [*lines, "Guided zoom: on"]
        cause = "exhaustive search" if self.options.exhaustive else "not calibrated for this detector"
        return [*lines, f"Guided zoom: off ({cause})"]

    def _get_models(self) -> dict[Task, Detector | Classifier]:
        if self.classifier is None:
            return {"detector": self.detector}
        return {"detector": self.detector, "classifier": self.classifier}

    def _load_classifier(self) -> Classifier:
        path, options = self._paths["classifier"], self.options
        if not self.detector.metadata.bolt_classes:
            raise MmtlineError(
                f"None of {self._paths['detector']}'s classes {self.detector.metadata.classes} is a bolt, so the "
                "classifier has no input. Name the bolt classes in the config's `bolts` and train again, or omit the "
                "classifier."
            )
        classifier = Classifier.load(path, options.device, options.runtime, options.crop_context)
        if classifier.crop_context is None:
            raise MmtlineError(
                f"{path} was trained on crops that mmtline did not cut, so their size is unknown. Pass crop_context "
                "(--crop-context): a crop's side divided by its bolt's long side, such as 1.5."
            )
        return classifier


def _resolve_checkpoints(detector: str | Path | None, classifier: str | Path | None) -> dict[Task, Path]:
    if detector is None:
        detector = get_starter_checkpoint("detector")
        classifier = classifier or get_starter_checkpoint("classifier")
    if classifier is None:
        return {"detector": Path(detector)}
    return {"detector": Path(detector), "classifier": Path(classifier)}
