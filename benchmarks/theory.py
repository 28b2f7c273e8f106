"""Joining networks, evaluating combinations, and approximating functions."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse
from shapes import delaunay

import fem2relu as f2r
from benchmarks.harness import Table, seconds
from fem2relu import approximate, calculus

JOINS = "parallel", "full_parallel", "add", "maximum", "concatenate", "sparse_concatenate"
# The plain pass of an approximation is slow, so it is timed on only this many of the points.
PLAIN_POINTS = 2000
# The level set of a disc in the unit square.
DISC = "hypot(x - 0.5, y - 0.5) - 0.3"


def tables() -> Iterator[Table]:
    yield _joining()
    yield _combinations()
    yield _algebra()
    yield _approximations()
    yield _depths()
    yield _many_axes()


def _joining() -> Table:
    nets = _small_networks(1000)
    peer = seconds(lambda: sparse.block_diag([layer.weight for net in nets * 10 for layer in net.layers]))
    rows = []
    for name in JOINS:
        join = getattr(calculus, name)
        few = seconds(partial(join, nets * 10), budget=1)
        many = seconds(partial(join, nets * 100), budget=1)
        rows.append([f"`{name}`", few, few / peer, many / few])
    return Table(
        "Joining networks",
        "Random networks of 1 to 5 layers and about 30 weights. The peer is one `scipy.sparse.block_diag` of all their "
        "matrices. Linear time gives 10 in the last column.",
        ["operation", "10,000 networks, s", "× peer", "100,000 over 10,000"],
        rows,
    )


def _small_networks(count: int) -> list[f2r.Network]:
    """Random networks with 2 inputs, 2 outputs, and 0 to 4 hidden layers of 2 to 5 neurons."""
    rng = np.random.default_rng(0)
    all_widths = [[2, *rng.integers(2, 6, n % 5), 2] for n in range(count)]
    nets = []
    for widths in all_widths:
        layers = [(rng.normal(size=(rows, columns)) / 2, rng.normal(size=rows)) for columns, rows in pairwise(widths)]
        nets.append(f2r.Network(layers))
    return nets


def _combinations() -> Table:
    rng = np.random.default_rng(0)
    x = rng.random((500_000, 2))
    rows = []
    for nodes in 1000, 100_000:
        meshes = [f2r.Mesh(*delaunay(nodes, 2, seed)) for seed in (0, 1)]
        a, b = (f2r.compile(f2r.FEFunction(mesh, rng.random(nodes))) for mesh in meshes)
        net = calculus.maximum(a, b)
        together = seconds(partial(net, x))
        apart = seconds(partial(a, x)) + seconds(partial(b, x))
        joining = seconds(partial(calculus.maximum, a, b))
        relative_size = net.num_weights / (a.num_weights + b.num_weights)
        rows.append([nodes, joining, relative_size, len(x) / together / 1e6, together / apart])
    return Table(
        "The maximum of two functions on different meshes",
        "Two random Delaunay meshes in 2D, and 500,000 random points. The peer is both networks in turn.",
        ["nodes of each", "joining, s", "weights × peer", "million points a second", "time × peer"],
        rows,
    )


def _algebra() -> Table:
    return Table(
        "Algebra",
        "Random fields of degree 1 on Delaunay meshes in 2D, of which a and b share one and c has another. Building is "
        "compared with compiling a, and `net(x)` at 500,000 random points with a alone.",
        ["nodes", "expression", "building, s", "× compiling", "weights × a", "`net(x)`, time × a", "bound × a"],
        [row for nodes in (100, 100_000) for row in _algebra_rows(nodes)],
    )


def _algebra_rows(nodes: int) -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    x = rng.random((500_000, 2))
    mesh, other = (f2r.Mesh(*delaunay(nodes, 2, seed)) for seed in (0, 1))
    u, v, w = (f2r.FEFunction(each, rng.uniform(-1, 1, nodes)) for each in (mesh, mesh, other))
    a, b, c = map(f2r.compile, (u, v, w))
    compiling = seconds(partial(f2r.compile, u))
    evaluating = seconds(partial(a, x), budget=1)
    jobs = {"a + b": lambda: a + b, "a * b": lambda: a * b, "a + c": lambda: a + c, "a * c": lambda: a * c}
    for name, job in jobs.items():
        net = job()
        building = seconds(job, budget=1)
        ratios = net.num_weights / a.num_weights, seconds(partial(net, x), budget=1) / evaluating
        yield [nodes, f"`{name}`", building, building / compiling, *ratios, net.error_bound / a.error_bound]


def _approximations() -> Table:
    square = [(0, 1)] * 2
    jobs = {
        "`smooth`, 2D, tol 1e-6": partial(approximate.smooth, "exp(x) * sin(3*(x + y))", square),
        "the same, tol 1e-11": partial(approximate.smooth, "exp(x) * sin(3*(x + y))", square, tol=1e-11),
        "`smooth`, 3D, tol 1e-6": partial(approximate.smooth, "exp(x) * sin(3*(x + y + z))", [(0, 1)] * 3),
        "`piecewise`, 2D, tol 1e-5": partial(approximate.piecewise, 0, 1, DISC, square, tol=1e-5),
    }
    rows = []
    for name, job in jobs.items():
        net = job()
        x = np.random.default_rng(0).random((50_000, net.num_inputs))
        live_per_point = seconds(partial(net, x)) / len(x)
        plain_per_point = seconds(partial(net.forward, x[:PLAIN_POINTS])) / PLAIN_POINTS
        rows.append([name, net.num_weights, seconds(job), 1e-6 / live_per_point, plain_per_point / live_per_point])
    return Table(
        "Approximations",
        "ReLU networks from splines of order 4, for exp(x) · sin(3 Σ x) and the indicator of a disc, at 50,000 points.",
        ["job", "weights", "building, s", "million points a second", "× the plain pass"],
        rows,
    )


def _depths() -> Table:
    square = [(0, 1)] * 2
    smooth = partial(approximate.smooth, "exp(x) * sin(3*(x + y))", square)
    jobs = {
        "`smooth`": (smooth, (1e-3, 1e-6, 1e-9)),
        "`smooth`, sigmoidal2": (partial(smooth, order=5, activation="sigmoidal2"), (1e-3, 1e-6)),
        "`horizon`": (partial(approximate.horizon, "0.5 + 0.2 * sin(6*y)", square), (1e-2, 1e-3, 1e-5)),
        "`piecewise`": (partial(approximate.piecewise, "x", "1 + y", DISC, square), (1e-2, 1e-3, 1e-4)),
    }
    rows = []
    for name, (job, tolerances) in jobs.items():
        for tol in tolerances:
            deep, shallow = job(tol=tol), job(tol=tol, shallow=True)
            sizes = deep.num_layers, deep.num_weights, shallow.num_layers, shallow.num_weights
            rows.append([name, f"{tol:.0e}", *sizes])
    return Table(
        "The depth of the theorems",
        "On the unit square: exp(x) · sin(3 Σ x), a sine wave as a horizon, and x plus 1 + y on a disc.",
        ["job", "tol", "layers", "weights", "layers with `shallow=True`", "weights with it"],
        rows,
    )


def _many_axes() -> Table:
    def wave(x: np.ndarray) -> np.ndarray:
        return np.sin(3 * x.mean(axis=1))

    rows = []
    for dim, order, tol in (4, 4, 1e-6), (6, 4, 1e-4), (8, 2, 0.1), (10, 2, 0.5):
        job = partial(approximate.smooth, wave, [(0, 1)] * dim, order, tol)
        net = job()
        rows.append([dim, order, f"{tol:.0e}", net.num_layers, net.num_weights, seconds(job, budget=1)])
    return Table(
        "Many axes",
        "`smooth` for the sine of three times the mean of the coordinates, on the unit cube.",
        ["axes", "order", "tol", "layers", "weights", "building, s"],
        rows,
    )
