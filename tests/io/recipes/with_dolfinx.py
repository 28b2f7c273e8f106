"""Writes the files dolfinx_* with DOLFINx 0.11. Run it here: mpiexec -n 2 python with_dolfinx.py

Each .txt file has points, and DOLFINx's own values there at the last step.
"""

from pathlib import Path

import basix.ufl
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
    expressions = [fem.Expression(own, place) for own in (ufl.SpatialCoordinate(domain), u)]
    rows = WORLD.gather(np.hstack([own.eval(domain, cells).reshape(-1, own.value_size) for own in expressions]))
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


def write_vtk(name, u):
    with io.VTKFile(WORLD, f"{name}.pvd", "w") as file:
        file.write_function(u)
    write_samples(name, u)


def lagrange(cell, degree, variant, **options):
    return basix.ufl.element("Lagrange", cell, degree, lagrange_variant=basix.LagrangeVariant[variant], **options)


def curved(straight, degree, bend):
    """The mesh `straight` of one process, with its geometry of this degree moved by `bend`, on all processes."""
    cell, dim = straight.basix_cell(), straight.geometry.dim
    space = fem.functionspace(straight, lagrange(cell, degree, "equispaced"))
    points, cells = space.tabulate_dof_coordinates()[:, :dim], space.dofmap.list.astype(np.int64)
    own = slice(0 if WORLD.rank else None)
    geometry = ufl.Mesh(lagrange(cell, degree, "equispaced", shape=(dim,)))
    return mesh.create_mesh(WORLD, cells[own], geometry, (points + bend(points))[own])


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

boxes = mesh.create_unit_cube(WORLD, 2, 2, 1, mesh.CellType.hexahedron)
write_vtk("dolfinx_hex3", random_function(boxes, ("Lagrange", 3)))

# Curved cells do not say how their nodes are spaced.
bent = curved(mesh.create_unit_square(MPI.COMM_SELF, 2, 1), 2, lambda x: x[:, ::-1] ** 2 / 5)
write_vtx("dolfinx_isaac", random_function(bent, lagrange("triangle", 5, "gll_isaac")))
bent = curved(mesh.create_unit_cube(MPI.COMM_SELF, 1, 1, 1), 2, lambda x: x[:, ::-1] ** 2 / 5)
write_vtk("dolfinx_centroid", random_function(bent, lagrange("tetrahedron", 5, "gll_centroid")))
bent = curved(mesh.create_unit_square(MPI.COMM_SELF, 3, 1), 3, lambda x: (x > [0.99, 2]) * np.sin(3 * x[:, ::-1]) / 8)
write_vtk("dolfinx_graded", random_function(bent, ("Lagrange", 3)))
