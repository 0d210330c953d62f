"""ONNX export, parity checks, the export cache and the inference backends."""
