import pytest
import torch
from mmdet.models.dense_heads import RetinaHead

from mmtline.engine.fine_tuning import remap_class_weights

SOURCE_CLASSES = ["bolt", "nest", "ring"]


@pytest.mark.parametrize("classes", [["Ring", "bolt"], ["ring", "bolt", "yoke"], ["ring", "bolt", "yoke", "clamp"]])
def test_shared_classes_keep_their_logits_at_every_anchor(classes):
    anchors = dict(type="mmdet.AnchorGenerator", scales=[4], ratios=[0.5, 1, 2], strides=[8])
    losses = dict(loss_cls=dict(type="mmdet.FocalLoss", use_sigmoid=True), loss_bbox=dict(type="mmdet.L1Loss"))
    coder = dict(type="mmdet.DeltaXYWHBBoxCoder")
    source, target = (
        RetinaHead(len(names), 4, 0, feat_channels=4, anchor_generator=anchors, bbox_coder=coder, **losses)
        for names in (SOURCE_CLASSES, classes)
    )
    features = torch.randn(1, 4, 2, 2)

    def compute_logits(head):  # (anchor, class), as MMDetection decodes them
        return head([features])[0][0][0].permute(1, 2, 0).reshape(-1, head.num_classes)

    initial_logits = compute_logits(target)
    source_state, target_state = (head.state_dict(prefix="bbox_head.") for head in (source, target))
    replacements = remap_class_weights(source_state, SOURCE_CLASSES, target_state, classes)
    target.load_state_dict({name.removeprefix("bbox_head."): value for name, value in replacements.items()}, False)
    torch.testing.assert_close(compute_logits(target)[:, :2], compute_logits(source)[:, [2, 0]])
    torch.testing.assert_close(compute_logits(target)[:, 2:], initial_logits[:, 2:])


def test_background_row_and_label_embeddings_are_remapped():
    source = {
        "roi_head.bbox_head.fc_cls.bias": torch.tensor([1.0, 2, 3, 9]),
        "head.label_mlp.0.weight": torch.tensor([[1.0, 2, 3]]),
    }
    target = {"roi_head.bbox_head.fc_cls.bias": torch.zeros(3), "head.label_mlp.0.weight": torch.zeros(1, 2)}
    replacements = remap_class_weights(source, SOURCE_CLASSES, target, ["yoke", "ring"])
    assert [replacements[name].tolist() for name in target] == [[0, 3, 9], [[0, 3]]]
