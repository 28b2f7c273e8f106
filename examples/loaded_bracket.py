"""A steel bracket, fixed to a wall and loaded at its tip. The displacement becomes a network with three outputs."""

from pathlib import Path

import numpy as np

import fem2relu as f2r

mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "bracket.msh")
u = f2r.solve_elasticity(mesh, young=210e9, poisson=0.3, displacement={"wall": 0}, traction={"tip": [0, 0, -1e6]})
f2r.write_solution(u, "bracket.vtu")

net = f2r.compile(u, tol=1e-6)
f2r.save(net, "bracket.safetensors")
print(f"{u.coefficients.size:,} unknowns became {net.num_weights:,} weights in {net.num_layers} layers.")

tip = mesh.points[mesh.boundaries["tip"]].mean(axis=1)
print(f"The tip sinks by {-1000 * net(tip)[:, 2].mean():.2f} mm.")
assert (net(tip)[:, 2] < 0).all()
assert abs(net.forward(tip) - u(tip)).max() <= net.error_bound

stress = u.flux(mesh.points[mesh.cells].mean(axis=1))
deviator = stress - np.trace(stress, axis1=1, axis2=2)[:, None, None] * np.eye(3) / 3
print(f"The largest von Mises stress is {np.sqrt(1.5 * (deviator**2).sum(axis=(1, 2))).max() / 1e6:.1f} MPa.")
