"""Solving: time beside a script with scikit-fem and PyAMG, and how fast the errors fall."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyamg
import shapes
import skfem
from skfem.models import laplace, unit_load

import fem2relu as f2r
from benchmarks import inputs
from benchmarks.harness import Table, seconds

#: Harmonic on (−1, 1)² less its positive quadrant.
CORNER = "hypot(x, y)^(2/3) * sin(2/3 * (mod(atan2(y, x) - pi/4, 2*pi) - pi/4))"


def ours(points, cells):
    return f2r.solve(f2r.Mesh(points, cells), source=1, dirichlet=0)


def script(points, cells, hierarchy):
    mesh = (skfem.MeshTri if points.shape[1] == 2 else skfem.MeshTet)(points.T.copy(), cells.T.copy())
    basis = skfem.Basis(mesh, mesh.elem())
    matrix, load, x, free = skfem.condense(laplace.assemble(basis), unit_load.assemble(basis), D=mesh.boundary_nodes())
    x[free] = hierarchy(matrix).solve(load, tol=1e-8, accel="cg", maxiter=1000)
    return x


def times() -> Table:
    rows = []
    for name, make in [
        ("2D grid", partial(shapes.grid, 317)),
        ("2D grid", partial(shapes.grid, 1001)),
        ("2D Delaunay", partial(inputs.delaunay, 100_000)),
        ("2D Delaunay", partial(inputs.delaunay, 1_000_000)),
        ("3D grid", partial(shapes.grid, 28, 3)),
        ("3D grid", partial(shapes.grid, 60, 3)),
        ("3D Delaunay", partial(inputs.delaunay, 20_000, 3)),
        ("3D Delaunay", partial(inputs.delaunay, 200_000, 3)),
    ]:
        mesh = make()
        own = seconds(partial(ours, *mesh))
        theirs = min(
            seconds(partial(script, *mesh, h)) for h in (pyamg.ruge_stuben_solver, pyamg.smoothed_aggregation_solver)
        )
        rows.append([name, len(mesh[0]), own, 1e6 * own / len(mesh[0]), theirs, own / theirs])
    method = (
        "−Δu = 1 with zero boundary values and degree 1, from arrays to nodal values. fem2relu also checks the mesh, "
        "and iterates to an error of 1e-9. The script assembles with scikit-fem and runs conjugate gradients to a "
        "residual of 1e-8, with the quicker of PyAMG's classical and smoothed-aggregation solvers."
    )
    return Table(
        "A Poisson problem", method, ["mesh", "nodes", "seconds", "µs a node", "script, seconds", "ratio"], rows
    )


def adaptivity() -> Table:
    rows, coarse = [], f2r.Mesh(*shapes.lshape(2))
    for times in (3, 4, 5, 6):
        uniform = f2r.solve(coarse.refined(times), dirichlet=CORNER)
        adapted = f2r.solve_adaptive(coarse, max_nodes=len(uniform.mesh.points), dirichlet=CORNER)
        rows.append([len(uniform.mesh.points)])
        for u in (uniform, adapted):
            net = f2r.compile(u)
            rows[-1] += [net.num_weights, f2r.distance(net, CORNER, u.mesh)]
    logs = np.log(rows).T
    rates = [np.polyfit(logs[i], logs[i + 1], 1)[0] for i in (1, 3)]
    method = (
        "The L² error of the network itself, for r^(2/3) sin(2θ/3) on the L-shape with degree 1. It falls like "
        f"M^{rates[0]:.2f} on uniform meshes and like M^{rates[1]:.2f} on adaptive ones."
    )
    return Table("Adaptive meshes", method, ["nodes", "uniform: M", "error", "adaptive: M", "error"], rows)


def tables() -> Iterator[Table]:
    for dim in (2, 3):
        ours(*inputs.delaunay(25_000, dim))
    yield times()
    yield adaptivity()
