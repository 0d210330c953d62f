"""`mmtline compare`: training and testing several configs under one recipe."""

import importlib
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from pathlib import Path
from typing import Any

from mmengine import Config

from mmtline.evaluation.comparison.plan import plan_runs
from mmtline.evaluation.comparison.run import CONFIG_FILE, ERROR_FILE, Run
from mmtline.evaluation.comparison.summary import Comparison, summarize_runs
from mmtline.evaluation.comparison.writers import check_output_directory, write_comparison
from mmtline.utils.cpu import get_cpu_count
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_text, write_bytes


def compare(
    configs: Sequence[str],
    *,
    data: Path,
    out: Path,
    seeds: Sequence[int] = (0,),
    minutes: float | None = None,
    recipe: str | None = None,
    options: Mapping[str, Any] | None = None,
    jobs: int = 1,
    on_run_start: Callable[[Run], None] = lambda _: None,
) -> Comparison:
    """Train and test each config with each seed. Finished runs are kept, and interrupted ones resume.

    Args:
        configs: Config files or names of bundled configs: all detectors, or all classifiers.
        data: The dataset directory.
        out: The output directory. Its tables and plots are rewritten after every run.
        seeds: The random seeds.
        minutes: Train each model for this long instead of for the recipe's epochs.
        recipe: The config that gives data loading, views and schedule. By default the first mmtline config.
        options: Config overrides for all runs.
        jobs: The number of concurrent runs.
        on_run_start: Called before each run that is not finished yet.

    Returns:
        One row for each config, and the runs that failed.
    """
    if jobs < 1:
        raise MmtlineError(f"jobs must be at least 1, got {jobs}.")
    if jobs > 1 and minutes:
        raise MmtlineError(f"jobs must be 1 when minutes is set, because a timed run needs the machine, got {jobs}.")
    options = dict(options or {})
    if jobs > 1:
        options.setdefault("time_limit_minutes", None)  # contention must not reduce a run's epochs
    apply_options = partial(_apply_options, options=options)
    runs = plan_runs(
        configs, data=data, out=out, seeds=seeds, minutes=minutes, recipe=recipe, apply_options=apply_options
    )
    check_output_directory(out)
    failures: dict[Run, str] = {}
    pool = ThreadPoolExecutor(jobs)
    try:
        futures = {pool.submit(_execute_run, run, jobs, on_run_start): run for run in runs if not run.is_finished}
        for future in as_completed(futures):
            if (cause := future.result()) is not None:
                failures[futures[future]] = cause
            write_comparison(summarize_runs(runs, failures), out)
    finally:
        pool.shutdown(cancel_futures=True)
    comparison = summarize_runs(runs, failures)
    write_comparison(comparison, out)
    return comparison


def _apply_options(config: Config, options: Mapping[str, Any]) -> Config:
    if not options:  # the check imports torch and the models, which this process does not otherwise need
        return config
    importlib.import_module("mmtline.plugin")
    from mmtline.engine.config_overrides import apply_overrides

    return apply_overrides(config, options)


def _execute_run(run: Run, jobs: int, on_start: Callable[[Run], None]) -> str | None:
    """Run a worker process, which isolates crashes and peak memory. Return the cause of a failure, or None."""
    on_start(run)
    write_bytes(run.directory / CONFIG_FILE, run.config_text.encode())
    error_path = run.directory / ERROR_FILE
    error_path.unlink(missing_ok=True)
    environment = dict(os.environ)
    if jobs > 1:
        environment["OMP_NUM_THREADS"] = str(max(get_cpu_count() // jobs, 1))
    command = [sys.executable, "-m", "mmtline.apis.comparison_worker", str(run.directory), str(jobs)]
    with run.log_path.open("ab") as log:
        exit_status = subprocess.run(command, stdout=log, stderr=subprocess.STDOUT, env=environment).returncode
    if exit_status == 0:
        return None
    if exit_status < 0:
        return f"stopped by signal {-exit_status}; signal 9 often means that memory ran out"
    return read_text(error_path) if error_path.exists() else f"exited with status {exit_status}"
