"""A network as an ONNX file. Only `export` can be imported without the onnx extra.

`model` lays out the file. Its sparse form is the evaluation program, which `operations` runs on the `arrays` of a
`graph` and so writes down. `trial` runs the finished file.
"""
