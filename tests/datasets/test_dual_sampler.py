import numpy as np
import pytest

from mmtline.datasets.samplers.class_balanced_sampler import ClassBalancedSampler
from mmtline.datasets.samplers.dual_sampler import DualSampler, compute_inverse_class_ratios


class Labels(list):
    def get_gt_labels(self):
        return self


PAPER = Labels([0] * 4227 + [1] * 1565 + [2] * 621)


def test_uniform_sees_each_sample_once_and_inverse_favours_rare_classes():
    uniform, inverse = zip(*DualSampler(PAPER, seed=0), strict=True)
    assert sorted(uniform) == list(range(len(PAPER)))
    assert np.bincount(np.array(PAPER)[list(inverse)]) / len(PAPER) == pytest.approx([0.095, 0.257, 0.648], abs=0.02)


def test_four_lost_pins_do_not_fill_the_inverse_stream():
    ratios = compute_inverse_class_ratios(np.array([4, 201, 1645, 388, 0]), 10)
    assert ratios[0] * 2238 / 4 == pytest.approx(10)
    assert (ratios.sum(), ratios[1] / ratios[3], ratios[4]) == pytest.approx((1, 388 / 201, 0))


def test_pairs_depend_only_on_seed_and_epoch():
    def list_pairs(seed, epoch):
        sampler = DualSampler(PAPER, seed=seed)
        sampler.set_epoch(epoch)
        return list(sampler)

    assert list_pairs(1, 5) == list_pairs(1, 5)
    assert list_pairs(1, 5) not in (list_pairs(1, 6), list_pairs(2, 5))


def test_ranks_partition_the_samples(monkeypatch):
    shards = []
    for rank in (0, 1):
        monkeypatch.setattr("mmengine.dataset.sampler.get_dist_info", lambda rank=rank: (rank, 2))
        shards.append(list(zip(*DualSampler(Labels([0] * 90 + [1] * 10), seed=0), strict=True)))
    assert sorted(shards[0][0] + shards[1][0]) == list(range(100))
    assert shards[0][1] != shards[1][1]


@pytest.mark.parametrize(("balance", "expected"), [(0, [0.659, 0.244, 0.097]), (1, [1 / 3] * 3)])
def test_class_balanced_sampler_draws_classes_in_expected_ratios(balance, expected):
    labels = np.array(PAPER)[list(ClassBalancedSampler(PAPER, balance=balance, seed=0))]
    assert np.bincount(labels) / len(PAPER) == pytest.approx(expected, abs=0.02)


def test_tower_balance_evens_out_towers_and_keeps_the_class_ratio():
    dataset = Labels([0] * 300 + [1] * 100)
    dataset.list_towers = lambda: ["a"] * 390 + ["b"] * 10
    probabilities = ClassBalancedSampler(dataset, balance=0, tower_balance=1, seed=0).probabilities
    assert np.add.reduceat(probabilities, [0, 300, 390]) == pytest.approx([0.75, 0.125, 0.125])
