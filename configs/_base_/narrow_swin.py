"""The parts that the stock detectors get on a CPU: those of `cpu/cie_jhr_swin`, without CIE."""

swin = dict(
    type="ConvSelfAttnSwin",
    conv_stages=(),  # computes what the stock Swin does, in less time
    depths=(2, 2, 6),
    out_indices=(1, 2),
    drop_path_rate=0.0,
    init_cfg=dict(type="Pretrained", checkpoint="hf://timm/swin_tiny_patch4_window7_224.ms_in1k"),
)
pyramid = dict(type="FPN", in_channels=[192, 384], out_channels=96, add_extra_convs="on_output", num_outs=4)
strides = [8, 16, 32, 64]
dense_head = dict(in_channels=96, feat_channels=96, stacked_convs=2, norm_cfg=dict(type="GN", num_groups=8))

# Two-stage detectors get small anchors, and only as many proposals as a window needs.
rpn_head = dict(
    in_channels=96,
    feat_channels=96,
    anchor_generator=dict(scales=[2.5, 3.5], strides=strides, center_offset=0.5),
)
proposals = dict(nms_pre=500, max_per_img=300)
roi_extractor = dict(out_channels=96, featmap_strides=strides[:3])
box_head = dict(in_channels=96, fc_out_channels=512)
