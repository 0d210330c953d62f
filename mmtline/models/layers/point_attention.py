"""Attention from every anchor to a few key points, by appearance and geometry (equations 3 and 4 of CIE-JHR).

Shapes: B images, N queries, K keys, C channels, F wavelengths on each of 2 axes.
"""

import math

import torch
from torch import Tensor, nn

WAVELENGTHS_PX = tuple(32 * 2**octave for octave in range(8))


def encode_positions(positions: Tensor) -> Tensor:
    """Return the sinusoidal encodings, (..., 2, 2F), of (..., 2) pixel positions: cosines, then sines."""
    angles = (positions[..., None] * (2 * math.pi / positions.new_tensor(WAVELENGTHS_PX))).flatten(-2)
    return torch.stack([angles.cos(), angles.sin()], -2)


class PointAttention(nn.Module):
    """The sum in equation 3. Its output is zero before training, so the head starts as plain ATSS.

    The geometry term is a learned sum of sinusoids of the offset from key to query. By the angle-difference
    identities, that is one matrix product of per-query and per-key vectors, so no pairwise offset is embedded.

    Args:
        channels: The channels of queries, keys and outputs.
        heads: The number of attention heads.
    """

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        if channels % heads:
            raise ValueError(f"The number of attention heads must divide the {channels} channels, got {heads}.")
        self.heads = heads
        self.query = nn.Linear(channels, channels)
        self.key = nn.Linear(channels, channels)
        self.value = nn.Linear(channels, channels)
        self.output = nn.Linear(channels, channels)
        self.geometry = nn.Parameter(torch.empty(heads, 2, 2 * len(WAVELENGTHS_PX)))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.output.weight.zero_()
        self.output.bias.zero_()
        # Cosines peak at zero offset, so each head starts with a preference for near keys, from weak to strong.
        self.geometry.zero_()
        self.geometry[:, 0] = torch.linspace(0.25, 1.5, self.heads)[:, None]

    def forward(
        self, queries: Tensor, query_encodings: Tensor, keys: Tensor, key_positions: Tensor, is_valid: Tensor
    ) -> Tensor:
        """Attend from each query to the valid keys of its image.

        Args:
            queries: (B, N, C) features.
            query_encodings: (N, 2, 2F) `encode_positions` of the queries' positions.
            keys: (B, K, C) features.
            key_positions: (B, K, 2) x and y in pixels.
            is_valid: (B, K) false for padding keys.

        Returns:
            (B, N, C) the residual to add to `queries`.
        """
        key = self._split_heads(self.key(keys))
        value = self._split_heads(self.value(keys))
        appearance = self._split_heads(self.query(queries)) @ (key * key.shape[-1] ** -0.5).transpose(2, 3)
        logits = appearance + self._compute_geometry_logits(query_encodings, key_positions)  # (B, heads, N, K)
        weights = logits.masked_fill_(~is_valid[:, None, None], -math.inf).softmax(-1)
        return self.output((weights @ value).transpose(1, 2).flatten(2))

    def _compute_geometry_logits(self, query_encodings: Tensor, key_positions: Tensor) -> Tensor:
        """Return S^G of equation 4, (B, heads, N, K)."""
        cos, sin = encode_positions(key_positions)[:, None].unbind(-2)  # (B, 1, K, 2F)
        cos_weight, sin_weight = self.geometry[:, None].unbind(-2)  # (heads, 1, 2F)
        key_vectors = torch.cat([cos_weight * cos - sin_weight * sin, cos_weight * sin + sin_weight * cos], -1)
        return self._split_heads(query_encodings.flatten(1) @ key_vectors.flatten(1, 2).transpose(1, 2))

    def _split_heads(self, tokens: Tensor) -> Tensor:
        """Reshape (B, N, heads * D) to (B, heads, N, D)."""
        return tokens.view(*tokens.shape[:2], self.heads, -1).transpose(1, 2)
