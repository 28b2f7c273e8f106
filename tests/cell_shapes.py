"""Meshes of quads, hexahedra and other cells for tests, and VTK's own shape functions to compare with."""

from itertools import permutations

import numpy as np

from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.function import CellFunction
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import dimension, reference_nodes

#: For each shape, the corners of the cells into which it cuts the unit box.
_CUBE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
_CUBE_FACES = [(0, 1, 2, 3), (4, 7, 6, 5), (0, 4, 5, 1), (1, 5, 6, 2), (2, 6, 7, 3), (3, 7, 4, 0)]
_HALVES = [[(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]]
_IN_A_BOX = {
    "line": [[(0,), (1,)]],
    "triangle": _HALVES,
    "quad": [[corner[:2] for corner in _CUBE[:4]]],
    "tetra": [np.cumsum([(0, 0, 0), *steps], axis=0) for steps in permutations(np.eye(3))],
    "wedge": [[(*corner, z) for z in (0, 1) for corner in half] for half in _HALVES],
    "hexahedron": [_CUBE],
    "pyramid": [[*(_CUBE[corner] for corner in face), (0.5, 0.5, 0.5)] for face in _CUBE_FACES],
}

#: VTK's class for each kind of cell.
VTK_CELLS = {
    ("line", 2): "vtkLine",
    ("line", 3): "vtkQuadraticEdge",
    ("triangle", 3): "vtkTriangle",
    ("triangle", 6): "vtkQuadraticTriangle",
    ("triangle", 7): "vtkBiQuadraticTriangle",
    ("quad", 4): "vtkQuad",
    ("quad", 8): "vtkQuadraticQuad",
    ("quad", 9): "vtkBiQuadraticQuad",
    ("tetra", 4): "vtkTetra",
    ("tetra", 10): "vtkQuadraticTetra",
    ("wedge", 6): "vtkWedge",
    ("wedge", 15): "vtkQuadraticWedge",
    ("wedge", 18): "vtkBiQuadraticQuadraticWedge",
    ("hexahedron", 8): "vtkHexahedron",
    ("hexahedron", 20): "vtkQuadraticHexahedron",
    ("hexahedron", 27): "vtkTriQuadraticHexahedron",
    ("pyramid", 5): "vtkPyramid",
    ("pyramid", 13): "vtkQuadraticPyramid",
}


def cell_arrays(shape, size, boxes, *, jitter=0.0, bend=0.0, notch=True, seed=0):
    """Points and cells that fill the unit box, with `boxes` boxes along each axis, less a notch at the upper corner.

    Corners move by up to `jitter`, and then all nodes by up to `bend`, as shares of a box.
    """
    rng = np.random.default_rng(seed)
    dim = dimension(shape)
    origins = np.indices((boxes,) * dim).reshape(dim, -1).T
    if notch and dim > 1 and boxes > 1:
        origins = origins[origins.min(axis=1) < boxes - boxes // 2]
    corners = (origins[:, None, None] + np.array(_IN_A_BOX[shape], float)).reshape(-1, len(_IN_A_BOX[shape][0]), dim)
    weights = reference_nodes(shape, size)
    _, corner_numbers = np.unique(corners.reshape(-1, dim), axis=0, return_inverse=True)
    _, first, cells = np.unique((weights @ corners).reshape(-1, dim).round(9), 1, 1, axis=0)
    moves = rng.uniform(-jitter, jitter, (corner_numbers.max() + 1, dim))[corner_numbers].reshape(corners.shape)
    points = (weights @ (corners + moves)).reshape(-1, dim)[first]
    return (points + rng.uniform(-bend, bend, points.shape)) / boxes, cells.reshape(-1, size)


def cell_mesh(shape, points, cells):
    return CellMesh(points, [CellBlock(shape, cells, np.arange(len(cells)))])


def random_field(mesh, *, components=(), jumps=False, seed=0):
    """The field of random values at the mesh's nodes, or with `jumps` at those of each cell."""
    rng = np.random.default_rng(seed)
    at_nodes = rng.uniform(-1, 1, (len(mesh.points), *components))
    values = [at_nodes[cell_block.nodes] for cell_block in mesh.mapped.cell_blocks]
    return CellFunction(mesh, [rng.uniform(-1, 1, array.shape) for array in values] if jumps else values)


def vtk_weights(shape, size, count, rng, *, on_sides=0.0):
    """(count, size): VTK's shape functions at random points of its cell, with the nodes in the project's order.

    The share `on_sides` of the coordinates is put on a side.
    """
    from vtkmodules import vtkCommonDataModel

    def weights_at(cell, coordinates):
        rows = np.empty((len(coordinates), cell.GetNumberOfPoints()))
        for point, row in zip(coordinates, rows, strict=True):
            cell.InterpolateFunctions(point, row)
        return rows

    cell = getattr(vtkCommonDataModel, VTK_CELLS[shape, size])()
    ours = reference_nodes(shape, size)
    linear = getattr(vtkCommonDataModel, VTK_CELLS[shape, ours.shape[1]])()
    theirs = weights_at(linear, np.reshape(cell.GetParametricCoords(), (size, 3)))
    order = ((ours[:, None] - theirs) ** 2).sum(axis=2).argmin(axis=1)
    assert sorted(order) == list(range(size))

    dim = dimension(shape)
    box = np.where(rng.random((count, dim)) < on_sides, rng.integers(2, size=(count, dim)), rng.random((count, dim)))
    for axis in range(1, {"triangle": 2, "wedge": 2, "tetra": 3}.get(shape, 1)):
        box[:, :axis] *= 1 - box[:, axis, None]
    return weights_at(cell, np.pad(box, ((0, 0), (0, 3 - dim))))[:, order]


def vtk_samples(u, count, *, on_sides=0.0, seed=1):
    """Random points (n, d) of the cells of a function, and its values (n, k) there, both by VTK's shape functions."""
    rng = np.random.default_rng(seed)
    x, values = [], []
    for cell_block, nodal in zip(u.mapped.cell_blocks, u.cell_values, strict=True):
        weights = vtk_weights(cell_block.shape, cell_block.size, count, rng, on_sides=on_sides)
        cells = rng.integers(len(nodal), size=count)
        nodes = u.mesh.points[cell_block.nodes[cells]]
        x.append(nodes[:, 0] + np.einsum("ns,nsd->nd", weights, nodes - nodes[:, :1]))
        values.append(nodal[cells, 0] if nodal.shape[1] == 1 else np.einsum("ns,nsk->nk", weights, nodal[cells]))
    return np.concatenate(x), np.concatenate(values)
