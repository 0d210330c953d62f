"""Aggregating the runs of a comparison into one row for each config."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mmtline.evaluation.bootstrap import BOOTSTRAP_SAMPLE_COUNT, MIN_GROUP_COUNT, average_classes, compute_interval
from mmtline.evaluation.comparison.run import Run, RunResult

# A detector below this mAP50 has not learnt the task, so it is no valid baseline.
MIN_TRAINED_MAP50 = 0.05


@dataclass(frozen=True)
class Row:
    """One config's results, one for each finished seed."""

    name: str
    results: Sequence[RunResult]

    @property
    def metrics(self) -> dict[str, float]:
        """The means over seeds. The first is the primary metric."""
        return _average_by_key([result.metrics for result in self.results])

    @property
    def class_scores(self) -> dict[str, float]:
        return _average_by_key([result.class_scores for result in self.results])

    @property
    def primary_metric(self) -> str:
        return next(iter(self.results[0].metrics))

    @property
    def primary_score(self) -> float:
        return self.metrics[self.primary_metric]

    def compute_mean(self, attribute: str) -> float:
        """Return the mean over seeds of a numeric `RunResult` attribute; NaN if a seed has no value."""
        return float(np.array([getattr(result, attribute) for result in self.results], float).mean())

    def bootstrap_primary_score(self) -> np.ndarray:
        """Return (BOOTSTRAP_SAMPLE_COUNT,) values of the primary metric, with groups and seeds resampled."""
        by_seed = [average_classes(result.bootstrap_samples) for result in self.results]
        # Seeds are resampled independently for each config: equal seeds of different models are uncorrelated.
        rng = np.random.default_rng(list(self.name.encode()))
        seed_indices = rng.integers(len(by_seed), size=(BOOTSTRAP_SAMPLE_COUNT, len(by_seed)))
        return np.take_along_axis(np.stack(by_seed, 1), seed_indices, 1).mean(1)


@dataclass(frozen=True)
class Comparison:
    """The state of a comparison.

    Attributes:
        rows: In descending order of the primary metric.
        unfinished: Each run without a result, and the cause.
    """

    rows: list[Row]
    unfinished: list[tuple[Run, str]]


def summarize_runs(runs: Sequence[Run], failures: Mapping[Run, str]) -> Comparison:
    """Read the results of the finished `runs`. `failures` has the cause for each run that failed."""
    results: dict[str, list[RunResult]] = {}
    unfinished = []
    for run in runs:
        if run.is_finished:
            results.setdefault(run.name, []).append(RunResult.read(run.directory))
        else:
            unfinished.append((run, failures.get(run, "not run yet")))
    rows = [Row(name, seed_results) for name, seed_results in results.items()]
    return Comparison(sorted(rows, key=lambda row: -row.primary_score), unfinished)


def describe_gap(row: Row, best: Row) -> str:
    """Return the "against the best" cell. The interval is paired: both rows are scored on the same samples."""
    if row.results[0].task == "detector" and row.primary_score < MIN_TRAINED_MAP50:
        return "undertrained at this budget"
    if row is best:
        return "best"
    gap = f"{100 * (best.primary_score - row.primary_score):.1f} behind"
    if row.results[0].group_count < MIN_GROUP_COUNT:
        return f"{gap}; too few test groups to tell"
    low, high = compute_interval(best.bootstrap_primary_score() - row.bootstrap_primary_score())
    description = f"{gap} ({100 * low:.1f} to {100 * high:.1f})"
    return f"{description}: within noise" if low <= 0 else description


def _average_by_key(scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([entry[key] for entry in scores])) for key in scores[0]}
