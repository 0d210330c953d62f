import statistics

import numpy as np
import pytest
import torch
from helpers import create_random_boxes
from mmdet.models.task_modules import AnchorGenerator
from mmengine.structures import InstanceData
from torch.profiler import ProfilerActivity, profile

from mmtline.models.task_modules.dynamic_atss_assigner import BatchBoxes, DynamicATSSAssigner
from mmtline.structures.box_ops import compute_centers, compute_ious

STRIDES = [8, 16, 32, 64, 128]


def create_inputs(seed, count, size):
    rng = np.random.default_rng(seed)
    generator = AnchorGenerator(STRIDES, [1.0], octave_base_scale=8, scales_per_octave=1)
    levels = generator.grid_priors([(-(-size[1] // s), -(-size[0] // s)) for s in STRIDES], device="cpu")
    anchors = torch.cat(levels)
    predicted = anchors + torch.tensor(rng.normal(0, 9, anchors.shape)).float()
    gt_instances = InstanceData(
        bboxes=torch.tensor(create_random_boxes(rng, count, size, (6, 150))).float(), labels=torch.arange(count) % 3
    )
    return InstanceData(priors=anchors, bboxes=predicted), [len(level) for level in levels], gt_instances


def assign_by_definition(anchors, predicted, level_sizes, boxes):
    gt_inds, best, starts = np.zeros(len(anchors), int), np.full(len(anchors), -1.0), np.cumsum([0, *level_sizes])
    for number, box in enumerate(boxes, 1):
        distances = np.hypot(*(compute_centers(anchors) - compute_centers(box)).T)
        candidates = [
            start + i
            for start, size in zip(starts, level_sizes, strict=False)
            for i in np.argsort(distances[start : start + size])[:9]
        ]
        a, p = (compute_ious(source[candidates], box[None])[:, 0].tolist() for source in (anchors, predicted))
        threshold = statistics.mean(a) + statistics.mean(p) + statistics.stdev(a) + statistics.stdev(p)
        for index, quality in zip(candidates, np.add(a, p), strict=True):
            x, y = compute_centers(anchors[index])
            if (
                quality >= threshold
                and min(x - box[0], y - box[1], box[2] - x, box[3] - y) > 0.01
                and quality > best[index]
            ):
                gt_inds[index], best[index] = number, quality
    return gt_inds


@pytest.mark.parametrize("seed", range(8))
def test_assignment_matches_the_definition(seed, monkeypatch):
    monkeypatch.setattr("mmtline.models.layers.chunking._CPU_CHUNK_ELEMENTS", 5000)
    instances, level_sizes, gt_instances = create_inputs(seed, 25, (320, 256))
    result = DynamicATSSAssigner().assign(instances, level_sizes, gt_instances)
    expected = assign_by_definition(
        instances.priors.double().numpy(),
        instances.bboxes.double().numpy(),
        level_sizes,
        gt_instances.bboxes.double().numpy(),
    )
    assert expected.any()
    assert result.gt_inds.tolist() == expected.tolist()
    assert result.labels.tolist() == [(gt_ind - 1) % 3 if gt_ind else -1 for gt_ind in expected]


def test_anchors_are_background_without_boxes_except_in_ignored_regions():
    instances, level_sizes, gt_instances = create_inputs(0, 0, (160, 160))
    ignored = InstanceData(bboxes=torch.tensor([[20.0, 20, 28, 28]]))
    gt_inds = DynamicATSSAssigner().assign(instances, level_sizes, gt_instances, ignored).gt_inds
    assert compute_centers(instances.priors[gt_inds != 0].numpy()).tolist() == [[24, 24]]
    assert gt_inds.min() == -1


def test_memory_is_bounded_for_1000_boxes_at_the_paper_input_size():
    arguments = create_inputs(0, 1000, (2016, 1216))
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as run:
        DynamicATSSAssigner().assign(*arguments)
    allocated = np.cumsum(
        [event.self_cpu_memory_usage for event in sorted(run.events(), key=lambda event: event.time_range.start)]
    )
    assert 1e6 < allocated.max() < 50e6  # one locations-by-boxes matrix is 204 MB


@pytest.mark.parametrize("seed", range(4))
def test_batch_assignment_matches_the_definition_on_each_images_valid_anchors(seed):
    image_sizes = [(320, 256), (200, 130), (320, 256), (150, 256)]  # the smaller ones lack 9 anchors on some levels
    inputs = [create_inputs(seed * 4 + index, count, (320, 256)) for index, count in enumerate((9, 12, 0, 5))]
    anchors, level_sizes = inputs[0][0].priors, inputs[0][1]
    is_valid = torch.stack([(compute_centers(anchors) < torch.tensor(size)).all(1) for size in image_sizes])
    boxes = [gt_instances.bboxes for *_, gt_instances in inputs]
    predicted = torch.stack([instances.bboxes for instances, *_ in inputs])
    ignored = BatchBoxes(torch.tensor([[20.0, 20, 28, 28]]), torch.tensor([2]))
    gt_inds, _ = DynamicATSSAssigner().assign_batch(
        anchors, level_sizes, predicted, is_valid, BatchBoxes.concatenate(boxes), ignored
    )

    assert (gt_inds[~is_valid] == -1).all()
    box_offset = 0
    for index, flags in enumerate(is_valid):
        valid_sizes = [int(level.sum()) for level in flags.split(level_sizes)]
        valid_anchors, valid_predicted = anchors[flags].double().numpy(), predicted[index, flags].double().numpy()
        expected = assign_by_definition(valid_anchors, valid_predicted, valid_sizes, boxes[index].double().numpy())
        expected[expected > 0] += box_offset
        if index == 2:
            expected[(compute_centers(valid_anchors) == 24).all(1)] = -1
        assert expected.any()
        assert gt_inds[index, flags].tolist() == expected.tolist()
        box_offset += len(boxes[index])
