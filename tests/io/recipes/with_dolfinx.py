"""Writes the files dolfinx_* with DOLFINx 0.11. Run it here: mpiexec -n 2 python with_dolfinx.py

Each .txt file has points, and DOLFINx's own values there at the last step.
"""

from pathlib import Path

import numpy as np
import ufl
from dolfinx import fem, io, mesh
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def random_function(domain, element):
    u = fem.Function(fem.functionspace(domain, element), name="u")
    u.x.array[:] = np.random.default_rng(WORLD.rank).uniform(-1, 1, len(u.x.array))
    u.x.scatter_forward()
    return u


def write_samples(name, u):
    domain = u.function_space.mesh
    dim = domain.topology.dim
    cells = np.arange(domain.topology.index_map(dim).size_local, dtype=np.int32)
    place = np.array([[0.2, 0.3, 0.1][:dim]])
    columns = [fem.Expression(own, place).eval(domain, cells) for own in (ufl.SpatialCoordinate(domain), u)]
    rows = WORLD.gather(np.hstack([column.reshape(len(cells), -1) for column in columns]))
    if WORLD.rank == 0:
        np.savetxt(f"{name}.txt", np.vstack(rows))


def write_vtx(name, u, **options):
    """Two steps, of which the first has the opposite sign."""
    with io.VTXWriter(WORLD, f"{name}.bp", [u], **options) as file:
        for time in (0.5, 1.5):
            u.x.array[:] *= -1
            file.write(time)
    write_samples(name, u)
    if WORLD.rank == 0:
        Path(f"{name}.bp/profiling.json").unlink()


quads = mesh.create_unit_square(WORLD, 3, 2, mesh.CellType.quadrilateral)
quads.geometry.x[:, 1] *= 1 + quads.geometry.x[:, 0] / 2
write_vtx("dolfinx_q3", random_function(quads, ("Lagrange", 3)), mesh_policy=io.VTXMeshPolicy.reuse)
write_vtx("dolfinx_dg0", random_function(quads, ("DG", 0)), engine="BP4")

triangles = mesh.create_unit_square(WORLD, 2, 2)
flux = random_function(triangles, ("RT", 2))
copy = fem.Function(fem.functionspace(triangles, ("DG", 2, (2,))), name="u")
copy.interpolate(flux)
with io.VTKFile(WORLD, "dolfinx_rt2.pvd", "w") as file:
    file.write_function(copy)
write_samples("dolfinx_rt2", flux)

u = random_function(mesh.create_unit_cube(WORLD, 2, 2, 1, mesh.CellType.hexahedron), ("Lagrange", 3))
with io.VTKFile(WORLD, "dolfinx_hex3.pvd", "w") as file:
    file.write_function(u)
write_samples("dolfinx_hex3", u)
