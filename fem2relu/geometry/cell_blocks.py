"""Cells of any shape, as one table of nodes for each kind."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fem2relu.geometry.reference_cells import dimension
from fem2relu.support.arrays import Bools, Ints, offsets


class CellBlock(NamedTuple):
    """Cells of one shape and one number of nodes."""

    shape: str
    #: (cells, size): rows of the mesh's points, the corners first.
    nodes: Ints
    #: (cells,): the position of each cell among all cells of the file, from 0.
    ids: Ints

    @property
    def dim(self) -> int:
        return dimension(self.shape)

    @property
    def size(self) -> int:
        """The number of nodes of each cell."""
        return self.nodes.shape[1]

    def select(self, rows: Ints | Bools | slice) -> "CellBlock":
        """The block of some of the cells."""
        return CellBlock(self.shape, self.nodes[rows], self.ids[rows])

    def refers_within(self, point_count: int) -> bool:
        """Whether every node is one of `point_count` points."""
        return not self.nodes.size or bool(0 <= self.nodes.min() <= self.nodes.max() < point_count)


def numbered_blocks(tables: Sequence[tuple[str, Ints]]) -> list[CellBlock]:
    """A block for each pair of a shape and its cells' nodes, with ids that count through all of them in order."""
    starts = offsets([len(nodes) for _, nodes in tables])
    return [CellBlock(shape, nodes, np.arange(starts[i], starts[i + 1])) for i, (shape, nodes) in enumerate(tables)]


def merged_blocks(cell_blocks: Iterable[CellBlock]) -> list[CellBlock]:
    """The same cells in one block of int64 for each shape and size, sorted by these. No block is empty."""
    by_kind = defaultdict(list)
    for cell_block in cell_blocks:
        if cell_block.nodes.size:
            by_kind[cell_block.shape, cell_block.size].append(cell_block)
    merged = []
    for (shape, _), alike in sorted(by_kind.items()):
        nodes = _concatenated([cell_block.nodes for cell_block in alike])
        ids = _concatenated([cell_block.ids for cell_block in alike])
        merged.append(CellBlock(shape, nodes, ids))
    return merged


def _concatenated(arrays: Sequence[Ints]) -> Ints:
    """One contiguous array of int64. A single array that is one already is not copied."""
    return np.ascontiguousarray(arrays[0] if len(arrays) == 1 else np.concatenate(arrays), np.int64)
