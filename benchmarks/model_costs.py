"""The cost of the papers' components: the assigner's memory, the dual branch's step, and the library's inference."""

import argparse
import resource
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from measuring import record_result
from mmengine.registry import RUNNERS
from mmengine.structures import InstanceData

from mmtline.apis.train import load_config
from mmtline.inspection.classifier import Classifier
from mmtline.models.classifiers.experience_library import ExperienceLibraryPostProcessor
from mmtline.models.task_modules.dynamic_atss_assigner import DynamicATSSAssigner
from mmtline.slicing.crops import CROP_CONTEXT, BoltCrop


def measure_cpu_seconds(function: Callable[[], object], repeat_count: int = 5) -> float:
    """Return the median processor time of `function`, after one warm-up call."""
    return float(np.median(timeit.repeat(function, timer=time.process_time, repeat=repeat_count + 1, number=1)[1:]))


def measure_assigner_memory_mb() -> float:
    """Return the growth of the process's peak memory for 1,000 boxes at 1999 x 1200. It must run first."""
    from mmdet.models.task_modules import AnchorGenerator

    strides = [8, 16, 32, 64, 128]
    generator = AnchorGenerator(strides, [1.0], octave_base_scale=8, scales_per_octave=1)
    levels = generator.grid_priors([(-(-1216 // stride), -(-2016 // stride)) for stride in strides], device="cpu")
    anchors = torch.cat(levels)
    corners = torch.rand(1000, 2) * torch.tensor([1900, 1100])
    truth = InstanceData(bboxes=torch.cat([corners, corners + 30], 1), labels=torch.zeros(1000, dtype=torch.long))
    peak_kb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    DynamicATSSAssigner().assign(InstanceData(priors=anchors, bboxes=anchors), list(map(len, levels)), truth)
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak_kb) / 1024


def measure_step_ms_per_sample(config: str, crops: Path) -> float:
    """Return a training step's time divided by its number of uniformly sampled crops."""
    with tempfile.TemporaryDirectory() as directory:
        runner = RUNNERS.build(load_config(config, data=crops, options=dict(work_dir=directory, log_level="ERROR")))
        runner.message_hub.update_info_dict(dict(iter=1, max_iters=2))
        optimizer = runner.build_optim_wrapper(runner.optim_wrapper)
        batches = iter(runner.train_dataloader)
        seconds = measure_cpu_seconds(lambda: runner.model.train().train_step(next(batches), optimizer))
        return 1000 * seconds / runner.train_dataloader.batch_size


def measure_library_share(checkpoint: Path) -> float:
    """Return the time of a library with 100 centers divided by the classifier's, for 64 crops in PyTorch."""
    classifier = Classifier.load(checkpoint, runtime="torch")
    crops = [BoltCrop(np.zeros((160, 160, 3), np.uint8), CROP_CONTEXT)] * 64
    library = ExperienceLibraryPostProcessor()
    embeddings = torch.randn(300, 128)
    library.build(embeddings)
    is_defect = torch.ones(len(crops), dtype=torch.bool)
    library_seconds = measure_cpu_seconds(lambda: library(embeddings[: len(crops)], is_defect), 200)
    return library_seconds / measure_cpu_seconds(lambda: list(classifier.predict(crops)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--demo", type=Path, default=Path("demo"), help="the demo directory, for crops and classifier")
    demo = parser.parse_args().demo
    torch.set_num_threads(1)
    results = dict(
        assigner_added_mb=measure_assigner_memory_mb(),
        step_ms_per_uniform_sample={
            config: measure_step_ms_per_sample(config, demo / "crops")
            for config in ("bolt_dual_branch", "baselines/bolt_softmax")
        },
        library_percent_of_inference=100 * measure_library_share(demo / "classifier/model.pth"),
    )
    record_result("model_costs", "one thread", results)


if __name__ == "__main__":
    main()
