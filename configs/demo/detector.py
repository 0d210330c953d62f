"""The demo's detector: the starter detector, fine-tuned on synthetic scenes for 128 steps."""

_base_ = ["../cpu/recommended.py"]

load_from = "starter"
generate_lost_pins = False  # the scenes have labelled ones
# Only neck and head are trained: the backbone's backward pass would take most of each step.
model = dict(backbone=dict(init_cfg=None, frozen=["downsample_layers", "stages"], drop_path_rate=0))
# The scenes have half the resolution of real photos, so two views suffice, and one window holds a whole scene.
views = [
    dict(fit=(320, 320), sizes=(40, 1e9), share=0.2),
    dict(scale=0.5, window=224, overlap=32, widest=1120, sizes=(0, 176), share=0.8, jitter=1.2),
]
train_dataloader = dict(batch_size=4, dataset=dict(windows_per_epoch=512))
train_cfg = dict(max_epochs=1)
param_scheduler = [dict(type="WarmCosineLR", warmup=0.08)]
custom_hooks = []  # int8 calibration would take longer than it saves on 20 scenes
