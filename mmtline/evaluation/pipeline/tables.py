"""The tables of an evaluation as text cells, shared by the terminal and the page."""

from typing import NamedTuple

from mmtline.evaluation.pipeline.matching import MISS_STAGES
from mmtline.evaluation.pipeline.result import Evaluation, LostPinResults
from mmtline.evaluation.pipeline.scores import Estimate

_TABULATED_ALARM_RATES = (0.5, 1, 2, 4)


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def format_estimate(estimate: Estimate, as_percent: bool = True) -> str:
    """Return, for example, "84.6% (75.0 to 92.3)", or "1.25 (0.80 to 1.75)" if not `as_percent`."""
    factor, decimals, unit = (100, 1, "%") if as_percent else (1, 2, "")
    text = f"{factor * estimate.value:.{decimals}f}{unit}"
    if estimate.interval is None:
        return text
    low, high = estimate.interval
    return f"{text} ({factor * low:.{decimals}f} to {factor * high:.{decimals}f})"


def build_lost_pin_table(evaluation: Evaluation) -> Table:
    """Return one column for each kind of lost pin. It has no rows if the split has no lost pins."""
    columns = {kind: _build_lost_pin_cells(results) for kind, results in evaluation.pipeline.lost_pins.items()}
    titles = next(iter(columns.values()), {})
    return Table(["Lost pins", *columns], [[title, *(cells[title] for cells in columns.values())] for title in titles])


def build_false_alarm_table(evaluation: Evaluation) -> Table:
    pipeline = evaluation.pipeline
    rates = {"Suspected or review": pipeline.false_alarms_per_photo, "Suspected": pipeline.false_suspected_per_photo}
    rows = [[title, format_estimate(rate, as_percent=False)] for title, rate in rates.items()]
    return Table(["False alarms", "per photo"], rows)


def build_detection_table(evaluation: Evaluation) -> Table:
    rows = [[name, format_estimate(ap50)] for name, ap50 in evaluation.detection.class_ap50.items()]
    if evaluation.detection.mean_ap50 is not None:
        rows.append(["(mean)", format_estimate(evaluation.detection.mean_ap50)])
    return Table(["Detection", "AP50"], rows)


def build_confusion_table(evaluation: Evaluation) -> Table:
    matrix = evaluation.pipeline.confusion_matrix
    rows = [[label, *map(str, counts)] for label, counts in zip(matrix.rows, matrix.counts, strict=True)]
    return Table(["Label / prediction", *matrix.columns], rows)


def _build_lost_pin_cells(results: LostPinResults) -> dict[str, str]:
    scores = results.scores
    cells = {
        "Among the findings": f"{scores.finding_count} of {scores.count}",
        "Recall, suspected or review": format_estimate(scores.finding_recall),
        "Recall, suspected": format_estimate(scores.suspected_recall),
    }
    for rate in _TABULATED_ALARM_RATES:
        noun = "false alarm" if rate == 1 else "false alarms"
        cells[f"Recall at {rate:g} {noun} per photo"] = format_estimate(scores.recall_at_alarms[rate])
    cells |= {f"Missed by the {stage}": str(scores.miss_counts[stage]) for stage in MISS_STAGES}
    return cells | {"Called healthy": str(scores.healthy_count)}
