"""evaluation.json."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmtline.evaluation.pipeline.matching import BoltOutcome
from mmtline.evaluation.pipeline.page import PAGE_FILE
from mmtline.evaluation.pipeline.result import Evaluation, LostPinResults
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_json, write_bytes

JSON_FILE = "evaluation.json"
FORMAT = "mmtline-evaluation"
VERSION = 1


def check_output_directory(directory: Path) -> None:
    """Raise an `MmtlineError` if an evaluation cannot be written to `directory`, or would overwrite a foreign file."""
    if directory.exists() and not directory.is_dir():
        raise MmtlineError(f"{directory} is not a directory. Choose another output directory.")
    content = read_json(directory / JSON_FILE) if (directory / JSON_FILE).exists() else None
    if isinstance(content, dict) and content.get("format") == FORMAT:
        return
    for name in (JSON_FILE, PAGE_FILE):
        if (directory / name).exists():
            raise MmtlineError(
                f"{directory} contains {name}, which no evaluation wrote. Choose another output directory."
            )


def write_evaluation_json(path: Path, evaluation: Evaluation) -> None:
    """Write every score and outcome of `evaluation`. docs/evaluation.md describes the keys."""
    pipeline = evaluation.pipeline
    file_names = evaluation.file_names
    content = dict(
        format=FORMAT,
        version=VERSION,
        split=evaluation.split_path,
        photo_count=len(file_names),
        group_count=evaluation.group_count,
        models=evaluation.models,
        options=evaluation.options,
        notes=evaluation.notes,
        detection=evaluation.detection,
        false_alarms_per_photo=pipeline.false_alarms_per_photo,
        false_suspected_per_photo=pipeline.false_suspected_per_photo,
        confusion_matrix=pipeline.confusion_matrix,
        real=pipeline.real and _serialize_lost_pins(pipeline.real, file_names),
        generated=pipeline.generated and _serialize_lost_pins(pipeline.generated, file_names),
        false_alarms=[_serialize_outcome(outcome, file_names) for outcome in pipeline.false_alarms],
    )
    write_bytes(path, json.dumps(content, indent=1, default=asdict, allow_nan=False).encode())


def _serialize_lost_pins(results: LostPinResults, file_names: list[str]) -> dict[str, Any]:
    curve = [
        dict(false_alarms_per_photo=rate, **asdict(recall)) for rate, recall in results.scores.recall_at_alarms.items()
    ]
    lost_pins = [
        _serialize_outcome(outcome, file_names) | dict(miss_stage=outcome.miss_stage, rank=rank)
        for outcome, rank in zip(results.outcomes, results.ranks, strict=True)
    ]
    return asdict(results.scores) | dict(recall_at_alarms=curve, lost_pins=lost_pins)


def _serialize_outcome(outcome: BoltOutcome, file_names: list[str]) -> dict[str, Any]:
    values = asdict(outcome)
    del values["miss_stage"]
    return dict(photo=file_names[values.pop("photo_index")], **values)
