"""A problem that `solve` does not cover, assembled with scikit-fem: a minimal surface, by Newton's method."""

from pathlib import Path

import numpy as np
import skfem
from skfem.helpers import dot, grad

import fem2relu as f2r


def scherk(x):
    """Scherk's surface, which is minimal."""
    return np.log(np.cos(x[1]) / np.cos(x[0]))


@skfem.LinearForm
def residual(v, w):
    slope = grad(w.height)
    return dot(slope, grad(v)) / np.sqrt(1 + dot(slope, slope))


@skfem.BilinearForm
def jacobian(u, v, w):
    slope = grad(w.height)
    stretch = 1 + dot(slope, slope)
    return (dot(grad(u), grad(v)) - dot(slope, grad(u)) * dot(slope, grad(v)) / stretch) / np.sqrt(stretch)


# Any basis of continuous Lagrange elements will do. This one is on a mesh that fem2relu read.
basis = f2r.skfem_basis(f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "grid.msh"), degree=3)
rim = basis.get_dofs()
# Newton's method starts from the harmonic function with the right boundary values.
laplacian = jacobian.assemble(basis, height=basis.zeros())
height = skfem.solve(*skfem.condense(laplacian, basis.zeros(), x=basis.project(scherk), D=rim))
for _ in range(6):
    matrix = jacobian.assemble(basis, height=height)
    load = residual.assemble(basis, height=height)
    height -= skfem.solve(*skfem.condense(matrix, load, D=rim))

u = f2r.FEFunction.from_skfem(basis, height)
net = f2r.compile(u, tol=1e-6)
x = np.random.default_rng(0).random((1000, 2))
error = abs(net.forward(x) - scherk(x.T)).max()
print(f"{net.num_weights:,} weights, within {error:.1e} of Scherk's surface.")
assert error < 2e-5
