"""Inspection directories with chosen detections, built without a model."""

import csv
from dataclasses import replace

import numpy as np
from PIL import Image

from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.records import NO_CLOSEUP, CameraMetadata, InspectionManifest, PhotoRecord, SkippedFile, Tower
from mmtline.inspection.result_store import ResultStore
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.detections import Detections
from mmtline.structures.lost_pin_evidence import LostPinEvidence
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.files import compute_sha256, write_bytes
from mmtline.utils.image_io import encode_image, read_photo
from mmtline.visualization.previews import draw_closeup_sheet

PHOTO_WH = (400, 200)
CLASSES = ["bolt", "broken", "plate", "string"]
STATES = ["lost", "pinned", "plain", "unclear"]
BOLTS = {state: [state] for state in STATES}
DETECTOR = ModelMetadata(
    task="detector",
    classes=CLASSES,
    bolts=BOLTS,
    bolt_classes=["bolt"],
    defect_classes=["broken"],
    score_thresholds=dict.fromkeys(CLASSES, 0.4),
    evidence=LostPinEvidence(generated=[0.9] * 99),
)
# With DETECTOR, the no-pin threshold is 0.3 at the default miss rate of 5%, and 0.1 at 1%.
CLASSIFIER = ModelMetadata(
    task="classifier",
    classes=STATES,
    bolts=BOLTS,
    defect_labels=[0],
    evidence=LostPinEvidence(generated=[0.1, 0.15, 0.2, 0.25, 0.3] + [0.9] * 94),
)
UNCALIBRATED_CLASSIFIER = replace(CLASSIFIER, evidence=LostPinEvidence())


def create_object(class_name, box, score=0.9):
    """Return one unclassified detection."""
    return Detections(np.array([box], float), np.array([score]), np.array([CLASSES.index(class_name)]))


def create_bolt(x, state, no_pin_score=0.0, score=0.9, *, box=None, state_score=0.8, pin_outline=None, **flags):
    """Return one classified 20 px bolt whose left edge is at `x`. `flags` are `vetoed` and `flagged`."""
    bolt = replace(
        create_object("bolt", box or [x, 50, x + 20, 70], score),
        states=np.array([STATES.index(state)]),
        state_scores=np.array([state_score]),
        no_pin_scores=np.array([no_pin_score]),
        **{name: np.array([value]) for name, value in flags.items()},
    )
    bolt.pin_outlines[0] = pin_outline
    return bolt


def write_store(
    root,
    photos,
    *,
    positions=None,
    quality_issues=None,
    skipped=None,
    towers=(),
    detector=DETECTOR,
    classifier=CLASSIFIER,
    **options,
):
    """Write photos to root/flight and their inspection to root/out, without a report, and return the store.

    Args:
        photos: File name -> list of `create_bolt` and `create_object` results.
        positions: File name -> the camera's latitude and longitude.
        quality_issues: File name -> codes.
        skipped: File name -> the code of a further file that was skipped. `pending` writes no record.
        towers: (name, latitude, longitude) tuples.
        options: Arguments of `InspectionOptions`.
    """
    skipped = skipped or {}

    def create_camera(file_name):
        latitude, longitude = (positions or {}).get(file_name, (None, None))
        return CameraMetadata(time="2026-05-12T09:00:00", latitude=latitude, longitude=longitude)

    paths = {file_name: _write_photo(root / "flight", file_name) for file_name in photos}
    store = ResultStore(root / "out")
    manifest = InspectionManifest(
        photos_root=str(root / "flight"),
        file_names=sorted([*photos, *skipped]),
        detector=detector,
        classifier=classifier,
        options=InspectionOptions(**options),
        towers=[Tower(*tower) for tower in towers],
    )
    store.start_run(manifest)
    for file_name, rows in photos.items():
        pixels, detections = read_photo(paths[file_name]), Detections.concatenate(rows)
        has_closeup = detections.labels <= CLASSES.index("broken")
        sheet = draw_closeup_sheet(ImagePyramid(pixels), detections.boxes[has_closeup])
        write_bytes(store.get_closeup_sheet_path(file_name), encode_image(sheet))
        write_bytes(store.get_reduced_photo_path(file_name), encode_image(pixels))
        record = PhotoRecord(
            file_name=file_name,
            sha256=compute_sha256(paths[file_name]),
            size_wh=PHOTO_WH,
            detections=detections,
            closeups=np.where(has_closeup, has_closeup.cumsum() - 1, NO_CLOSEUP),
            camera=create_camera(file_name),
            quality_issues=tuple((quality_issues or {}).get(file_name, ())),
        )
        store.write_record(record)
    for file_name, code in skipped.items():
        if code != "pending":
            store.write_record(
                SkippedFile(file_name=file_name, code=code, reason=code, camera=create_camera(file_name))
            )
    return store


def write_flight(root, photos, **arguments):
    """Call `write_store`, write the report, and return its summary."""
    from mmtline.report import write_report

    return write_report(write_store(root, photos, **arguments))


def read_findings(root):
    """Return the rows of root/out/findings.csv."""
    with (root / "out/findings.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def _write_photo(directory, file_name):
    """Write a smooth image that differs for each file name."""
    blobs = np.random.default_rng(list(file_name.encode())).integers(0, 256, (9, 12, 3), np.uint8)
    path = directory / file_name
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blobs).resize(PHOTO_WH, Image.Resampling.BICUBIC).save(path)
    return path
