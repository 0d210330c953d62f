"""Sentences that tell an inspector how far the statuses can be trusted."""

from mmtline.report.policy import Policy
from mmtline.structures.lost_pin_evidence import MissRateCalibration, StageResult

_QUEUE_TEXT = "The bolts most likely to have lost a pin are queued for review; the others are not judged."
_MAX_SUGGESTED_PERCENT = 25


def describe_evidence(policy: Policy) -> str:
    """Return what `healthy` rests on, or why no bolt is healthy and what would change that."""
    calibration = policy.calibration
    if calibration is None:
        return f"No bolt is called healthy: {_describe_missing_classifier(policy)}"
    if policy.threshold is None:
        return f"No bolt is called healthy: {_describe_shortfall(policy, calibration)} {_QUEUE_TEXT}"
    text = (
        f"A healthy bolt has a no-pin score below {_format_percent(policy.threshold)}, a limit set to miss at most "
        f"{_format_percent(calibration.max_miss_rate)} of lost pins. In test photos that they had not learnt from, "
        f"the detector found {_describe_stage(calibration.detector)}, "
        f"and the classifier flagged {_describe_stage(calibration.classifier)}."
    )
    if calibration.detector.generated_count or calibration.classifier.generated_count:
        text += " A generated lost pin is a sound bolt with its pin painted out; real ones may be harder to find."
    return text


def list_model_warnings(policy: Policy) -> list[str]:
    """Return a sentence for each model whose training was cut short, and one if starter models were used."""
    models = [model for model in (policy.detector, policy.classifier) if model is not None]
    warnings = [
        f"The {model.task}'s training was cut short after {model.trained_steps:,} of {model.planned_steps:,} steps, "
        "so it may miss more than a fully trained one. Train it again without a time limit."
        for model in models
        if model.is_undertrained
    ]
    starter_tasks = [model.task for model in models if model.is_starter]
    if starter_tasks:
        warnings.append(
            f"This report uses mmtline's starter {' and '.join(starter_tasks)}, trained on model-labelled boxes of "
            "public photos whose source states no licence. The calibration comes from other lines than yours, where "
            "the miss rate may differ. Train on your own photos before you rely on it."
        )
    return warnings


def _describe_missing_classifier(policy: Policy) -> str:
    if not policy.detector.bolt_classes:
        return "the detector has no bolt class. Only its defect classes give findings."
    if policy.classifier is not None:
        return (
            "the classifier has no class for a lost pin, so it cannot recognise one. "
            f"Train it again on labelled photos that have pinned or lost bolts. {_QUEUE_TEXT}"
        )
    if set(policy.defect_labels) & set(policy.detector.bolt_classes):
        return "without a classifier, nothing measures how many lost pins the detector misses. Add a classifier."
    return "without a classifier, bolts are located but no lost pin can be found. Add a classifier."


def _describe_shortfall(policy: Policy, calibration: MissRateCalibration) -> str:
    rate = _format_percent(calibration.max_miss_rate)
    stages = dict(detector=calibration.detector, classifier=calibration.classifier)
    untested = [task for task, stage in stages.items() if stage.count == 0]
    if untested:
        return (
            f"no test on lost pins is stored with the {' or the '.join(untested)}. Training with this version of "
            "mmtline stores one, if the validation photos have pinned or lost bolts."
        )
    task, stage = min(stages.items(), key=lambda pair: pair[1].tower_count)
    if stage.tower_count < calibration.min_tower_count:
        towers = "one tower" if stage.tower_count == 1 else f"{stage.tower_count} towers"
        text = (
            f"the {task} was tested on {stage.count} lost pins ({_describe_origin(stage)}) on {towers}, and a miss "
            f"rate of {rate} takes at least {calibration.min_tower_count} towers. Train again with pinned or lost "
            "bolts of more towers in the validation photos."
        )
    else:
        text = (
            f"in test photos the detector found {_describe_stage(calibration.detector)}, too few for a miss rate of "
            f"{rate}. Train it on more photos or for longer."
        )
    for percent in range(int(calibration.max_miss_rate * 100) + 1, _MAX_SUGGESTED_PERCENT + 1):
        if policy.calibrate(percent / 100).threshold is not None:
            return f"{text} The tests support a miss rate of {percent}% (--max-miss-rate {percent / 100:g})."
    return text


def _describe_stage(stage: StageResult) -> str:
    parts = [("real", stage.real_found, stage.real_count), ("generated", stage.generated_found, stage.generated_count)]
    return " and ".join(f"{found} of {count} {origin}" for origin, found, count in parts if count) + " lost pins"


def _describe_origin(stage: StageResult) -> str:
    return f"{stage.real_count} real, {stage.generated_count} generated"


def _format_percent(fraction: float) -> str:
    return f"{fraction * 100:.3g}%"
