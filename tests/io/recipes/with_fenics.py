"""Writes the files fenics_* with FEniCS 2019.1. Run it here: mpiexec -n 2 python with_fenics.py

Each .txt file has points, and FEniCS's own values there at the last step.
"""

import dolfin
import numpy as np

WORLD = dolfin.MPI.comm_world


def write(name, space):
    """Two steps of a function with random coefficients."""
    u = dolfin.Function(space)
    rng = np.random.default_rng(WORLD.rank)
    with dolfin.XDMFFile(WORLD, f"{name}.xdmf") as file:
        for step in (0, 1):
            u.vector().set_local(rng.uniform(-1, 1, u.vector().local_size()))
            u.vector().apply("insert")
            file.write_checkpoint(u, "u", step / 2, append=step > 0)
    rows = []
    for cell in dolfin.cells(space.mesh()):
        corners = np.reshape(cell.get_vertex_coordinates(), (cell.num_entities(0), -1))
        point = rng.dirichlet(np.full(len(corners), 3)) @ corners
        values = np.zeros(u.ufl_element().value_size())
        u.eval_cell(values, point, cell)
        rows.append([*point, *values])
    rows = WORLD.gather(rows)
    if WORLD.rank == 0:
        np.savetxt(f"{name}.txt", np.vstack(rows))


square, cube = dolfin.UnitSquareMesh(2, 2), dolfin.UnitCubeMesh(1, 1, 1)
write("fenics_dg0", dolfin.FunctionSpace(square, "DG", 0))
write("fenics_dg3", dolfin.VectorFunctionSpace(square, "DG", 3))
write("fenics_cg5", dolfin.FunctionSpace(cube, "CG", 5))

# FEniCS cannot evaluate on hexahedra, so this field is a polynomial of its space.
boxes = dolfin.UnitCubeMesh.create(2, 2, 1, dolfin.CellType.Type.hexahedron)
cubic = dolfin.Expression("pow(x[0], 3) * x[1] + pow(x[1], 3) * x[2] * x[2] - pow(x[2], 3)", degree=3)
with dolfin.XDMFFile(WORLD, "fenics_q3.xdmf") as file:
    file.write_checkpoint(dolfin.interpolate(cubic, dolfin.FunctionSpace(boxes, "Q", 3)), "u")
