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


def tables() -> Iterator[Table]:
    yield _joining()
    yield _combinations()
    yield _approximations()


def _joining() -> Table:
    rng = np.random.default_rng(0)
    widths = [[2, *rng.integers(2, 6, n % 5), 2] for n in range(1000)]
    kinds = [f2r.Network([(rng.normal(size=(b, a)) / 2, rng.normal(size=b)) for a, b in pairwise(w)]) for w in widths]
    peer = seconds(lambda: sparse.block_diag([layer.weight for net in kinds * 10 for layer in net.layers]))
    rows = []
    for name in JOINS:
        few, many = (seconds(partial(getattr(calculus, name), kinds * copies), budget=1) for copies in (10, 100))
        rows.append([f"`{name}`", few, few / peer, many / few])
    return Table(
        "Joining networks",
        "Random networks of 1 to 5 layers and about 30 weights. The peer is one `scipy.sparse.block_diag` of all their "
        "matrices. Linear time gives 10 in the last column.",
        ["operation", "10,000 networks, s", "× peer", "100,000 over 10,000"],
        rows,
    )


def _combinations() -> Table:
    rng, rows = np.random.default_rng(0), []
    x = rng.random((500_000, 2))
    for nodes in 1000, 100_000:
        a, b = (f2r.compile(f2r.FEFunction(f2r.Mesh(*delaunay(nodes, 2, seed)), rng.random(nodes))) for seed in (0, 1))
        net = calculus.maximum(a, b)
        joined, apart = seconds(partial(net, x)), seconds(partial(a, x)) + seconds(partial(b, x))
        size = net.num_weights / (a.num_weights + b.num_weights)
        rows.append([nodes, seconds(partial(calculus.maximum, a, b)), size, len(x) / joined / 1e6, joined / apart])
    return Table(
        "The maximum of two functions on different meshes",
        "Two random Delaunay meshes in 2D, and 500,000 random points. The peer is both networks in turn.",
        ["nodes of each", "joining, s", "weights × peer", "million points a second", "time × peer"],
        rows,
    )


def _approximations() -> Table:
    square, disc = [(0, 1)] * 2, "hypot(x - 0.5, y - 0.5) - 0.3"
    jobs = {
        "`smooth`, 2D, tol 1e-6": partial(approximate.smooth, "exp(x) * sin(3*(x + y))", square),
        "the same, tol 1e-11": partial(approximate.smooth, "exp(x) * sin(3*(x + y))", square, tol=1e-11),
        "`smooth`, 3D, tol 1e-6": partial(approximate.smooth, "exp(x) * sin(3*(x + y + z))", [(0, 1)] * 3),
        "`piecewise`, 2D, tol 1e-5": partial(approximate.piecewise, 0, 1, disc, square, tol=1e-5),
    }
    rows = []
    for name, job in jobs.items():
        net = job()
        x = np.random.default_rng(0).random((50_000, net.num_inputs))
        live, plain = seconds(partial(net, x)) / len(x), seconds(partial(net.forward, x[:2000])) / 2000
        rows.append([name, net.num_weights, seconds(job), 1e-6 / live, plain / live])
    return Table(
        "Approximations",
        "ReLU networks from splines of order 4, for exp(x) · sin(3 Σ x) and the indicator of a disc, at 50,000 points.",
        ["job", "weights", "building, s", "million points a second", "× the plain pass"],
        rows,
    )
