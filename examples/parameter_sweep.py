"""One mesh, many conductivities. The hidden layers depend only on the mesh, so each case needs only a last layer."""

from pathlib import Path

import numpy as np

import fem2relu as f2r

mesh = f2r.read_mesh(Path(__file__).parents[1] / "meshes" / "plate.msh")
conductivities = [25, 50, 100, 200, 400]
solutions = [
    f2r.solve(mesh, diffusion={"steel": 50, "copper": k}, dirichlet={"left": 100, "right": 0}) for k in conductivities
]

net = f2r.compile(solutions[0])
probe = [[1.0, 0.1]]
for k, u in zip(conductivities, solutions, strict=True):
    case = net.with_values(u.values)
    print(f"conductivity {k:3}: {case(probe)[0]:.2f} degrees at the joint")
    assert f2r.verify(case, u).ok

# All cases at once, as one network with an output for each, cost one more weight a node for each case.
family = net.with_values(np.column_stack([u.values for u in solutions]))
f2r.save(family, "sweep.safetensors")
print(f"One case has {net.num_weights:,} weights, and all five have {family.num_weights:,}.")
assert (np.diff(family(probe)[0]) < 0).all()
