"""Inference backends: PyTorch, OpenVINO and ONNX Runtime."""
