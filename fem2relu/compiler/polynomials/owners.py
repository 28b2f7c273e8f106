"""Which neurons of the head matter where.

A neuron belongs to a node, to a face or to a set of colours. Where a hat of its owner is zero, or a colour is absent,
it adds exactly nothing to the output, and it reads only neurons of parts of its owner. So a cell needs the neurons of
its nodes, of its faces and of the subsets of its colours, and no others.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.polynomials.groups import Colours, Group, colour_sets
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Ints
from fem2relu.support.ragged import Ragged


class Live(NamedTuple):
    """Blocks of neurons, and the blocks that matter in each cell, and outside the mesh where a node's hat is not 0."""

    blocks: Ragged
    cells: Ragged
    nodes: Ragged


class Owners:
    """Tags: first the nodes, then the faces of all groups in order, then sets of colours as they are met."""

    def __init__(self, space: Space, colours: Ints, groups: Sequence[Group]) -> None:
        self.space, self.colours, self._groups = space, colours, groups
        self.of_nodes = np.arange(len(colours))
        self.of_faces = len(colours) + np.arange(sum(len(group.faces) for group in groups))
        self._private = len(self.of_nodes) + len(self.of_faces)
        self._sets: dict[Colours, int] = {}

    def of_colours(self, colours: Colours) -> int:
        return self._sets.setdefault(colours, self._private + len(self._sets))

    def live(self, tags: Sequence[Ints]) -> Live:
        """A block for each node and face, then one shared block for each set of colours that a cell or group has."""
        cell_sets, cell_set = colour_sets(self.colours[self.space.faces.corners])
        sets = [(), *(group.colours for group in self._groups), *cell_sets]
        owned = Ragged.rows(np.concatenate(tags)[:, None]).transposed(self._private + len(self._sets))
        shared = [self._with_subsets(owned, colours) for colours in sets]
        blocks = Ragged.stacked(
            [owned.take(np.arange(self._private)), Ragged.of(list(map(len, shared)), np.concatenate(shared))]
        )
        cells = self._of_cells(self._private + len(sets) - len(cell_sets) + cell_set)
        filled = np.append(blocks.sizes > 0, False)
        return Live(blocks, *(lists.where(filled[lists.items]) for lists in (cells, self._of_boundary_nodes())))

    def _with_subsets(self, owned: Ragged, colours: Colours) -> Ints:
        subsets = (subset for k in range(len(colours) + 1) for subset in combinations(colours, k))
        return np.sort(np.concatenate([owned.row(self._sets[subset]) for subset in subsets if subset in self._sets]))

    def _of_cells(self, shared: Ints) -> Ragged:
        """With −1 for a face that has no term."""
        faces = self.space.faces
        tags = {len(g.colours): np.full(len(faces.nodes(len(g.colours))), -1) for g in self._groups}
        for group, own in self._with_tags():
            tags[len(group.colours)][group.faces] = own
        return Ragged.rows(np.column_stack([faces.corners, *(tags[k][faces.of_cells(k)] for k in tags), shared]))

    def _of_boundary_nodes(self) -> Ragged:
        """A face matters only where all its hats are non-zero, so outside the mesh its first node can list it."""
        outer = np.zeros(len(self.colours), bool)
        outer[self.space.mesh.boundary_facets] = True
        nodes = np.flatnonzero(outer)
        pairs = [(nodes, nodes), (nodes, np.full(len(nodes), self._private))]
        for n, (group, own) in enumerate(self._with_tags(), self._private + 1):
            chosen = outer[group.nodes].all(axis=1)
            first = group.nodes[chosen, 0]
            pairs += [(first, own[chosen]), (np.unique(first), np.full(len(np.unique(first)), n))]
        owners, blocks = np.concatenate(pairs, axis=1)
        return Ragged.of(np.bincount(owners, minlength=len(outer)), blocks[np.argsort(owners, kind="stable")])

    def _with_tags(self) -> Iterator[tuple[Group, Ints]]:
        ends = np.cumsum([len(group.faces) for group in self._groups])
        return zip(self._groups, np.split(self.of_faces, ends[:-1]), strict=True)
