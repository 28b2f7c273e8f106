"""One table of networks, which every export is checked on."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
import shapes

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.fem.space import Space


def _function(arrays, degree=1, components=()):
    space = Space(f2r.Mesh(*arrays), degree)
    return f2r.FEFunction.from_coefficients(space, np.random.default_rng(0).uniform(-1, 1, (space.size, *components)))


def _compiled(arrays, degree=1, components=(), **options):
    return f2r.compile(_function(arrays, degree, components), **options)


def _with_offset(u, offsets):
    return f2r.compile(f2r.FEFunction(u.mesh, u.values + offsets))


def _by_hand():
    rng, widths = np.random.default_rng(0), [2, 70, 5, 4, 4, 3, 2]
    names = ["tanh", "relu", "sigmoidal2", "identity", "relu3", "identity"]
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
    "degree 3 with ρ²": lambda: _compiled(shapes.lshape(2), 3, (2,), activation="relu2"),
    "two meshes": lambda: calculus.maximum(_compiled(shapes.grid(3)), _compiled(shapes.lshape(2))),
    "embedded": lambda: calculus.full_parallel(_compiled(shapes.grid(4, 1)), _compiled(shapes.grid(2))),
    "by hand": _by_hand,
    "affine": lambda: f2r.Network([([[1.0, 2.0], [0.0, 3.0]], [4.0, 5.0])]),
}


class Case(NamedTuple):
    net: f2r.Network
    #: In cells, on faces, at nodes, in the collars and far outside.
    points: np.ndarray


@cache
def _case(name):
    net, rng = NETWORKS[name](), np.random.default_rng(1)
    points = rng.uniform(-1.5, 1.5, (60, net.num_inputs))
    if net.index and net.index.charts and net.index.charts[0].embedding is None:
        grid = net.index.charts[0].mesh
        inside = shapes.sample(grid.points, grid.cells, 150, rng)[0]
        rim = shapes.sample(grid.points, grid.boundary.nodes, 150, rng)[0]
        points = np.vstack([points, inside, rim + rng.normal(size=rim.shape) * 10 ** rng.uniform(-5, -1, (150, 1))])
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
