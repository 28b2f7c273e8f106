"""Train the places of the nodes together with the values. The same unknowns then give about half the energy error.

The problem is −Δu = 1 on an L-shape, with u = 0 on the boundary. The nodes drift toward the re-entrant corner.
"""

import numpy as np
import torch

import fem2relu as f2r

points = [[0, 0], [1, 0], [1, 1], [0, 1], [-1, 1], [-1, 0], [-1, -1], [0, -1]]
mesh = f2r.Mesh(points, [[0, k, k + 1] for k in range(1, 7)]).refined(2)
start = f2r.solve(mesh, source=1, dirichlet=0, degree=3)


def on_boundary(x):
    return (abs(x).max(axis=1) == 1) | ((x[:, 0] >= 0) & (x[:, 1] <= 0))


layer = f2r.to_torch(f2r.compile(start), trainable=("values", "points"), fixed=on_boundary)


def energy():
    """∫ ½|∇u|² − u. The rule follows the nodes, and is exact here, so the nodes cannot cheat it."""
    x, weights = layer.quadrature(order=4)
    u = layer(x)
    (slopes,) = torch.autograd.grad(u.sum(), x, create_graph=True)
    return (weights * (slopes.square().sum(dim=-1) / 2 - u)).sum()


# The energy error is √(2 · (energy − least energy)). A solution's energy is −½∫u, and a much finer one gives the least.
least = -f2r.solve(mesh.graded(12), source=1, dirichlet=0, degree=6).integral() / 2
before = np.sqrt(2 * (energy().item() - least))

optimiser = torch.optim.LBFGS(layer.parameters(), max_iter=150, history_size=30, line_search_fn="strong_wolfe")


def loss():
    optimiser.zero_grad()
    volumes = layer.volumes()
    if volumes.min() <= 0:
        return torch.tensor(1e3)  # A cell has folded, so the line search must take a shorter step.
    total = 1e3 * energy() - 1e-2 * volumes.log().mean()  # The second term keeps the cells from collapsing.
    total.backward()
    return total.detach()


optimiser.step(loss)

after = np.sqrt(2 * (energy().item() - least))
moved = layer.to_function()
print(f"Moving the nodes took the energy error from {before:.4f} to {after:.4f}.")
print(f"The smallest cell shrank from {mesh.volumes.min():.4f} to {moved.mesh.volumes.min():.4f}.")
assert after < 0.7 * before
assert np.isclose(moved.mesh.volumes.sum(), 3)
assert f2r.verify(layer.to_network(), moved).ok
