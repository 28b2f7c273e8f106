"""What the layer keeps of a network, and the arrays that it derives from that.

Cells are numbered as in the network's chart, with those of the margin last. Nodes have the user's numbers.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from fem2relu.backends.pytorch.layer.collar import CollarHats, collar_hats
from fem2relu.backends.pytorch.layer.moving import MovingCells, moving_cells
from fem2relu.backends.pytorch.layer.shapes import LagrangeShapes, lagrange_shapes, unknowns_by_cell
from fem2relu.backends.pytorch.meshes import Meshes
from fem2relu.compiler.nodal_space import NodalSpace
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.topology import FaceTable
from fem2relu.network.chart import Chart
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.network.plan.derivation import plan_of
from fem2relu.network.plan.location import Locator, locator_of
from fem2relu.network.plan.operations import Array
from fem2relu.support.arrays import Ints
from fem2relu.support.ragged import Ragged


class MarginValues(NamedTuple):
    """The values at the nodes of the margin: each term adds weight × the value at a source to a target."""

    num_nodes: int
    #: (terms,) each.
    targets: Array
    sources: Array
    weights: Array


class LayerTables(NamedTuple):
    """A layer with `hosts` continues the polynomials of the mesh. One without has the network's own margin."""

    locator: Locator
    meshes: Meshes
    num_mesh_cells: int
    #: (cells, m): the row of the values that each shape function of a cell has. Its corners come first, in order.
    unknowns: Array
    #: (cells of the mesh,): the number here of each of the user's cells.
    cell_rank: Array
    #: (nodes of the mesh, d): where they were compiled.
    points: Array
    #: Those of the mesh alone.
    cells: MovingCells
    #: None at degree 1, where they are the barycentric coordinates.
    shapes: LagrangeShapes | None = None
    #: (cells,): the cell of the mesh whose polynomial holds in each cell.
    hosts: Array = None
    margin: MarginValues | None = None
    collar: CollarHats | None = None


def without_values(net: Network, space: NodalSpace) -> Network:
    """All that a layer needs of a network, and no trace of its field. So layers of several fields can be averaged.

    At degree 1 that is the sum of its hats. Above, it is a network without neurons that has its mesh and its margin.
    """
    recipe = {"degree": space.degree, **space.options}
    info = Info(degree=space.degree, tol=recipe["tol"], recipe=recipe, axes=net.info.axes)
    if space.degree == 1:
        assert net.basis is not None
        last = net.with_output(net.basis.matrix.sum(axis=0)[None]).last
        info = replace(info, construction=net.info.construction, reason=net.info.reason)
        return Network.assemble(net.hidden, last, net.index, info, net.basis)
    chart = replace(space.chart, collars=space.chart.collars[:0], regions=Ragged.empty(space.chart.num_cells))
    index = Index(Ragged.empty(0), (chart,), np.empty(0, np.int32))
    return Network([(np.zeros((1, net.num_inputs)), 0.0)], index=index, info=info)


def layer_tables(stored: Network, space: NodalSpace, moves: bool) -> LayerTables:
    """The tables of a network from `without_values`."""
    chart = space.chart
    mesh = chart.mesh
    corners = _corners(chart)
    is_network = space.degree == 1 and not moves
    locator = plan_of(stored).charts[0].locator if is_network else locator_of(chart)
    tables = LayerTables(
        locator=locator,
        meshes=Meshes(stored, [locator]),
        num_mesh_cells=len(mesh.cells),
        unknowns=corners if space.degree == 1 else unknowns_by_cell(space.space)[mesh.cell_order],
        cell_rank=mesh.cell_rank.astype(np.int64),
        points=mesh.points[mesh.node_rank],
        cells=moving_cells(mesh),
        shapes=None if space.degree == 1 else lagrange_shapes(space.space),
    )
    if is_network:
        return tables._replace(margin=_margin_values(stored), collar=collar_hats(stored))
    return tables._replace(hosts=_hosts(chart, corners))


def _margin_values(net: Network) -> MarginValues | None:
    if net.basis is None or net.basis.extrapolation is None:
        return None
    terms = net.basis.extrapolation.tocoo()
    return MarginValues(terms.shape[0], terms.row.astype(np.int64), terms.col.astype(np.int64), terms.data)


def _corners(chart: Chart) -> Ints:
    """(cells, d + 1): the nodes of all cells. Those that only the margin has are numbered as in `NodalBasis`."""
    mesh = chart.mesh
    own = mesh.node_order[mesh.cells]
    if chart.margin is None:
        return own
    margin = chart.margin.mesh
    distances, nearest = KDTree(mesh.points[mesh.boundary_nodes]).query(margin.points[margin.node_rank])
    new_nodes = len(mesh.points) + np.cumsum(distances > 0) - 1
    nodes = np.where(distances > 0, new_nodes, mesh.node_order[mesh.boundary_nodes[nearest]])
    return np.concatenate([own, nodes[margin.node_order[margin.cells]]])


def _hosts(chart: Chart, corners: Ints) -> Ints:
    """`LayerTables.hosts`. A cell of the margin that stands on the wall has the cell across it.

    The others take a neighbour's host, and of several the one that their centre is least outside of. So none reaches
    across a gap between two walls.
    """
    mesh = chart.mesh
    own = np.arange(len(mesh.cells))
    if chart.margin is None:
        return own
    outer = corners[len(own) :]
    facets = np.stack([np.delete(outer, corner, axis=1) for corner in range(mesh.dim + 1)], axis=1)
    wall = mesh.node_order[mesh.boundary.nodes]
    faces = FaceTable(np.concatenate([wall, facets.reshape(-1, mesh.dim)]), corners.max() + 1).numbers
    of_wall = faces[: len(wall)]
    of_cells = faces[len(wall) :].reshape(outer.shape)
    centres = chart.margin.mesh.points[chart.margin.mesh.cells].mean(axis=1)

    offered = np.full(faces.max() + 1, -1)
    offered[of_wall] = mesh.boundary.cells
    hosts = offered[of_cells].max(axis=1)
    latest = hosts >= 0
    while latest.any():
        offered[of_cells[latest]] = hosts[latest, None]
        latest = (hosts < 0) & (offered[of_cells] >= 0).any(axis=1)
        choices = offered[of_cells[latest]]
        places = coordinates(mesh.maps, choices.ravel(), centres[latest].repeat(mesh.dim + 1, axis=0))
        distances = np.where(choices < 0, np.inf, abs(places).sum(axis=1).reshape(choices.shape))
        hosts[latest] = choices[np.arange(len(choices)), distances.argmin(axis=1)]
    return np.concatenate([own, hosts])
