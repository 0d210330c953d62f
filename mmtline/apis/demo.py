"""`mmtline demo`: generate synthetic scenes, fine-tune both starter models, and inspect held-out scenes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mmtline.apis.evaluate import evaluate_pipeline
from mmtline.apis.inspect import inspect
from mmtline.data_tools import synthetic
from mmtline.data_tools.coco import load_split
from mmtline.data_tools.crops import write_crops
from mmtline.evaluation.pipeline.page import PAGE_FILE
from mmtline.evaluation.pipeline.result import Evaluation
from mmtline.inspection.pipeline import InspectionPipeline
from mmtline.inspection.records import PhotoRecord
from mmtline.inspection.result_store import ResultStore
from mmtline.report import Summary
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.progress import ProgressCallback

SCENE_COUNT = 100


@dataclass(frozen=True)
class DemoResult:
    """The report's summary, and the scores of the same scenes with the path of their page."""

    summary: Summary
    evaluation: Evaluation
    evaluation_page: Path


def run_demo(output_directory: Path, *, on_step: Callable[[str], None], progress: ProgressCallback) -> DemoResult:
    """Run the demo. Data and training that an earlier run finished are reused.

    Args:
        output_directory: Receives scenes/, crops/, detector/, classifier/, report/ and evaluation/.
        on_step: Called with a description before each step.
        progress: Wraps each step's loop, for a progress bar.

    Returns:
        The results on the scenes' test split.
    """
    scenes = output_directory / "scenes"
    crops = output_directory / "crops"
    towers = scenes / synthetic.TOWERS
    on_step("Generating synthetic scenes")
    if not towers.exists():
        synthetic.write_synthetic_dataset(scenes, count=SCENE_COUNT, progress=progress)
    if not (crops / "train").exists():
        write_crops(scenes, crops, BoltNames(), progress)
    on_step("Fine-tuning the starter detector")
    detector = _train_model("demo/detector", scenes, output_directory / "detector", progress)
    on_step("Fine-tuning the starter classifier")
    classifier = _train_model("demo/classifier", crops, output_directory / "classifier", progress)
    on_step("Inspecting unseen scenes")
    flight = scenes / "images/test"
    store = ResultStore(output_directory / "report")
    summary = inspect(
        flight, out=store.path, detector=detector, classifier=classifier, towers=towers, progress=progress
    )
    records = [record for record in store.read_records(store.read_manifest()) if isinstance(record, PhotoRecord)]
    evaluation_directory = output_directory / "evaluation"
    evaluation = evaluate_pipeline(
        InspectionPipeline(detector, classifier),
        load_split(scenes, "test"),
        evaluation_directory,
        stored_detections={flight / record.file_name: record.detections for record in records},
    )
    return DemoResult(summary, evaluation, evaluation_directory / PAGE_FILE)


def _train_model(config: str, data: Path, work_directory: Path, progress: ProgressCallback) -> Path:
    from mmtline.apis.train import load_config, train_model

    checkpoint = work_directory / "model.pth"
    if checkpoint.exists():
        return checkpoint
    options = dict(work_dir=str(work_directory), log_level="WARNING", resume=any(work_directory.glob("epoch_*.pth")))
    return train_model(load_config(config, data=data, options=options), progress)
