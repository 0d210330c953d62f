"""The line-photos benchmark: its model-labelled boxes ship here, and its photos download from their source."""

import http.client
import shutil
import urllib.error
import urllib.request
from pathlib import Path

from mmtline.data_tools.coco import read_coco
from mmtline.structures.annotations import SPLITS, PhotoAnnotation
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import write_bytes
from mmtline.utils.image_io import PhotoError, read_photo
from mmtline.utils.progress import ProgressCallback, hide_progress

LABELS = Path(__file__).parent
SOURCE = "https://raw.githubusercontent.com/Emp-8/DVDI/f369648735ef1fe46fe867ef001f7e0836c0bb44/test"
CREDIT = (
    "The photos are from DVDI (Bao et al. 2022, github.com/Emp-8/DVDI). It states no licence: ask its authors "
    "before you pass them on or use them commercially.\nThe boxes are mmtline's and are model-labelled, by the rules "
    "in LABELLING.md. No line engineer has checked them."
)


def download_dataset(output_directory: Path, source: str = SOURCE, progress: ProgressCallback = hide_progress) -> int:
    """Download the missing photos, then write the labels, so that a partial download is never a dataset.

    Returns:
        The number of photos.
    """
    names = ("LABELLING.md", *(f"{split}.json" for split in SPLITS))
    files = {output_directory / name: (LABELS / name).read_bytes() for name in names}
    conflicts = [path for path, content in files.items() if path.exists() and path.read_bytes() != content]
    if conflicts:
        raise MmtlineError(f"{conflicts[0]} exists and differs from the benchmark's. Name another --out.")
    photos = [photo for split in SPLITS for photo in read_coco(LABELS / f"{split}.json").photos]
    for photo in progress(photos, len(photos)):
        target = output_directory / "images" / photo.file_name
        if target.exists():
            if problem := _find_photo_problem(target, photo):
                raise MmtlineError(f"{target} is not the benchmark's photo: {problem} Remove it and run this again.")
            continue
        partial_path, url = target.with_name(f".{target.name}.part"), f"{source.rstrip('/')}/{photo.file_name}"
        _download_file(url, partial_path)
        if problem := _find_photo_problem(partial_path, photo):
            partial_path.unlink()
            raise MmtlineError(
                f"{url} is not the photo that was labelled: {problem} Run this again, or name a mirror with --source."
            )
        partial_path.rename(target)
    for path, content in files.items():
        write_bytes(path, content)
    return len(photos)


def _find_photo_problem(path: Path, photo: PhotoAnnotation) -> str:
    try:
        size_wh = read_photo(path).shape[1::-1]
    except PhotoError as error:
        return error.reason
    return "" if size_wh == photo.size_wh else f"it is {size_wh}, not {photo.size_wh}."


def _download_file(url: str, partial_path: Path) -> None:
    downloaded_bytes = partial_path.stat().st_size if partial_path.exists() else 0
    try:
        partial_path.parent.mkdir(parents=True, exist_ok=True)
        request = urllib.request.Request(
            url, headers={"Range": f"bytes={downloaded_bytes}-"} if downloaded_bytes else {}
        )
        with (
            urllib.request.urlopen(request, timeout=60) as response,
            partial_path.open("ab" if response.status == 206 else "wb") as file,
        ):
            shutil.copyfileobj(response, file)
            if getattr(response, "length", None):
                raise ConnectionError("the connection closed early")
    except (OSError, ValueError, http.client.HTTPException) as error:
        if not (isinstance(error, urllib.error.HTTPError) and error.code == 416):  # 416: the file is already complete
            raise MmtlineError(f"Cannot download {url}: {error}. Run this again to resume.") from error
