"""The runner, hooks and logging of every bundled config."""

custom_imports = dict(imports=["mmtline.plugin"])
runner_type = "LineRunner"  # takes class names and counts from the data

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=50),
    # mmengine cannot infer `save_best`'s rule from names such as photo/AP.
    checkpoint=dict(type="CheckpointHook", interval=1, max_keep_ckpts=2, rule="greater"),
)
env_cfg = dict(mp_cfg=dict(opencv_num_threads=0), dist_cfg=dict(backend="nccl"))
log_processor = dict(type="LogProcessor", window_size=50, by_epoch=True)
randomness = dict(seed=0)
generate_lost_pins = True
time_limit_minutes = None
load_from = None
resume = False
