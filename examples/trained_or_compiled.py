"""Train a ReLU network on a finite-element solution, beside the compiled network with as many weights.

python trained_or_compiled.py [STEPS]
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

import fem2relu as f2r

steps = int(sys.argv[1]) if len(sys.argv) > 1 else 1500
mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "lshape.msh")
u = f2r.solve(mesh, source=1, dirichlet=0)
size = abs(u.values).max()
rng = np.random.default_rng(0)


def random_points(count):
    corners = mesh.points[mesh.cells[rng.integers(len(mesh.cells), size=count)]]
    return np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(3), count), corners)


f2r.compile(u)  # the first call loads the compiler
start = time.perf_counter()
compiled = f2r.compile(u)
compiling = time.perf_counter() - start

# Three hidden layers of width w have 2w² + 6w + 1 weights.
w = int(np.ceil(np.roots([2, 6, 1 - compiled.num_weights]).max()))
torch.manual_seed(0)
linears = [nn.Linear(2, w), nn.Linear(w, w), nn.Linear(w, w), nn.Linear(w, 1)]
model = nn.Sequential(*[part for linear in linears for part in (linear, nn.ReLU())][:-1])
optimiser = torch.optim.Adam(model.parameters())
schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=steps)
start = time.perf_counter()
for _ in range(steps):
    x = random_points(256)
    optimiser.zero_grad()
    nn.functional.mse_loss(model(torch.tensor(x).float())[:, 0], torch.tensor(u(x) / size).float()).backward()
    optimiser.step()
    schedule.step()
training = time.perf_counter() - start
layers = [(linear.weight.detach().numpy(), linear.bias.detach().numpy()) for linear in linears]
trained = f2r.calculus.scale(f2r.Network(layers), size)

x = random_points(5000)
errors = {}
print(f"{'':10}{'weights':>8}{'seconds':>10}{'max error':>12}{'of gradient':>13}")
for name, net, seconds in ("trained", trained, training), ("compiled", compiled, compiling):
    errors[name] = abs(net.forward(x) - u(x)).max() / size
    slope_error = abs(net.gradient(x) - u.gradient(x)).max() / abs(u.gradient(x)).max()
    print(f"{name:10}{net.num_weights:8,}{seconds:10.3f}{errors[name]:12.1e}{slope_error:13.1e}")
assert errors["compiled"] < 1e-12 < errors["trained"]
