"""Checking a network in its margin, where the function itself gives no values to compare with."""

import numpy as np

from fem2relu.fem.function import FEFunction
from fem2relu.geometry.sampling import random_points
from fem2relu.network.chart import Chart
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.verification.leaks import same_mesh
from fem2relu.verification.report import LargestError


def check_margin(net: Network, u: FEFunction, count: int, rng: np.random.Generator) -> tuple[LargestError, Floats]:
    """The error of the plain pass at `count` points of the margin, and (components,) what rounding may make of it.

    The reference is `net(x)`, and at degree 1 also the extrapolation of the nodal values of `u`.
    """
    chart = net.index.charts[0] if net.index and len(net.index.charts) == 1 else None
    if not isinstance(chart, Chart) or chart.margin is None or chart.embedding is not None:
        return LargestError(), np.zeros(u.components)
    margin = chart.margin.mesh
    points = random_points(margin, rng.integers(len(margin.cells), size=count), rng)
    values = net.forward(points.x).reshape(count, -1)
    largest = LargestError().including(points.x, values - net(points.x).reshape(count, -1))

    basis = net.basis
    if basis is not None and basis.extrapolation is not None and u.degree == 1 and same_mesh(chart.mesh, u.mesh.sorted):
        # The margin lists the nodes that it shares with the mesh first, and then its own.
        extrapolated = basis.extrapolation @ u.values.reshape(-1, u.components)
        shared = margin.given_arrays()[0][: len(margin.points) - len(extrapolated)]
        nodal = np.vstack([u(shared).reshape(len(shared), -1), extrapolated])[margin.node_order]
        exact = np.einsum("ni,nik->nk", points.barycentric, nodal[margin.cells[points.cells]])
        largest = largest.including(points.x, values - exact)
    # A clearance is several times the rounding of a hat, and a polynomial amplifies that by about its degree.
    return largest, u.degree * chart.margin.clearances.max() * abs(values).max(axis=0)
