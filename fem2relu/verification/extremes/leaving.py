"""Refusing a box that has a point outside the set on which a network is right."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from fem2relu.calculus.conditions import conditions_of
from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import place
from fem2relu.verification.extremes.affine_pieces import NotAffineError, simplices_of
from fem2relu.verification.extremes.vertices import meeting, vertices_in_box

# The lengths of the steps that look for a gap beyond a facet, as shares of the way to a corner: 1/4 down to 2^−52 = ε.
_STEP_LENGTHS = 0.25 ** np.arange(1, 27)
# Curved cells and conditions are only tried at points: this many random ones, and the corners if they are no more.
_TRIED_POINTS = 1 << 13


def refuse_leaving(net: Network, box: Box) -> None:
    """Refuse a box with a point outside the network's meshes or conditions, and name one."""
    for chart in net.charts:
        if chart.embedding is None:
            with suppress(NotAffineError):
                _refuse_leaving_mesh(chart, simplices_of(chart), box)
    x = np.random.default_rng(0).uniform(box.low, box.high, (_TRIED_POINTS, box.dim))
    if 2**box.dim <= _TRIED_POINTS:
        x = np.vstack([list(product(*box.pairs)), x])
    inside = net.contains(x)
    for condition in conditions_of(net):
        inside &= condition.allows(x, 0.0)
    if not inside.all():
        raise InputError(
            f"The box leaves the set on which the network is right, for instance at {place(x[inside.argmin()])}. "
            "Choose a box inside it; extrema with clip=True gives the range over the part inside."
        )


def _refuse_leaving_mesh(chart: AnyChart, mesh: SortedMesh, box: Box) -> None:
    """Refuse a box that has a point in no cell, and name one."""
    for points in _points_that_may_be_outside(mesh, box):
        outside = points[mesh.locate(points) < 0]
        if isinstance(chart, TentChart):
            # Cells that do not conform leave gaps of the size of their rounding.
            outside = outside[~chart.contains(outside)]
        if len(outside):
            raise InputError(
                f"The box leaves the mesh, for instance at {tuple(outside[0].tolist())}, and the network falls to zero "
                "out there. Choose a box inside the mesh; extrema with clip=True gives the range over the part inside."
            )


def _points_that_may_be_outside(mesh: SortedMesh, box: Box) -> Iterator[Floats]:
    """Batches (n, d) of points of the box. If it leaves the mesh, one of them is outside.

    They are the corners of the box, and points just beyond each boundary facet, since the box can leave the mesh only
    through one. Those lie on the way from the facet to the corner that is furthest beyond it. The steps get ever
    shorter, as a gap may be thin.
    """
    box_corners = np.array(list(product(*box.pairs)))
    yield box_corners
    facets, centres = _boundary_in_box(mesh, box)
    inward_normals = mesh.gradients[mesh.boundary.cells[facets], mesh.boundary.corners[facets]]
    furthest = (inward_normals @ (box_corners - box.low).T).argmin(axis=1)
    to_corner = box_corners[furthest] - centres
    for length in _STEP_LENGTHS:
        yield (centres + length * to_corner).clip(box.low, box.high)


def _boundary_in_box(mesh: SortedMesh, box: Box) -> tuple[Ints, Floats]:
    """(f,) the boundary facets that meet the box, and (f, d) the mean of the vertices of each one's part in it."""
    candidates = meeting(mesh.boundary_tree, box)
    rows, vertices = vertices_in_box(mesh.points, mesh.boundary.nodes[candidates], box)
    facets, facet_of_vertex, counts = np.unique(candidates[rows], return_inverse=True, return_counts=True)
    # Offsets from a corner of the box keep their digits far from the origin.
    sums = np.column_stack([np.bincount(facet_of_vertex, offsets, len(facets)) for offsets in (vertices - box.low).T])
    return facets, sums / counts[:, None] + box.low
