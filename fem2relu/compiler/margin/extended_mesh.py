"""A mesh together with its margin, as the constructions see it: as one larger mesh."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fem2relu.compiler.margin.meshing import margin_cells
from fem2relu.compiler.margin.widths import widths_of
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.chart import Margin
from fem2relu.network.index import Index
from fem2relu.support.arrays import Ints
from fem2relu.support.text import counted

#: The margin needs fans, which work up to this dimension.
MAX_DIM = 3


@dataclass(frozen=True, eq=False)
class ExtendedMesh:
    """In `whole`, the user's nodes and cells keep their numbers, sorted or not, and those of the margin follow."""

    own: Mesh
    whole: Mesh
    #: (nodes of the margin,): the user's number of the boundary node that each has stepped from.
    feet: Ints
    #: (cells of the margin,): the user's number of the cell that each lies over. It has the feet of all its corners.
    hosts: Ints
    #: The user's numbers of the boundary nodes that should have had a margin all around, and have not.
    open_nodes: Ints
    #: The cells of the margin alone, in the order that they have in `whole`. None if there are none.
    margin: SortedMesh | None = None

    @classmethod
    def bare(cls, mesh: Mesh) -> Self:
        """The mesh with no margin."""
        none = np.empty(0, np.int64)
        return cls(mesh, mesh, none, none, none)

    @classmethod
    def around(cls, mesh: Mesh, width: float | None, degree: int, bare_nodes: Ints) -> Self:
        """The mesh with a margin of this width, or of one that suits a field of `degree`, but none at `bare_nodes`."""
        own = mesh.sorted
        widths = widths_of(own, width, degree, mesh.origin.precision)
        widths.wanted[np.isin(own.boundary_nodes, own.node_rank[bare_nodes])] = 0.0
        laid = margin_cells(own, widths)
        open_nodes = own.node_order[laid.open_nodes]
        if not len(laid.cells):
            return replace(cls.bare(mesh), open_nodes=open_nodes)
        used, compact = np.unique(laid.cells, return_inverse=True)
        margin = SortedMesh(np.vstack([own.points, laid.points])[used], compact.reshape(laid.cells.shape))
        whole = mesh.extended(own.extended(laid.points, laid.cells[margin.cell_order]))
        hosts = own.cell_order[own.boundary.cells[laid.bases[margin.cell_order]]]
        return cls(mesh, whole, own.node_order[laid.feet], hosts, open_nodes, margin)

    @property
    def all_feet(self) -> Ints:
        """(nodes of `whole`,): the foot of each node of the margin, and each other node itself."""
        return np.concatenate([np.arange(len(self.own.points)), self.feet])

    @property
    def notes(self) -> tuple[str, ...]:
        """What the user should know of the margin."""
        if not len(self.open_nodes):
            return ()
        first = self.own.origin.node(int(self.open_nodes.min()), self.own.points)
        nodes = counted(len(self.open_nodes), "boundary node", first)
        return (f"The margin has a gap at {nodes}, where the space outside the mesh is too narrow for it.",)

    def standing_on(self, nodes: Ints) -> Ints:
        """The user's `nodes` and those that have them as feet, rising, in the numbers of `whole.sorted`."""
        if not len(nodes):
            return nodes
        return np.sort(self.whole.sorted.node_rank[np.isin(self.all_feet, nodes)]).astype(np.int64)

    def separated(self, index: Index) -> Index:
        """An index whose one chart is on `whole`, with that chart divided into the user's mesh and its margin."""
        if self.margin is None:
            return index
        chart = index.hat_chart
        own = self.own.sorted
        in_margin = np.empty(len(self.margin.points))
        in_margin[self.margin.cells] = chart.clearances[chart.mesh.cells[len(own.cells) :]]
        margin = Margin(self.margin, in_margin, self.own.origin.precision)
        chart = replace(chart, mesh=own, clearances=chart.clearances[: len(own.points)], margin=margin)
        return replace(index, charts=(chart,))
