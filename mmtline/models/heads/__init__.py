"""Classification heads, and the pooling in front of them."""

from mmtline.models.heads.cosine_head import CosineClsHead
from mmtline.models.heads.dual_branch_head import DualBranchHead
from mmtline.models.heads.pin_heads import PinContextHead, PinMaskHead
from mmtline.models.heads.standardized_pooling import StandardizedPooling

__all__ = ["CosineClsHead", "DualBranchHead", "PinContextHead", "PinMaskHead", "StandardizedPooling"]
