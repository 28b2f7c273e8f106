"""A small model learns the map from a problem's parameters to its solution, through the finite-element layer.

The problem is −∇·(k ∇u) = 1 on the unit square, with k = exp(a·x + b·y) and u = 0 on the boundary. The model maps
(a, b) to nodal values of degree 2, and the layer turns a batch of those into fields. The loss is their energy, so
training needs no solved example, and the boundary values are exact throughout.
"""

import numpy as np
import torch
from torch import nn

import fem2relu as f2r

mesh = f2r.Mesh([[0, 0], [1, 0], [1, 1], [0, 1], [0.5, 0.5]], [[k, (k + 1) % 4, 4] for k in range(4)]).refined(1)
net = f2r.compile(f2r.interpolate(mesh, 0, degree=2))
layer = f2r.to_torch(net, trainable="values", fixed=lambda x: ((x == 0) | (x == 1)).any(axis=1))

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, len(layer.values))).double()
parameters = 2 * torch.rand(48, 2, dtype=torch.float64) - 1

x, weights = layer.quadrature()
conductivities = torch.einsum("bd,cqd->bcq", parameters, x).exp()
optimiser = torch.optim.LBFGS(model.parameters(), max_iter=150, history_size=30, line_search_fn="strong_wolfe")


def fields(points, given):
    """(problems, *points' shape): the points are located once for the whole batch. The solutions are below 0.2."""
    return layer(points, values=0.1 * model(given))


def loss():
    optimiser.zero_grad()
    # Forward mode gives the gradients of all fields in one pass for each axis.
    shifted = torch.func.jacfwd(lambda shift: (fields(x + shift, parameters),) * 2, has_aux=True)
    slopes, u = shifted(torch.zeros(2, dtype=torch.float64))
    energies = (weights * (conductivities * slopes.square().sum(dim=-1) / 2 - u)).sum()
    energies.backward()
    return energies.detach()


optimiser.step(loss)

unseen = [[0.7, -0.4], [-0.8, -0.6], [0.1, 0.9]]
probes = np.random.default_rng(0).random((500, 2))
learnt = fields(torch.tensor(probes), torch.tensor(unseen, dtype=torch.float64)).detach().numpy()
solved = np.array(
    [f2r.solve(mesh, diffusion=f"exp({a}*x + {b}*y)", source=1, dirichlet=0, degree=2)(probes) for a, b in unseen]
)
error = (abs(learnt - solved).max(axis=1) / solved.max(axis=1)).max()
print(f"On parameters that it has not seen, the model is within {error:.1%} of the finite-element solutions.")
assert error < 0.05
