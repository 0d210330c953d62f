"""Each full-size config's training step on a GPU, in float32 and in mixed precision: time and peak memory."""

import argparse
import copy
import gc
import math
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from measuring import record_result
from mmengine.registry import RUNNERS

from mmtline.apis.train import load_config, use_mixed_precision

CONFIGS = (
    "cie_jhr_swin",
    "cie_jhr_swin_paper_literal",
    "cie_jhr_swin_windows",
    "recommended",
    *(f"baselines/{name}" for name in ("dynamic_atss", "faster_rcnn", "cascade_rcnn", "retinanet", "fcos", "ssd512")),
)
BATCH_COUNT = 6


def measure_training_step(name: str, data: Path, work_directory: str) -> dict[str, dict[str, float]]:
    """Time steps from random weights, on preloaded batches. The first pass over them is a warm-up."""
    options = {"work_dir": work_directory, "log_level": "ERROR", "model.backbone.init_cfg": None}
    options |= {"train_dataloader.num_workers": 0, "train_dataloader.persistent_workers": False}
    config = load_config(name, data=data, options=options)
    runner = RUNNERS.build(config)
    batches = list(islice(runner.train_dataloader, BATCH_COUNT))
    results = {}
    runner.model.init_weights()
    for precision in ("float32", "mixed"):
        if precision == "mixed":
            use_mixed_precision(config)
        optimizer = runner.build_optim_wrapper(copy.deepcopy(config.optim_wrapper))
        seconds = []
        torch.cuda.reset_peak_memory_stats()
        for batch in batches * 2:
            start = time.perf_counter()
            loss = runner.model.train().train_step(batch, optimizer)["loss"].item()
            torch.cuda.synchronize()
            seconds.append(time.perf_counter() - start)
        peak_mb = torch.cuda.max_memory_allocated() >> 20
        results[precision] = dict(step_s=np.median(seconds[BATCH_COUNT:]), peak_mb=peak_mb, finite=math.isfinite(loss))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("configs", nargs="*", default=CONFIGS)
    args = parser.parse_args()
    for name in args.configs:
        with tempfile.TemporaryDirectory() as directory:
            record_result("gpu_steps", name, measure_training_step(name, args.data, directory))
        gc.collect()


if __name__ == "__main__":
    main()
