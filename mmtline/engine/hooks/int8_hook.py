"""Calibration of a detector for int8 inference."""

from dataclasses import replace

import numpy as np
from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmengine.registry import HOOKS
from mmengine.runner import Runner

from mmtline.datasets.photo_dataset import BasePhotoDataset
from mmtline.datasets.wrappers import iter_leaf_datasets
from mmtline.deploy.int8_calibration import calibrate_int8
from mmtline.models.detectors.wrappers import wrap_detector
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.window_sampling import WindowSampler
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.image_io import read_photo
from mmtline.utils.modules import unwrap_model

_MIN_PHOTO_COUNT = 8
_MAX_PHOTO_COUNT = 12


@HOOKS.register_module()
class Int8Hook(Hook):
    """Measures `int8_ranges` on some validation windows, and keeps them if other windows pass the parity check."""

    def update_metadata(self, runner: Runner, metadata: ModelMetadata) -> ModelMetadata:
        """Return `metadata`, with `int8_ranges` if the detector is accurate enough in int8."""
        dataset = next(iter_leaf_datasets(runner.val_dataloader.dataset)) if runner.val_loop else None
        if not is_main_process() or not isinstance(dataset, BasePhotoDataset):
            return metadata
        wrapper = wrap_detector(unwrap_model(runner))
        if not wrapper.export_spec["exports"]:
            return metadata
        if len(dataset) < _MIN_PHOTO_COUNT:
            runner.logger.info(f"Inspection will not use int8, which needs {_MIN_PHOTO_COUNT} validation photos.")
            return metadata
        windows_by_photo = _sample_windows(dataset)
        calibration_images = [image for images in windows_by_photo[::2] for image in images]
        test_images = [image for images in windows_by_photo[1::2] for image in images]
        try:
            ranges, error = calibrate_int8(wrapper, metadata, calibration_images, test_images)
        except Exception as exception:  # int8 is optional, and the trained model has not been saved yet
            runner.logger.warning(f"Inspection will not use int8, because its calibration failed: {exception!r}")
            return metadata
        runner.logger.info(
            f"In int8, scores change by up to {error.score_error:.3f} and boxes by {error.box_error:.1%}, so "
            f"inspection {'may' if error.passes else 'will not'} use it."
        )
        return replace(metadata, int8_ranges=ranges) if error.passes else metadata


def _sample_windows(dataset: BasePhotoDataset) -> list[list[np.ndarray]]:
    """Return, for each of up to `_MAX_PHOTO_COUNT` photos, one training window of each view."""
    photos = dataset.split.photos
    rng = np.random.default_rng(0)
    sampler = WindowSampler(photos, dataset.labels)
    windows_by_photo = []
    for index in rng.permutation(len(photos))[:_MAX_PHOTO_COUNT].tolist():
        pyramid = ImagePyramid(read_photo(dataset.split.get_photo_path(photos[index])))
        windows = [sampler.draw(view, [index], 1, rng)[0][1] for view in dataset.views]
        windows_by_photo.append([pyramid.extract_window(window) for window in windows])
    return windows_by_photo
