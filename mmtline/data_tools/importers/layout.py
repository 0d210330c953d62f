"""What directory and file names say about a dataset: its splits, and which directories correspond."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

TRAINVAL = "trainval"
# A later entry overrides an earlier one. Test is last, so that a conflict never moves a held-out photo to training.
SPLIT_PRECEDENCE = (None, TRAINVAL, "train", "val", "test")

_SPLIT_BY_WORD = {
    word: split
    for split, words in {
        "train": "train training 训练 训练集",
        "val": "val valid validation validate minival eval evaluation 验证 验证集",
        "test": "test testing holdout 测试 测试集",
        TRAINVAL: "trainval",
    }.items()
    for word in words.split()
}
_IMAGE_WORDS = frozenset(
    re.findall(r"\w+", "image images img imgs jpeg jpegimages jpg jpgs photo photos pic pics pictures 图片 图像")
)
_LABEL_WORDS = frozenset(
    re.findall(
        r"\w+",
        "label labels annotation annotations ann anns anno annos annotated xml xmls json jsons txt txts gt boxes "
        "outputs voc yolo coco cvat labelme 标注 标签",
    )
)
_FILLER_WORDS = frozenset(re.findall(r"\w+", "data dataset set sets imagesets main split splits default obj files"))
_LAYOUT_WORDS = _IMAGE_WORDS | _LABEL_WORDS | _FILLER_WORDS

DirectoryKey = tuple[str, ...]


def normalize_name(name: str) -> str:
    """Return a file name as Windows and macOS compare it: without case, in one Unicode form."""
    return unicodedata.normalize("NFC", name).casefold()


@functools.lru_cache(maxsize=4096)
def _split_words(name: str) -> tuple[str, ...]:
    """Split at punctuation, at camel case and between letters and digits."""
    return tuple(re.findall(r"[^\W\d_]+|\d+", normalize_name(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))))


def find_split_in_name(name: str) -> str | None:
    """Return the split that a file stem or subset name mentions, as `instances_val2017` and `autosplit_train` do."""
    splits = {_SPLIT_BY_WORD[word] for word in _split_words(name) if word in _SPLIT_BY_WORD}
    if splits == {"train", "val"}:
        return TRAINVAL
    return splits.pop() if len(splits) == 1 else None


def get_directory_split(name: str) -> str | None:
    """Return the split that a directory is, as `valid`, `train2017` and `obj_test_data` are; `test tower` is none."""
    is_split = all(word in _SPLIT_BY_WORD or word in _LAYOUT_WORDS or word.isdigit() for word in _split_words(name))
    return find_split_in_name(name) if is_split else None


def find_split_in_path(directories: Sequence[str]) -> str | None:
    """Return the split of the innermost directory that is one."""
    return next(filter(None, map(get_directory_split, reversed(directories))), None)


def select_split(*splits: str | None) -> str | None:
    """Return the declaration with the highest `SPLIT_PRECEDENCE`."""
    return max(splits, key=SPLIT_PRECEDENCE.index)


def get_directory_key(directories: Iterable[str]) -> DirectoryKey:
    """Reduce a path to the parts that identify its photos.

    `train/images/T1`, `labels/Training/T1` and `train_xml/T1` all give `("train", "t 1")`.
    """
    key = []
    for name in directories:
        words = _split_words(name)
        split = get_directory_split(name)
        if split:
            key += [split, *filter(str.isdigit, words)]
        elif not _LAYOUT_WORDS.issuperset(words) or (not words and name.strip("./")):
            key.append(" ".join(word for word in words if word not in _LAYOUT_WORDS) or name)
    return tuple(key)


def get_group_name(directories: Iterable[str]) -> str:
    """Return a photo's directory without the parts that denote a split or a file type."""
    return "/".join(name for name in directories if get_directory_key([name]) and not get_directory_split(name))


def is_image_directory(name: str) -> bool:
    """Return whether a directory is named like `images` or `JPEGImages`."""
    return not _IMAGE_WORDS.isdisjoint(_split_words(name))


def is_label_directory(name: str) -> bool:
    """Return whether a directory is named like `labels`, `Annotations` or `masks`."""
    return not (_LABEL_WORDS | {"mask", "masks"}).isdisjoint(_split_words(name))
