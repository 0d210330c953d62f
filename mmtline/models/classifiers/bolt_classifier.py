"""An image classifier for bolts, with its calibration and its optional pin heads and experience library."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmpretrain.models.classifiers import ImageClassifier
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample
from torch import Tensor

from mmtline.utils.modules import freeze_parameters

UNREACHABLE_SCORE = 2.0
_LABEL_SMOOTHING = 0.05


class ClassificationResult(NamedTuple):
    scores: Tensor  # (B, classes) probabilities
    vetoed: Tensor  # (B,) defect predictions that the library rejects
    flagged: Tensor  # (B,) other predictions whose no-pin score is unusually high
    masks: Tensor | None  # (B, h, w) pin probabilities over the close-up


class CropFeatures(NamedTuple):
    feature_map: Tensor  # the backbone's last output for the close-up
    head_inputs: tuple[Tensor, ...]
    needs_pin_logits: Tensor | None  # (B, 1), from the wide view


@MODELS.register_module()
class BoltClassifier(ImageClassifier):
    """`ImageClassifier` with any head. A vetoed bolt keeps its label; the paper relabels it plain, which hides it.

    Args:
        defect_labels: The indices of the defect classes.
        post_processor: An `ExperienceLibraryPostProcessor`.
        mask_head: A `PinMaskHead`. The backbone must then return a feature map, and the neck pool it.
        context_head: A `PinContextHead`. Inputs must then hold a wide view; see `CropView.wide_size`.
        frozen: Backbone parameters whose name contains one of these keep their pretrained values.
        **classifier: `ImageClassifier`'s arguments.
    """

    logit_offset: Tensor
    flag_threshold: Tensor

    def __init__(
        self,
        *,
        defect_labels: Sequence[int] | None = None,
        post_processor: dict | None = None,
        mask_head: dict | None = None,
        context_head: dict | None = None,
        frozen: Sequence[str] = (),
        **classifier: Any,
    ) -> None:
        super().__init__(**classifier)
        freeze_parameters(self.backbone, frozen)
        self.defect_labels = list(defect_labels or ())
        self.post_processor = MODELS.build(post_processor) if post_processor else None
        self.mask_head = MODELS.build(mask_head) if mask_head else None
        self.context_head = MODELS.build(context_head) if context_head else None
        self.register_buffer("logit_offset", torch.zeros(self.head.num_classes))
        self.register_buffer("flag_threshold", torch.tensor(UNREACHABLE_SCORE))

    def reset_calibration(self) -> None:
        """Forget the offset, thresholds and library, which hold only for the weights that they were measured on."""
        self.logit_offset.zero_()
        self.flag_threshold.fill_(UNREACHABLE_SCORE)
        if self.post_processor is not None:
            self.post_processor.reset()

    def extract_crop_features(self, inputs: Tensor) -> CropFeatures:
        """Run the backbone on the close-up, and on the wide view if there is a `context_head`."""
        needs_pin_logits = None
        if self.context_head is not None:
            size, width = map(int, inputs.shape[-2:])
            if width <= size:
                raise ValueError(f"context_head needs crop_view.wide_size > 0, but the input is {width} x {size}.")
            needs_pin_logits = self.context_head(self._run_backbone(inputs[..., : width - size, size:]))
            inputs = inputs[..., :size]
        outputs = self._run_backbone(inputs)
        return CropFeatures(outputs[-1], self.neck(outputs) if self.with_neck else outputs, needs_pin_logits)

    def _run_backbone(self, images: Tensor) -> tuple[Tensor, ...]:
        return self.backbone(images.contiguous(memory_format=torch.channels_last))

    def compute_logits(self, features: CropFeatures) -> Tensor:
        """Return (B, classes) logits, before calibration."""
        logits = self.head(features.head_inputs).float()
        if self.context_head is None:
            return logits
        return logits + features.needs_pin_logits * self.context_head.needs_pin

    def loss(self, inputs: Tensor, data_samples: list[DataSample]) -> dict[str, Tensor]:
        features = self.extract_crop_features(inputs)
        losses = self.head.loss(features.head_inputs, data_samples)
        if "loss" in losses:  # mmengine reports the total under this name
            losses["loss_cls"] = losses.pop("loss")
        if self.context_head is not None:
            labels = torch.cat([sample.gt_label for sample in data_samples])
            losses["loss_context"] = self.context_head.loss(features.needs_pin_logits, labels, _LABEL_SMOOTHING)
            losses["loss_joint"] = F.cross_entropy(
                self.compute_logits(features), labels, label_smoothing=_LABEL_SMOOTHING
            )
        if self.mask_head is not None:
            losses["loss_mask"] = self.mask_head.loss(features.feature_map, data_samples)
        return losses

    def is_defect(self, labels: Tensor) -> Tensor:
        # A lookup table, because `torch.isin` does not export to ONNX.
        table = [label in self.defect_labels for label in range(len(self.logit_offset))]
        return torch.tensor(table, device=labels.device)[labels]

    def compute_no_pin_scores(self, scores: Tensor) -> Tensor:
        """Return the summed probability of the defect classes, (B,), from (B, classes) probabilities."""
        return (scores * self.is_defect(torch.arange(len(self.logit_offset), device=scores.device))).sum(1)

    def classify(self, inputs: Tensor) -> ClassificationResult:
        """Return the calibrated result for normalized (B, 3, H, W) inputs."""
        features = self.extract_crop_features(inputs)
        scores = (self.compute_logits(features) + self.logit_offset).softmax(1)
        is_defect = self.is_defect(scores.argmax(1))
        vetoed = torch.zeros_like(is_defect)
        if self.post_processor is not None:
            vetoed = self.post_processor(self.head.pre_logits(features.head_inputs), is_defect)
        flagged = ~is_defect & (self.compute_no_pin_scores(scores) > self.flag_threshold)
        masks = None if self.mask_head is None else self.mask_head(features.feature_map).sigmoid()
        return ClassificationResult(scores, vetoed, flagged, masks)

    def predict(self, inputs: Tensor, data_samples: list[DataSample] | None = None) -> list[DataSample]:
        samples = data_samples or [DataSample() for _ in inputs]
        result = self.classify(inputs)
        rows = zip(samples, result.scores, result.vetoed.tolist(), result.flagged.tolist(), strict=True)
        for sample, scores, vetoed, flagged in rows:
            sample.set_pred_score(scores).set_pred_label(scores.argmax()[None])
            sample.set_data(dict(vetoed=vetoed, flagged=flagged))
        return samples
