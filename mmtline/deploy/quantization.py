"""Post-training int8 quantization: measuring input ranges, and inserting the operators that ONNX exports."""

import functools
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from mmtline.utils.errors import MmtlineError, format_list

Int8Ranges = Sequence[tuple[str, float, float]]
"""The name, minimum input and maximum input of each quantized layer."""

# Smaller layers, such as the prediction layers, gain little speed from int8 and lose the most accuracy.
_MIN_WEIGHT_COUNT = 25_000


class _WeightQuantizer(nn.Module):
    """Symmetric fake quantization of a weight, with one scale for each output channel."""

    scales: Tensor
    zero_points: Tensor

    def __init__(self, weight: Tensor, max_level: int) -> None:
        super().__init__()
        self.register_buffer("scales", weight.detach().flatten(1).abs().amax(1).clamp(min=1e-12) / max_level)
        self.register_buffer("zero_points", torch.zeros_like(self.scales, dtype=torch.int32))

    def forward(self, weight: Tensor) -> Tensor:
        return torch.fake_quantize_per_channel_affine(weight, self.scales, self.zero_points, 0, -128, 127)


def get_quantizable_layers(network: nn.Module) -> dict[str, nn.Linear | nn.Conv2d]:
    """Return the large linear layers and ungrouped convolutions of `network`, by name."""
    return {
        name: layer
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d)
        and getattr(layer, "groups", 1) == 1
        and layer.weight.numel() >= _MIN_WEIGHT_COUNT
    }


@torch.no_grad()
def measure_input_ranges(network: nn.Module, batches: Iterable[Sequence[Tensor]]) -> list[tuple[str, float, float]]:
    """Return the range of each quantizable layer's input while `network` runs on each of `batches`."""
    extremes: dict[str, list[float]] = {}

    def record_extremes(name: str, _layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        extremes.setdefault(name, []).extend([float(inputs[0].min()), float(inputs[0].max())])

    hooks = [
        layer.register_forward_pre_hook(functools.partial(record_extremes, name))
        for name, layer in get_quantizable_layers(network).items()
    ]
    for batch in batches:
        network(*batch)
    for hook in hooks:
        hook.remove()
    return [(name, min(values), max(values)) for name, values in extremes.items()]


def quantize_layers(network: nn.Module, ranges: Int8Ranges, has_vnni: bool = True) -> None:
    """Fake-quantize the inputs and weights of the layers in `ranges`, in place.

    Args:
        network: The network.
        ranges: The layers' names and input ranges.
        has_vnni: Whether the target CPU has VNNI. AVX2 adds pairs of products in 16 bits, so without VNNI the weights
            get 7 bits, which cannot saturate. Linear layers then stay in float, where OpenVINO runs them faster.

    Raises:
        MmtlineError: If `ranges` names a layer that `network` does not have.
    """
    layers = get_quantizable_layers(network)
    unknown_names = [name for name, _, _ in ranges if name not in layers]
    if unknown_names:
        raise MmtlineError(
            "The checkpoint's int8_ranges names layers that its network does not have. Train it again, or choose the "
            f"runtime 'openvino', which does not use int8. Unknown layers:{format_list(unknown_names)}"
        )
    for name, min_input, max_input in ranges:
        if has_vnni or isinstance(layers[name], nn.Conv2d):
            _quantize_layer(layers[name], min(min_input, 0), max(max_input, 1e-6), 127 if has_vnni else 63)


def _quantize_layer(layer: nn.Linear | nn.Conv2d, min_input: float, max_input: float, max_weight_level: int) -> None:
    """Insert what exports as QuantizeLinear and DequantizeLinear pairs, which OpenVINO fuses into integer layers."""
    scale = (max_input - min_input) / 255
    zero_point = round(-min_input / scale)
    float_forward = layer.forward

    def forward(inputs: Tensor) -> Tensor:
        if isinstance(layer, nn.Linear) and inputs.dim() > 2:  # OpenVINO's integer layers fail on Swin's shapes
            return forward(inputs.reshape(-1, layer.in_features)).view(*inputs.shape[:-1], layer.out_features)
        return float_forward(torch.fake_quantize_per_tensor_affine(inputs, scale, zero_point, 0, 255))

    layer.forward = forward  # type: ignore[method-assign,assignment]
    parametrize.register_parametrization(layer, "weight", _WeightQuantizer(layer.weight, max_weight_level))
