"""Classification losses."""

from mmtline.models.losses.long_tail_losses import BalancedSoftmaxLoss, LDAMLoss
from mmtline.models.losses.supcon_label_loss import SupConLabelLoss

__all__ = ["BalancedSoftmaxLoss", "LDAMLoss", "SupConLabelLoss"]
