"""The starter models, which ship inside the package. Importing this module does not import torch."""

from pathlib import Path

from mmtline.utils.errors import MmtlineError

STARTER = "starter"
"""The value of `load_from` that selects the starter model of the config's task."""

_STARTER_DIRECTORY = Path(__file__).parents[1] / "checkpoints" / "starter"


def get_starter_checkpoint(task: str) -> Path:
    """Return the path of a starter model.

    Args:
        task: "detector" or "classifier".

    Raises:
        MmtlineError: If the installation lacks the file.
    """
    if task not in ("detector", "classifier"):
        raise ValueError(f"task must be 'detector' or 'classifier', got {task!r}.")
    path = _STARTER_DIRECTORY / f"{task}.pth"
    if not path.is_file():
        raise MmtlineError(f"The starter {task} {path} is missing. Reinstall mmtline, or name a checkpoint.")
    return path
