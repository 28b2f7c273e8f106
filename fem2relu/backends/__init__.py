"""A network in the form that another program takes: torch, JAX, ONNX, C, or a property for a verifier.

The other files here serve several of those. `points` handles points that are not finite, `containment` and `outline`
tell which lie in the mesh, `limits` bounds dense forms, and `jumps` says where an export may differ from its network.
"""
