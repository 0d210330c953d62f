"""MMDetection 3.3.0's SSD cannot predict: its head has no `loss_cls`, which the shared decoding reads."""

from mmdet.models.dense_heads import SSDHead

SSDHead.loss_cls = None
