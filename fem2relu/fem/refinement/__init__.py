"""Conforming refinement on bare arrays: uniform, graded toward corners, or around marked cells.

Each kind works in place on a `MeshBeingRefined`. `fem.mesh` makes that from a `Mesh`, and a `Mesh` from the result.
"""
