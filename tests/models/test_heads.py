import math

import numpy as np
import pytest
import torch
from helpers import create_random_boxes
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict
from mmengine.structures import InstanceData
from torch.profiler import ProfilerActivity, profile

from mmtline.models.dense_heads.dvr_atss_head import DVRAtssHead
from mmtline.models.dense_heads.point_head import build_level_targets, compute_corner_radius
from mmtline.models.layers.point_attention import WAVELENGTHS_PX, PointAttention, encode_positions
from mmtline.models.task_modules.dynamic_atss_assigner import BatchBoxes
from mmtline.structures.box_ops import compute_centers, compute_ious

STRIDES = [8, 16, 32]


def build_head(head_type, assigner="DynamicATSSAssigner", **options):
    config = ConfigDict(
        _scope_="mmdet",
        type=head_type,
        num_classes=3,
        in_channels=32,
        feat_channels=32,
        stacked_convs=1,
        anchor_generator=dict(
            type="AnchorGenerator", ratios=[1.0], octave_base_scale=4, scales_per_octave=1, strides=STRIDES
        ),
        loss_cls=dict(type="FocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
        train_cfg=dict(assigner=dict(type=assigner, topk=9), allowed_border=-1, pos_weight=-1, debug=False),
    )
    head = MODELS.build(ConfigDict(config, **options))
    head.init_weights()
    return head


def create_batch(*counts):
    torch.manual_seed(0)
    samples = []
    for count in counts:
        boxes = torch.tensor(create_random_boxes(np.random.default_rng(count), count, (128, 96), (12, 60))).float()
        samples.append(DetDataSample(metainfo=dict(img_shape=(96, 128), pad_shape=(96, 128))))
        samples[-1].gt_instances = InstanceData(bboxes=boxes, labels=torch.arange(count) % 3)
    return [torch.randn(len(counts), 32, 96 // stride, 128 // stride) for stride in STRIDES], samples


def test_untrained_head_with_the_stock_assigner_matches_stock_atss():
    stock, head = build_head("ATSSHead", "ATSSAssigner"), build_head(DVRAtssHead, "ATSSAssigner")
    assert not head.load_state_dict(stock.state_dict(), strict=False).unexpected_keys
    features, samples = create_batch(5, 1, 2)
    torch.testing.assert_close(head(features), stock(features), atol=1e-5, rtol=1e-4)
    losses = head.loss(features, samples)
    for name, levels in stock.loss(features, samples).items():
        torch.testing.assert_close(losses[name], sum(levels), atol=1e-5, rtol=1e-4)
    assert head.point_head.predictor.bias[:3].sigmoid().tolist() == pytest.approx([0.01] * 3)


@pytest.mark.parametrize("loss", ["FocalLoss", "QualityFocalLoss"])
@pytest.mark.parametrize("counts", [(0, 0), (4, 0)])
def test_every_parameter_gets_a_gradient_without_boxes(counts, loss):
    head = build_head(DVRAtssHead, loss_cls=dict(type=loss, use_sigmoid=True))
    sum(head.loss(*create_batch(*counts)).values()).backward()
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in head.parameters())


@pytest.mark.parametrize(
    ("point_type", "changes"), [(0, [True, False, False]), (1, [False, True, True]), (2, [False, True, True])]
)
def test_centers_affect_classification_and_corners_affect_regression(point_type, changes):
    head, (features, _) = build_head(DVRAtssHead), create_batch(0)
    before = head(features)
    torch.nn.init.normal_(head.attentions[point_type].output.weight)
    assert [not torch.equal(old[0], new[0]) for old, new in zip(before, head(features), strict=True)] == changes


@torch.no_grad()
def test_attention_equals_equations_3_and_4():
    torch.manual_seed(0)
    attention = PointAttention(8, 2).double()
    for parameter in attention.parameters():
        parameter.normal_(0, 0.5)
    queries, keys = torch.randn(5, 8).double(), torch.randn(4, 8).double()
    query_positions, key_positions = torch.rand(5, 2).double() * 2000, torch.rand(4, 2).double() * 2000
    valid = torch.tensor([[True, True, True, False]])
    result = attention(queries[None], encode_positions(query_positions), keys[None], key_positions[None], valid)[0]

    for i in range(5):
        heads = []
        for h, part in enumerate((slice(0, 4), slice(4, 8))):
            logits = []
            for j in range(3):
                angles = torch.tensor(
                    [
                        2 * math.pi * float(d) / length
                        for d in query_positions[i] - key_positions[j]
                        for length in WAVELENGTHS_PX
                    ],
                    dtype=torch.float64,
                )
                geometry = attention.geometry[h, 0] @ angles.cos() + attention.geometry[h, 1] @ angles.sin()
                logits.append(attention.query(queries[i])[part] @ attention.key(keys[j])[part] / 2 + geometry)
            heads.append(torch.stack(logits).softmax(0) @ attention.value(keys[:3])[:, part])
        torch.testing.assert_close(result[i], attention.output(torch.cat(heads)))


def test_select_keys_returns_the_top_peaks_outside_the_padding():
    maps = [torch.zeros(1, 9, 96 // stride, 128 // stride) for stride in STRIDES]
    maps[0][0, 0, 2, 3], maps[0][0, 0, 2, 4] = 5, 4.9  # the second is not a local maximum
    maps[0][0, 3:5, 2, 3] = torch.tensor([0.25, -0.5])
    maps[2][0, 0, 1, 1] = 3
    maps[1][0, 0, 1, 7] = 9  # right of the image
    keys = build_head(DVRAtssHead).point_head.select_keys(maps, torch.tensor([[96, 100]]), per_level=20, total=2)
    assert keys.positions[0, 0].tolist() == [[30, 16], [48, 48]]
    assert keys.cells[0, 0].tolist() == [2 * 16 + 3, 12 * 16 + 6 * 8 + 4 + 1]


def test_point_targets_decode_to_the_center_and_corners():
    boxes = torch.tensor([[10.0, 20, 100, 96]])
    (heatmaps,), cells, offsets = build_level_targets(BatchBoxes.concatenate([boxes]), 1, (12, 16), 8)
    decoded = (torch.stack([cells % 16, cells // 16], -1) + 0.5 + offsets) * 8
    assert decoded[:, 0].tolist() == [[55, 58], [10, 20], [100, 96]]
    assert (heatmaps == 1).nonzero()[:, 1].tolist() == cells[:, 0].tolist()
    radius = compute_corner_radius(boxes).item()
    assert compute_ious(boxes.numpy(), boxes.numpy() + np.array([1, 1, -1, -1]) * radius).item() == pytest.approx(
        0.7, abs=1e-5
    )
    assert heatmaps[0, 7 * 16 + 7].item() == pytest.approx(
        math.exp(-(5**2 + 2**2) / (2 * ((2 * radius + 1) / 6) ** 2)), rel=1e-4
    )


class PerImageAssigner:
    """Hides `assign_batch`, so that the head takes its path for stock assigners."""

    def __init__(self, assigner):
        self.assign = assigner.assign


@pytest.mark.parametrize("loss", ["FocalLoss", "QualityFocalLoss"])
def test_batch_assignment_gives_the_losses_of_per_image_assignment(loss):
    head = build_head("DynamicATSSHead", loss_cls=dict(type=loss, use_sigmoid=True))
    features, samples = create_batch(5, 0, 9, 2)
    samples[2].set_metainfo(dict(img_shape=(60, 64), pad_shape=(64, 64)))
    samples[0].ignored_instances = InstanceData(bboxes=torch.tensor([[0.0, 0, 70, 50]]))
    losses = head.loss(features, samples)
    head.assigner = PerImageAssigner(head.assigner)
    torch.testing.assert_close(losses, head.loss(features, samples))


def test_point_losses_of_a_batch_are_the_weighted_mean_of_its_images(monkeypatch):
    monkeypatch.setattr("mmtline.models.layers.chunking._CPU_CHUNK_ELEMENTS", 2000)
    point_head = build_head(DVRAtssHead).point_head
    features, samples = create_batch(5, 1, 9)
    boxes = [sample.gt_instances.bboxes for sample in samples]
    maps = [torch.randn(3, 9, *level.shape[-2:]) for level in features]
    image_hw = torch.tensor([[96, 128]] * 3)
    image_losses = [point_head.loss([level[[i]] for level in maps], [boxes[i]], image_hw[:1]) for i in range(3)]
    points = [np.stack([compute_centers(each), each[:, :2], each[:, 2:]]) for each in boxes]
    peak_counts = [
        sum(len(np.unique(cells, axis=0)) for stride in STRIDES for cells in each // stride) for each in points
    ]

    losses = point_head.loss(maps, boxes, image_hw)
    for name, weights in dict(loss_point=peak_counts, loss_point_offset=[5, 1, 9]).items():
        expected = np.average([each[name].item() for each in image_losses], weights=weights)
        assert losses[name].item() == pytest.approx(expected, rel=1e-5)


def test_operations_that_synchronize_with_a_gpu_do_not_grow_with_the_batch():
    head = build_head(DVRAtssHead)
    counts = []
    for box_counts in ((3,), (3, 5, 0, 2, 4, 1)):
        with profile(activities=[ProfilerActivity.CPU]) as profiler:
            head.loss(*create_batch(*box_counts))
        names = [event.name for event in profiler.events()]
        counts.append([names.count(name) for name in ("aten::nonzero", "aten::_local_scalar_dense", "aten::topk")])
    assert counts[0] == counts[1]
    assert all(counts[0])
