"""Crops per second through MMPretrain's inferencer and through mmtline, with the same weights and input size."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mmtline.data_tools.crop_files import read_bolt_crop
from mmtline.data_tools.crops import list_crops
from mmtline.inspection.classifier import Classifier

_WARMUP_CROP_COUNT = 64


def measure_crop_throughput(checkpoint: Path, crops: Path) -> dict:
    """Classify up to 512 test crops of the dataset `crops` on both sides."""
    classifier = Classifier.load(checkpoint)
    model = Classifier.load(checkpoint, runtime="torch").backend.wrapper.model
    from mmengine import Config
    from mmpretrain import ImageClassificationInferencer

    bolt_crops = [read_bolt_crop(path, classifier.crop_context) for path, _ in list_crops(crops, "test")[:512]]
    # MMPretrain's pipeline cannot render a view relative to the bolt, so it gets rendered views, untimed.
    views = [classifier.view.render(crop) for crop in bolt_crops]
    model._config = Config(dict(test_dataloader=dict(dataset=dict(pipeline=[dict(type="mmpretrain.PackInputs")]))))
    inferencer = ImageClassificationInferencer(model, classes=classifier.metadata.classes, progress=False)
    peer_rates = {size: _measure_rate(partial(inferencer, batch_size=size), views) for size in (4, 16, 64)}
    rate = _measure_rate(lambda inputs: list(classifier.predict(inputs)), bolt_crops)
    return dict(mmpretrain_by_batch_size=peer_rates, mmtline=rate, times_best=rate / max(peer_rates.values()))


def _measure_rate(classify: Callable[[list], object], inputs: list) -> float:
    classify(inputs[:_WARMUP_CROP_COUNT])
    start = time.perf_counter()
    classify(inputs)
    return len(inputs) / (time.perf_counter() - start)
