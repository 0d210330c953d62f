from dataclasses import replace

import numpy as np
import pytest

from mmtline.structures.lost_pin_evidence import LostPinEvidence, calibrate_miss_rate, match_bolts

ALL_DETECTED = LostPinEvidence(generated=[0.9] * 100)


def create_evidence(count):
    return LostPinEvidence(generated=np.linspace(0.01, 1, count).tolist())


@pytest.mark.parametrize(("count", "detector_miss_rate"), [(19, 0), (39, 0), (200, 0), (200, 0.02)])
def test_simulated_pipeline_misses_at_most_the_requested_rate(count, detector_miss_rate):
    rng, miss_rates = np.random.default_rng(0), []
    for _ in range(2000):
        detector = LostPinEvidence(generated=(rng.random(count) >= detector_miss_rate).astype(float).tolist())
        threshold = calibrate_miss_rate(detector, LostPinEvidence(generated=rng.random(count).tolist()), 0.1).threshold
        if threshold is not None:  # scores are uniform, so the threshold is the classifier's true miss rate
            miss_rates.append(detector_miss_rate + (1 - detector_miss_rate) * threshold)
    standard_error = np.std(miss_rates) / len(miss_rates) ** 0.5
    assert 0.04 < np.mean(miss_rates) < 0.05 + 3 * standard_error


def test_miss_rate_holds_on_new_towers_when_a_towers_pins_are_alike():
    rng, thresholds, thresholds_by_pin = np.random.default_rng(0), [], []
    for _ in range(1000):
        pin_counts = rng.integers(1, 30, 20)
        evidence = LostPinEvidence(generated=rng.random(20).repeat(pin_counts).tolist())
        thresholds_by_pin.append(calibrate_miss_rate(ALL_DETECTED, evidence, 0.1).threshold)
        evidence = replace(evidence, towers=np.arange(20).repeat(pin_counts).astype(str).tolist())
        thresholds.append(calibrate_miss_rate(ALL_DETECTED, evidence, 0.1).threshold)
    assert 0.04 < np.mean(thresholds) < 0.055 < 0.07 < np.mean(thresholds_by_pin)  # uniform scores, as above


@pytest.mark.parametrize(
    ("detector", "classifier"),
    [
        (ALL_DETECTED, create_evidence(18)),
        (LostPinEvidence(generated=[0.9] * 18), create_evidence(100)),
        (LostPinEvidence(generated=[0.9] * 94 + [0.05] * 6), create_evidence(1000)),
        (LostPinEvidence(generated=[0.0] * 50), create_evidence(1000)),
        (LostPinEvidence(), LostPinEvidence()),
        (ALL_DETECTED, replace(create_evidence(180), towers=list("abcdefghijklmnopqr") * 10)),
        (replace(ALL_DETECTED, towers=list("abcde") * 20), create_evidence(100)),
    ],
)
def test_insufficient_evidence_gives_no_threshold(detector, classifier):
    assert calibrate_miss_rate(detector, classifier, 0.1).threshold is None


def test_miss_rate_includes_the_discount_of_weak_detections():
    rng = np.random.default_rng(0)
    bolt_scores, no_pin_scores = rng.beta(5, 4, (2, 1000)), rng.beta(3, 1, (2, 1000))
    evidence = [LostPinEvidence(generated=scores[0].tolist()) for scores in (bolt_scores, no_pin_scores)]
    threshold = calibrate_miss_rate(*evidence, 0.2, 0.1, report_threshold=0.45).threshold
    new_scores = no_pin_scores[1] * np.minimum(bolt_scores[1] / 0.45, 1) ** 4 * (bolt_scores[1] >= 0.2)
    assert np.mean(new_scores < threshold) == pytest.approx(0.1, abs=0.025)
    assert np.mean(new_scores < calibrate_miss_rate(*evidence, 0.2, 0.1).threshold) > 0.15


def test_threshold_rises_with_the_miss_rate():
    results = [calibrate_miss_rate(ALL_DETECTED, create_evidence(100), 0.1, rate) for rate in (0.01, 0.05, 0.2)]
    assert [result.threshold for result in results] == pytest.approx([0.01, 0.05, 0.2])
    assert [result.classifier.found for result in results] == [100, 96, 81]


def test_real_lost_pins_take_precedence_over_generated_ones():
    few_real = calibrate_miss_rate(ALL_DETECTED, LostPinEvidence([0.02, 0.9], [0.8] * 200), 0.1)
    assert (few_real.threshold, few_real.classifier.real_found) == (0.02, 2)
    enough_real = calibrate_miss_rate(ALL_DETECTED, LostPinEvidence([0.6] * 19, [0.01] * 200), 0.1)
    assert (enough_real.threshold, enough_real.classifier.generated_count) == (0.6, 0)


def test_match_accepts_a_smaller_box_inside_the_label():
    boxes = np.array([[10, 10, 30, 40], [10, 10, 18, 18], [25, 10, 65, 40]])
    assert match_bolts(np.array([[10, 10, 40, 40]]), boxes).tolist() == [[True, False, False]]
