"""Everything that training learns besides the weights."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from mmtline.structures.bolt_roles import BoltNames
from mmtline.structures.lost_pin_evidence import LostPinEvidence

METADATA_VERSION = 2
# A class with fewer validation samples than this is neither calibrated nor averaged.
MIN_SUPPORT = 5
UNCALIBRATED_THRESHOLD = 0.3

Task = Literal["detector", "classifier"]


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """A model's classes, input geometry and calibration. `to_dict` gives JSON types only.

    Attributes:
        task: What the model does.
        classes: Class names, in label order.
        bolts: Arguments of `BoltNames`.
        class_counts: Training samples of each class.
        evidence: The model's scores on held-out lost pins: a detector's bolt scores, a classifier's no-pin scores.
        trained_steps: Optimizer steps that were run; 0 if unknown.
        planned_steps: Steps that the config asked for. More than `trained_steps` if training was cut short.
        training_seconds: Time spent in training steps.
        validation_scores: The metrics of the validation that calibrated these weights.
        is_starter: Whether this is one of the models that ship with the package.
        bolt_classes: Detector: the classes that are bolts.
        defect_classes: Detector: further classes that are findings.
        views: Detector: arguments of each `View`.
        merge: Detector: arguments of `MergeSettings`.
        score_thresholds: Detector: the report threshold of each calibrated class.
        candidate_threshold: Detector: the minimum score of a bolt that is classified, if calibrated.
        guidance: Detector: the minimum hint score of guided zoom, or None to search every window.
        int8_ranges: Detector: name, minimum input and maximum input of each layer that may run in int8.
        photo_long_sides: Detector: the minimum, median and maximum long side of the training photos, in pixels.
        bolt_long_sides: Detector: the 5th, 50th and 95th percentile of the training bolts' long sides, in pixels.
        crop_view: Classifier: arguments of `CropView`.
        crop_context: Classifier: a training crop's side in bolt lengths, or None for crops from elsewhere.
        uses_surroundings: Classifier: whether its crops had surroundings. If not, its wide view stays blank.
        defect_labels: Classifier: the indices of the defect classes.
    """

    task: Task
    classes: list[str]
    bolts: dict[str, Any] = field(default_factory=dict)
    class_counts: list[int] = field(default_factory=list)
    evidence: LostPinEvidence = field(default_factory=LostPinEvidence)
    trained_steps: int = 0
    planned_steps: int = 0
    training_seconds: float = 0.0
    validation_scores: dict[str, float] = field(default_factory=dict)
    is_starter: bool = False

    bolt_classes: list[str] = field(default_factory=list)
    defect_classes: list[str] = field(default_factory=list)
    views: list[dict[str, Any]] = field(default_factory=list)
    merge: dict[str, float] = field(default_factory=dict)
    score_thresholds: dict[str, float] = field(default_factory=dict)
    candidate_threshold: float | None = None
    guidance: float | None = None
    int8_ranges: list[tuple[str, float, float]] = field(default_factory=list)
    photo_long_sides: list[float] = field(default_factory=list)
    bolt_long_sides: list[float] = field(default_factory=list)

    crop_view: dict[str, Any] = field(default_factory=dict)
    crop_context: float | None = None
    uses_surroundings: bool = False
    defect_labels: list[int] = field(default_factory=list)

    @property
    def bolt_names(self) -> BoltNames:
        return BoltNames(**self.bolts)

    @property
    def is_undertrained(self) -> bool:
        return self.trained_steps < self.planned_steps

    def get_report_threshold(self, class_name: str, min_score: float | None = None) -> float:
        """Return the minimum score at which a detection of `class_name` is shown. `min_score` overrides it."""
        return self.score_thresholds.get(class_name, UNCALIBRATED_THRESHOLD) if min_score is None else min_score

    def get_candidate_threshold(self, class_name: str, min_score: float | None = None) -> float:
        """Return the minimum score at which a detection is classified, and shown if it is a possible defect."""
        threshold = self.get_report_threshold(class_name, min_score) / 2
        if min_score is None and self.candidate_threshold is not None and class_name in self.bolt_classes:
            return min(threshold, self.candidate_threshold)
        return threshold

    def to_dict(self) -> dict[str, Any]:
        return dict(asdict(self), version=METADATA_VERSION)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "ModelMetadata":
        """Invert `to_dict`. The container that holds `values` checks and migrates its own version first."""
        arguments = {key: value for key, value in values.items() if key != "version"}
        evidence = LostPinEvidence(**values["evidence"])
        if values["version"] == 1:  # it has no towers, so all of its lost pins may be on one
            evidence = replace(evidence, towers=[""] * len(evidence.scores))
        arguments["evidence"] = evidence
        return cls(**arguments)
