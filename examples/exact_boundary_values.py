"""A variational physics-informed network for −Δu = f whose boundary values are exact, with no penalty to tune.

The ansatz is u = g + φ · N. The compiled network g has the boundary values, the compiled network φ is zero on the
boundary and positive inside, and only the small network N is trained.

The loss must be the weak form. A ReLU network is affine in each cell, so its Laplacian is zero there, and a loss on
Δu at points would miss the kinks of g and φ altogether.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

import fem2relu as f2r

EXACT = "x*y + sin(pi*x)*sin(pi*y)"
SOURCE = "2*pi**2 * sin(pi*x)*sin(pi*y)"

mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "lshape.msh")
g = f2r.to_torch(f2r.compile(f2r.solve(mesh, dirichlet=EXACT)))
phi = f2r.to_torch(f2r.compile(f2r.solve(mesh, source=10, dirichlet=0)))
torch.manual_seed(0)
free = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, 24), nn.Tanh(), nn.Linear(24, 1)).double()


def u(x):
    return g(x) + phi(x) * free(x)[:, 0]


# The test functions are the hats of the inner nodes, and each cell has three quadrature points.
points = ((np.eye(3) / 2 + 1 / 6) @ mesh.points[mesh.cells]).reshape(-1, 2)
weights = np.repeat(mesh.volumes / 3, 3)
hats = f2r.courant(mesh, np.setdiff1d(np.arange(len(mesh.points)), mesh.boundary_facets))
loads = torch.tensor(weights * f2r.interpolate(mesh, SOURCE, degree=3)(points) @ hats(points))
hat_gradients = torch.tensor(np.einsum("n,nkd->knd", weights, hats.gradient(points))).flatten(1).to_sparse()
x = torch.tensor(points, requires_grad=True)
optimiser = torch.optim.LBFGS(free.parameters(), max_iter=200, line_search_fn="strong_wolfe")


def loss():
    optimiser.zero_grad()
    (slopes,) = torch.autograd.grad(u(x).sum(), x, create_graph=True)
    total = (hat_gradients @ slopes.flatten() - loads).square().sum()
    total.backward()
    return total.detach()


def error(at):
    a, b = at.T
    return abs(u(torch.tensor(at)).detach().numpy() - a * b - np.sin(np.pi * a) * np.sin(np.pi * b)).max()


rim = mesh.points[mesh.boundary_facets].mean(axis=1)
before = error(points)
optimiser.step(loss)
print(f"Training took the error from {before:.2f} to {error(points):.3f}. On the boundary it is {error(rim):.0e}.")
assert error(points) < 0.05 and error(rim) < 1e-12
