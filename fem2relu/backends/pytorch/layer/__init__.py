"""A finite-element function as a torch module whose nodal values, and perhaps nodes, are trained.

- `module` has the layer, and `tables` the arrays that it reads;
- `shapes` evaluates the shape functions of a cell, and `collar` the hats outside the margin;
- `moving` finds points in cells whose nodes have moved;
- `constraints` decides which values are fixed and how each node may move, and `optimisers` holds parameters to that.
"""
