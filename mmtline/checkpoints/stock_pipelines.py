"""Deriving `views` and `crop_view` from the test pipeline of a stock config."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmtline.utils.errors import MmtlineError

# Transforms that leave the pixels unchanged.
_LOADING_AND_PACKING = ("LoadImageFromFile", "LoadImageFromNDArray", "LoadAnnotations", "PackDetInputs", "PackInputs")
# A box that a window truncates gets a refinement window, so less overlap suffices than SAHI's 20%.
_OVERLAP_RATIO = 0.1

Pipeline = Sequence[Mapping[str, Any]]


def index_transforms(pipeline: Pipeline, supported_types: Sequence[str]) -> dict[str, Mapping[str, Any]]:
    """Return the transforms that change pixels, by type without its scope.

    Raises:
        MmtlineError: If one is repeated or not among `supported_types`, since inspection would omit it.
    """
    transforms: dict[str, Mapping[str, Any]] = {}
    for transform in pipeline:
        name = str(transform["type"]).rpartition(".")[2]
        if name in _LOADING_AND_PACKING:
            continue
        if name not in supported_types or name in transforms:
            raise MmtlineError(
                f"mmtline cannot reproduce the test pipeline's {name}. It supports at most one each of "
                f"{', '.join(supported_types)}. Remove it from a copy of the config, if the model works without it."
            )
        transforms[name] = transform
    return transforms


def derive_views(
    resize: Mapping[str, Any] | None, slice_size: int | None, with_hints: bool = False
) -> list[dict[str, Any]]:
    """Return the `views` that show a detector what its test pipeline would.

    Args:
        resize: The pipeline's `Resize` or `FixScaleResize`, if it has one.
        slice_size: The side of a slice in photo pixels. Each slice is resized as the pipeline would resize an image
            of that size, and the whole photo stays as an overview. None gives only the whole photo.
        with_hints: Whether to add a view at half the slices' scale, whose small detections can guide the zoom.
    """
    if slice_size is not None and slice_size < 32:
        raise MmtlineError(f"slice_size must be at least 32, got {slice_size}.")
    if resize is None:
        if slice_size is None:
            raise MmtlineError("The test pipeline has no Resize, so the input size is unknown. Give a slice size.")
        resize = dict(scale=slice_size, keep_ratio=True)
    width, height = _get_scale(resize)
    overview: dict[str, Any] = dict(fit=[width, height])
    if not resize.get("keep_ratio", False):
        overview["stretch"] = True
    if slice_size is None:
        return [overview]
    if overview.get("stretch") and width != height:
        raise MmtlineError(f"The test pipeline stretches images to {width} x {height}, but slices must stay square.")
    window = min(width, height)
    overlap = round(_OVERLAP_RATIO * window)
    slices = dict(scale=window / slice_size, window=window, overlap=overlap, sizes=[0, window])
    if not with_hints:
        return [overview, slices]
    # It reports only objects that span a quarter of a slice or more, which the slices often truncate.
    return [overview, dict(slices, scale=window / slice_size / 2, sizes=[window // 8, window]), slices]


def derive_crop_view(pipeline: Pipeline, crop_context: float | None) -> dict[str, Any]:
    """Return the `crop_view` that renders a square crop as a classifier's test pipeline does.

    Args:
        pipeline: A `Resize` or `ResizeEdge`, optionally followed by a `CenterCrop`; or an `EfficientNetCenterCrop`.
        crop_context: The side of the training crops in bolt lengths, if it is known.
    """
    transforms = index_transforms(pipeline, ("Resize", "ResizeEdge", "CenterCrop", "EfficientNetCenterCrop"))
    if list(transforms) == ["EfficientNetCenterCrop"]:
        crop = transforms["EfficientNetCenterCrop"]
        transforms = dict(Resize=dict(scale=crop["crop_size"] + crop.get("crop_padding", 32)), CenterCrop=crop)
    if list(transforms) not in (["Resize"], ["ResizeEdge"], ["Resize", "CenterCrop"], ["ResizeEdge", "CenterCrop"]):
        raise MmtlineError(
            f"The test pipeline must have a Resize or ResizeEdge, then optionally a CenterCrop; got {list(transforms)}."
        )
    resized_wh = _get_scale(next(iter(transforms.values())))
    input_wh = _to_pair(transforms["CenterCrop"]["crop_size"]) if "CenterCrop" in transforms else resized_wh
    if resized_wh[0] != resized_wh[1] or input_wh[0] != input_wh[1]:
        raise MmtlineError(f"Crops must stay square, but the test pipeline makes them {resized_wh}, then {input_wh}.")
    return dict(size=input_wh[0], context=(crop_context or 1.0) * input_wh[0] / resized_wh[0])


def _get_scale(resize: Mapping[str, Any]) -> tuple[int, int]:
    if resize.get("scale") is None:
        raise MmtlineError(f"The test pipeline's resize must have a `scale`, got {dict(resize)}.")
    return _to_pair(resize["scale"])


def _to_pair(size: int | Sequence[int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[1])
