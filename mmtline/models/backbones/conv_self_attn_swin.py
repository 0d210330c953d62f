"""CIE: Swin with convolutional self-attention (the detection paper's section 3.1).

Shapes: B images, H x W tokens, C channels, M attention windows of T tokens.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.backbones.swin import ShiftWindowMSA, SwinTransformer
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmtline.checkpoints.pretrained import load_backbone


def _get_padding(length: int, side: int) -> int:
    return (side - length % side) % side  # no negative operand: runtimes differ on its remainder


def _partition_windows(tokens: Tensor, side: int, heads: int) -> Tensor:
    """Reshape (B, H, W, heads * D) to (B, M, heads, T, D)."""
    batch, height, width, channels = tokens.shape
    tokens = tokens.view(batch, height // side, side, width // side, side, heads, channels // heads)
    return tokens.permute(0, 1, 3, 5, 2, 4, 6).reshape(batch, -1, heads, side * side, channels // heads)


def _merge_windows(windows: Tensor, side: int, height: int, width: int) -> Tensor:
    """Invert `_partition_windows`."""
    batch, _, heads, _, depth = windows.shape
    windows = windows.view(batch, height // side, width // side, heads, side, side, depth)
    return windows.permute(0, 1, 4, 2, 5, 3, 6).reshape(batch, height, width, heads * depth)


@functools.lru_cache(maxsize=16)
def _get_shift_mask(height: int, width: int, side: int, shift: int, device: torch.device) -> Tensor:
    """Return (M, 1, T, T) logits that mask attention between tokens that the cyclic shift wrapped and the others."""
    with torch.inference_mode(False):  # the cache outlives the caller's mode
        wrapped_rows = torch.arange(height, device=device) >= height - shift
        wrapped_columns = torch.arange(width, device=device) >= width - shift
        regions = _partition_windows((2 * wrapped_rows[:, None] + wrapped_columns)[None, :, :, None], side, 1)[0]
        return (regions != regions.transpose(-1, -2)) * -100.0


def _add_convolution(tokens: Tensor, conv: nn.Conv2d) -> Tensor:
    """Return `tokens + conv(tokens)` for a depthwise `conv` in one pass, by adding the identity to its kernel."""
    side = conv.kernel_size[0]
    identity = (torch.arange(side * side, device=tokens.device) == side * side // 2).view(side, side)
    maps = F.conv2d(tokens.permute(0, 3, 1, 2), conv.weight + identity, padding=side // 2, groups=conv.groups)
    return maps.permute(0, 2, 3, 1)


class ConvWindowAttention(nn.Module):
    """Shifted-window attention on the stock module's weights, with an optional convolution of Q, K and V.

    The convolution is a depthwise residual that starts at zero, so pretrained weights give unchanged outputs.
    It runs on the whole map before the shift: inside shifted windows it would mix opposite edges of the image.

    Args:
        stock: The module whose weights are reused.
        kernel_size: The convolution's side, or None for no convolution.
    """

    def __init__(self, stock: ShiftWindowMSA, kernel_size: int | None) -> None:
        super().__init__()
        self.w_msa = stock.w_msa
        self.drop = stock.drop
        self.side = stock.window_size
        self.shift = stock.shift_size
        self.qkv_conv = None
        if kernel_size is not None:
            channels = 3 * stock.w_msa.embed_dims
            self.qkv_conv = nn.Conv2d(
                channels, channels, kernel_size, padding=kernel_size // 2, groups=channels, bias=False
            )
            nn.init.zeros_(self.qkv_conv.weight)

    def forward(self, tokens: Tensor, hw_shape: tuple[int, int]) -> Tensor:
        height, width = hw_shape
        tokens = tokens.view(-1, height, width, tokens.shape[-1])
        if torch.jit.is_tracing() or height % self.side or width % self.side:
            # Before the projection, as the stock module does: its padded tokens carry the bias.
            tokens = F.pad(tokens, (0, 0, 0, _get_padding(width, self.side), 0, _get_padding(height, self.side)))
        if self.qkv_conv is None:
            qkv = self.w_msa.qkv(self._roll(tokens, -self.shift))  # a third of the channels to move
        else:
            qkv = self._roll(_add_convolution(self.w_msa.qkv(tokens), self.qkv_conv), -self.shift)
        attended = self._roll(self._attend(qkv), self.shift)[:, :height, :width]
        return self.drop(self.w_msa.proj_drop(self.w_msa.proj(attended.flatten(1, 2))))

    @staticmethod
    def _roll(tokens: Tensor, shift: int) -> Tensor:
        return tokens.roll((shift, shift), (1, 2)) if shift else tokens

    def _attend(self, qkv: Tensor) -> Tensor:
        msa = self.w_msa
        side = self.side
        _, height, width, _ = qkv.shape
        query, key, value = (_partition_windows(part, side, msa.num_heads) for part in qkv.chunk(3, -1))
        bias = msa.relative_position_bias_table[msa.relative_position_index].permute(2, 0, 1)  # (heads, T, T)
        if self.shift:
            # A cached mask would be a constant in an export, which must support any size.
            get_mask = _get_shift_mask.__wrapped__ if torch.jit.is_tracing() else _get_shift_mask
            bias = bias + get_mask(height, width, side, self.shift, qkv.device)
        logits = torch.add(bias.to(query.dtype), query @ key.transpose(-1, -2), alpha=msa.scale)
        return _merge_windows(msa.attn_drop(logits.softmax(-1)) @ value, side, height, width)


class _PatchUnfold(nn.Module):
    """`nn.Unfold(2, stride=2)` as a reshape, whose backward pass and ONNX export need no gather."""

    kernel_size = stride = (2, 2)
    padding, dilation = (0, 0), (1, 1)

    def forward(self, maps: Tensor) -> Tensor:
        batch, channels, height, width = maps.shape
        patches = maps.permute(0, 2, 3, 1).reshape(batch, height // 2, 2, width // 2, 2, channels)
        return patches.permute(0, 1, 3, 5, 2, 4).reshape(batch, -1, 4 * channels).transpose(1, 2)


@MODELS.register_module()
class ConvSelfAttnSwin(SwinTransformer):
    """MMDetection's Swin, with queries, keys and values convolved before attention in its first stage.

    Args:
        conv_stages: Zero-based stages that get the convolution. With none, this computes the stock Swin.
        kernel_size: The convolution's odd side.
        **kwargs: The arguments of `SwinTransformer`. `init_cfg.checkpoint` may also be `hf://OWNER/MODEL`.
    """

    def __init__(self, *, conv_stages: Sequence[int] = (0,), kernel_size: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if kernel_size % 2 == 0:
            raise ValueError(f"kernel_size must be odd, got {kernel_size}.")
        if not set(conv_stages) <= set(range(len(self.stages))):
            raise ValueError(f"conv_stages must be in [0, {len(self.stages) - 1}], got {conv_stages}.")
        for index, stage in enumerate(self.stages):
            for block in stage.blocks:
                block.attn = ConvWindowAttention(block.attn, kernel_size if index in conv_stages else None)
            if stage.downsample is not None and stage.downsample.sampler.stride == (2, 2):
                stage.downsample.sampler = _PatchUnfold()

    def init_weights(self) -> None:
        if self.init_cfg is None:
            super().init_weights()
        else:
            load_backbone(self, self.init_cfg["checkpoint"])
