"""Degree p: size, sharpness of the bound, and the speed of compiling and evaluating."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import shapes
import skfem
from skfem.models import laplace

import fem2relu as f2r
from benchmarks.harness import Table, seconds
from fem2relu.fem.space import Space


def tables() -> Iterator[Table]:
    yield Table(
        "Size at degree p",
        "Random coefficients on random Delaunay meshes, `tol=1e-8`. The error is the largest of `net(x)` on 20,000 "
        "points. The last column is the size if each bubble had one product network of its own, at the same tolerance.",
        ["d", "nodes", "p", "layers", "weights an unknown", "with ρ²", "bound / error", "one product a bubble"],
        [_size(*case) for case in _SIZES],
    )
    yield Table(
        "Compiling P3",
        "`compile(u)` for a new random function on a random Delaunay mesh in 2D, beside `laplace.assemble` of "
        "scikit-fem on a P3 basis that is already built.",
        ["nodes", "compile, s", "assemble, s", "ratio"],
        [_compiling(nodes) for nodes in (1000, 10_000, 100_000)],
    )
    yield Table(
        "Evaluating at degree p",
        "Million points a second in 2D at `tol=1e-8`, on 200,000 random points, beside the finite-element function "
        "itself. Dense points fall in 100 cells; the others spread over the mesh, so most visit a cell alone.",
        ["nodes", "p", "net(x)", "u(x)", "net(x), dense points"],
        [_evaluating(nodes, degree) for degree in (2, 4) for nodes in (1000, 100_000)],
    )


_SIZES = [(2, 10_000, 2), (2, 10_000, 3), (2, 10_000, 4), (2, 10_000, 6), (2, 100, 10), (3, 1000, 2), (3, 1000, 3)]


def _random(dim: int, nodes: int, degree: int) -> f2r.FEFunction:
    space = Space(f2r.Mesh(*shapes.delaunay(nodes, dim)), degree)
    return f2r.FEFunction.from_coefficients(space, np.random.default_rng(0).uniform(-1, 1, space.size))


def _size(dim: int, nodes: int, degree: int) -> list[object]:
    u = _random(dim, nodes, degree)
    net, exact, unknowns = f2r.compile(u), f2r.compile(u, activation="relu2"), u.space.size
    x, cells, weights = shapes.sample(u.mesh.points, u.mesh.cells, 20_000, np.random.default_rng(0))
    error = abs(net(x) - u.evaluate(cells, weights)).max()
    unshared = f2r.courant(u.mesh).num_weights + (unknowns - nodes) * f2r.calculus.product(2, tol=1e-8).num_weights
    sizes = net.num_weights / unknowns, exact.num_weights / unknowns
    return [dim, nodes, degree, net.num_layers, *sizes, net.error_bound / error, unshared / unknowns]


def _compiling(nodes: int) -> list[object]:
    f2r.compile(_random(2, 50, 3))
    ours = min(seconds(partial(f2r.compile, _random(2, nodes, 3)), most=1) for _ in range(2))
    points, cells = shapes.delaunay(nodes)
    basis = skfem.Basis(skfem.MeshTri(points.T.copy(), cells.T.copy()), skfem.ElementTriP3())
    theirs = seconds(partial(laplace.assemble, basis))
    return [nodes, ours, theirs, ours / theirs]


def _evaluating(nodes: int, degree: int) -> list[object]:
    u, rng = _random(2, nodes, degree), np.random.default_rng(0)
    net, count = f2r.compile(u), 200_000
    spread = rng.uniform(0.05, 0.95, (count, 2))
    cells = rng.choice(rng.choice(len(u.mesh.cells), 100), count)
    dense = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), u.mesh.points[u.mesh.cells[cells]])
    net(spread[:10]), u(spread[:10])
    return [
        nodes,
        degree,
        *(count / 1e6 / seconds(partial(f, x)) for f, x in [(net, spread), (u, spread), (net, dense)]),
    ]
