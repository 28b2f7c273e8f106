"""A mesh of any cells that solvers write, for the fields on it. Problems are solved on a `Mesh` of simplices."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.mapped_cells import CellPoints, MappedCells
from fem2relu.geometry.unit_box import box_grid
from fem2relu.support.arrays import EPS, Floats, Ints, batches
from fem2relu.support.text import counted, place

# A cell's Jacobian may fall below zero by this share of its mean, as rounding makes it do at a collapsed corner.
_LEAST_JACOBIAN = -1e-2
# A cell is flat if its volume is below this share of the product of its edges.
_FLAT = 16 * EPS
# Overlaps are sought at this point of each cell's box. It is off the centre, where beams and fractures often cross.
_PROBE = np.array([0.47, 0.53, 0.43])
# Cells at the boundary are also probed this far inside each corner. Bodies in contact may sink in by less than that.
_CORNER_PROBE = 0.2
# A probe counts as inside another cell from this depth on.
_LEAST_DEPTH = 1e-3


class CellMesh:
    """Cells of one dimension and of any shapes, straight or curved. They may be surfaces or lines in space.

    They need not meet in whole faces, but may not overlap, and none may be flat or twisted. Cells are numbered block
    after block. Each block lists its nodes in the order of `reference_nodes`, and its `ids` index the cell numbers of
    `origin`. Cells that touch should use the same node where they have one in the same place.
    The search for overlaps takes most of the time. Whoever knows that there are none may turn off `seek_overlaps`.
    """

    def __init__(
        self,
        points: Floats,
        cell_blocks: Sequence[CellBlock],
        origin: Origin | None = None,
        *,
        seek_overlaps: bool = True,
    ) -> None:
        origin = origin or Origin()
        ids = np.concatenate([cell_block.ids for cell_block in cell_blocks])
        self.origin = replace(origin, cell_numbers=ids if origin.cell_numbers is None else origin.cell_numbers[ids])
        try:
            #: The geometry, as the compiler and point location use it.
            self.mapped = MappedCells(points, cell_blocks, origin.precision)
        except MeshError as error:
            raise origin.error(str(error)) from error
        for block in range(len(cell_blocks)):
            self._refuse_twisted_cells(block)
        if seek_overlaps:
            self._refuse_overlaps()

    @property
    def points(self) -> Floats:
        """(nodes, d)"""
        return self.mapped.points

    @property
    def cells(self) -> Ints:
        """(cells, most nodes): the nodes of each cell, corners first, filled up with −1."""
        return self.mapped.cells

    @property
    def dim(self) -> int:
        """d, the coordinates of a point."""
        return self.mapped.dim

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the file to make this mesh."""
        return self.origin.notes

    def __repr__(self) -> str:
        kinds = [counted(len(cells.nodes), f"{cells.shape} cell") for cells in self.mapped.cell_blocks]
        return f"CellMesh({self.dim}D, {len(self.points):,} nodes, {', '.join(kinds)})"

    def _refuse_twisted_cells(self, block: int) -> None:
        """Refuse a cell that has no volume, or whose map turns over. Either orientation of a whole cell will do."""
        element = self.mapped.elements[block]
        first_cell = self.mapped.starts[block]
        count = 1 if element.total_degree == 1 else element.dim * element.order
        reference = element.from_box(box_grid(count, element.dim))
        slopes = element.gradients(reference)
        for rows in batches(len(self.mapped.cell_blocks[block].nodes), slopes.size // element.size):
            _, nodes = self.mapped.local_nodes(block, rows)
            jacobians = np.tensordot(slopes, nodes, (2, 1))
            volumes = _oriented_volumes(jacobians)
            mean = volumes.mean(axis=0)
            squared_mean = (mean**2).sum(axis=1)
            is_twisted = np.einsum("pcj,cj->pc", volumes, mean) < _LEAST_JACOBIAN * squared_mean
            edges = np.linalg.norm(jacobians[0], axis=2).prod(axis=0)
            is_flat = np.sqrt(squared_mean) <= _FLAT * edges
            if (faulty := np.flatnonzero(is_twisted.any(axis=0) | is_flat)).size:
                row = faulty[0]
                cell = first_cell + rows.start + row
                has_volume = abs(volumes[:, row]).max() > _FLAT * edges[row]
                where = CellPoints(np.array([cell]), reference[[is_twisted[:, row].argmax()]])
                fault = "is twisted or inverted" if has_volume else "has no volume"
                raise self.origin.error(
                    f"{self.origin.cell(cell)} {fault} near {place(self.mapped.positions(where)[0])}. "
                    "Check the order of its nodes, or remesh there."
                )

    def _refuse_overlaps(self) -> None:
        """Refuse a cell that lies well inside another, as an inverted one does in its neighbours."""
        mapped = self.mapped
        probe = _PROBE[: mapped.cell_dim]
        probes = [(np.arange(mapped.num_cells), probe)]
        if mapped.cell_dim == mapped.dim:
            outer_cells = np.flatnonzero(mapped.is_open.any(axis=1))
            corners = box_grid(2, mapped.dim)
            probes += [(outer_cells, corner + 2 * _CORNER_PROBE * (probe - corner)) for corner in corners]
        for cells, box in probes:
            x = mapped.positions(mapped.from_box(cells, np.tile(box, (len(cells), 1))))
            for met in mapped.encounters(x, besides=cells):
                if (deep := np.flatnonzero(met.depths > _LEAST_DEPTH)).size:
                    row = met.rows[deep[0]]
                    raise self.origin.error(
                        f"{self.origin.cell(cells[row])} and {self.origin.cell(met.places.cells[deep[0]])} overlap at "
                        f"{place(x[row])}, so a field has two values there. If one of them is inverted, remesh there. "
                        "If they belong to different bodies, export one body at a time."
                    )


def _oriented_volumes(jacobians: Floats) -> Floats:
    """(points, cells, j): the determinant of each of `jacobians` (points, m, cells, d), or its normal or tangent."""
    _, cell_dim, _, dim = jacobians.shape
    first = jacobians[:, 0]
    if cell_dim == 1:
        return first
    second = jacobians[:, 1]
    if dim == 2:
        return first[..., :1] * second[..., 1:] - first[..., 1:] * second[..., :1]
    normals = np.cross(first, second)
    return normals if cell_dim == 2 else (normals * jacobians[:, 2]).sum(axis=2, keepdims=True)
