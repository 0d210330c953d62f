"""The record of everything that an import repaired, assumed or left out."""

from collections import defaultdict
from enum import Enum


class Event(Enum):
    """A kind of change. The value is its heading in the terminal and in import-report.json."""

    MISSING_PHOTO = "left out: labels whose photo is missing"
    AMBIGUOUS_PHOTO = "left out: labels that cannot be matched to exactly one photo"
    UNREADABLE_PHOTO = "left out: photos that cannot be read"
    SIZE_MISMATCH = "left out: photos of another size than their labels were drawn on"
    UNLISTED_PHOTO = "left out: photos that no label file mentions"
    UNANNOTATED_PHOTO = "left out: photos that are listed but not annotated"
    UNREAD_LABELS = "left out: photos that may have labels that were not read or matched"
    UNKNOWN_FILE = "left out: files in no known label format"
    UNCLASSIFIED_CROP = "left out: images outside a class folder"
    INVALID_ANNOTATION = "left out: annotations with no known photo, class or box"
    UNSUPPORTED_SHAPE = "left out: shapes that are not supported"
    POINT_SHAPE = "left out: shapes that have no area"
    EMPTY_BOX = "left out: boxes with no area in their photo"
    DUPLICATE_BOX = "left out: repeated boxes"
    DROPPED_CLASS = "left out: classes"
    DROPPED_ATTRIBUTE = "left out: attributes (--attribute NAME makes one part of the class)"
    IMAGE_TAG = "left out: tags of whole photos"
    LOW_SCORE = "left out: predictions below --min-score"
    SUPERSEDED_ANNOTATION = "left out: further annotations of a Label Studio task"
    UNRESOLVED_SPLIT_ENTRY = "left out: split entries that match no labelled photo"
    MISSING_VERDICT_PHOTO = "left out: verdicts whose photo is missing or has changed (see --photos)"
    STATELESS_VERDICT = "left out: verdicts that name no bolt state, on photos not fully reviewed"
    HELD_OUT_VERDICT = "left out: verdicts on validation or test photos"
    DISPUTED_VERDICT = "left out: verdicts on which reviewers disagree"

    BACKGROUND_PHOTO = "kept as background: photos without a label file"
    FLAGGED_AS_CROWD = "kept as iscrowd: boxes marked difficult or ignore"
    MASK_AS_OBJECT = "kept as objects: CVAT masks, which CVAT marks iscrowd"
    PART_AS_OBJECT = "kept as objects: parts of VOC objects"

    RENAMED_CLASS = "repaired: classes renamed or merged"
    ATTRIBUTE_AS_CLASS = "repaired: attributes that became part of the class"
    PLACEHOLDER_SUPERCATEGORY = "repaired: Roboflow's project name removed as supercategory"
    BOUNDING_BOX = "repaired: shapes that became their bounding box"
    MERGED_GROUP = "repaired: grouped shapes that became one box"
    SWAPPED_CORNERS = "repaired: boxes with swapped corners"
    CLIPPED_BOX = "repaired: boxes clipped to their photo"
    SIZE_FROM_PHOTO = "repaired: sizes taken from the photo"
    EXIF_APPLIED = "repaired: boxes turned with their photo's EXIF orientation"
    POOLED_LABELS = "repaired: photos labelled in several places, whose boxes were pooled"
    REPLACED_LABELS = "repaired: labels replaced by a later source or a verdict"
    RENAMED_FILE = "repaired: files renamed, since their name was taken"
    SPLIT_CONFLICT = "repaired: photos declared in two splits"
    MOVED_COPY = "repaired: copies moved to their twin's split"
    MOVED_TO_VAL = "repaired: moved from train to make the missing val split"
    MOVED_TO_TEST = "repaired: moved from train to make the missing test split"

    INEXACT_MATCH = "assumed: labels belong to photos of another directory or extension"
    ASSUMED_UPRIGHT = "assumed: boxes were drawn on the upright photo (else pass --frame stored)"
    ASSUMED_BACKGROUND = "assumed: files without any annotation list background photos"
    PREDICTION_AS_LABEL = "assumed: predictions are correct labels"
    NUMBERED_CLASSES = "assumed: class names, since the YAML has only nc (see --rename)"
    UNDECLARED_SPLIT = "assumed: photos in no declared split belong to train"
    INDEPENDENT_PHOTOS = "assumed: photos are independent"
    SIMILAR_PHOTOS = "assumed: photos of one viewpoint or Roboflow name are no copies, and keep their splits"
    EMPTY_SPLIT = "missing: splits with no photos"


class ImportLog(defaultdict[Event, list[str]]):
    """The items that each kind of change affected."""

    def __init__(self) -> None:
        super().__init__(list)

    def add(self, event: Event, item: object) -> None:
        """Record that `event` affected `item`."""
        self[event].append(str(item))

    def to_dict(self) -> dict[str, list[str]]:
        """Return the items under each event's heading, in the order of `Event`."""
        return {event.value: self[event] for event in Event if self.get(event)}
