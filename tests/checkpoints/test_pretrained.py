"""These download ImageNet weights from huggingface.co once."""

import pytest
import timm
import torch
from mmdet.models.backbones import SSDVGG, ResNet, SwinTransformer
from mmengine import ConfigDict
from mmpretrain.models.backbones import ConvNeXt

from mmtline.checkpoints.pretrained import load_backbone, read_backbone_weights
from mmtline.checkpoints.sources import read_checkpoint_source
from mmtline.models.backbones.conv_self_attn_swin import ConvSelfAttnSwin
from mmtline.utils.errors import MmtlineError

SWIN = "swin_tiny_patch4_window7_224.ms_in1k"


@pytest.fixture(scope="module")
def stock_swin():
    backbone = SwinTransformer()
    load_backbone(backbone, f"hf://timm/{SWIN}")
    return backbone.requires_grad_(False)


def read_timm_weights(name):
    return read_checkpoint_source(f"hf://timm/{name}")["state_dict"]


def create_timm_model(name):
    model = timm.create_model(name)
    model.load_state_dict(read_timm_weights(name), strict=False)
    return model.eval()


@torch.no_grad()
def test_converted_swin_matches_timm_features(stock_swin):
    stock_swin.train(False)
    images = torch.randn(1, 3, 224, 224)
    last_attention = stock_swin.stages[3].blocks[1].attn
    last_attention.shift_size = 0  # timm does not shift a map that is a single window
    features = stock_swin(images)[-1]
    last_attention.shift_size = 3
    torch.testing.assert_close(
        features.permute(0, 2, 3, 1), create_timm_model(SWIN).forward_features(images), atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("backbone_type", "arguments", "name"),
    [
        (SwinTransformer, dict(convert_weights=True), SWIN),
        (ConvNeXt, dict(arch="tiny"), "convnext_tiny.fb_in1k"),
        (ResNet, dict(depth=18), "resnet18.tv_in1k"),
    ],
)
def test_stock_initialization_loads_from_the_hub(backbone_type, arguments, name):
    backbone = backbone_type(init_cfg=ConfigDict(type="Pretrained", checkpoint=f"hf://timm/{name}"), **arguments)
    backbone.init_weights()
    expected = read_backbone_weights(f"hf://timm/{name}")
    for parameter_name, parameter in backbone.named_parameters():
        if not parameter_name.startswith("norm"):
            assert torch.equal(parameter, expected[parameter_name]), parameter_name


@torch.no_grad()
@pytest.mark.parametrize("size", [(224, 224), (160, 288), (101, 75)])
def test_pretrained_cie_equals_the_stock_swin_at_step_zero(stock_swin, size):
    cie_swin = ConvSelfAttnSwin(init_cfg=dict(type="Pretrained", checkpoint=f"hf://timm/{SWIN}"))
    cie_swin.init_weights()
    for backbone in (cie_swin, stock_swin):
        backbone.train(False)
    images = torch.randn(2, 3, *size)
    torch.testing.assert_close(cie_swin(images), stock_swin(images), atol=1e-3, rtol=1e-3)


@torch.no_grad()
def test_resnet_matches_timm_features():
    backbone, images = ResNet(18), torch.randn(1, 3, 64, 64)
    load_backbone(backbone, "torchvision://resnet18")  # as stock configs name it
    backbone.train(False)
    torch.testing.assert_close(backbone(images)[-1], create_timm_model("resnet18.tv_in1k").forward_features(images))


@torch.no_grad()
def test_convnext_matches_timm_features():
    backbone, images = ConvNeXt("tiny"), torch.randn(1, 3, 64, 64)
    load_backbone(backbone, "hf://timm/convnext_tiny.fb_in1k")
    original = create_timm_model("convnext_tiny.fb_in1k")
    expected = original.forward_head(original.forward_features(images), pre_logits=True)
    torch.testing.assert_close(backbone(images)[-1], expected, atol=1e-3, rtol=1e-3)


def test_ssd_loads_subsampled_hidden_layers():
    backbone, weights = SSDVGG(16), read_timm_weights("vgg16.tv_in1k")
    load_backbone(backbone, "hf://timm/vgg16.tv_in1k")
    assert torch.equal(backbone.features[28].weight, weights["features.28.weight"])
    assert torch.equal(backbone.features[31].weight[1, :, 1, 2], weights["pre_logits.fc1.weight"][4, :, 3, 6])


def test_local_file_loads_and_another_architecture_raises(tmp_path):
    source, backbone = ResNet(18), ResNet(18)
    torch.save(
        dict(state_dict={f"backbone.{name}": value for name, value in source.state_dict().items()}), tmp_path / "a.pth"
    )
    load_backbone(backbone, str(tmp_path / "a.pth"))
    assert torch.equal(backbone.layer4[1].conv2.weight, source.layer4[1].conv2.weight)
    with pytest.raises(MmtlineError, match="would stay random"):
        load_backbone(ResNet(34), str(tmp_path / "a.pth"))
    with pytest.raises(MmtlineError, match=r"absent\.pth"):
        load_backbone(backbone, str(tmp_path / "absent.pth"))
