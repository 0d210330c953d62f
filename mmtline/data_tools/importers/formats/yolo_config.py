"""The files that describe a YOLO dataset: its YAML and its lists of class names."""

import math
from dataclasses import dataclass
from pathlib import Path

import yaml

from mmtline.data_tools.importers.layout import get_directory_split
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.source import YAML_SUFFIXES, Source
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_text, translate_read_errors

MAX_YAML_BYTES = 1 << 20
MAX_CLASS_COUNT = 100_000
NAME_LISTS = ("classes.txt", "labels.txt", "obj.names", "classes.names", "_darknet.labels")


@dataclass(frozen=True)
class DatasetConfig:
    """An Ultralytics dataset YAML.

    Attributes:
        path: The file.
        root: Its `path` entry, which may be from another machine.
        names: The class name of each index; empty if it has only `nc`.
        class_count: Its `nc` entry, or 0.
        keypoint_value_count: The product of its `kpt_shape`, or 0.
        split_entries: The directories, list files and photos of each split.
    """

    path: Path
    root: str
    names: dict[int, str]
    class_count: int
    keypoint_value_count: int
    split_entries: dict[str, list[str]]


def read_dataset_config(path: Path) -> DatasetConfig | None:
    """Read a YAML file. Return None if it describes no dataset, as a training run's `args.yaml` does not."""
    with translate_read_errors(path):
        if path.stat().st_size > MAX_YAML_BYTES:
            raise MmtlineError(f"{path} exceeds the limit of 1 MB for a dataset YAML. Remove it.")
    try:
        content = yaml.load(read_text(path), yaml.BaseLoader)  # all text: a class may be called `no` or `007`
        if not isinstance(content, dict) or "backbone" in content or not {"names", "nc"} & content.keys():
            return None
        names = content.get("names") or []
        names_by_index = {
            int(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))
        }
        if isinstance(names, str) or not all(isinstance(name, str) for name in names_by_index.values()):
            raise ValueError("`names` is not a list of names")
        class_count = int(content.get("nc") or 0)
        if class_count > MAX_CLASS_COUNT:
            raise ValueError(f"`nc` must be at most {MAX_CLASS_COUNT}, got {class_count}")
        keypoint_value_count = math.prod(map(int, content.get("kpt_shape") or [0]))
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise MmtlineError(
            f"Cannot read the dataset description in {path}: {error}. Write the classes as names: [first, second]."
        ) from error
    split_entries: dict[str, list[str]] = {}
    for key, value in content.items():
        split = get_directory_split(key)
        if split:
            entries = [entry for entry in (value if isinstance(value, list) else [value]) if isinstance(entry, str)]
            split_entries.setdefault(split, []).extend(entry for entry in entries if entry not in ("", "null", "~"))
    root = content["path"] if isinstance(content.get("path"), str) else ""
    return DatasetConfig(path, root, names_by_index, class_count, keypoint_value_count, split_entries)


def find_dataset_configs(source: Source) -> list[DatasetConfig]:
    """Return the YAML that is the source itself, or else those in its directory."""
    is_yaml_source = source.path.is_file() and source.path.suffix.lower() in YAML_SUFFIXES
    paths = [source.path] if is_yaml_source else [source.root / file for file in source.get_files(*YAML_SUFFIXES)]
    return list(filter(None, map(read_dataset_config, paths)))


def find_dataset_root(path: Path) -> Path | None:
    """Return the directory that the `path` entry of a dataset YAML names, if it exists and is not the YAML's own."""
    config = read_dataset_config(path) if path.is_file() and path.suffix.lower() in YAML_SUFFIXES else None
    if config is None or not config.root:
        return None
    root = (path.parent / config.root.replace("\\", "/")).resolve()
    entries = [entry for entries in config.split_entries.values() for entry in entries]
    is_dataset = root.is_dir() and any((root / entry).exists() for entry in entries)
    return root if is_dataset and root != path.parent.resolve() else None


def read_class_names(source: Source, configs: list[DatasetConfig]) -> dict[int, str]:
    """Return the class name of each index. All lists of the source must agree, unless the source is a YAML."""
    lists = {config.path: config.names for config in configs if config.names}
    if source.path not in lists:
        paths = [source.root / file for file in source.files if file.name.lower() in NAME_LISTS]
        lists |= {path: names for path in paths if (names := _read_name_list(path))}
    if not lists:
        config = max(configs, key=lambda config: config.class_count, default=None)
        if config is None or not config.class_count:
            raise MmtlineError(f"{source.root} has YOLO labels but no class names. Add a classes.txt, one name a line.")
        source.log.add(Event.NUMBERED_CLASSES, f"class_0 to class_{config.class_count - 1} ({config.path.name})")
        return {index: f"class_{index}" for index in range(config.class_count)}
    first_path, *other_paths = lists
    for path in other_paths:
        if lists[path] != lists[first_path]:
            raise MmtlineError(
                f"{first_path} and {path} list different classes. Remove one, or make each directory a source."
            )
    return lists[first_path]


def _read_name_list(path: Path) -> dict[int, str]:
    lines = [line.strip() for line in read_text(path).strip().splitlines()]
    if "" in lines:
        raise MmtlineError(f"{path} has an empty line, which may or may not count as a class. Remove it, or name it.")
    return dict(enumerate(lines))
