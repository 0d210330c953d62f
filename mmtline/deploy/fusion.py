"""Layer fusion that makes an exported network faster without changing its outputs."""

import copy
from typing import TypeVar

import torch
from mmpretrain.models.backbones.convnext import ConvNeXtBlock
from torch import Tensor, nn

Module = TypeVar("Module", bound=nn.Module)


class FusedConvNeXtBlock(nn.Module):
    """A ConvNeXt block whose norm and layer scale are folded into its linear layers.

    It normalizes a 2D tensor, because OpenVINO decomposes the stock 4D norm into slow operators. Layer names are the
    stock block's: checkpoints refer to them in `int8_ranges`.

    Args:
        block: The stock block. Its weights are modified in place.
        use_convolutions: Whether to replace the linear layers with the equivalent 1x1 convolutions.
    """

    @torch.no_grad()
    def __init__(self, block: ConvNeXtBlock, use_convolutions: bool) -> None:
        super().__init__()
        self.depthwise_conv = block.depthwise_conv
        self.pointwise_conv1 = block.pointwise_conv1
        self.act = block.act
        self.pointwise_conv2 = block.pointwise_conv2
        # An identity affine map, because torch 2.1 exports a layer norm without one as an invalid node.
        self.norm = nn.LayerNorm(block.norm.normalized_shape, block.norm.eps).to(block.norm.weight)
        self.pointwise_conv1.bias += self.pointwise_conv1.weight @ block.norm.bias
        self.pointwise_conv1.weight *= block.norm.weight
        self.pointwise_conv2.bias *= block.gamma
        self.pointwise_conv2.weight *= block.gamma[:, None]
        self.use_convolutions = use_convolutions
        if use_convolutions:
            self.pointwise_conv1 = _convert_to_convolution(self.pointwise_conv1)
            self.pointwise_conv2 = _convert_to_convolution(self.pointwise_conv2)

    @staticmethod
    def can_fuse(module: nn.Module) -> bool:
        """Return whether `module` is a ConvNeXt V1 block with linear layers, a layer norm and a layer scale."""
        if type(module) is not ConvNeXtBlock or not isinstance(module.norm, nn.LayerNorm):
            return False
        return bool(module.linear_pw_conv) and module.gamma is not None and module.grn is None

    def forward(self, features: Tensor) -> Tensor:
        channels = self.depthwise_conv.out_channels
        convolved = self.depthwise_conv(features).permute(0, 2, 3, 1)
        rows = self.norm(convolved.reshape(-1, channels))
        if self.use_convolutions:
            normalized = rows.view_as(convolved).permute(0, 3, 1, 2)
            return features + self.pointwise_conv2(self.act(self.pointwise_conv1(normalized)))
        rows = self.pointwise_conv2(self.act(self.pointwise_conv1(rows)))
        return features + rows.view_as(convolved).permute(0, 3, 1, 2)


def _convert_to_convolution(linear: nn.Linear) -> nn.Conv2d:
    convolution = nn.Conv2d(linear.in_features, linear.out_features, 1, device="meta")
    convolution.weight = nn.Parameter(linear.weight[:, :, None, None])
    convolution.bias = linear.bias
    return convolution


def fuse_layers(network: Module, use_convolutions: bool = False) -> Module:
    """Return a copy of `network` in eval mode, in which each ConvNeXt block is a `FusedConvNeXtBlock`."""
    network = copy.deepcopy(network)
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if FusedConvNeXtBlock.can_fuse(child):
                setattr(parent, name, FusedConvNeXtBlock(child, use_convolutions))
    network.eval()  # MMPretrain's backbones return None from it
    return network
