"""evaluation.html: one self-contained file with the scores and close-ups of misses and false alarms."""

import base64
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import jinja2
import numpy as np

from mmtline.evaluation.pipeline import tables
from mmtline.evaluation.pipeline.matching import BoltOutcome
from mmtline.evaluation.pipeline.result import Evaluation, LostPinResults
from mmtline.evaluation.pipeline.scores import ALARM_RATES
from mmtline.slicing.crops import extract_crop
from mmtline.structures.annotations import DatasetSplit
from mmtline.utils.files import write_atomically
from mmtline.utils.image_io import encode_image, read_photo

PAGE_FILE = "evaluation.html"
MAX_GALLERY_SIZE = 200
_CLOSEUP_CONTEXT = 3.0  # in bolt lengths
_CLOSEUP_PX = 192

CloseupKey = tuple[int, tuple[float, ...]]
"""A photo's index in the split, and a labelled box in it."""


@dataclass
class _Card:
    outcome: BoltOutcome
    rank: int | None = None
    is_generated: bool = False
    images: dict[str, bytes] = field(default_factory=dict)  # JPEG data by caption


def encode_closeup(pixels: np.ndarray, box: np.ndarray) -> bytes:
    """Return a square JPEG of the surroundings of `box` in the BGR photo `pixels`."""
    crop = extract_crop(pixels, box, _CLOSEUP_CONTEXT)
    return encode_image(cv2.resize(crop, (_CLOSEUP_PX, _CLOSEUP_PX), interpolation=cv2.INTER_CUBIC))


def write_evaluation_page(
    path: Path, evaluation: Evaluation, split: DatasetSplit, generated_closeups: Mapping[CloseupKey, bytes]
) -> None:
    """Write the page.

    Args:
        path: The HTML file.
        evaluation: The result to show.
        split: The source of the unedited photos.
        generated_closeups: `encode_closeup` of each generated lost pin.
    """
    pins = [
        _Card(outcome, rank, kind == "generated")
        for kind, results in evaluation.pipeline.lost_pins.items()
        for outcome, rank in zip(results.outcomes, results.ranks, strict=True)
    ]
    pins.sort(key=lambda card: (card.is_generated, -(card.rank or np.inf)))
    galleries = dict(
        misses=[card for card in pins if card.outcome.miss_stage],
        false_alarms=[_Card(outcome) for outcome in evaluation.pipeline.false_alarms],
        found=[card for card in pins if not card.outcome.miss_stage],
    )
    _add_images([card for cards in galleries.values() for card in cards[:MAX_GALLERY_SIZE]], split, generated_closeups)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    page = environment.get_template("page.html").stream(
        evaluation=evaluation,
        lost_pin_table=tables.build_lost_pin_table(evaluation),
        false_alarm_table=tables.build_false_alarm_table(evaluation),
        detection_table=tables.build_detection_table(evaluation),
        confusion_table=tables.build_confusion_table(evaluation),
        curves={kind: _get_curve_points(results) for kind, results in evaluation.pipeline.lost_pins.items()},
        max_alarm_rate=int(ALARM_RATES[-1]),
        galleries=galleries,
        max_gallery_size=MAX_GALLERY_SIZE,
        closeup_context=_CLOSEUP_CONTEXT,
    )
    with write_atomically(path) as temporary_path:
        page.dump(str(temporary_path), encoding="utf-8", errors="backslashreplace")


def _add_images(cards: list[_Card], split: DatasetSplit, generated_closeups: Mapping[CloseupKey, bytes]) -> None:
    cards_by_photo = defaultdict(list)
    for card in cards:
        cards_by_photo[card.outcome.photo_index].append(card)
    for photo_index, photo_cards in cards_by_photo.items():
        pixels = read_photo(split.get_photo_path(split.photos[photo_index]))
        for card in photo_cards:
            if card.is_generated:
                card.images["pin removed"] = generated_closeups[photo_index, tuple(card.outcome.box)]
            card.images["original"] = encode_closeup(pixels, np.array(card.outcome.box))


def _get_curve_points(results: LostPinResults) -> dict[str, list[tuple[float, float]]]:
    """Return the (false alarm rate, recall) vertices of the curve, and of the polygon around its intervals."""
    recalls = results.scores.recall_at_alarms
    intervals = [(rate, recall.interval) for rate, recall in recalls.items() if recall.interval]
    band = [(rate, low) for rate, (low, _) in intervals] + [(rate, high) for rate, (_, high) in reversed(intervals)]
    return dict(line=[(rate, recall.value) for rate, recall in recalls.items()], band=band)
