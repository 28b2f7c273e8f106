"""From arrays to a saved network that equals a piecewise linear function."""

import numpy as np
from scipy.spatial import Delaunay

import fem2relu as f2r

rng = np.random.default_rng(0)
points = rng.random((2000, 2))
mesh = f2r.Mesh(points, Delaunay(points).simplices)
print(mesh, mesh.convexity(), sep="\n")

u = f2r.FEFunction(mesh, rng.uniform(-1, 1, len(points)))
net = f2r.compile(u)
print(net, f2r.verify(net, u), sep="\n")

f2r.save(net, "random.safetensors")
x = rng.uniform(0.1, 0.9, (1000, 2))
assert abs(f2r.load("random.safetensors").forward(x) - u(x)).max() <= net.error_bound
