import json
import subprocess
import sys

import numpy as np
import pytest
from helpers import create_random_boxes

from mmtline.evaluation import bootstrap
from mmtline.evaluation.pipeline.matching import BoltOutcome, BoltPredictions
from mmtline.evaluation.pipeline.result import GENERATED_LABEL, InspectedPhoto, score_pipeline
from mmtline.evaluation.pipeline.scores import ALARM_RATES, score_lost_pins
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.structures.lost_pin_evidence import match_bolts

ROLES = dict(lost="lost", pinned="pinned", plain="plain")
STATES = list(ROLES)


def create_box(x):
    return [x, 0, x + 20, 20]


def create_boxes(*xs):
    return np.array([create_box(x) for x in xs], float).reshape(-1, 4)


def create_photo(name, names_by_x, crowd_xs=()):
    crowd = np.array([x in crowd_xs for x in names_by_x], bool)
    return PhotoAnnotation(name, (1000, 100), create_boxes(*names_by_x), list(names_by_x.values()), crowd)


def create_predictions(*rows):
    """Each row is x, no-pin score (NaN for no candidate), state and status."""
    xs, no_pin_scores, states, statuses = (np.array([row[index] for row in rows]) for index in range(4))
    is_candidate = ~np.isnan(no_pin_scores)
    return BoltPredictions(
        create_boxes(*xs),
        np.where(is_candidate, 0.9, 0.1),
        is_candidate,
        no_pin_scores,
        states,
        statuses.astype(object),
    )


@pytest.fixture(scope="module")
def scores():
    first = create_photo("a", dict.fromkeys(range(0, 600, 100), "lost") | {600: "pinned", 700: "ring"})
    second = create_photo("b", {0: "plain", 100: "pinned", 200: "pinned", 300: "lost"}, crowd_xs=[300])
    first_predictions = create_predictions(
        (4, 0.2, "plain", "review"),  # a second box on the first lost pin
        (1, 0.9, "lost", "suspected"),
        (100, 0.4, "pinned", "review"),
        (200, 0.01, "plain", "healthy"),
        (300, np.nan, "bolt", ""),
        # Only the exhaustive search finds the lost pin at 400, and nothing finds the one at 500.
        (600, 0.6, "lost", "suspected"),
        (700, 0.4, "plain", "review"),  # on a fitting
    )
    second_predictions = create_predictions(
        (0, 0.05, "plain", "healthy"),
        (100, 0.3, "pinned", "review"),
        (300, 0.99, "lost", "suspected"),  # inside a crowd region
    )
    original = [
        InspectedPhoto(0, range(6), first_predictions, create_boxes(200, 400)),
        InspectedPhoto(1, [], second_predictions, create_boxes()),
    ]
    generated = [InspectedPhoto(1, [1, 2], create_predictions((100, 0.5, "lost", "suspected")), create_boxes())]
    return score_pipeline([first, second], ROLES, STATES, original, generated)


def test_each_lost_pin_has_its_status_rank_and_miss_stage(scores):
    assert [(pin.status, pin.miss_stage) for pin in scores.real.outcomes] == [
        ("suspected", None),
        ("review", None),
        ("healthy", "classifier"),
        (None, "threshold"),
        (None, "zoom"),
        (None, "detector"),
    ]
    # The other bolts score 0.6, 0.4, 0.3 and 0.05. A tie counts against the lost pin.
    assert scores.real.ranks == [1, 3, 5, None, None, None]
    real = scores.real.scores
    assert (real.count, real.finding_count, real.suspected_count, real.healthy_count) == (6, 2, 1, 1)
    assert (real.finding_recall.value, real.suspected_recall.value) == (2 / 6, 1 / 6)
    assert real.miss_counts == dict(zoom=1, detector=1, threshold=1, classifier=1)


def test_recall_at_alarm_rates_matches_hand_computed_values(scores):
    # Two photos allow 0, 1, 2, 3 and 4 false alarms, so the thresholds are 0.6, 0.4, 0.3, 0.05 and none.
    recalls = scores.real.scores.recall_at_alarms
    assert [6 * recalls[rate].value for rate in (0, 0.5, 1, 1.5, 2, 5)] == pytest.approx([1, 1, 2, 2, 3, 3])
    assert recalls[1].interval is None


def test_false_alarms_exclude_lost_pins_and_crowd_regions(scores):
    assert [(alarm.no_pin_score, alarm.label) for alarm in scores.false_alarms] == [
        (0.6, "pinned"),
        (0.4, None),
        (0.3, "pinned"),
    ]
    assert (scores.false_alarms_per_photo.value, scores.false_suspected_per_photo.value) == (1.5, 0.5)


def test_generated_lost_pins_are_scored_separately_against_unedited_photos(scores):
    assert scores.generated.ranks == [2, None]
    assert scores.generated.scores.finding_recall.value == 0.5
    assert [scores.generated.scores.recall_at_alarms[rate].value for rate in (0, 0.5)] == [0, 0.5]


def test_confusion_matrix_counts_undetected_bolts_as_missed(scores):
    matrix = scores.confusion_matrix
    assert matrix.columns == ["lost", "pinned", "plain", "missed"]
    assert dict(zip(matrix.rows, matrix.counts, strict=True)) == {
        "lost": [1, 1, 1, 3],
        "pinned": [1, 1, 0, 1],
        "plain": [0, 0, 1, 0],
        GENERATED_LABEL: [1, 0, 0, 1],
    }


def test_split_without_annotations_or_detections_has_no_lost_pin_scores():
    inspected = InspectedPhoto(0, [], create_predictions(), create_boxes())
    result = score_pipeline([create_photo("a", {})], ROLES, STATES, [inspected], [])
    assert (result.lost_pins, result.false_alarms_per_photo.value, result.confusion_matrix.rows) == ({}, 0, [])


def test_match_bolts_equals_pixel_counting():
    rng = np.random.default_rng(0)
    detected, labelled = (create_random_boxes(rng, 30, (60, 60), (8, 40)).astype(int) for _ in range(2))

    def list_pixels(box):
        return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}

    def is_match(box, label):
        is_centered = all(2 * label[i] <= box[i] + box[i + 2] <= 2 * label[i + 2] for i in (0, 1))
        first, second = list_pixels(box), list_pixels(label)
        return is_centered and 4 * len(first & second) >= len(first | second)

    expected = np.array([[is_match(box, label) for label in labelled] for box in detected])
    assert expected.sum() in range(50, 800)
    assert (expected == match_bolts(labelled.astype(float), detected.astype(float)).T).all()


def test_intervals_equal_those_of_explicitly_repeated_photos():
    rng = np.random.default_rng(0)
    groups = list("aabcdeeff")

    def create_outcomes(count, power):
        scores = rng.random(count) ** power
        return [
            BoltOutcome(photo_index=i % 9, box=[], label=None, no_pin_score=s, status="review" if s > 0.5 else None)
            for i, s in enumerate(scores.round(2).tolist())
        ]

    pins, negatives = create_outcomes(20, 0.7), create_outcomes(60, 2)
    weights, group_indices = bootstrap.draw_bootstrap_weights(groups)
    finding_recalls, recalls_at_one = [], []
    for photo_weights in weights[:, group_indices]:
        pin_scores, negative_scores = (
            [outcome.no_pin_score for outcome in outcomes for _ in range(photo_weights[outcome.photo_index])]
            for outcomes in (pins, negatives)
        )
        threshold = sorted(negative_scores, reverse=True)[photo_weights.sum()]
        recalls_at_one.append(np.mean(np.array(pin_scores) > threshold))
        finding_recalls.append(np.mean(np.array(pin_scores) > 0.5))
    result = score_lost_pins(pins, negatives, groups)
    assert result.recall_at_alarms[1].interval == pytest.approx(np.percentile(recalls_at_one, [5, 95]))
    assert result.finding_recall.interval == pytest.approx(np.percentile(finding_recalls, [5, 95]))
    assert list(result.recall_at_alarms) == list(ALARM_RATES)
    assert score_lost_pins(pins[:5], negatives, groups).finding_recall.interval is None  # from four groups


def test_scoring_and_writers_do_not_import_torch():
    code = (
        "import json, sys; from mmtline.evaluation.pipeline import json_output, page; print(json.dumps([*sys.modules]))"
    )
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert "mmtline.evaluation.pipeline.scores" in modules
    assert "torch" not in modules
