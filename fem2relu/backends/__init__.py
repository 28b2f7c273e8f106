"""A network in the form that another program takes: a torch module, an ONNX file, or a property for a verifier."""
