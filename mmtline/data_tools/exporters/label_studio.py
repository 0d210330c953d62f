"""Label Studio tasks with predictions. Crowd regions have the per-region choice `ignore`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from mmtline.data_tools.exporters.xml_files import write_xml
from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.utils.files import write_json


def write_label_studio(directory: Path, photos: Sequence[PhotoAnnotation], categories: Mapping[str, str]) -> None:
    """Write tasks.json, whose URLs are local files below the document root `directory`, and label_config.xml."""
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    labels = SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in categories:
        SubElement(labels, "Label", value=name)
    choices = SubElement(view, "Choices", name="ignore", toName="image", perRegion="true")
    SubElement(choices, "Choice", value="ignore", alias="true")
    write_xml(directory / "label_config.xml", view)
    tasks = [
        dict(
            data=dict(image=f"/data/local-files/?d=images/{quote(photo.file_name)}", rank=rank),
            predictions=[dict(model_version="mmtline", result=_create_results(photo))],
        )
        for rank, photo in enumerate(photos, 1)
    ]
    write_json(directory / "tasks.json", tasks)


def _create_results(photo: PhotoAnnotation) -> list[dict]:
    percentages = box_ops.to_xywh(photo.boxes) / np.tile(photo.size_wh, 2) * 100
    width, height = photo.size_wh
    results = []
    for index, (box, name, is_crowd) in enumerate(zip(percentages.tolist(), photo.names, photo.crowd, strict=True)):
        region = dict(id=f"box{index}", to_name="image", original_width=width, original_height=height, image_rotation=0)
        geometry = dict(zip(("x", "y", "width", "height"), box, strict=True), rotation=0)
        value = dict(geometry, rectanglelabels=[name])
        results.append(dict(region, from_name="label", type="rectanglelabels", value=value))
        if is_crowd:
            results.append(dict(region, from_name="ignore", type="choices", value=dict(geometry, choices=["true"])))
    return results
