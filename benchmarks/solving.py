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

#: The kind of each mesh that is timed, and what makes its points and cells.
MESHES = [
    ("2D grid", partial(shapes.grid, 317)),
    ("2D grid", partial(shapes.grid, 1001)),
    ("2D Delaunay", partial(inputs.delaunay, 100_000)),
    ("2D Delaunay", partial(inputs.delaunay, 1_000_000)),
    ("3D grid", partial(shapes.grid, 28, 3)),
    ("3D grid", partial(shapes.grid, 60, 3)),
    ("3D Delaunay", partial(inputs.delaunay, 20_000, 3)),
    ("3D Delaunay", partial(inputs.delaunay, 200_000, 3)),
]
PYAMG_SOLVERS = (pyamg.ruge_stuben_solver, pyamg.smoothed_aggregation_solver)


def solve_with_fem2relu(points, cells):
    """The solution of −Δu = 1 that is zero on the boundary."""
    return f2r.solve(f2r.Mesh(points, cells), source=1, dirichlet=0)


def solve_with_script(points, cells, pyamg_solver):
    """The nodal values of the same solution, as a user of scikit-fem and PyAMG would compute them."""
    mesh_type = skfem.MeshTri if points.shape[1] == 2 else skfem.MeshTet
    mesh = mesh_type(points.T.copy(), cells.T.copy())
    basis = skfem.Basis(mesh, mesh.elem())
    matrix, load, x, free = skfem.condense(laplace.assemble(basis), unit_load.assemble(basis), D=mesh.boundary_nodes())
    x[free] = pyamg_solver(matrix).solve(load, tol=1e-8, accel="cg", maxiter=1000)
    return x


def times() -> Table:
    """The time of a Poisson problem on each mesh, beside that of the script."""
    rows = []
    for name, make_mesh in MESHES:
        points, cells = make_mesh()
        ours = seconds(partial(solve_with_fem2relu, points, cells))
        script = min(seconds(partial(solve_with_script, points, cells, solver)) for solver in PYAMG_SOLVERS)
        rows.append([name, len(points), ours, 1e6 * ours / len(points), script, ours / script])
    method = (
        "−Δu = 1 with zero boundary values and degree 1, from arrays to nodal values. fem2relu also checks the mesh, "
        "and iterates to an error of 1e-9. The script assembles with scikit-fem and runs conjugate gradients to a "
        "residual of 1e-8, with the quicker of PyAMG's classical and smoothed-aggregation solvers."
    )
    return Table(
        "A Poisson problem", method, ["mesh", "nodes", "seconds", "µs a node", "script, seconds", "ratio"], rows
    )


def weights_and_error(u):
    """The number of weights of the network for `u`, and the network's L² distance from the exact solution."""
    net = f2r.compile(u)
    return net.num_weights, f2r.distance(net, CORNER, u.mesh)


def rate(results):
    """The exponent r in error ≈ C · weights^r, fitted to pairs (weights, error)."""
    log_weights, log_errors = np.log(results).T
    return np.polyfit(log_weights, log_errors, 1)[0]


def adaptivity() -> Table:
    """Errors over sizes of networks, on uniform meshes and on adaptive ones with as many nodes."""
    coarse = f2r.Mesh(*shapes.lshape(2))
    rows = []
    uniform = []
    adaptive = []
    for refinements in (3, 4, 5, 6):
        mesh = coarse.refined(refinements)
        nodes = len(mesh.points)
        uniform.append(weights_and_error(f2r.solve(mesh, dirichlet=CORNER)))
        adaptive.append(weights_and_error(f2r.solve_adaptive(coarse, max_nodes=nodes, dirichlet=CORNER)))
        rows.append([nodes, *uniform[-1], *adaptive[-1]])
    method = (
        "The L² error of the network itself, for r^(2/3) sin(2θ/3) on the L-shape with degree 1. It falls like "
        f"M^{rate(uniform):.2f} on uniform meshes and like M^{rate(adaptive):.2f} on adaptive ones."
    )
    return Table("Adaptive meshes", method, ["nodes", "uniform: M", "error", "adaptive: M", "error"], rows)


def tables() -> Iterator[Table]:
    # Load the kernels and PyAMG before anything is timed.
    for dim in (2, 3):
        solve_with_fem2relu(*inputs.delaunay(25_000, dim))
    yield times()
    yield adaptivity()
