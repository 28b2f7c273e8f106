"""Pictures of meshes, functions and networks.

`plot` chooses the kind of picture. `subject` says what is drawn, `slice_view` which line or plane of it, and `canvas`
where. `fields`, `meshes`, `degrees`, `regions`, `sparsity` and `convergence` draw. `shells` stands in for a slice on
surfaces and lines in space, and `cell_outlines` cuts curved cells into flat tiles. `polygons` cuts a slice at the kinks
of a network, and `linear_regions` joins the parts.
"""
