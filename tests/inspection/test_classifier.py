import numpy as np

from mmtline.data_tools.coco import load_split
from mmtline.datasets.crop_dataset import CropDataset
from mmtline.datasets.transforms.view_crop import ViewCrop
from mmtline.inspection.classifier import Classifier
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.detections import Detections
from mmtline.utils.image_io import read_photo


def test_inspection_renders_the_same_input_as_training(scenes, crops, classifier):
    model, images = Classifier.load(classifier, runtime="torch"), []
    backend = model.backend
    model.backend = lambda batch: images.extend(batch) or backend(batch)
    split = load_split(scenes, "test")
    (photo,) = split.photos
    index = photo.names.index("bolt_pinned")
    bolt = Detections(photo.boxes[[index]], np.ones(1), np.zeros(1, int))
    model.classify_bolts(ImagePyramid(read_photo(split.get_photo_path(photo))), bolt)

    options = dict(crop_view=vars(model.view), pipeline=[ViewCrop()], generate_lost_pins=False)
    dataset = CropDataset(data_root=str(crops), split="test", **options)
    (sample,) = [dataset[i] for i in range(len(dataset)) if dataset[i]["img_path"].endswith(f"_{index}.png")]
    assert np.array_equal(images[0], sample["img"])
