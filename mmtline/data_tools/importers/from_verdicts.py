"""Verdicts as training data: a crop for each bolt that was given a state, and labels for fully reviewed photos.

The report saves all verdicts every time, so applying them is idempotent: each replaces what the dataset already has
for its object.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from mmtline.data_tools.crop_files import encode_bolt_crop
from mmtline.data_tools.duplicates import compute_gray_descriptor, find_duplicate_pairs, is_same_picture
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.merging import ContentIndex, replace_labels
from mmtline.data_tools.importers.photo_properties import PhotoProperties, read_photo_properties
from mmtline.data_tools.importers.samples import Box, Label, Sample
from mmtline.slicing.crops import extract_bolt_crop
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures import box_ops
from mmtline.structures.bolt_roles import BOLT, BoltNames
from mmtline.structures.verdicts import LABELLING, MIN_MATCH_IOU, PhotoReview, Review, ReviewedObject
from mmtline.utils.files import compute_sha256, write_bytes
from mmtline.utils.image_io import PhotoError, read_photo

_HELD_OUT = ("val", "test")
# reviewed/STEM_SHA.jpg is a photo, and reviewed/STEM_SHA_X1-Y1-X2-Y2.png a crop. Older crops have a number there.
_REVIEWED_NAME = re.compile(r"reviewed/.*_(?P<sha>[0-9a-f]{8})(_(?P<box>\d+(-\d+){3})|_\d{1,7})?\.\w+")


class VerdictImporter:
    """Applies verdicts to the samples of the other sources.

    Args:
        review: The merged verdicts files.
        samples: Photos and crops, with boxes in upright pixels. They are modified in place.
        properties: Of each sample's file. The new samples' properties are added.
        temporary_directory: Receives the new crops.
        log: Receives each change.
    """

    def __init__(
        self,
        review: Review,
        samples: Sequence[Sample],
        properties: dict[Path, PhotoProperties],
        temporary_directory: Path,
        log: ImportLog,
    ) -> None:
        names = {label.name for sample in samples for label in sample.labels}
        self._review = replace(review, bolt_labels=review.bolt_labels | set(filter(BoltNames().is_bolt, names)))
        self._samples = list(samples)
        self._properties = properties
        self._temporary_directory = temporary_directory
        self._log = log
        self._photos_by_content = ContentIndex(sample for sample in samples if not sample.crop_class)
        self._crops_by_pixels = defaultdict(list)
        self._crops_by_sha = defaultdict(list)
        self._removed_paths: set[Path] = set()
        for crop in (sample for sample in samples if sample.crop_class):
            self._crops_by_pixels[properties[crop.path].descriptor.tobytes()].append(crop)
            match = _REVIEWED_NAME.fullmatch(crop.name)
            if match:
                self._crops_by_sha[match["sha"]].append((crop, match["box"]))

    def apply_verdicts(self, photos_directory: Path | None) -> list[Sample]:
        """Return all samples after the verdicts. `photos_directory` replaces the flight's stored location."""
        photos = self._find_photos(photos_directory)
        held_out_copies = self._find_held_out_copies([photo.path for photo in photos])
        for photo in photos:
            copies = self._photos_by_content.find_identical(photo.path)
            held_out = next((copy for copy in copies if _is_protected(copy)), held_out_copies.get(photo.path))
            if held_out:
                self._log.add(Event.HELD_OUT_VERDICT, f"{photo.file_name} is {held_out.name} in {held_out.split}")
                continue
            try:
                self._apply_to_photo(photo, copies)
            except PhotoError as error:
                self._log.add(Event.UNREADABLE_PHOTO, error)
        return [sample for sample in self._samples if sample.path not in self._removed_paths]

    def _find_photos(self, photos_directory: Path | None) -> list[PhotoReview]:
        """Return the reviews whose photo is unchanged and readable, with its current path."""
        photos = []
        for photo in self._review.photos.values():
            path = photos_directory / photo.file_name if photos_directory else photo.path
            if path.is_file() and compute_sha256(path) == photo.sha256:
                photos.append(replace(photo, path=path))
            else:
                self._log.add(Event.MISSING_VERDICT_PHOTO, path)
        self._properties |= read_photo_properties([photo.path for photo in photos], self._log)
        return [photo for photo in photos if photo.path in self._properties]

    def _find_held_out_copies(self, paths: Sequence[Path]) -> dict[Path, Sample]:
        """Return the validation or test photo of which each of `paths` is a re-encoded or resized copy."""
        held_out = [sample for sample in self._samples if not sample.crop_class and _is_protected(sample)]
        all_paths = [*(sample.path for sample in held_out), *paths]
        pairs = find_duplicate_pairs([self._properties[path].descriptor for path in all_paths])
        return {
            all_paths[second]: held_out[first]
            for first, second in pairs
            if first < len(held_out) <= second and is_same_picture(all_paths[first], all_paths[second])
        }

    def _apply_to_photo(self, photo: PhotoReview, copies: Sequence[Sample]) -> None:
        pyramid = ImagePyramid(read_photo(photo.path))
        name = f"reviewed/{photo.path.stem[:100]}_{photo.sha256[:8]}"
        earlier_crops = self._crops_by_sha[photo.sha256[:8]]
        split = next((sample.split for sample in [*copies, *(crop for crop, _ in earlier_crops)]), None)
        objects = self._review.resolve_objects(photo)

        # Crops are outdated if they show a box that a verdict names, or a label that the verdicts change.
        verdict_boxes = [box for verdict in photo.verdicts.values() for box in (verdict.box, verdict.anchor)]
        outdated_boxes = list(verdict_boxes)
        for copy in copies:
            labels = _create_labels(objects, pyramid.size_wh) if photo.reviewed else self._correct_labels(photo, copy)
            outdated_boxes += [label.box for label in copy.labels if _is_outdated(label, labels, verdict_boxes)]
            replace_labels(copy, labels, self._log)
            copy.origin = copy.origin or name
        if photo.reviewed and not copies:
            sample = Sample(path=photo.path, name=name + photo.path.suffix, split=split, group=photo.tower, origin=name)
            sample.labels = _create_labels(objects, pyramid.size_wh)
            sample.declared_wh = pyramid.size_wh
            self._samples.append(sample)

        outdated_crops = [crop for crop, box in earlier_crops if box and _overlaps(box.split("-"), verdict_boxes)]
        for box in set(outdated_boxes) if self._crops_by_pixels else ():
            if _is_inside(box, pyramid.size_wh):
                descriptor = _compute_crop_descriptor(pyramid, box)
                outdated_crops += self._crops_by_pixels.get(descriptor.tobytes(), []) if descriptor.any() else []
        new_crops = self._create_crops(photo, objects, pyramid, name)
        for crop in new_crops:
            crop.split = split
            crop.origin = copies[0].origin if copies else name
        kept_names = {(crop.name, crop.crop_class) for crop in new_crops}
        for crop in outdated_crops:
            if crop.path not in self._removed_paths and (crop.name, crop.crop_class) not in kept_names:
                self._log.add(Event.REPLACED_LABELS, f"{crop.name}: the {crop.crop_class} crop was removed")
            self._removed_paths.add(crop.path)
        self._samples += new_crops

    def _correct_labels(self, photo: PhotoReview, sample: Sample) -> list[Label]:
        """Apply the verdicts on a photo that was not fully reviewed to the labels that the dataset has for it."""
        accepted = [(label.box, label.name) for label in sample.labels]
        objects = self._review.resolve_objects(replace(photo, accepted=accepted))
        # If such a label has no verdict now, it came from one that was undone since.
        stated_labels = {(_round_box(verdict.box), verdict.label) for verdict in photo.verdicts.values()}
        assert sample.declared_wh
        labels = []
        for label, reviewed in zip(sample.labels, objects, strict=False):
            is_rejection = reviewed.verdict is not None and reviewed.verdict.verdict == "rejected"
            if reviewed.verdict is None and not reviewed.is_disputed:
                labels.append(replace(label, is_crowd=label.is_crowd or (label.box, label.name) in stated_labels))
            elif is_rejection and label.name not in self._review.defect_labels:
                labels.append(label)  # the label already says that it is no defect
            else:
                labels += _create_labels([reviewed], sample.declared_wh)
        added_objects = [reviewed for reviewed in objects[len(accepted) :] if _is_labelled(reviewed)]
        return labels + _create_labels(added_objects, sample.declared_wh)

    def _create_crops(
        self, photo: PhotoReview, objects: Sequence[ReviewedObject], pyramid: ImagePyramid, name: str
    ) -> list[Sample]:
        crops = []
        for reviewed in objects:
            description = f"{reviewed.label} {list(reviewed.box)} on {photo.file_name}"
            has_state = reviewed.label in self._review.bolt_labels and reviewed.label != BOLT
            if reviewed.is_disputed:
                self._log.add(Event.DISPUTED_VERDICT, description)
            elif not _is_inside(reviewed.box, pyramid.size_wh):
                self._log.add(Event.EMPTY_BOX, description)
            elif _is_labelled(reviewed) and has_state:
                crop_name = f"{name}_{'-'.join(str(max(round(value), 0)) for value in reviewed.box)}.png"
                path = self._temporary_directory / crop_name
                write_bytes(path, encode_bolt_crop(extract_bolt_crop(pyramid, np.array(reviewed.box))))
                crops.append(Sample(path=path, name=crop_name, group=photo.tower, crop_class=reviewed.label))
            elif reviewed.verdict and not photo.reviewed:
                self._log.add(Event.STATELESS_VERDICT, f"{reviewed.verdict.verdict} {description}")
        self._properties |= read_photo_properties([crop.path for crop in crops], self._log)
        return crops


def _is_protected(sample: Sample) -> bool:
    """Return whether a photo is held out with labels that did not come from verdicts."""
    return sample.split in _HELD_OUT and not _REVIEWED_NAME.fullmatch(sample.name)


def _is_labelled(reviewed: ReviewedObject) -> bool:
    return reviewed.verdict is not None and reviewed.verdict.verdict in LABELLING


def _is_inside(box: Box, size_wh: tuple[int, int]) -> bool:
    """Return whether a box has more than a quarter of its area in the photo."""
    array = np.array(box)
    return bool(box_ops.compute_areas(box_ops.clip_boxes(array, size_wh)) > box_ops.compute_areas(array) / 4)


def _round_box(box: Sequence[float]) -> Box:
    return tuple(round(value, 2) for value in box)


def _overlaps(box: Sequence, other_boxes: Sequence[Box]) -> bool:
    ious = box_ops.compute_ious(np.array([box], float), np.array(other_boxes, float).reshape(-1, 4))
    return bool((ious >= MIN_MATCH_IOU).any())


def _is_outdated(label: Label, new_labels: Sequence[Label], verdict_boxes: Sequence[Box]) -> bool:
    """Return whether a verdict names the object of `label`, or no new label confirms its class."""
    confirming_boxes = [new.box for new in new_labels if new.name in (label.name, BOLT) and not new.is_crowd]
    return _overlaps(label.box, verdict_boxes) or not _overlaps(label.box, confirming_boxes)


def _compute_crop_descriptor(pyramid: ImagePyramid, box: Box) -> np.ndarray:
    """Return exactly the descriptor that the PNG file of this box's crop has."""
    pixels = extract_bolt_crop(pyramid, np.array(box)).pixels
    return compute_gray_descriptor(np.asarray(Image.fromarray(pixels[..., ::-1]).convert("L")))


def _create_labels(objects: Sequence[ReviewedObject], size_wh: tuple[int, int]) -> list[Label]:
    labels = []
    for reviewed in objects:
        kind = reviewed.verdict.verdict if reviewed.verdict else None
        if kind != "removed" and _is_inside(reviewed.box, size_wh):
            box = _round_box(box_ops.clip_boxes(np.array(reviewed.box), size_wh).tolist())
            # A rejection says that it is no defect, but not whether an object is there.
            labels.append(Label(reviewed.label, box, is_crowd=kind == "rejected" or reviewed.is_disputed))
    return labels
