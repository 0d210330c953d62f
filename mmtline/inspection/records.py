"""What an inspection stores: one manifest, and one record for each file of the flight."""

from dataclasses import dataclass, field

import numpy as np

from mmtline.inspection.options import InspectionOptions
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata

NO_CLOSEUP = -1

# Why a photo is unusable: code -> description.
QUALITY_ISSUES = dict(
    damaged="damaged image data",
    dark="too dark",
    bright="overexposed",
    blurred="blurred",
    low_resolution="resolution far below the training photos'",
    high_resolution="resolution far above the training photos'",
    small_bolts="bolts too small to judge",
    no_bolts="no bolt found",
)
# Files that should have been inspected and were not: code -> description.
FAILURES = dict(
    unreadable="cannot be read",
    raw="raw file with no JPEG beside it",
    pending="not inspected yet",
    damaged_record="stored result is damaged",
)
# Files that need no inspection: code -> plural noun.
AUXILIARY_FILES = dict(
    raw_with_jpeg="raw files with a JPEG beside them",
    thumbnail="thumbnails",
    thermal="thermal frames",
    wide_frame="wide frames with a zoom frame",
    video="videos",
    sidecar="sidecar files",
)


@dataclass(frozen=True, kw_only=True)
class CameraMetadata:
    """When and where a photo was taken. Unknown values are None.

    Attributes:
        time: ISO 8601.
        latitude: The camera's, in WGS 84 degrees.
        longitude: The camera's, in WGS 84 degrees.
        altitude: The camera's, in metres.
        altitude_reference: What `altitude` is measured from: `sea_level`, `ellipsoid` or `barometric`.
        heading: Degrees clockwise from true north, in [0, 360).
        target_latitude: The point that the laser rangefinder hit.
        target_longitude: The point that the laser rangefinder hit.
        focal_length_35mm: The 35 mm equivalent focal length, digital zoom included.
    """

    time: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    altitude: float | None = None
    altitude_reference: str | None = None
    heading: float | None = None
    target_latitude: float | None = None
    target_longitude: float | None = None
    focal_length_35mm: float | None = None


@dataclass(frozen=True)
class Tower:
    name: str
    latitude: float
    longitude: float


@dataclass(frozen=True, kw_only=True)
class PhotoRecord:
    """The models' output for one photo, without statuses.

    Attributes:
        file_name: The POSIX path below the manifest's `photos_root`.
        sha256: The hash of the file.
        size_wh: The upright size in pixels.
        detections: Every detection, best first. Bolts at or above the candidate threshold are classified.
        closeups: (N,) each detection's tile in the close-up sheet, or `NO_CLOSEUP`.
        camera: Time and position.
        quality_issues: Keys of `QUALITY_ISSUES`. A photo with any is unusable.
        key: The manifest's `key` at the time of inference.
        file_stamp: The file's size in bytes and modification time in nanoseconds.
    """

    file_name: str
    sha256: str
    size_wh: tuple[int, int]
    detections: Detections
    closeups: np.ndarray
    camera: CameraMetadata = field(default_factory=CameraMetadata)
    quality_issues: tuple[str, ...] = ()
    key: str = ""
    file_stamp: tuple[int, int] = (0, 0)

    @property
    def is_usable(self) -> bool:
        return not self.quality_issues


@dataclass(frozen=True, kw_only=True)
class SkippedFile:
    """A file that has no detections.

    Attributes:
        file_name: The POSIX path below the manifest's `photos_root`.
        code: A key of `FAILURES` or of `AUXILIARY_FILES`.
        reason: For a failure, its cause and remedy, for display only.
        camera: Time and position, if the header was readable.
    """

    file_name: str
    code: str
    reason: str = ""
    camera: CameraMetadata = field(default_factory=CameraMetadata)

    @property
    def is_failure(self) -> bool:
        return self.code in FAILURES


Record = PhotoRecord | SkippedFile


@dataclass(frozen=True, kw_only=True)
class InspectionManifest:
    """Everything that a report needs besides the records. It is written before the first photo is inspected.

    Attributes:
        photos_root: The flight's directory.
        file_names: Every file of the flight, sorted.
        detector: The detector's metadata, whose classes `Detections.labels` index.
        classifier: The classifier's metadata, whose classes `Detections.states` index.
        options: The settings.
        models: A display name for each checkpoint.
        towers: The tower list; empty if none was given.
        key: A hash of all that inference depends on besides the photo.
    """

    photos_root: str
    file_names: list[str]
    detector: ModelMetadata
    classifier: ModelMetadata | None = None
    options: InspectionOptions = field(default_factory=InspectionOptions)
    models: list[str] = field(default_factory=list)
    towers: list[Tower] = field(default_factory=list)
    key: str = ""
