from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from flights import CLASSIFIER, DETECTOR, STATES, UNCALIBRATED_CLASSIFIER, create_bolt, create_object

from mmtline.report.evidence import describe_evidence, list_model_warnings
from mmtline.report.policy import Policy
from mmtline.structures.detections import Detections
from mmtline.structures.lost_pin_evidence import LostPinEvidence
from mmtline.utils.errors import MmtlineError

CALIBRATED = Policy(DETECTOR, CLASSIFIER)
NO_DEFECT_CLASS = replace(CLASSIFIER, defect_labels=[], bolts=dict(CLASSIFIER.bolts, lost=[]))


def get_statuses(policy, *rows, is_usable=True):
    return policy.decide_image(Detections.concatenate(rows), is_usable).statuses.tolist()


def create_row_of_bolts(state, no_pin_scores):
    return Detections.concatenate([create_bolt(30 * index, state, score) for index, score in enumerate(no_pin_scores)])


@pytest.mark.parametrize(
    ("detection", "status", "reason"),
    [
        (create_bolt(0, "lost", 0.5), "suspected", ""),
        (create_bolt(0, "lost", 0.9, vetoed=True), "review", "vetoed"),
        (create_bolt(0, "lost", 0.9, score=0.36), "review", "weak_detection"),
        (create_bolt(0, "lost", 0.9, score=0.32), "review", "above_threshold"),
        (create_bolt(0, "lost", 0.9, score=0.25), "hidden", ""),
        (create_bolt(0, "lost", 0.9, score=0.19), "hidden", ""),
        (create_bolt(0, "plain", 0.3), "review", "above_threshold"),
        (create_bolt(0, "unclear", 0.45, score=0.38), "review", "above_threshold"),
        (create_bolt(0, "plain", 0.29), "healthy", ""),
        (create_bolt(0, "pinned", 0.29, flagged=True), "healthy", ""),
        (create_bolt(0, "pinned", 0.29, score=0.25), "hidden", ""),
        (create_bolt(0, "unclear", 0.01), "unjudged", ""),
        (create_bolt(0, "lost", 0.29), "unjudged", ""),
        (create_object("bolt", [0, 0, 20, 20]), "unjudged", ""),
        (create_object("broken", [0, 0, 20, 20]), "suspected", ""),
        (create_object("broken", [0, 0, 20, 20], 0.25), "review", "weak_detection"),
        (create_object("plate", [0, 0, 20, 20]), "fitting", ""),
        (create_object("plate", [0, 0, 20, 20], 0.25), "hidden", ""),
    ],
)
def test_calibrated_status(detection, status, reason):
    decisions = CALIBRATED.decide_image(detection)
    assert (decisions.statuses[0], decisions.reasons[0]) == (status, reason)


def test_options_move_the_thresholds():
    bolt, plate = create_bolt(0, "pinned", 0.2), create_object("plate", [50, 0, 90, 40])
    assert get_statuses(CALIBRATED, bolt, plate) == ["healthy", "fitting"]
    assert get_statuses(Policy(DETECTOR, CLASSIFIER, max_miss_rate=0.01, defects=["plate"]), bolt, plate) == [
        "review",
        "suspected",
    ]
    assert get_statuses(Policy(DETECTOR, CLASSIFIER, min_score=0.95), bolt, plate) == ["hidden", "hidden"]
    assert get_statuses(CALIBRATED) == []
    with pytest.raises(MmtlineError, match=r"max_miss_rate must be in \(0, 1\).* got 5"):
        Policy(DETECTOR, CLASSIFIER, max_miss_rate=5)
    with pytest.raises(MmtlineError, match="rust"):
        Policy(DETECTOR, defects=["rust"])


def test_score_of_one_half_is_a_finding_above_any_threshold():
    policy = Policy(DETECTOR, replace(CLASSIFIER, evidence=LostPinEvidence(generated=[0.99] * 99)))
    assert get_statuses(policy, create_bolt(0, "pinned", 0.5), create_bolt(50, "pinned", 0.49)) == [
        "suspected",
        "healthy",
    ]


def test_realized_miss_rate_is_within_the_requested_rate():
    rng = np.random.default_rng(0)
    miss_rates = []
    for _ in range(40):
        policy = Policy(DETECTOR, replace(CLASSIFIER, evidence=LostPinEvidence(generated=rng.beta(2, 3, 60).tolist())))
        statuses = policy.decide_image(create_row_of_bolts("plain", rng.beta(2, 3, 100))).statuses
        miss_rates.append((statuses == "healthy").mean())
    assert 0.035 < np.mean(miss_rates) < 0.06  # the expectation is 3 / 61, with a standard error of 0.006


@pytest.mark.parametrize(
    ("detector", "classifier", "explanation"),
    [
        (DETECTOR, UNCALIBRATED_CLASSIFIER, "no test on lost pins is stored with the classifier"),
        (replace(DETECTOR, evidence=LostPinEvidence()), CLASSIFIER, "no test on lost pins is stored with the detector"),
        (DETECTOR, NO_DEFECT_CLASS, "no class for a lost pin"),
        (DETECTOR, replace(CLASSIFIER, evidence=LostPinEvidence(real=[0.4] * 6)), "6 lost pins (6 real, 0 generated) on 6 towers, and a miss rate of 5% takes at least 19 towers"),
        (replace(DETECTOR, evidence=LostPinEvidence(generated=[0.9] * 90 + [0] * 10)), CLASSIFIER, "found 90 of 100 generated lost pins, too few"),
    ],
)  # fmt: skip
def test_without_evidence_no_bolt_is_healthy_and_the_queue_is_ranked(detector, classifier, explanation):
    policy = Policy(detector, classifier)
    statuses = policy.decide_image(create_row_of_bolts("plain", np.linspace(0, 0.2, 30))).statuses
    assert statuses.tolist() == ["unjudged"] * 10 + ["review"] * 20
    assert describe_evidence(policy).startswith("No bolt is called healthy")
    assert explanation in describe_evidence(policy)


def test_suggested_miss_rate_is_the_lowest_that_gives_a_threshold():
    classifier = replace(CLASSIFIER, evidence=LostPinEvidence(real=[0.4] * 9))
    assert "--max-miss-rate 0.1)" in describe_evidence(Policy(DETECTOR, classifier))
    assert Policy(DETECTOR, classifier, max_miss_rate=0.1).threshold == 0.4
    assert Policy(DETECTOR, classifier, max_miss_rate=0.09).threshold is None


def test_classifier_without_defect_class_queues_pinned_bolts_and_suspects_none():
    policy = Policy(DETECTOR, NO_DEFECT_CLASS)
    bolts = [create_bolt(30 * index, "plain" if index < 25 else "pinned") for index in range(44)]
    statuses = get_statuses(policy, *bolts, create_bolt(2000, "unclear", 0.9))
    assert statuses == ["unjudged"] * 25 + ["review"] * 20


def test_queue_spans_the_flight_with_three_bolts_for_each_photo():
    images = [
        create_row_of_bolts("pinned", np.linspace(0.1, 0.2, 40)),
        *[create_row_of_bolts("pinned", [0.01] * 5)] * 9,
    ]
    decisions = Policy(DETECTOR, UNCALIBRATED_CLASSIFIER).decide_flight(images)
    assert [int(entry.is_finding.sum()) for entry in decisions] == [30] + [0] * 9


def test_unusable_photo_keeps_its_findings_and_has_no_healthy_bolt():
    bolts = create_row_of_bolts("pinned", [0.9, *np.linspace(0.2, 0, 29)])
    usable, unusable = CALIBRATED.decide_flight([bolts, bolts], [True, False])
    assert Counter(usable.statuses) == dict(suspected=1, healthy=29)
    assert unusable.statuses.tolist() == ["suspected"] + ["review"] * 19 + ["unjudged"] * 10


def test_detector_with_its_own_states_clears_no_bolt():
    detector = replace(DETECTOR, classes=STATES, bolt_classes=STATES, defect_classes=[], score_thresholds={})
    detections = Detections(np.array([[30.0 * i, 0, 30 * i + 20, 20] for i in range(4)]), np.full(4, 0.9), np.arange(4))
    assert get_statuses(Policy(detector), detections) == ["suspected", "unjudged", "unjudged", "unjudged"]
    assert "Add a classifier" in describe_evidence(Policy(detector))
    classified = replace(
        detections[:1], states=np.array([1]), state_scores=np.array([0.9]), no_pin_scores=np.array([0.01])
    )
    assert Policy(detector, CLASSIFIER).decide_image(classified).reasons.tolist() == ["models_disagree"]


def test_nested_boxes_give_one_finding_with_the_highest_score():
    pinned, weak = create_bolt(10, "pinned", 0.01), create_bolt(13, "lost", 0.9, score=0.38)
    assert get_statuses(CALIBRATED, pinned, weak, create_bolt(28, "pinned")) == ["hidden", "review", "healthy"]
    assert get_statuses(CALIBRATED, create_bolt(10, "lost", 0.6), weak) == ["hidden", "suspected"]
    assert get_statuses(CALIBRATED, pinned, create_bolt(13, "pinned", 0.2, score=0.25)) == ["healthy", "hidden"]


def test_large_box_does_not_merge_separate_bolts():
    first, second = create_bolt(0, "lost", 0.7), create_bolt(25, "lost", 0.6)
    around_both = create_bolt(0, "lost", 0.9, box=[0, 45, 45, 75])
    assert get_statuses(CALIBRATED, around_both, first, second) == ["suspected", "hidden", "suspected"]
    assert get_statuses(CALIBRATED, create_bolt(0, "lost", 0.9, box=[0, 0, 200, 200]), first) == ["suspected"] * 2


def test_evidence_states_counts_origin_and_model_warnings():
    classifier = replace(CLASSIFIER, evidence=replace(CLASSIFIER.evidence, real=[0.8, 0.9]), is_starter=True)
    policy = Policy(replace(DETECTOR, trained_steps=700, planned_steps=5600), classifier)
    text = describe_evidence(policy)
    assert "below 30%" in text
    assert "at most 5%" in text
    assert "detector found 99 of 99 generated" in text
    assert "classifier flagged 2 of 2 real and 95 of 99 generated" in text
    undertrained, starter = list_model_warnings(policy)
    assert "detector's training was cut short after 700 of 5,600 steps" in undertrained
    assert all(words in starter for words in ("starter classifier", "model-labelled", "no licence", "other lines"))
    assert list_model_warnings(CALIBRATED) == []
