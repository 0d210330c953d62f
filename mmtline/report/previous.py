"""The defects of an earlier flight, copied into `previous/` so that the inspection directory is self-contained."""

import hashlib
from dataclasses import asdict, replace
from pathlib import Path

from mmtline.inspection.result_store import ResultStore
from mmtline.report.assessment import assess_flight
from mmtline.report.work_items import WorkItem, list_confirmed_defects
from mmtline.structures.verdicts import read_verdicts, resolve_follow_ups
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_bytes, read_json, write_bytes, write_json

FORMAT_VERSION = 1
_DEFECTS_PATH = "previous/defects.json"


def import_previous_defects(store: ResultStore, previous: Path) -> None:
    """Replace the earlier defects in `store` with those of another inspection directory.

    They are its confirmed defects, and its own earlier defects that are not marked repaired or duplicate.

    Args:
        store: The current flight's directory.
        previous: The earlier flight's directory, or its report.html.
    """
    source = ResultStore(previous.parent if previous.is_file() else previous)
    if source.path.resolve() == store.path.resolve():
        raise MmtlineError(f"previous must be an earlier flight's directory, but {previous} is the current one.")
    manifest = source.read_manifest()
    review = read_verdicts(source.list_verdict_files())
    states = resolve_follow_ups(review.follow_ups.values())
    items = [
        *list_confirmed_defects(source, assess_flight(manifest, source.read_records(manifest), review)),
        *(item for item in read_previous_defects(source) if states.get(item.key, "open") == "open"),
    ]
    copies = [
        replace(
            item,
            closeup=_copy_image(source.path / item.closeup, store),
            locator=_copy_image(source.path / item.locator, store),
            is_earlier=True,
        )
        for item in items
    ]
    write_json(store.path / _DEFECTS_PATH, dict(format=FORMAT_VERSION, defects=[asdict(item) for item in copies]))


def read_previous_defects(store: ResultStore) -> list[WorkItem]:
    """Return the defects that `import_previous_defects` stored, or an empty list if it was never called."""
    path = store.path / _DEFECTS_PATH
    if not path.exists():
        return []
    try:
        content = read_json(path)
        if content["format"] != FORMAT_VERSION:
            raise ValueError(f"format must be {FORMAT_VERSION}, got {content['format']!r}")
        return [WorkItem(**values) for values in content["defects"]]
    except (MmtlineError, KeyError, TypeError, ValueError) as error:
        raise MmtlineError(
            f"{path} is damaged or from a newer mmtline. Name the earlier flight again with --previous."
        ) from error


def has_previous_flight(store: ResultStore) -> bool:
    """Return whether an earlier flight was imported, even one without defects."""
    return (store.path / _DEFECTS_PATH).exists()


def _copy_image(path: Path, store: ResultStore) -> str:
    """Return the copy's path below `store`. A missing image stays missing, which the outputs state."""
    if not path.is_file():
        return "previous/missing.jpg"
    content = read_bytes(path)
    name = f"previous/{hashlib.sha256(content).hexdigest()[:20]}.jpg"
    write_bytes(store.path / name, content)
    return name
