"""Surrogates of a heat equation: their size beside that of one step, and net(x) beside VTK's probe on two steps."""

import time
from collections.abc import Iterator

import numpy as np
import skfem
from scipy.sparse.linalg import factorized
from skfem.models import laplace, mass

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.evaluating import POINTS, rate
from benchmarks.harness import Table
from benchmarks.peers import vtk_probe

TIMES = np.linspace(0, 0.2, 41)
#: f(x, t) in u_t − Δu = f
SOURCES = {
    "even": lambda x, t: np.ones(len(x)),
    "a spot": lambda x, t: np.exp(-50 * ((x - [0.3, 0.4]) ** 2).sum(axis=1)),
    "a moving spot": lambda x, t: np.exp(-50 * ((x - [0.2 + 3 * t, 0.4]) ** 2).sum(axis=1)),
}
SETTINGS = {"2.5e-4": {"tol": 2.5e-4}, "1e-3, compressed": {"tol": 1e-3, "compress": True}}


def heat_steps(nodes, source):
    """The steps of the implicit Euler method on the unit square, from u = 0 and with u = 0 on the boundary."""
    mesh = f2r.Mesh(*inputs.delaunay(nodes))
    basis = skfem.Basis(skfem.MeshTri(mesh.points.T.copy(), mesh.cells.T.copy()), skfem.ElementTriP1())
    inner = basis.complement_dofs(basis.get_dofs())
    step = TIMES[1]
    masses = mass.assemble(basis)
    solve = factorized((masses + step * laplace.assemble(basis))[inner][:, inner].tocsc())
    values = np.zeros(basis.N)
    steps = [f2r.FEFunction(mesh, values)]
    for t in TIMES[1:]:
        values[inner] = solve((masses @ (values + step * source(mesh.points, t)))[inner])
        steps.append(f2r.FEFunction(mesh, values))
    return steps


def tables() -> Iterator[Table]:
    inputs.warm_up()
    yield sizes()
    yield speeds()


def sizes() -> Table:
    rows = []
    for name, source in SOURCES.items():
        steps = heat_steps(10_000, source)
        one_step = f2r.compile(steps[-1]).num_weights
        size = max(abs(u.values).max() for u in steps)
        for setting, options in SETTINGS.items():
            start = time.process_time()
            net = f2r.surrogate(steps, {"t": TIMES}, **options)
            spent = time.process_time() - start
            found = f2r.verify(net, steps)
            assert found, found
            weights = net.num_weights
            errors = net.error_bound / size, found.error / size
            rows.append((name, setting, net.info.reason, weights, weights / one_step, *errors, spent))
    return Table(
        "41 steps of a heat equation",
        f"u_t − Δu = f on a Delaunay mesh of the unit square with {len(steps[0].values):,} nodes, from u = 0 to "
        f"t = {TIMES[-1]}. One step takes {one_step:,} weights. The bound, and the largest error that `verify` finds, "
        "are shares of the field's size.",
        ["source", "`tol`", "made of", "weights", "times one step", "bound", "error", "seconds"],
        rows,
    )


def speeds() -> Table:
    rows = []
    for nodes in 1000, 10_000, 100_000:
        steps = heat_steps(nodes, SOURCES["even"])
        points, cells = steps[0].mesh.points, steps[0].mesh.cells
        net = f2r.surrogate(steps, {"t": TIMES}, tol=2.5e-4)
        x = inputs.in_cells(points, cells, POINTS)
        at_one_time = np.column_stack([x, np.full(len(x), TIMES[10:12].mean())])
        at_any_time = np.column_stack([x, np.random.default_rng(0).uniform(0, TIMES[-1], len(x))])
        before, after = (vtk_probe(points, cells, np.array(u.values)) for u in steps[10:12])

        def between_steps(x, before=before, after=after):
            return (before(x) + after(x)) / 2

        assert np.median(abs(between_steps(x[:500]) - net(at_one_time[:500]))) <= net.error_bound
        net(at_any_time)  # So many points load kernels that fewer do not.
        own, scattered = rate(net, at_one_time), rate(net, at_any_time)
        of_two, of_one = rate(between_steps, x), rate(before, x)
        rows.append((len(points), own, scattered, of_two, own / of_two, own / of_one))
    return Table(
        "Evaluating a surrogate",
        "Million points a second, for a million points in random order, with the even source at 2.5e-4. VTK's probe "
        "filter runs on the two steps around one time, with a static locator that it keeps. A grid that held both "
        "steps as arrays would cost it about one probe, which the last column compares with.",
        ["nodes", "`net(x)`, one time", "a time for each point", "VTK, two steps", "ratio", "ratio to one probe"],
        rows,
    )
