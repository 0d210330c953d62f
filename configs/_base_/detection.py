"""What every detector shares: the data directory, whole-photo evaluation and the optimizer."""

_base_ = ["runtime.py"]

default_scope = "mmdet"
data_root = "data/detection"
bolts = dict(merge=True)  # False keeps the bolt states apart, as the detection paper does
defect_classes = ["defect", "broken", "pollution-flashover"]  # reported as findings, if the data has them

val_dataloader = dict(
    batch_size=1,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="PhotoTestDataset", split="val"),
)
test_dataloader = dict(val_dataloader, dataset=dict(type="PhotoTestDataset", split="test"))
val_evaluator = dict(type="PhotoMetric")
test_evaluator = dict(type="PhotoMetric")
val_cfg = dict(type="PhotoValLoop")
test_cfg = dict(type="PhotoTestLoop")
train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=48, val_interval=4)
custom_hooks = [dict(type="Int8Hook")]
default_hooks = dict(visualization=dict(type="DetVisualizationHook"))
visualizer = dict(type="DetLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")])

# The paper's SGD at 1e-5 is 60 times below ATSS's rate for one photo a step.
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=0.05),
    paramwise_cfg=dict(
        norm_decay_mult=0,
        bias_decay_mult=0,
        custom_keys=dict(relative_position_bias_table=dict(decay_mult=0), geometry=dict(decay_mult=0)),
    ),
    clip_grad=dict(max_norm=35),
)
param_scheduler = [dict(type="WarmCosineLR", warmup=0.02)]
auto_scale_lr = dict(enable=False, base_batch_size=1)
