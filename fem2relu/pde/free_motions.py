"""The rigid motions that pieces of a mesh are free to make. For a scalar the one such motion is a change of level."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import qr
from scipy.sparse.csgraph import connected_components

from fem2relu.fem.mesh import Mesh
from fem2relu.support.arrays import Bools, Floats, Ints, offsets

# Motions that differ by less than this share on a piece are one, as are the turns of a line about itself and none.
_SAME_MOTION = 1e-12
# A motion that moves the fixed values by less than this share of its own size is free. Half the digits of float64.
_FREE_MOTION = 1e-8


class FreeMotions(NamedTuple):
    """f motions, each of one piece. Each piece has m rigid motions, and those that its supports allow are listed."""

    #: (pieces · m, f): each free motion as a combination of the rigid motions of its piece.
    combinations: sp.csr_array
    #: (f,): rows of the system. Fixing them stops all f motions, and constrains nothing else.
    pins: Ints

    @classmethod
    def of(cls, rigid_motions: Floats, piece_of_row: Ints, is_fixed: Bools, stiffness: Floats) -> "FreeMotions":
        """Those of the pieces numbered in `piece_of_row` (n,), where −1 is no piece. `rigid_motions` is (n, m).

        The pins go where `stiffness` (n,) is high. Anywhere else a stiff part would hang on a soft one.
        """
        by_piece = np.flatnonzero(piece_of_row >= 0)
        by_piece = by_piece[np.argsort(piece_of_row[by_piece], kind="stable")]
        combinations = []
        pins = []
        for rows in np.split(by_piece, offsets(np.bincount(piece_of_row[by_piece]))[1:-1]):
            free = _allowed_combinations(rigid_motions[rows], is_fixed[rows])
            combinations.append(sp.coo_array(free))
            if free.size:
                weighted = rigid_motions[rows] @ free * (np.sqrt(stiffness[rows]) * ~is_fixed[rows])[:, None]
                _, pivots = qr(weighted.T, mode="r", pivoting=True)
                pins += rows[pivots[: free.shape[1]]].tolist()
        return cls(sp.block_diag(combinations, format="csr"), np.array(pins, np.int64))

    def on_pieces(self, values: Floats, piece_of_row: Ints) -> sp.csr_array:
        """(n, f): `values` (n, m) of the rigid motions as those of the free ones, each zero outside its piece."""
        num_rows, num_motions = values.shape
        is_in_piece = piece_of_row >= 0
        columns = piece_of_row[is_in_piece, None] * num_motions + np.arange(num_motions)
        entries = (values[is_in_piece].ravel(), columns.ravel(), offsets(is_in_piece * num_motions))
        return sp.csr_array(entries, (num_rows, self.combinations.shape[0])) @ self.combinations


def _allowed_combinations(motions: Floats, is_fixed: Bools) -> Floats:
    """(m, f): the combinations of `motions` (rows, m) that vanish in the fixed rows. Each has a mean square of 1."""
    if not len(motions):
        return np.empty((motions.shape[1], 0))
    _, sizes, directions = np.linalg.svd(np.linalg.qr(motions, mode="r"), full_matrices=False)
    is_distinct = sizes > _SAME_MOTION * sizes[0]
    distinct = directions[is_distinct].T / sizes[is_distinct] * np.sqrt(len(motions))
    if not is_fixed.any():
        return distinct
    _, at_supports, directions = np.linalg.svd(np.linalg.qr(motions[is_fixed] @ distinct, mode="r"))
    num_stopped = np.count_nonzero(at_supports > _FREE_MOTION * np.sqrt(np.count_nonzero(is_fixed)))
    return distinct @ directions[num_stopped:].T


def bodies_joined_by_facets(mesh: Mesh, is_parted: Bools | bool = False) -> tuple[int, Ints]:
    """The number of pieces of the mesh that share no facet, and (cells,) the piece of each cell.

    The facets opposite the corners that `is_parted` (cells, d + 1) marks join nothing.
    """
    num_cells, num_facets = mesh.neighbours.shape
    # Across the boundary a cell is linked to itself, so all rows of the graph are equally long.
    linked = np.where((mesh.neighbours < 0) | is_parted, np.arange(num_cells)[:, None], mesh.neighbours)
    row_starts = np.arange(num_cells + 1) * num_facets
    graph = sp.csr_array((np.ones(linked.size), linked.ravel(), row_starts), (num_cells, num_cells))
    return connected_components(graph, directed=False)
