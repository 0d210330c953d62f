"""Random datasets, written in each format's usual layout, import with every box, state and split."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import quote
from xml.sax.saxutils import quoteattr

import numpy as np
import pytest
from helpers import create_random_boxes, create_test_image
from label_files import create_voc, create_voc_object, run_import, write_files

from mmtline.data_tools.importers import Event
from mmtline.structures.annotations import SPLITS

CLASSES = ["bolt_pin_lost", "bolt_pinned", "bolt_plain", "绝缘子", "yoke & plate"]
STATES = dict(bolt_pin_lost="pin_lost", bolt_pinned="pinned", bolt_plain="plain")
DIRECTORIES = ["", "T1", "T2", "T-2", "塔 3", "line1/T1", "line2/T1", "line2/T1/zoom", "T1/T1", "1/2", "2/1"]
SUBSETS = dict(train="Train", val="Validation", test="Test")


@dataclass
class Photo:
    path: PurePosixPath
    split: str
    size_wh: tuple
    objects: list  # class name and x1, y1, x2, y2

    def get_normalized_objects(self):
        return [(name, np.divide(box, self.size_wh * 2)) for name, box in self.objects]


def create_photos(rng, repeats_across_splits):
    """All photos have one of two stems, and one of two sizes, so that the size reveals no wrong match."""
    photos = {}
    while len(photos) < 14:
        path = PurePosixPath(rng.choice(DIRECTORIES), f"DJI_000{rng.integers(2)}.JPG")
        split = SPLITS[len(photos) % 3]
        size_wh = [(100, 60), (64, 80)][rng.integers(2)]
        boxes = create_random_boxes(rng, rng.integers(4), size_wh, (3, 40)).round(1).tolist()
        photo = Photo(path, split, size_wh, [(str(rng.choice(CLASSES)), box) for box in boxes])
        photos.setdefault((path, split if repeats_across_splits else None), photo)
    photos[next(iter(photos))].objects.append((CLASSES[0], [1, 1, 9, 9]))
    return list(photos.values())


def separate_state(name):
    """Return the class and the state attribute, as a team that keeps states as attributes has them."""
    return ("bolt", STATES[name]) if name in STATES else (name, "")


def create_coco_document(photos, get_file_name):
    names = ["bolt", *CLASSES[3:]]
    document = dict(
        images=[], annotations=[], categories=[dict(id=7 - index, name=name) for index, name in enumerate(names)]
    )
    for index, photo in enumerate(photos):
        document["images"].append(
            dict(id=index, file_name=get_file_name(photo), width=photo.size_wh[0], height=photo.size_wh[1])
        )
        for class_name, (x1, y1, x2, y2) in photo.objects:
            name, state = separate_state(class_name)
            entry = dict(image_id=index, category_id=7 - names.index(name), bbox=[x1, y1, x2 - x1, y2 - y1])
            document["annotations"].insert(0, dict(entry, attributes=dict(state=state)))
    return document


def write_coco(photos, get_file_name=lambda photo: str(photo.path)):
    files = {
        f"annotations/instances_{split}2017.json": create_coco_document(
            [p for p in photos if p.split == split], get_file_name
        )
        for split in SPLITS
    }
    return files, lambda photo: f"{photo.split}2017/{photo.path}"


def write_coco_with_windows_paths(photos):
    files, _ = write_coco(photos, lambda photo: f"D:/work/flights/{photo.path}".replace("/", "\\"))
    return files, lambda photo: f"images/{photo.path}"


def write_coco_below_unnamed_directory(photos):
    files, _ = write_coco(photos)
    return files, lambda photo: f"flight/{photo.path}"


def write_voc(photos):
    files = {f"ImageSets/Main/{split}.txt": "" for split in SPLITS}
    for photo in photos:
        objects = []
        for class_name, box in photo.objects:
            name, state = separate_state(class_name)
            objects.append(create_voc_object(name, box, f"<state>{state}</state>"))
        files[f"Annotations/{photo.path.with_suffix('.xml')}"] = create_voc(
            *objects, size=photo.size_wh, file_name=photo.path.name
        )
        files[f"ImageSets/Main/{photo.split}.txt"] += f"{photo.path.with_suffix('')}\n"
    return files, lambda photo: f"JPEGImages/{photo.path}"


def create_yolo_lines(photo):
    return "".join(
        f"{CLASSES.index(name)} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n"
        for name, (x1, y1, x2, y2) in photo.get_normalized_objects()
    )


def write_yolo_with_directories(photos):
    directories = dict(train="spring", val="summer", test="autumn")
    files = {
        f"{directories[photo.split]}/labels/{photo.path.with_suffix('.txt')}": create_yolo_lines(photo)
        for photo in photos
    }
    entries = "".join(f"{split}: ../{name}/images\n" for split, name in directories.items())
    return files | {
        "data.yaml": f"{entries}names: {CLASSES}"
    }, lambda photo: f"{directories[photo.split]}/images/{photo.path}"


def write_yolo_with_lists(photos):
    files = {f"labels/{photo.path.with_suffix('.txt')}": create_yolo_lines(photo) for photo in photos}
    for split in SPLITS:
        files[f"autosplit_{split}.txt"] = "".join(
            f"./images/{photo.path}\n" for photo in photos if photo.split == split
        )
    return files | {"classes.txt": "\n".join(CLASSES)}, lambda photo: f"images/{photo.path}"


def write_labelme(photos):
    files = {}
    for photo in photos:
        shapes = []
        for class_name, box in photo.objects:
            name, state = separate_state(class_name)
            shapes.append(
                dict(label=name, shape_type="rectangle", points=[box[2:], box[:2]], attributes=dict(state=state))
            )
        files[f"{photo.split}/{photo.path.with_suffix('.json')}"] = dict(shapes=shapes, imagePath=photo.path.name)
    return files, lambda photo: f"{photo.split}/{photo.path}"


def write_cvat(photos):
    images = ""
    for photo in photos:
        images += '<image name="{}" subset="{}" width="{}" height="{}">'.format(
            photo.path, SUBSETS[photo.split], *photo.size_wh
        )
        for class_name, box in photo.objects:
            name, state = separate_state(class_name)
            images += '<box label={} xtl="{}" ytl="{}" xbr="{}" ybr="{}">'.format(quoteattr(name), *box)
            images += f'<attribute name="state">{state}</attribute></box>'
        images += "</image>"
    return {
        "annotations.xml": f"<annotations>{images}</annotations>"
    }, lambda photo: f"images/{SUBSETS[photo.split]}/{photo.path}"


def write_label_studio(photos):
    tasks = []
    for photo in photos:
        results = []
        for index, (class_name, box) in enumerate(photo.get_normalized_objects()):
            name, state = separate_state(class_name)
            x1, y1, x2, y2 = (box * 100).tolist()
            geometry = dict(x=x1, y=y1, width=x2 - x1, height=y2 - y1)
            results.append(dict(id=index, from_name="label", value=dict(geometry, rectanglelabels=[name])))
            results.append(dict(id=index, from_name="state", value=dict(geometry, choices=[state])))
        data = dict(image=f"/data/local-files/?d=mount/{quote(str(photo.path))}", split=photo.split)
        tasks.append(dict(data=data, annotations=[dict(result=results)]))
    return {"project.json": tasks}, lambda photo: f"flight/{photo.path}"


# Each writer returns the label files and the function that gives a photo's location.
# The value says whether the layout allows one path in several splits.
WRITERS = {
    write_coco: True,
    write_coco_with_windows_paths: False,
    write_coco_below_unnamed_directory: False,
    write_voc: False,
    write_yolo_with_directories: True,
    write_yolo_with_lists: False,
    write_labelme: True,
    write_cvat: True,
    write_label_studio: False,
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("write_labels", WRITERS)
def test_random_dataset_imports_exactly(tmp_path, write_labels, seed):
    rng = np.random.default_rng(seed)
    photos = create_photos(rng, WRITERS[write_labels])
    files, get_location = write_labels(photos)
    missing_photos = [photos.pop() for _ in range(seed % 3)]
    files |= {
        get_location(photo): create_test_image([seed, index], photo.size_wh) for index, photo in enumerate(photos)
    }
    root = write_files(tmp_path / "in", files)
    dataset = run_import(root, class_attributes=[] if "yolo" in write_labels.__name__ else ["state"])

    name_by_content = {(dataset.root / "images" / name).read_bytes(): name for name in dataset.splits}
    assert len(name_by_content) == len(photos)
    for photo in photos:
        name = name_by_content[(root / get_location(photo)).read_bytes()]
        assert (dataset.splits[name], sorted(dataset.objects[name])) == (photo.split, sorted(photo.objects))
    assert len(dataset.log[Event.MISSING_PHOTO] + dataset.log[Event.AMBIGUOUS_PHOTO]) == len(missing_photos)
