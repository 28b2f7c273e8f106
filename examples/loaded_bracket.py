"""A steel bracket, fixed to a wall and loaded at its tip. Its displacement and its stress become networks."""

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

stress_net = f2r.compile(u.stress)
centroids = mesh.points[mesh.cells].mean(axis=1)
normal, shear = np.hsplit(stress_net(centroids), 2)  # xx, yy, zz and xy, yz, xz
deviator = normal - normal.mean(axis=1, keepdims=True)
von_mises = np.sqrt(1.5 * (deviator**2).sum(axis=1) + 3 * (shear**2).sum(axis=1))
print(f"The largest von Mises stress at a centroid is {von_mises.max() / 1e6:.1f} MPa.")
assert abs(stress_net(centroids) - u.stress(centroids)).max() <= 1e-8 * von_mises.max()
