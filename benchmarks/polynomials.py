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

#: (dimension, nodes, degree)
_SIZE_CASES = [(2, 10_000, 2), (2, 10_000, 3), (2, 10_000, 4), (2, 10_000, 6), (2, 100, 10), (3, 1000, 2), (3, 1000, 3)]


def tables() -> Iterator[Table]:
    yield Table(
        "Size at degree p",
        "Random coefficients on random Delaunay meshes, `tol=1e-8`. The error is the largest of `net(x)` on 20,000 "
        "points. The last column is the size if each bubble had one product network of its own, at the same tolerance.",
        ["d", "nodes", "p", "layers", "weights an unknown", "with ρ²", "bound / error", "one product a bubble"],
        [_size_row(*case) for case in _SIZE_CASES],
    )
    yield Table(
        "Compiling P3",
        "`compile(u)` for a new random function on a random Delaunay mesh in 2D, beside `laplace.assemble` of "
        "scikit-fem on a P3 basis that is already built.",
        ["nodes", "compile, s", "assemble, s", "ratio"],
        [_compiling_row(nodes) for nodes in (1000, 10_000, 100_000)],
    )
    yield Table(
        "Evaluating at degree p",
        "Million points a second in 2D at `tol=1e-8`, on 200,000 random points, beside the finite-element function "
        "itself. Dense points fall in 100 cells; the others spread over the mesh, so most visit a cell alone.",
        ["nodes", "p", "net(x)", "u(x)", "net(x), dense points"],
        [_evaluating_row(nodes, degree) for degree in (2, 4) for nodes in (1000, 100_000)],
    )


def _random_function(dim: int, nodes: int, degree: int) -> f2r.FEFunction:
    space = Space(f2r.Mesh(*shapes.delaunay(nodes, dim)), degree)
    return f2r.FEFunction.from_coefficients(space, np.random.default_rng(0).uniform(-1, 1, space.size))


def _size_row(dim: int, nodes: int, degree: int) -> list[object]:
    """The weights an unknown with ReLU, with ρ² and without shared products, and the bound over the true error."""
    u = _random_function(dim, nodes, degree)
    net = f2r.compile(u)
    exact_net = f2r.compile(u, activation="relu2")
    x, cells, barycentric = shapes.sample(u.mesh.points, u.mesh.cells, 20_000, np.random.default_rng(0))
    error = abs(net(x) - u.evaluate(cells, barycentric)).max()

    unknowns = u.space.size
    bubbles = unknowns - nodes
    unshared_weights = f2r.courant(u.mesh).num_weights + bubbles * f2r.calculus.product(2, tol=1e-8).num_weights
    return [
        dim,
        nodes,
        degree,
        net.num_layers,
        net.num_weights / unknowns,
        exact_net.num_weights / unknowns,
        net.error_bound / error,
        unshared_weights / unknowns,
    ]


def _compiling_row(nodes: int) -> list[object]:
    """Seconds to compile at degree 3, beside those of scikit-fem to assemble a matrix."""
    # A small function loads the kernels. Each timed run has a new mesh, so that nothing about it is cached.
    f2r.compile(_random_function(2, 50, 3))
    compiling = min(seconds(partial(f2r.compile, _random_function(2, nodes, 3)), most=1) for _ in range(2))
    points, cells = shapes.delaunay(nodes)
    basis = skfem.Basis(skfem.MeshTri(points.T.copy(), cells.T.copy()), skfem.ElementTriP3())
    assembling = seconds(partial(laplace.assemble, basis))
    return [nodes, compiling, assembling, compiling / assembling]


def _evaluating_row(nodes: int, degree: int) -> list[object]:
    """The speed of the network and of the function on spread points, and that of the network on dense ones."""
    u = _random_function(2, nodes, degree)
    net = f2r.compile(u)
    rng = np.random.default_rng(0)
    count = 200_000
    spread = rng.uniform(0.05, 0.95, (count, 2))
    cells = rng.choice(rng.choice(len(u.mesh.cells), 100), count)
    dense = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), u.mesh.points[u.mesh.cells[cells]])

    def million_points_per_second(function: f2r.Network | f2r.FEFunction, x: np.ndarray) -> float:
        # The first call builds the search structures.
        function(x[:10])
        return count / 1e6 / seconds(partial(function, x))

    return [
        nodes,
        degree,
        million_points_per_second(net, spread),
        million_points_per_second(u, spread),
        million_points_per_second(net, dense),
    ]
