"""A change of basis that keeps the digits of stiff parts which hang on soft ones.

An island is a connected set of stiff cells that little holds: copper in glass, or a whole body with a tiny reaction.
Its level, or its rigid motion, is set by terms that vanish in the rounding of its own entries. So each free motion of
an island becomes a basis function, in place of the hat of one of its nodes. The island's own cells do no work on that
motion, and are left out of its row and column exactly. Islands may lie within islands.
"""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from fem2relu.geometry.topology import connected_nodes
from fem2relu.pde.assembly import LinearSystem
from fem2relu.pde.free_motions import FreeMotions
from fem2relu.support.arrays import Floats, Ints

# Stiff cells form an island if all that holds them is below this share of the stiffest. Up to that, iterative
# refinement wins back the digits.
_ISOLATED = 1e-7
# Cells count as stiff from thresholds that are this factor apart.
_THRESHOLD_STEP = 1e4


class IslandBasis:
    """Coordinates v in which v[pins] are the f free motions of the islands, and the rest is what they leave of x."""

    def __init__(self, system: LinearSystem) -> None:
        size = len(system.load)
        #: (f,)
        self.pins = np.empty(0, np.int64)
        #: (n, f): the motions, and the matrix times each. (f, n): each times the matrix.
        self._motions = self.forces = sp.csr_array((size, 0))
        self._tested_rows = sp.csr_array((0, size))
        for island_of_node in _islands(system):
            self._add(system, island_of_node)
        #: The system's matrix in this basis.
        self.matrix = self._transformed(system.matrix) if len(self.pins) else system.matrix

    def deformation(self, v: Floats) -> Floats:
        """(n,): x without the motions of the islands."""
        rest = v.copy()
        rest[self.pins] = 0
        return rest

    def expanded(self, v: Floats) -> Floats:
        """(n,): the x with the coordinates v."""
        return self.deformation(v) + self._motions @ v[self.pins]

    def tested(self, load: Floats, *, signed: bool = True) -> Floats:
        """(n,): `load` as this basis sees it. If it is not `signed`, the sizes of the terms add up."""
        result = load.copy()
        result[self.pins] = load @ (self._motions if signed else abs(self._motions))
        return result

    def _add(self, system: LinearSystem, island_of_node: Ints) -> None:
        """Add the motions that these islands have left, beside the supports and the islands around them."""
        island_of_row = island_of_node[system.nodes_of_rows()]
        island_of_hat = np.where(np.arange(len(island_of_row)) < system.num_hat_rows, island_of_row, -1)
        is_fixed = system.is_fixed.copy()
        is_fixed[self.pins] = True
        rigid_motions = system.rigid_motions()
        free = FreeMotions.of(rigid_motions, island_of_hat, is_fixed, system.row_sizes(system.matrix))
        if not len(free.pins):
            return
        motions = free.on_pieces(rigid_motions, island_of_hat)

        def times_motions(crossing: sp.coo_array) -> sp.csr_array:
            """(n, f): the matrix times the motions, from its entries between different islands alone.

            A motion of all the mesh gives just the anchoring. Within an island, that less what the rest gives is left.
            """
            within = system.anchoring[:, None] * rigid_motions[0, 0] - crossing @ rigid_motions
            return crossing @ motions + free.on_pieces(within, island_of_row)

        entries = system.matrix.tocoo()
        crosses = island_of_row[entries.row] != island_of_row[entries.col]
        crossing = sp.coo_array((entries.data[crosses], (entries.row[crosses], entries.col[crosses])), entries.shape)
        # With convection the columns do not sum to zero.
        rows = times_motions(crossing.T).T if system.equation.convection is None else motions.T @ system.matrix

        self.pins = np.append(self.pins, free.pins)
        self._motions = sp.hstack([self._motions, motions], format="csr")
        self.forces = sp.hstack([self.forces, times_motions(crossing)], format="csr")
        self._tested_rows = sp.vstack([self._tested_rows, rows], format="csr")

    def _transformed(self, matrix: sp.csr_array) -> sp.csr_array:
        size, num_pins = self.forces.shape
        keep = sp.diags_array(self.deformation(np.ones(size)))
        to_pins = sp.csr_array((np.ones(num_pins), (self.pins, np.arange(num_pins))), (size, num_pins))
        of_pins = self._tested_rows @ keep + self._motions.T @ self.forces @ to_pins.T
        result = (keep @ (matrix @ keep + self.forces @ to_pins.T) + to_pins @ of_pins).tocsr()
        # PyAMG takes only 32-bit indices.
        return sp.csr_array(
            (result.data, result.indices.astype(np.int32), result.indptr.astype(np.int32)), result.shape
        )


def _islands(system: LinearSystem) -> Iterator[Ints]:
    """For each rising threshold of stiffness that has islands, (nodes,) the number of each node's island, or −1."""
    mesh = system.space.mesh
    stiffness = system.traits.cell_stiffness
    if not (system.traits.has_loose_parts or stiffness.min() < _ISOLATED * stiffness.max()):
        return
    num_nodes = len(mesh.points)
    anchoring = abs(system.anchoring[:num_nodes])
    # One fixed node holds the level of a scalar. An elastic body can still turn about it.
    is_held = system.is_fixed[:num_nodes] if system.equation.components == 1 else np.zeros(num_nodes, bool)
    levels = np.floor((np.log(stiffness) - np.log(stiffness.min())) / np.log(_THRESHOLD_STEP))
    for level in np.unique(levels):
        is_stiff = levels >= level
        stiff_cells = mesh.cells[is_stiff]
        num_parts, part_of_node = connected_nodes(stiff_cells, num_nodes)
        stiffest = np.zeros(num_parts)
        np.maximum.at(stiffest, part_of_node[stiff_cells[:, 0]], stiffness[is_stiff])
        around = part_of_node[mesh.cells[~is_stiff]]
        links = stiffness[~is_stiff] * (around != around[:, :1]).any(axis=1)
        holding = np.bincount(part_of_node, anchoring, num_parts)
        holding += np.bincount(around.ravel(), np.repeat(links, mesh.dim + 1), num_parts)
        is_island = (holding > 0) & (holding < _ISOLATED * stiffest)
        is_island[part_of_node[is_held]] = False
        if is_island.any():
            yield np.where(is_island, np.cumsum(is_island) - 1, -1)[part_of_node]
