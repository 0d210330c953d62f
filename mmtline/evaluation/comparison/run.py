"""One run of a comparison, and the files in its directory."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from mmtline.structures.model_metadata import Task
from mmtline.utils.files import read_json, write_atomically, write_json

CONFIG_FILE = "config.py"
ERROR_FILE = "error.txt"
_RESULT_FILE = "result.json"
_ARRAY_FILE = "predictions.npz"
# The keys in result.json of the attributes that are stored under another name.
_STORED_KEYS = dict(
    task="kind",
    metrics="means",
    class_scores="classes",
    group_count="groups",
    seconds_per_item="item_s",
    validation_score="validation",
    job_count="jobs",
    parameter_count="parameters",
    epoch_count="epochs",
    training_seconds="training_s",
)


@dataclass(frozen=True)
class Run:
    """One config with one seed.

    Attributes:
        name: The config's row name.
        seed: The random seed.
        directory: Its name has a hash of the config and the data, so a changed input never reuses a result.
        config_text: The standalone config to train.
    """

    name: str
    seed: int
    directory: Path
    config_text: str

    @property
    def is_finished(self) -> bool:
        return (self.directory / _RESULT_FILE).exists()

    @property
    def log_path(self) -> Path:
        return self.directory / "log.txt"


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """A run's scores on the test split, in [0, 1], and its costs.

    Attributes:
        task: What the model does.
        metrics: Scores over all classes. The first is the primary metric.
        class_scores: Each class's AP50 or F1.
        precision_curves: (classes, recalls) the precision at each of `bootstrap.RECALLS`.
        bootstrap_samples: (samples, classes) the primary metric's term for each class.
        group_count: The number of groups that were resampled.
        seconds_per_item: The inference time for a photo or a crop, decoding included.
        validation_score: The primary metric on the validation split, if it was measured.
        job_count: The number of runs that shared the machine.
        parameter_count: The number of weights.
        epoch_count: The number of epochs that were trained.
        training_seconds: Time spent in training steps.
        peak_mb: Peak memory of the process or the GPU.
    """

    task: Task
    metrics: dict[str, float]
    class_scores: dict[str, float]
    precision_curves: np.ndarray
    bootstrap_samples: np.ndarray
    group_count: int
    seconds_per_item: float
    validation_score: float | None = None
    job_count: int = 1
    parameter_count: int = 0
    epoch_count: int = 0
    training_seconds: float = 0.0
    peak_mb: float = 0.0

    def write(self, directory: Path) -> None:
        """Store the result in a run's `directory`. result.json is written last, and marks the run as finished."""
        values = asdict(self)
        with write_atomically(directory / _ARRAY_FILE) as temporary_path, temporary_path.open("wb") as file:
            np.savez_compressed(file, curves=values.pop("precision_curves"), draws=values.pop("bootstrap_samples"))
        write_json(directory / _RESULT_FILE, {_STORED_KEYS.get(name, name): value for name, value in values.items()})

    @classmethod
    def read(cls, directory: Path) -> "RunResult":
        """Invert `write`."""
        names = {key: name for name, key in _STORED_KEYS.items()}
        values = {names.get(key, key): value for key, value in read_json(directory / _RESULT_FILE).items()}
        with np.load(directory / _ARRAY_FILE) as arrays:
            return cls(**values, precision_curves=arrays["curves"], bootstrap_samples=arrays["draws"])
