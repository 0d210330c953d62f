"""One run of a comparison, as a process: `python -m mmtline.apis.comparison_worker RUN_DIRECTORY JOB_COUNT`."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmtline.apis.train import load_config, train_model
from mmtline.data_tools.coco import load_split
from mmtline.data_tools.crop_files import read_bolt_crop
from mmtline.data_tools.crops import get_source_photo
from mmtline.evaluation import bootstrap
from mmtline.evaluation.average_precision import CocoEvaluation, get_ground_truths
from mmtline.evaluation.comparison.run import CONFIG_FILE, ERROR_FILE, RunResult
from mmtline.evaluation.split_detection import detect_split
from mmtline.inspection.classifier import Classifier
from mmtline.inspection.detector import Detector
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import write_bytes

# The primary metric's names in `ModelMetadata.validation_scores`, in order of preference.
_VALIDATION_METRICS = ("photo/AP50", "crop/common/balanced_accuracy", "crop/balanced_accuracy")


def train_and_test(directory: Path, job_count: int) -> None:
    """Train the config in a run's `directory`, unless that is done, and store its `RunResult` there."""
    config = load_config(str(directory / CONFIG_FILE), options=dict(work_dir=str(directory), resume=True))
    # These modules import OpenMMLab's models, which `load_config` has made importable.
    from mmtline.checkpoints.checkpoint import Checkpoint, read_checkpoint_dict
    from mmtline.engine.runner import FINAL_CHECKPOINT

    path = directory / FINAL_CHECKPOINT
    if not path.exists():
        train_model(config)
    checkpoint = Checkpoint.read(path)
    metadata = checkpoint.metadata
    test_model = _test_detector if metadata.task == "detector" else _test_classifier
    result = test_model(path, Path(config.data_root))
    peak_mb = _get_peak_memory_mb()
    validation_scores = metadata.validation_scores
    replace(
        result,
        validation_score=next(
            (validation_scores[key] for key in _VALIDATION_METRICS if key in validation_scores), None
        ),
        job_count=job_count,
        parameter_count=sum(parameter.numel() for parameter in checkpoint.build_model().parameters()),
        epoch_count=read_checkpoint_dict(path)["meta"]["epoch"],
        training_seconds=metadata.training_seconds,
        peak_mb=peak_mb,
    ).write(directory)
    for resume_checkpoint in directory.glob("epoch_*.pth"):  # each is three times the size of the model
        resume_checkpoint.unlink()


def _test_detector(checkpoint: Path, data: Path) -> RunResult:
    # Exhaustive search in PyTorch is the only mode that every detector supports.
    detector = Detector.load(checkpoint, runtime="torch", exhaustive=True)
    classes = detector.metadata.classes
    split = load_split(data, "test")
    ground_truths = get_ground_truths(split, classes, detector.metadata.bolt_names)
    detections, seconds = detect_split(detector, split)
    evaluation = CocoEvaluation(ground_truths, detections, classes)
    scores = evaluation.compute_scores()
    scored_classes = [name for name in classes if f"{name}/AP50" in scores]
    if not scored_classes:
        raise MmtlineError(f"{split.path} has no boxes to score against. Label some test photos.")
    class_matches = [evaluation.get_matches(name) for name in scored_classes]
    groups = bootstrap.get_photo_groups(split.photos)
    curves = [bootstrap.compute_precision_curve(matches, np.ones(len(groups))) for matches in class_matches]
    return RunResult(
        task="detector",
        metrics={"mAP50": scores["AP50"], "AP": scores["AP"], "AP75": scores["AP75"]},
        class_scores={name: scores[f"{name}/AP50"] for name in scored_classes},
        precision_curves=np.array(curves),
        bootstrap_samples=bootstrap.bootstrap_ap50(class_matches, groups),
        group_count=len(set(groups)),
        seconds_per_item=float(np.median(seconds)),
    )


def _test_classifier(checkpoint: Path, data: Path) -> RunResult:
    from sklearn.metrics import precision_recall_curve

    from mmtline.datasets.crop_dataset import CropDataset
    from mmtline.evaluation.crop_metric import compute_class_scores, get_common_classes

    classifier = Classifier.load(checkpoint, runtime="torch")
    classes = classifier.metadata.classes
    dataset = CropDataset(data_root=str(data), split="test", classes=classes)
    paths = [Path(dataset.get_data_info(index)["img_path"]) for index in range(len(dataset))]
    labels = dataset.get_gt_labels()
    crops = (read_bolt_crop(path, classifier.crop_context) for path in paths)
    start = time.perf_counter()
    probabilities = np.array([outputs["scores"] for outputs in classifier.predict(crops)])
    seconds = time.perf_counter() - start
    predicted = probabilities.argmax(1)
    scores = compute_class_scores(labels, predicted, classes)
    prefix = "common/" if "common/macro_f1" in scores else ""
    scored_labels = np.flatnonzero(get_common_classes(np.bincount(labels))).tolist()
    groups = [get_source_photo(path, classifier.crop_context) for path in paths]
    curves = []
    for label in scored_labels:
        precision, recall, _ = precision_recall_curve(labels == label, probabilities[:, label])
        curves.append([precision[recall >= min_recall].max() for min_recall in bootstrap.RECALLS])
    return RunResult(
        task="classifier",
        metrics={
            "balanced accuracy": scores[f"{prefix}balanced_accuracy"],
            "macro-F1": scores[f"{prefix}macro_f1"],
            "accuracy": scores["accuracy"],
        },
        class_scores={classes[label]: scores[f"{classes[label]}/f1"] for label in scored_labels},
        precision_curves=np.array(curves),
        bootstrap_samples=bootstrap.bootstrap_recalls(labels, predicted, len(classes), groups)[:, scored_labels],
        group_count=len(set(groups)),
        seconds_per_item=seconds / len(paths),
    )


def _get_peak_memory_mb() -> float:
    """Return the peak of the GPU if CUDA was used, else that of this process; 0 on Windows."""
    import torch

    if torch.cuda.is_initialized():
        return torch.cuda.max_memory_reserved() / 2**20
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main(directory: Path, job_count: int) -> None:
    """Call `train_and_test`, and store the cause of an exception in `ERROR_FILE` for the parent process."""
    try:
        train_and_test(directory, job_count)
    except Exception as error:
        cause = str(error) if isinstance(error, MmtlineError) else f"{type(error).__name__}: {error}"
        write_bytes(directory / ERROR_FILE, cause.encode(errors="backslashreplace"))
        raise


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
