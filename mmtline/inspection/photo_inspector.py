"""Bringing one file's record up to date: decode, detect, classify, assess, draw, store."""

from collections.abc import Callable, Collection

import numpy as np

from mmtline.inspection.camera_metadata import is_thermal, read_camera_metadata
from mmtline.inspection.photo_quality import find_quality_issues
from mmtline.inspection.pipeline import InspectionPipeline
from mmtline.inspection.records import NO_CLOSEUP, InspectionManifest, PhotoRecord, SkippedFile
from mmtline.inspection.result_store import ResultStore
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.detections import Detections
from mmtline.utils.files import write_bytes
from mmtline.utils.image_io import PhotoError, PhotoFile, encode_image, is_complete_jpeg
from mmtline.visualization import previews


class PhotoInspector:
    """Writes records and images to a store on which `start_run(manifest)` was called. It is thread-safe.

    Args:
        pipeline: The models.
        store: The inspection directory.
        manifest: This run's manifest.
        closeup_classes: The detector classes whose candidates get a close-up.
        on_record: Called with each new record and its pixels, before the record is stored.
    """

    def __init__(
        self,
        pipeline: InspectionPipeline,
        store: ResultStore,
        manifest: InspectionManifest,
        closeup_classes: Collection[str],
        on_record: Callable[[PhotoRecord, np.ndarray], object],
    ) -> None:
        self._pipeline = pipeline
        self._store = store
        self._manifest = manifest
        self._is_closeup_class = np.array([name in closeup_classes for name in manifest.detector.classes], bool)
        self._on_record = on_record

    def update_record(self, file_name: str, photo_file: PhotoFile | SkippedFile) -> None:
        """Compute only what the stored record of `file_name` lacks."""
        record = photo_file if isinstance(photo_file, SkippedFile) else self._inspect_photo(file_name, photo_file)
        if isinstance(record, SkippedFile):
            self._store.delete_record(file_name)
        if record is not None:
            self._store.write_record(record)  # last, since it marks the photo as done

    def _inspect_photo(self, file_name: str, photo_file: PhotoFile) -> PhotoRecord | SkippedFile | None:
        """Return the new record, or None if the stored one is complete."""
        sha256 = photo_file.compute_sha256()
        stored = self._store.read_record(self._manifest, file_name)
        record = stored if isinstance(stored, PhotoRecord) and stored.sha256 == sha256 else None
        if record is not None and self._is_complete(record):
            return None

        camera = read_camera_metadata(photo_file)
        if is_thermal(photo_file):
            return SkippedFile(file_name=file_name, code="thermal", camera=camera)
        try:
            decoded = photo_file.decode()
        except PhotoError as error:
            return SkippedFile(file_name=file_name, code="unreadable", reason=error.reason, camera=camera)
        pyramid = ImagePyramid(decoded.pixels)
        reduced = previews.resize_photo(pyramid)

        if record is None:
            self._store.delete_record(file_name)
            detections = self._pipeline.predict(pyramid)
            issues = find_quality_issues(decoded, detections, self._manifest.detector)
        else:
            self._store.get_record_path(file_name).unlink()  # its tile indices would not fit the new sheet
            detections = self._pipeline.classify_candidates(pyramid, record.detections)
            issues = record.quality_issues

        has_closeup = self._needs_closeup(detections)
        sheet = previews.draw_closeup_sheet(pyramid, detections.boxes[has_closeup])
        write_bytes(self._store.get_closeup_sheet_path(file_name), encode_image(sheet))
        write_bytes(self._store.get_reduced_photo_path(file_name), encode_image(reduced))
        record = PhotoRecord(
            file_name=file_name,
            sha256=sha256,
            size_wh=pyramid.size_wh,
            detections=detections,
            closeups=np.where(has_closeup, has_closeup.cumsum() - 1, NO_CLOSEUP),
            camera=camera,
            quality_issues=issues,
            key=self._manifest.key,
            file_stamp=(len(photo_file.content), photo_file.modified_ns),
        )
        self._on_record(record, decoded.pixels)
        return record

    def _needs_closeup(self, detections: Detections) -> np.ndarray:
        return self._is_closeup_class[detections.labels] & self._pipeline.find_candidates(detections)

    def _is_complete(self, record: PhotoRecord) -> bool:
        return (
            not self._pipeline.find_unclassified_candidates(record.detections).any()
            and NO_CLOSEUP not in record.closeups[self._needs_closeup(record.detections)]
            and is_complete_jpeg(self._store.get_closeup_sheet_path(record.file_name))
            and is_complete_jpeg(self._store.get_reduced_photo_path(record.file_name))
        )
