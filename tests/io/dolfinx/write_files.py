"""Writes the files of this folder with DOLFINx 0.11. Run it here: mpiexec -n 2 python write_files.py"""

import basix.ufl
import numpy as np
from dolfinx import fem, io, mesh
from mpi4py import MPI

WORLD = MPI.COMM_WORLD


def function(domain, degree, family="Lagrange", offset=0, variant=basix.LagrangeVariant.unset):
    """(0.2 + 0.5 x − 0.7 y + 0.3 z) to the power `degree`, with x measured from `offset`."""
    dtype = domain.geometry.x.dtype
    element = basix.ufl.element(family, domain.basix_cell(), degree, lagrange_variant=variant, dtype=dtype)
    u = fem.Function(fem.functionspace(domain, element), name="u", dtype=dtype)
    u.interpolate(lambda x: (0.2 + 0.5 * (x[0] - offset) - 0.7 * x[1] + 0.3 * x[2]) ** degree)
    return u


def write_vtk(name, u):
    with io.VTKFile(WORLD, f"{name}.pvd", "w") as file:
        file.write_function(u)


write_vtk("interval_p12", function(mesh.create_unit_interval(WORLD, 3), 12))
write_vtk("square_dg3_single", function(mesh.create_unit_square(WORLD, 3, 1, dtype=np.float32), 3, "DG"))
far = mesh.create_unit_cube(WORLD, 1, 1, 1, dtype=np.float32)
far.geometry.x[:, 0] += 100
write_vtk("far_cube_p4_single", function(far, 4, offset=100))

quads = mesh.create_unit_square(WORLD, 2, 2, mesh.CellType.quadrilateral)
quads.geometry.x[(quads.geometry.x[:, :2].round(9) == 0.5).all(axis=1), :2] = 0.6, 0.35
write_vtk("square_q4", function(quads, 4))
write_vtk("square_gauss2", function(quads, 2, "DG", variant=basix.LagrangeVariant.gl_centroid))

square = mesh.create_unit_square(WORLD, 3, 2, dtype=np.float32)
square.topology.create_connectivity(1, 2)
left = mesh.locate_entities_boundary(square, 1, lambda x: np.isclose(x[0], 0))
tags = mesh.meshtags(square, 1, left, 7)
tags.name = "facet_ids"
with io.XDMFFile(WORLD, "square_p1_single.xdmf", "w") as file:
    file.write_mesh(square)
    file.write_meshtags(tags, square.geometry)
    file.write_function(function(square, 1))
