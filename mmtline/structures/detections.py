"""The result type of detection and classification outside the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

UNCLASSIFIED = -1
_CLASSIFIER_DEFAULTS: dict[str, tuple[Any, type]] = dict(
    states=(UNCLASSIFIED, np.int64),
    state_scores=(np.nan, float),
    no_pin_scores=(np.nan, float),
    vetoed=(False, bool),
    flagged=(False, bool),
    pin_outlines=(None, object),
)


def _create_classifier_field() -> Any:
    return field(default=None, kw_only=True)


@dataclass(frozen=True)
class Detections:
    """N objects as aligned arrays. Omitted classifier arrays are filled with their "not classified" value.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2.
        scores: (N,) detector scores in [0, 1].
        labels: (N,) indices into the detector's classes.
        states: (N,) indices into the classifier's classes, or `UNCLASSIFIED`.
        state_scores: (N,) the probability of that state, or NaN.
        no_pin_scores: (N,) the probability of a lost pin, or NaN. See `Policy.discount_no_pin_scores`.
        vetoed: (N,) defect predictions that resemble too few training defects.
        flagged: (N,) other predictions with an unusually high no-pin score.
        pin_outlines: (N,) objects: a list of polygons, each a list of [x, y] in photo pixels, or None.
    """

    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    scores: np.ndarray = field(default_factory=lambda: np.zeros(0))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    states: np.ndarray = _create_classifier_field()  # noqa: RUF009
    state_scores: np.ndarray = _create_classifier_field()  # noqa: RUF009
    no_pin_scores: np.ndarray = _create_classifier_field()  # noqa: RUF009
    vetoed: np.ndarray = _create_classifier_field()  # noqa: RUF009
    flagged: np.ndarray = _create_classifier_field()  # noqa: RUF009
    pin_outlines: np.ndarray = _create_classifier_field()  # noqa: RUF009

    def __post_init__(self) -> None:
        for name, (value, dtype) in _CLASSIFIER_DEFAULTS.items():
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.full(len(self), value, dtype))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice) -> "Detections":
        return Detections(**{column.name: getattr(self, column.name)[index] for column in fields(Detections)})

    @property
    def is_classified(self) -> np.ndarray:
        return self.states != UNCLASSIFIED

    def sort_by_score(self) -> "Detections":
        """Return the detections in descending order of detector score."""
        return self[np.argsort(-self.scores, kind="stable")]

    def replace_rows(self, index: np.ndarray, rows: "Detections") -> "Detections":
        """Return a copy in which the rows selected by `index` are those of `rows`."""
        columns = {column.name: getattr(self, column.name).copy() for column in fields(Detections)}
        for name, values in columns.items():
            values[index] = getattr(rows, name)
        return replace(self, **columns)

    @staticmethod
    def concatenate(parts: Sequence["Detections"]) -> "Detections":
        """Return the rows of all `parts`, in order."""
        parts = [Detections(), *parts]
        names = [column.name for column in fields(Detections)]
        return Detections(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})
