"""detections.json: the models' output in COCO format. Verdicts do not change it."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mmtline import __version__
from mmtline.data_tools.coco import create_annotation_entries, write_coco_file
from mmtline.inspection.serialization import FORMAT_VERSION
from mmtline.report.assessment import Assessment
from mmtline.report.coverage import describe_quality
from mmtline.structures.annotations import PhotoAnnotation


def write_detections(path: Path, assessment: Assessment) -> None:
    """Write every stored detection, with the classifier's scores for each classified bolt."""
    detector = assessment.manifest.detector
    records = [photo.record for photo in assessment.photos]
    write_coco_file(
        path,
        [PhotoAnnotation(photo.file_name, photo.size_wh, group=photo.tower) for photo in assessment.photos],
        {name: "bolt" if name in detector.bolt_classes else "fitting" for name in detector.classes},
        _iterate_annotations(assessment),
        info=dict(
            description="Model predictions",
            mmtline=__version__,
            format=FORMAT_VERSION,
            models=assessment.manifest.models,
        ),
        skipped=[
            dict(file_name=record.file_name, code=record.code, reason=record.reason)
            for record, _ in assessment.failures
        ],
        unusable=[
            dict(file_name=record.file_name, codes=record.quality_issues, reason=describe_quality(record))
            for record in records
            if not record.is_usable
        ],
        auxiliary=[dict(file_name=record.file_name, code=record.code) for record in assessment.auxiliary_files],
    )


def _iterate_annotations(assessment: Assessment) -> Iterator[dict]:
    for image_id, photo in enumerate(assessment.photos, 1):
        detections = photo.record.detections
        entries = create_annotation_entries(
            image_id,
            detections.boxes,
            decimals=1,
            category_id=detections.labels + 1,
            iscrowd=np.zeros(len(detections), int),
            score=detections.scores,
        )
        no_pin_scores = assessment.policy.discount_no_pin_scores(detections)
        for index in np.flatnonzero(detections.is_classified):
            entries[index].update(
                state=assessment.policy.states[detections.states[index]],
                state_score=float(detections.state_scores[index]),
                no_pin_score=float(no_pin_scores[index]),
                vetoed=bool(detections.vetoed[index]),
                flagged=bool(detections.flagged[index]),
            )
        yield from entries
