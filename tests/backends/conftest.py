"""One table of networks, which every export is checked on."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import shapes
from cell_shapes import cell_arrays, cell_mesh, random_field

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.fem.space import Space
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sorted_mesh import SortedMesh


def _function(arrays, degree=1, components=()):
    space = Space(f2r.Mesh(*arrays), degree)
    return f2r.FEFunction.from_coefficients(space, np.random.default_rng(0).uniform(-1, 1, (space.size, *components)))


def _compiled(arrays, degree=1, components=(), **options):
    return f2r.compile(_function(arrays, degree, components), **options)


def _with_offset(u, offsets):
    return f2r.compile(f2r.FEFunction(u.mesh, u.values + offsets))


def _on_cells(shape, size, boxes, place=None, jumps=False, **distortion):
    points, cells = cell_arrays(shape, size, boxes, **distortion)
    return random_field(cell_mesh(shape, place(points) if place else points, cells), jumps=jumps)


def _in_space(points):
    return np.column_stack([points[:, 0], points[:, -1] ** 2, np.sin(2 * points.sum(axis=1))])


def _cell_data():
    mesh = f2r.Mesh(*shapes.lshape(2))
    return f2r.FEFunction.from_cells(mesh, np.random.default_rng(0).uniform(-1, 1, (len(mesh.cells), 2)))


def _one_jump():
    u = _function(shapes.grid(4)).by_cells()
    return f2r.CellFunction(u.mesh, [u.cell_values[0][:, :, 0] + (np.arange(len(u.mesh.cells)) == 12)[:, None]])


def _hanging_node():
    points = np.array([[0, 0], [2, 0], [2, 2], [0, 2], [2, 1], [3, 0], [3, 1], [3, 2]]) / 3
    cells = np.array([[0, 1, 2, 3], [1, 5, 6, 4], [4, 6, 7, 2]])
    values = np.array([0.3, -1, 0.6, 0.1, -0.2, 0.9, -0.7, 0.4])
    return f2r.CellFunction(cell_mesh("quad", points, cells), [values[cells]])


def _surrogate(inputs):
    mesh, rng = f2r.Mesh(*shapes.lshape(2)), np.random.default_rng(0)
    count = len(next(iter(inputs.values())))
    return f2r.surrogate([f2r.FEFunction(mesh, rng.uniform(-1, 1, len(mesh.points))) for _ in range(count)], inputs)


def _by_hand():
    rng, widths = np.random.default_rng(0), [2, 70, 5, 4, 4, 3, 3, 3, 3, 2]
    names = ["tanh", "relu", "sigmoidal2", "identity", "relu3", "gelu", "softplus", "sigmoid", "identity"]
    return f2r.Network(
        (rng.normal(size=(m, n)) / n, rng.normal(size=m) / 2, name)
        for n, m, name in zip(widths, widths[1:], names, strict=False)
    )


NETWORKS = {
    "min trees": lambda: _compiled(shapes.grid(4), construction="min-tree"),
    "fans": lambda: _compiled(shapes.lshape(3), construction="fan"),
    "fans in 3D": lambda: _compiled(shapes.lshape(1, 3), construction="fan"),
    "maxima": lambda: _compiled(shapes.HARD["chessboard"]()),
    "one layer in 1D": lambda: _compiled(shapes.grid(9, 1)),
    "graded": lambda: _compiled(shapes.graded(150, 1e-10)),
    "three components": lambda: _compiled(shapes.lshape(2), components=(3,)),
    "all hats": lambda: f2r.courant(f2r.Mesh(*shapes.lshape(2))),
    "offset": lambda: _with_offset(_function(shapes.lshape(2), components=(2,)), [100, 0]),
    "no margin": lambda: _compiled(shapes.lshape(2), margin=0),
    "zero": lambda: _compiled(shapes.grid(2)).with_values(np.zeros(9)),
    "degree 2": lambda: _compiled(shapes.lshape(4), 2),
    "many colours": lambda: _compiled(shapes.delaunay(25), 2),
    "degree 3 with ρ²": lambda: _compiled(shapes.lshape(2), 3, (2,), activation="relu2"),
    "two meshes": lambda: calculus.maximum(_compiled(shapes.grid(3)), _compiled(shapes.lshape(2))),
    "embedded": lambda: calculus.full_parallel(_compiled(shapes.grid(4, 1)), _compiled(shapes.grid(2))),
    "surrogate": lambda: _surrogate({"t": [-1, 0.25, 1]}),
    "surrogate of scattered samples": lambda: _surrogate({"a": [-1, 1, 1, -1, 0.1], "b": [-1, -1, 1, 0.9, 0.2]}),
    "curved quads": lambda: f2r.compile(_on_cells("quad", 8, 2, jitter=0.1, bend=0.01), tol=1e-2),
    "warped hexahedron": lambda: f2r.compile(_on_cells("hexahedron", 8, 1, jitter=0.03), tol=1e-2),
    "tents of four colours": lambda: f2r.compile(_on_cells("quad", 4, 3, jumps=True, jitter=0.1), tol=1e-3),
    "cell data": lambda: f2r.compile(_cell_data()),
    "tents on hats": lambda: f2r.compile(_one_jump(), construction="fan"),
    "hanging node": lambda: f2r.compile(_hanging_node()),
    "surface": lambda: f2r.compile(_on_cells("triangle", 3, 3, _in_space, jumps=True)),
    "line in space": lambda: f2r.compile(_on_cells("line", 3, 4, _in_space), tol=1e-2),
    "by hand": _by_hand,
    "affine": lambda: f2r.Network([([[1.0, 2.0], [0.0, 3.0]], [4.0, 5.0])]),
}


class Case(NamedTuple):
    net: f2r.Network
    #: In cells, on faces, at nodes, in the collars and far outside.
    points: np.ndarray


def _in_simplices(mesh, count, rng):
    """Points in the mesh, and on its boundary."""
    return [shapes.sample(mesh.points, cells, count, rng)[0] for cells in (mesh.cells, mesh.boundary.nodes)]


def _in_cells(mapped, count, rng):
    """The same for cells of any shape."""
    box = np.where(rng.random((count, mapped.cell_dim)) < 0.3, 0.0, rng.random((count, mapped.cell_dim)))
    inside = mapped.from_box(rng.integers(mapped.num_cells, size=count), box)
    cells, sides = rng.choice(np.argwhere(mapped.is_open), count).T
    box = rng.random(box.shape)
    box[np.arange(count), sides // 2] = sides % 2
    return mapped.positions(inside), mapped.positions(mapped.from_box(cells, box))


@cache
def _case(name):
    net, rng = NETWORKS[name](), np.random.default_rng(1)
    points = rng.uniform(-1.5, 1.5, (60, net.num_inputs))
    if net.index and net.index.charts and net.index.charts[0].embedding is None:
        mesh = net.index.charts[0].mesh
        inside, on_boundary = (_in_cells if isinstance(mesh, MappedCells) else _in_simplices)(mesh, 150, rng)
        steps = rng.normal(size=on_boundary.shape) * 10 ** rng.uniform(-5, -1, (150, 1))
        if isinstance(mesh, SortedMesh) and net.info.band:
            # On a jump, the forms of hats may take either side. `test_jumps.py` has those points.
            inside = inside[np.ptp([net(inside + 1e-7 * step) for step in rng.normal(size=(20, 2))], axis=0) < 1e-3]
            inside = np.resize(inside, (150, 2))
        points = np.vstack([points, inside, on_boundary + steps])
    return Case(net, points)


@pytest.fixture(params=NETWORKS)
def case(request):
    return _case(request.param)


FORMS = {"fixed": {}, "values": {"trainable": "values"}, "all": {"trainable": "all"}, "dense": {"dense": True}}


@pytest.fixture(params=FORMS)
def form(request):
    """The options of `to_torch` for each form of module."""
    return FORMS[request.param]


@pytest.fixture(params=["fixed", "all", "dense"])
def general_form(request):
    """The same for the forms that take any network."""
    return FORMS[request.param]


@pytest.fixture
def random_function():
    """(points, cells), a degree and a shape of components to a function with random coefficients."""
    return _function
