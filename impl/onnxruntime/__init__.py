"""ONNX Runtime under test."""
