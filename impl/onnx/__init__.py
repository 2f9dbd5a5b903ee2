"""Lowering cases to ONNX. It needs only the `onnx` package, and runs nothing."""
