"""The demo's classifier: the starter classifier, fine-tuned for one epoch on synthetic bolts."""

_base_ = ["../bolt_recommended.py"]

load_from = "starter"
generate_lost_pins = False  # the scenes have labelled ones
# A small close-up shows a synthetic bolt's state, and the scenes have no pin masks to learn from.
crop_view = dict(size=64, wide_size=0)
model = dict(backbone=dict(init_cfg=None), mask_head=None, context_head=None)
train_dataloader = dict(batch_size=16)
train_cfg = dict(max_epochs=1)
auto_scale_lr = dict(base_batch_size=16)
