"""A network as an ONNX file. Only `export` can be imported without the onnx extra."""
