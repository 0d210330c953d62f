"""Label files as other tools write them, and the dataset that an import makes of them."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
from helpers import create_test_image
from PIL import Image

from mmtline.data_tools.importers import ImportLog, ImportOptions, import_labels

BOX = [10, 12, 40, 42]
YOLO_BOX = "0.25 0.45 0.3 0.5"  # BOX in a 100 x 60 photo
PHOTO = object()  # in `write_files`: a photo that is unlike any other


def write_files(root, files):
    """Write each relative path's content: `PHOTO`, an image, bytes, text, or a value to encode as JSON."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is PHOTO:
            content = create_test_image(list(name.encode()))
        if isinstance(content, Image.Image):
            content.save(path)
        elif isinstance(content, bytes):
            path.write_bytes(content)
        else:
            path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return root


def create_voc_object(name, box=BOX, extra=""):
    corners = "".join(
        f"<{tag}>{value}</{tag}>" for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    )
    return f"<object><name>{escape(name)}</name>{extra}<bndbox>{corners}</bndbox></object>"


def create_voc(*objects, size=(100, 60), file_name="", extra=""):
    """Each object is XML, or a class name with the box `BOX`."""
    elements = "".join(entry if entry.startswith("<") else create_voc_object(entry) for entry in objects)
    header = f"<filename>{escape(file_name)}</filename><size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{header}{extra}{elements}</annotation>"


def create_coco(photos, **annotation_entries):
    """`photos` maps a file name to its class names, each of which has the box `BOX`."""
    names = sorted({name for photo_names in photos.values() for name in photo_names})
    return dict(
        images=[dict(id=index, file_name=name, width=100, height=60) for index, name in enumerate(photos)],
        categories=[dict(id=index, name=name) for index, name in enumerate(names)],
        annotations=[
            dict(image_id=index, category_id=names.index(name), bbox=[10, 12, 30, 30]) | annotation_entries
            for index, photo_names in enumerate(photos.values())
            for name in photo_names
        ],
    )


def create_cvat(shapes, name="a.jpg"):
    return f'<annotations><image name="{name}" width="100" height="60">{shapes}</image></annotations>'


def create_cvat_box(name, content="", attributes=""):
    return f'<box label="{name}" xtl="10" ytl="12" xbr="40" ybr="42" {attributes}>{content}</box>'


def create_labelme_shape(name, points=((10, 12), (40, 42)), shape_type="rectangle", **entries):
    return dict(label=name, points=points, shape_type=shape_type, **entries)


def create_studio_result(name, region_id="a", **value):
    value = dict(x=10, y=20, width=30, height=50, rectanglelabels=[name]) | value
    return dict(id=region_id, from_name="label", type="rectanglelabels", value=value)


def create_studio_task(image, *results):
    return dict(data=dict(image=image), annotations=[dict(result=list(results))])


@dataclass
class Dataset:
    """An imported dataset, read without mmtline's parser. Each dictionary is keyed by file name."""

    root: Path
    log: ImportLog
    splits: dict
    groups: dict
    objects: dict
    crowds: dict
    supercategories: dict

    @property
    def names(self):
        return {file_name: [name for name, _ in objects] for file_name, objects in self.objects.items()}

    @property
    def crops(self):
        return sorted(path.relative_to(self.root).as_posix() for path in self.root.glob("[tv]*/**/*.png"))


def run_import(*sources, output_name="out", **options):
    """Import into a sibling directory of the first source, replacing an earlier result."""
    root = sources[0].with_name(output_name) if "/" not in str(output_name) else Path(output_name)
    shutil.rmtree(root, ignore_errors=True)
    dataset = Dataset(root, import_labels(sources, root, ImportOptions(**options)).log, {}, {}, {}, {}, {})
    for path in (path for split in ("train", "val", "test") if (path := root / f"{split}.json").exists()):
        coco = json.loads(path.read_text())
        names = {entry["id"]: entry["name"] for entry in coco["categories"]}
        dataset.supercategories = {entry["name"]: entry["supercategory"] for entry in coco["categories"]}
        for image in coco["images"]:
            file_name = image["file_name"]
            assert file_name not in dataset.splits and (root / "images" / file_name).is_file()
            dataset.splits[file_name] = path.stem
            dataset.groups[file_name] = image["group"]
            dataset.objects[file_name] = []
            dataset.crowds[file_name] = []
            for entry in (entry for entry in coco["annotations"] if entry["image_id"] == image["id"]):
                box = np.cumsum(np.reshape(entry["bbox"], (2, 2)), 0).ravel().round(2).tolist()
                target = dataset.crowds if entry["iscrowd"] else dataset.objects
                target[file_name].append((names[entry["category_id"]], box))
    return dataset
