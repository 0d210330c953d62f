"""A `BoltClassifier` as one function of tensors, for the inference backends."""

from torch import Tensor, nn

from mmtline.models.classifiers.bolt_classifier import BoltClassifier, ClassificationResult


class ClassifierWrapper(nn.Module):
    """Maps a batch of rendered crops to the tensors that `output_names` lists."""

    def __init__(self, model: BoltClassifier) -> None:
        super().__init__()
        self.model = model
        self.output_names = ClassificationResult._fields[: 3 if model.mask_head is None else 4]
        # One small crop is too little work to saturate a core's matrix units.
        self.export_spec = dict(exports=True, batch=4, divisor=1, defect_labels=model.defect_labels)

    def forward(self, images: Tensor, size_wh: Tensor) -> tuple[Tensor, ...]:
        """`images` is BGR, (B, H, W, 3). Crops have no padding, so `size_wh` is unused."""
        inputs = self.model.data_preprocessor(dict(inputs=images.permute(0, 3, 1, 2)))["inputs"]
        return tuple(output for output in self.model.classify(inputs) if output is not None)
