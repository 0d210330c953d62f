import torch
import torch.nn.functional as F
from mmdet.models.backbones.swin import ShiftWindowMSA, SwinTransformer

from mmtline.models.backbones.conv_self_attn_swin import ConvSelfAttnSwin, ConvWindowAttention


def compute_outputs_and_gradients(module, images):
    outputs = module(images)
    sum(output.square().mean() + output.flatten()[::7].sum() for output in outputs).backward()
    return [*outputs], {name: parameter.grad for name, parameter in module.named_parameters()}


def test_swin_without_conv_stages_matches_stock_outputs_and_gradients():
    torch.manual_seed(0)
    settings = dict(embed_dims=8, depths=(2, 2), num_heads=(1, 2), out_indices=(0, 1), drop_path_rate=0)
    stock = SwinTransformer(**settings).double()
    backbone = ConvSelfAttnSwin(conv_stages=(), **settings).double()
    backbone.load_state_dict(stock.state_dict())
    images = torch.randn(2, 3, 150, 90).double()
    torch.testing.assert_close(
        compute_outputs_and_gradients(backbone, images), compute_outputs_and_gradients(stock, images)
    )


def test_qkv_convolutions_are_added_to_the_first_stage_and_get_gradients():
    backbone = ConvSelfAttnSwin(drop_path_rate=0)
    added = {name: parameter for name, parameter in backbone.named_parameters() if "qkv_conv" in name}
    assert {name: value.numel() for name, value in added.items()} == {
        f"stages.0.blocks.{i}.attn.qkv_conv.weight": 2592 for i in (0, 1)
    }
    (backbone(torch.randn(1, 3, 64, 64))[-1] * torch.randn(768, 2, 2)).sum().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in added.values())


@torch.no_grad()
def test_attention_matches_stock_attention_on_qkv_convolved_over_the_whole_map():
    stock = ShiftWindowMSA(8, 2, window_size=7, shift_size=3)
    attention = ConvWindowAttention(stock, 3)
    torch.nn.init.normal_(attention.qkv_conv.weight)
    torch.nn.init.normal_(stock.w_msa.relative_position_bias_table)
    tokens = torch.randn(2, 10, 17, 8)
    result = attention(tokens.flatten(1, 2), (10, 17))

    qkv = stock.w_msa.qkv(F.pad(tokens, (0, 0, 0, 4, 0, 4))).permute(0, 3, 1, 2)
    qkv = (qkv + F.conv2d(qkv, attention.qkv_conv.weight, padding=1, groups=24)).permute(0, 2, 3, 1)
    windows = stock.window_partition(qkv.roll((-3, -3), (1, 2))).flatten(1, 2)
    stock.w_msa.qkv.register_forward_hook(lambda *_: windows)
    torch.testing.assert_close(result, stock(tokens.flatten(1, 2), (10, 17)), atol=1e-5, rtol=1e-4)
