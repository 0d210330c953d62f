"""Carrying a checkpoint's class-specific weights over to another list of classes."""

import re
from collections.abc import Mapping, Sequence

from torch import Tensor

from mmtline.structures.bolt_roles import normalize_class_name

# The axis that indexes classes, by a pattern of the parameter's name. Dense heads repeat the classes for each anchor.
_CLASS_AXES = {
    r".*\.(atss_cls|retina_cls|conv_cls|fc_cls)\.(weight|bias)": 0,
    r"head\.(fc|probe)\.(weight|bias)": 0,
    "logit_offset": 0,
    r"head\.label_mlp\.0\.weight": 1,
}


def remap_class_weights(
    source: Mapping[str, Tensor],
    source_classes: Sequence[str],
    target: Mapping[str, Tensor],
    target_classes: Sequence[str],
) -> dict[str, Tensor]:
    """Match the classification layers of two state dicts by class name.

    Args:
        source: The checkpoint's state dict.
        source_classes: Its classes, in label order.
        target: The state dict of the initialized model.
        target_classes: Its classes, in label order.

    Returns:
        Replacements for entries of `source`, in the shapes of `target`. A class that both lists have keeps the
        checkpoint's weights, and any other gets those of `target`.
    """
    source_labels = {normalize_class_name(name): label for label, name in enumerate(source_classes)}
    label_pairs = [
        (source_labels[name], label)
        for label, name in enumerate(map(normalize_class_name, target_classes))
        if name in source_labels
    ]
    replacements = {}
    for name in source.keys() & target.keys():
        axis = next((axis for pattern, axis in _CLASS_AXES.items() if re.fullmatch(pattern, name)), None)
        if axis is None:
            continue
        source_rows = source[name].movedim(axis, 0)
        rows = target[name].movedim(axis, 0).cpu().clone()
        # The softmax of a region head has one more class, the background, which comes last.
        background_count = int(".fc_cls." in name and len(rows) == len(target_classes) + 1)
        source_count = len(source_classes) + background_count
        target_count = len(target_classes) + background_count
        anchor_count = len(rows) // target_count
        if source_rows.shape != (anchor_count * source_count, *rows.shape[1:]):
            continue
        for source_label, label in label_pairs:
            rows[label::target_count] = source_rows[source_label::source_count]
        if background_count:
            rows[-1] = source_rows[-1]
        replacements[name] = rows.movedim(0, axis)
    return replacements
