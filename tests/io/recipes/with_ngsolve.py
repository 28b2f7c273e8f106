"""Writes the files ngsolve_* with NGSolve 6.2.2608. Each .txt file has points, and NGSolve's own values there."""

import numpy as np
from netgen.occ import Box, Circle, OCCGeometry
from ngsolve import H1, VOL, CoefficientFunction, GridFunction, HCurl, IntegrationRule, Mesh, VTKOutput, x, y, z


def write(name, space, order):
    """A function with random coefficients."""
    mesh, u = space.mesh, GridFunction(space)
    u.vec.FV().NumPy()[:] = np.random.default_rng(0).uniform(-1, 1, space.ndof)
    VTKOutput(mesh, coefs=[u], names=["u"], filename=name, order=order).Do()
    places = mesh.MapToAllElements(IntegrationRule([(0.2, 0.3, 0.1)[: mesh.dim]], [1]), VOL)
    np.savetxt(f"{name}.txt", np.hstack([CoefficientFunction((x, y, z)[: mesh.dim])(places), u(places)]))


disk = Mesh(OCCGeometry(Circle((0, 0), 1).Face(), dim=2).GenerateMesh(maxh=1))
disk.Curve(3)
write("ngsolve_curved", H1(disk, order=3), order=3)
cube = Mesh(OCCGeometry(Box((0, 0, 0), (1, 1, 1))).GenerateMesh(maxh=2))
write("ngsolve_hcurl", HCurl(cube, order=2), order=2)
