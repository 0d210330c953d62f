"""Adding image files to a dataset directory."""

import shutil
from pathlib import Path


def add_photo_file(source: Path, target: Path, *, link: bool) -> None:
    """Copy `source` to `target`, or with `link` create a symbolic link to the file that `source` resolves to."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if link:
        target.symlink_to(source.resolve())
    else:
        shutil.copyfile(source, target)
