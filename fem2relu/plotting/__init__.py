"""Pictures of meshes, functions and networks.

`plot` chooses the kind of picture. `subject` says what is drawn, `slice_view` which line or plane of it, and `canvas`
where. `fields`, `meshes`, `sparsity` and `convergence` draw.
"""
