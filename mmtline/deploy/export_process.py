"""Exporting in a child process, so that the memory that PyTorch takes is released before inference starts."""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from mmtline.deploy.cache import get_cache_directory
from mmtline.deploy.selection import select_plan
from mmtline.deploy.strategies import CheckpointExports


def export_in_subprocess(checkpoints: Sequence[CheckpointExports]) -> None:
    """Run `select_plan` for all `checkpoints` in one child process, which imports PyTorch once.

    A failure leaves the cache entry invalid, so loading the checkpoint exports it in this process. That reports the
    error, or succeeds if the child only lacked components that this process has registered.
    """
    requests = [(str(exports.path.absolute()), exports.task, exports.runtime) for exports in checkpoints]
    with subprocess.Popen(
        [sys.executable, "-m", __name__, json.dumps(requests)],
        cwd=Path(__file__).parents[2],  # `-m` imports from there: this mmtline, and none of the user's files
        env=os.environ | dict(MMTLINE_CACHE=str(get_cache_directory())),
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        process.wait()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the parent's end of the pipe closes
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    for path, task, runtime in json.loads(sys.argv[1]):
        select_plan(CheckpointExports(Path(path), task, runtime))
