"""Traversal of dataset wrappers, such as `RepeatDataset` and `ConcatDataset`, and of their configs."""

from collections.abc import Iterator, Mapping
from typing import Any


def iter_leaf_datasets(dataset: Any) -> Iterator[Any]:
    """Yield the datasets inside any nesting of wrappers, or `dataset` itself. It may be built, or a config."""
    fields = dataset if isinstance(dataset, Mapping) else vars(dataset)
    # `_dataset` belongs to the wrapper that mmengine adds for `num_batch_per_epoch`.
    children = [fields[name] for name in ("dataset", "_dataset") if name in fields] + list(fields.get("datasets", ()))
    if not children:
        yield dataset
    for child in children:
        yield from iter_leaf_datasets(child)
