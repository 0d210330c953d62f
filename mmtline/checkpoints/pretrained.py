"""Loading pretrained backbones in other libraries' layouts. Importing this module registers `hf://` with mmengine."""

import re
from typing import Any

from mmdet.models.backbones.swin import swin_converter
from mmengine.logging import print_log
from mmengine.runner import CheckpointLoader
from torch import Tensor, nn

from mmtline.checkpoints.sources import HUB_SCHEME, read_checkpoint_source
from mmtline.utils.errors import MmtlineError, format_list

# Parameters that a classification checkpoint lacks: output norms, CIE's convolution, and SSD's fc6 and fc7.
_DETECTION_ONLY_PARAMETERS = re.compile(r"^norm\d\.|\.qkv_conv\.|^features\.3[13]\.")
_TIMM_TO_MMPRETRAIN_CONVNEXT = (
    (r"^stem\.", "downsample_layers.0."),
    (r"^stages\.(\d)\.downsample", r"downsample_layers.\1"),
    (r"\.blocks\.", "."),
    ("conv_dw", "depthwise_conv"),
    (r"mlp\.fc", "pointwise_conv"),
    (r"^head\.norm", "norm3"),
)


def load_backbone(backbone: nn.Module, source: str) -> None:
    """Load pretrained weights into every parameter of a backbone.

    Args:
        backbone: The module to initialize.
        source: See `read_checkpoint_source`. In timm's, torchvision's, Microsoft's or OpenMMLab's layout.

    Raises:
        MmtlineError: If a parameter would stay randomly initialized.
    """
    weights = read_backbone_weights(source)
    shapes = {name: tensor.shape for name, tensor in backbone.state_dict().items()}
    matching = {name: tensor for name, tensor in weights.items() if name in shapes and tensor.shape == shapes[name]}
    missing = [
        name
        for name, _ in backbone.named_parameters()
        if name not in matching and not _DETECTION_ONLY_PARAMETERS.search(name)
    ]
    if missing:
        raise MmtlineError(
            f"{source} does not match {type(backbone).__name__}: {len(missing)} parameters would stay random. Set "
            "model.backbone.init_cfg.checkpoint to weights of this architecture. Missing or of another shape:"
            f"{format_list(missing, 5)}"
        )
    backbone.load_state_dict(matching, strict=False)
    print_log(f"Loaded {len(matching)} backbone tensors from {source}", "current")


def read_backbone_weights(source: str) -> dict[str, Tensor]:
    """Return the weights at `source`, under the names that OpenMMLab's backbones use."""
    weights = _convert_timm_layout(read_checkpoint_source(source)["state_dict"])
    if "patch_embed.proj.weight" in weights:
        weights = swin_converter({re.sub(r"^norm\.", "norm3.", name): tensor for name, tensor in weights.items()})
    prefix = "backbone."
    prefixed = {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
    return prefixed or weights


@CheckpointLoader.register_scheme(HUB_SCHEME, force=True)
def load_from_hub(filename: str, map_location: Any = None) -> dict[str, Any]:
    """Load `hf://OWNER/MODEL[/FILE]` for mmengine, onto the CPU whatever `map_location` is.

    A Swin comes in Microsoft's layout, as from the URLs in stock configs, so it needs their `convert_weights=True`.
    """
    content = read_checkpoint_source(filename)
    return content | dict(state_dict=_convert_timm_layout(content["state_dict"]))


def _convert_timm_layout(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename timm's Swin to Microsoft's layout and its ConvNeXt to MMPretrain's, and add SSD's layers to its VGG."""
    if "patch_embed.proj.weight" in weights and "layers.0.downsample.norm.weight" not in weights:
        # timm merges patches at the start of the next stage.
        stage_index = re.compile(r"(?<=^layers\.)\d(?=\.downsample)")
        return {stage_index.sub(lambda match: str(int(match[0]) - 1), name): weights[name] for name in weights}
    if "stages.0.blocks.0.conv_dw.weight" in weights:
        for pattern, replacement in _TIMM_TO_MMPRETRAIN_CONVNEXT:
            weights = {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}
    if "pre_logits.fc1.weight" in weights and "features.31.weight" not in weights:
        return weights | _subsample_vgg_hidden_layers(weights)
    return weights


def _subsample_vgg_hidden_layers(vgg: dict[str, Tensor]) -> dict[str, Tensor]:
    """SSD converts VGG's two hidden layers to convolutions by keeping every fourth unit and every third tap."""
    return {
        "features.31.weight": vgg["pre_logits.fc1.weight"][::4, :, ::3, ::3],
        "features.31.bias": vgg["pre_logits.fc1.bias"][::4],
        "features.33.weight": vgg["pre_logits.fc2.weight"][::4, ::4],
        "features.33.bias": vgg["pre_logits.fc2.bias"][::4],
    }
