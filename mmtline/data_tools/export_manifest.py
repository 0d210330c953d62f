"""What exported labels need, besides the label files, to be imported again without loss."""

from dataclasses import dataclass
from pathlib import Path

from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_json, write_json

FORMAT = "mmtline-labels"
VERSION = 1
EXPORT_MANIFEST = "mmtline-labels.json"
RANKING_FILE = "ranking.csv"
# Marks a crowd region in a format that has no flags. LabelMe uses the bare suffix as a class name.
CROWD_SUFFIX = "__ignore__"


@dataclass(frozen=True)
class ExportManifest:
    """The properties that labelling tools do not preserve.

    Attributes:
        categories: The supercategory of each class.
        groups: The tower of each photo, by its path below `images/`.
    """

    categories: dict[str, str]
    groups: dict[str, str]


def write_export_manifest(directory: Path, manifest: ExportManifest) -> None:
    """Write `manifest` to its file in `directory`."""
    write_json(directory / EXPORT_MANIFEST, dict(format=FORMAT, version=VERSION, **vars(manifest)))


def read_export_manifest(directory: Path) -> ExportManifest:
    """Read the manifest of the export in `directory`."""
    path = directory / EXPORT_MANIFEST
    content = read_json(path)
    if not isinstance(content, dict) or (content.get("format"), content.get("version")) != (FORMAT, VERSION):
        raise MmtlineError(f"{path} is not version {VERSION} of {FORMAT}. Upgrade mmtline, or remove the file.")
    categories, groups = content.get("categories"), content.get("groups")
    if not isinstance(categories, dict) or not isinstance(groups, dict):
        raise MmtlineError(f"{path} is damaged: `categories` and `groups` must be objects. Remove the file.")
    return ExportManifest(*({key: str(value) for key, value in values.items()} for values in (categories, groups)))
