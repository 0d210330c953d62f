"""Full-size detectors at 1999 x 1200 in eager float32: prediction time, training step time and peak memory."""

import argparse
import resource
import timeit

from measuring import record_result, run_python

MODEL_OPTIONS = {
    "stock Swin-T ATSS": {
        "model.backbone.type": "SwinTransformer",
        "model.bbox_head.type": "ATSSHead",
        "model.train_cfg.assigner.type": "ATSSAssigner",
    },
    "Dynamic ATSS on mmtline's Swin": {"model.backbone.conv_stages": (), "model.bbox_head.type": "DynamicATSSHead"},
    "CIE-JHR": {},
}


def measure_model(name: str, width: int, height: int) -> dict[str, float]:
    """Return the better of two runs on random input with 50 boxes, and this process's peak memory."""
    import torch
    from mmengine import DefaultScope
    from mmengine.optim import build_optim_wrapper
    from mmengine.registry import MODELS
    from mmengine.structures import InstanceData

    from mmtline.apis.train import load_config

    config = load_config("cie_jhr_swin", options=MODEL_OPTIONS[name] | {"model.bbox_head.num_classes": 7})
    from mmdet.structures import DetDataSample

    DefaultScope.get_instance("benchmark", scope_name="mmdet")
    torch.manual_seed(0)
    model = MODELS.build(config.model)
    model.bbox_head.init_weights()  # as in a trained model, few priors then pass the score threshold
    corners = torch.rand(50, 2) * (min(width, height) - 60)
    sample = DetDataSample(metainfo=dict(img_shape=(height, width), ori_shape=(height, width), scale_factor=(1, 1)))
    sample.gt_instances = InstanceData(bboxes=torch.cat([corners, corners + 60], 1), labels=torch.arange(50) % 7)
    batch = dict(inputs=[torch.randint(256, (3, height, width), dtype=torch.uint8)], data_samples=[sample])
    with torch.no_grad():
        predict_seconds = min(timeit.repeat(lambda: model.eval().test_step(batch), repeat=2, number=1))
    optimizer = build_optim_wrapper(model, dict(optimizer=config.optim_wrapper.optimizer))
    step_seconds = min(timeit.repeat(lambda: model.train().train_step(batch, optimizer), repeat=2, number=1))
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    return dict(predict_s=predict_seconds, train_step_s=step_seconds, peak_mb=peak_mb)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODEL_OPTIONS, help="default: all, each in its own process")
    parser.add_argument("--size", type=int, nargs=2, default=(1999, 1200), metavar=("W", "H"))
    args = parser.parse_args()
    width, height = args.size
    if args.model:
        record_result("full_size", f"{args.model}, {width}x{height}", measure_model(args.model, width, height))
    else:
        for name in MODEL_OPTIONS:
            run_python(__file__, "--model", name, "--size", width, height)


if __name__ == "__main__":
    main()
