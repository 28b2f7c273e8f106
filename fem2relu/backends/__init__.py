"""Files, torch, ONNX and pictures."""
