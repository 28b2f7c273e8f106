"""Steady heat in a plate of steel and copper, held hot on the left and cooled by air, as a ReLU network.

plate.toml states the same problem for the command line.
"""

from pathlib import Path

import numpy as np

import fem2relu as f2r

# The temperature of the air, and the coefficient of heat transfer to it.
AIR = 20
TRANSFER = 25

mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "plate.msh")
u = f2r.solve_adaptive(
    mesh,
    tol=0.01,
    diffusion={"steel": 50, "copper": 400},
    dirichlet={"left": 100},
    robin={("right", "holes"): (TRANSFER, TRANSFER * AIR)},
)
print(*u.notes)

net = f2r.compile(u)
assert f2r.verify(net, u).ok
f2r.save(net, "plate.safetensors")
print(net)

# The heat that crosses the joint is the same on both sides, so the slope in steel is eight times that in copper.
steel, copper = net.gradient([[1 - 1e-6, 0.1], [1 + 1e-6, 0.1]])[:, 0]
print(f"At the joint: {net([[1, 0.1]])[0]:.1f} degrees, slopes {steel:.2f} and {copper:.2f}")
assert np.isclose(steel / copper, 8, rtol=0.1)
assert u.values.min() > AIR and u.values.max() <= 100
