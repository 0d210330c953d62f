"""A detector and a classifier with fixed answers, for testing what surrounds them without torch."""

from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
from flights import CLASSIFIER, DETECTOR, STATES, create_object
from PIL import Image

from mmtline.deploy.backends.base import ExecutionInfo
from mmtline.inspection import pipeline
from mmtline.structures.detections import Detections

SCENE_WH = (400, 300)
LOST_PIN_X = 190
# The report threshold is 0.4 and the candidate threshold 0.2.
DETECTIONS = Detections.concatenate(
    [
        create_object("bolt", [LOST_PIN_X, 140, LOST_PIN_X + 20, 160], 0.9),
        create_object("bolt", [20, 20, 40, 40], 0.8),
        create_object("plate", [250, 50, 390, 250], 0.7),
        create_object("bolt", [60, 20, 80, 40], 0.2),
        create_object("bolt", [100, 20, 120, 40], 0.19),
    ]
)


class FakeModels:
    """Replaces the loading of checkpoints. A checkpoint's file name stands for its hash.

    Attributes:
        photo_count: The calls of the detector.
        bolt_count: The bolts that were classified.
        paths: The checkpoints that were loaded.
    """

    def __init__(self, monkeypatch):
        self._photos, self._bolts, self.paths = [], [], []
        self.detections = DETECTIONS
        self.crop_context = 4.0
        monkeypatch.setattr(pipeline, "prepare_backends", lambda *_: None)
        monkeypatch.setattr(pipeline, "Detector", SimpleNamespace(load=self._load_detector))
        monkeypatch.setattr(pipeline, "Classifier", SimpleNamespace(load=self._load_classifier))

    @property
    def photo_count(self):
        return len(self._photos)

    @property
    def bolt_count(self):
        return sum(self._bolts)

    def _create_backend(self, path, runtime):
        self.paths.append(path)
        execution = ExecutionInfo("cpu", runtime or "openvino", "float32")
        return SimpleNamespace(sha256=path.name, backend_id=execution.runtime, execution=execution)

    def _load_detector(self, path, device, runtime, exhaustive):
        def detect(pyramid):
            self._photos.append(pyramid.size_wh)
            return self.detections

        detect.backend = self._create_backend(path, runtime)
        detect.metadata = DETECTOR
        detect.guidance = None if exhaustive else 0.1
        return detect

    def _load_classifier(self, path, device, runtime, crop_context):
        def classify_bolts(pyramid, bolts):
            self._bolts.append(len(bolts))
            is_lost = bolts.boxes[:, 0] == LOST_PIN_X
            return replace(
                bolts,
                states=np.where(is_lost, STATES.index("lost"), STATES.index("pinned")),
                state_scores=np.full(len(bolts), 0.8),
                no_pin_scores=np.where(is_lost, 0.8, 0.2),
            )

        return SimpleNamespace(
            backend=self._create_backend(path, runtime),
            metadata=CLASSIFIER,
            crop_context=self.crop_context or crop_context,
            classify_bolts=classify_bolts,
        )


def draw_scene(seed=0, size_wh=SCENE_WH):
    """Return a sharp, well-exposed BGR image: dark rings against a sky."""
    rng = np.random.default_rng(seed)
    pixels = np.empty((*size_wh[::-1], 3), np.uint8)
    pixels[:] = np.linspace((230, 200, 170), (200, 190, 180), size_wh[1])[:, None]
    for _ in range(size_wh[0] * size_wh[1] // 4000):
        center = rng.integers(0, size_wh).tolist()
        cv2.circle(pixels, center, int(rng.integers(8, 30)), rng.integers(10, 90, 3).tolist(), 7, cv2.LINE_AA)
    return pixels


def write_scene(path, seed=0, size_wh=SCENE_WH, *, gps=None, exif=None, xmp=None, **options):
    """Write a scene with GPS and EXIF tags by number, and DJI's XMP fields by name."""
    tags = options.setdefault("exif", Image.Exif())
    tags[0x8825], tags[0x8769] = gps or {}, exif or {}
    if xmp:
        fields = " ".join(f'{name if ":" in name else "drone-dji:" + name}="{value}"' for name, value in xmp.items())
        options["xmp"] = f"<rdf:Description {fields}/>".encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw_scene(seed, size_wh)[..., ::-1]).save(path, **options)
    return path
