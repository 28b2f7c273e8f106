"""Train the nodal values of a network on the energy ∫ ½|∇u|² − u. The minimum is the finite-element solution."""

from pathlib import Path

import numpy as np
import torch

import fem2relu as f2r

mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "lshape.msh")
on_boundary = np.isin(np.arange(len(mesh.points)), mesh.boundary_facets)
model = f2r.to_torch(f2r.compile(f2r.interpolate(mesh, 0)), trainable="values", fixed=on_boundary)

# The integrand is affine in each cell, so a rule of order 1 integrates it exactly.
x, weights = model.quadrature(order=1)
x.requires_grad_()

optimiser = torch.optim.LBFGS(
    model.parameters(), max_iter=300, tolerance_grad=1e-11, tolerance_change=0, line_search_fn="strong_wolfe"
)


def energy():
    optimiser.zero_grad()
    u = model(x)
    (slopes,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    total = (weights * (slopes.square().sum(dim=-1) / 2 - u)).sum()
    total.backward()
    return total.detach()


optimiser.step(energy)

trained = model.to_function(mesh)
solved = f2r.solve(mesh, source=1, dirichlet=0)
gap = abs(trained.values - solved.values).max()
print(f"The least energy is {energy():.8f}. The trained values are within {gap:.1e} of the solver's.")
assert gap < 1e-6
