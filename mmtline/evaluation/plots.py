"""The confusion matrix of a classifier, as an image."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import ConfusionMatrixDisplay

from mmtline.visualization.figures import create_figure
from mmtline.visualization.fonts import escape_missing_glyphs


def draw_confusion_matrix(labels: np.ndarray, predicted: np.ndarray, classes: Sequence[str], path: Path) -> None:
    """Write the confusion matrix to `path`. Cells show counts, and are coloured by row so that rare classes show.

    Args:
        labels: (N,) true class indices.
        predicted: (N,) predicted class indices.
        classes: The names that both index.
        path: The image file.
    """
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (labels, predicted), 1)
    side_inches = 3 + 0.55 * len(classes)
    with create_figure(path, (side_inches, side_inches)) as figure:
        display = ConfusionMatrixDisplay(
            counts / counts.sum(1, keepdims=True).clip(1), display_labels=escape_missing_glyphs(classes)
        )
        display.plot(ax=figure.subplots(), cmap="Blues", colorbar=False, xticks_rotation="vertical")
        for text, count in zip(display.text_.flat, counts.flat, strict=True):
            text.set_text(str(count))
