"""Which neurons of the polynomial layers matter where.

A neuron belongs to a node, to a face or to a set of colours. Where a hat of its owner is zero, or a colour is absent,
it adds exactly nothing to the output, and it reads only neurons of parts of its owner. So a cell needs the neurons of
its nodes, of its faces and of the subsets of its colours, and no others. Those of the empty set matter everywhere.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.polynomials.colouring import Colours, colour_sets
from fem2relu.compiler.polynomials.face_groups import FaceGroup
from fem2relu.fem.space import Space
from fem2relu.network.index import blocks_by_tag
from fem2relu.support.arrays import Ints
from fem2relu.support.ragged import Ragged

_NO_BLOCK = -1


class PolynomialBlocks(NamedTuple):
    """What the polynomial layers add to the index. Cells and nodes are numbered as in the user's mesh."""

    #: Rising lists of the hidden neurons of these layers.
    blocks: Ragged
    #: For each cell, the blocks that matter in it.
    of_cells: Ragged
    #: For each node, the blocks that matter outside the mesh, where its hat is not zero.
    of_nodes: Ragged


class NeuronOwners:
    """A tag for each owner: the nodes, then the faces of all groups in order, then sets of colours as they come."""

    def __init__(self, space: Space, colours: Ints, groups: Sequence[FaceGroup]) -> None:
        self._space = space
        self._colours = colours
        self._groups = groups
        face_counts = [group.num_faces for group in groups]
        self.node_tags = np.arange(len(colours))
        self.face_tags = len(colours) + np.arange(sum(face_counts))
        self._face_tags_by_group = np.split(self.face_tags, np.cumsum(face_counts)[:-1])
        #: The number of nodes and faces. Tags and blocks from here on belong to sets of colours.
        self._first_shared = len(self.node_tags) + len(self.face_tags)
        self._colour_tags: dict[Colours, int] = {}

    def colour_tag(self, colours: Colours) -> int:
        """The tag of a set of colours."""
        return self._colour_tags.setdefault(colours, self._first_shared + len(self._colour_tags))

    def blocks(self, tags: Sequence[Ints]) -> PolynomialBlocks:
        """The blocks and where they matter, given the tags of each hidden layer's neurons.

        Each node and face has a block, whose number is its tag. Shared blocks follow: one for the empty set of colours,
        one for the colours of each group, and one for each set that a cell has. Each holds its subsets' neurons too.
        """
        owned = blocks_by_tag(np.concatenate(tags), self._first_shared + len(self._colour_tags))
        cell_sets, set_of_cell = colour_sets(self._colours[self._space.faces.corners])
        shared_sets = [(), *(group.colours for group in self._groups), *cell_sets]
        shared = [self._neurons_of_subsets(owned, colours) for colours in shared_sets]
        shared_blocks = Ragged.of([len(block) for block in shared], np.concatenate(shared))
        blocks = Ragged.stacked([owned.take(np.arange(self._first_shared)), shared_blocks])

        first_cell_set = blocks.length - len(cell_sets)
        of_cells = self._blocks_of_cells(first_cell_set + set_of_cell)
        of_nodes = self._blocks_of_boundary_nodes()
        # The index _NO_BLOCK reads the last entry.
        has_neurons = np.append(blocks.sizes > 0, False)
        return PolynomialBlocks(
            blocks, of_cells.where(has_neurons[of_cells.items]), of_nodes.where(has_neurons[of_nodes.items])
        )

    def _neurons_of_subsets(self, owned: Ragged, colours: Colours) -> Ints:
        """The neurons that belong to any subset of `colours`, rising. `owned` lists the neurons of each tag."""
        subsets = (subset for size in range(len(colours) + 1) for subset in combinations(colours, size))
        tags = [self._colour_tags[subset] for subset in subsets if subset in self._colour_tags]
        return np.sort(np.concatenate([owned.row(tag) for tag in tags]))

    def _blocks_of_cells(self, shared_blocks: Ints) -> Ragged:
        """For each cell, the blocks of its nodes and of its faces, then its entry of `shared_blocks` (cells,).

        A face without bubbles has _NO_BLOCK.
        """
        faces = self._space.faces
        # For each number of corners, the block of each face with that many.
        face_blocks: dict[int, Ints] = {}
        for group, tags in zip(self._groups, self._face_tags_by_group, strict=True):
            if group.num_corners not in face_blocks:
                face_blocks[group.num_corners] = np.full(len(faces.nodes(group.num_corners)), _NO_BLOCK)
            face_blocks[group.num_corners][group.faces] = tags
        of_faces = [blocks[faces.of_cells(corners)] for corners, blocks in face_blocks.items()]
        return Ragged.rows(np.column_stack([faces.corners, *of_faces, shared_blocks]))

    def _blocks_of_boundary_nodes(self) -> Ragged:
        """For each node, the blocks that matter in its collar. The lists of interior nodes are empty.

        A face matters only where all its hats are non-zero. So outside the mesh only faces of boundary nodes count, and
        it is enough that the first node of each lists the face's block and that of its colours.
        """
        on_boundary = np.zeros(len(self._colours), bool)
        on_boundary[self._space.mesh.boundary_facets] = True
        boundary_nodes = np.flatnonzero(on_boundary)
        empty_set_block = self._first_shared
        # Pairs of arrays: nodes, and a block for each.
        listed: list[tuple[Ints, Ints]] = [
            (boundary_nodes, self.node_tags[boundary_nodes]),
            (boundary_nodes, np.full_like(boundary_nodes, empty_set_block)),
        ]
        for number, group in enumerate(self._groups):
            outer_faces = on_boundary[group.nodes].all(axis=1)
            first_nodes = group.nodes[outer_faces, 0]
            listed.append((first_nodes, self._face_tags_by_group[number][outer_faces]))
            distinct_nodes = np.unique(first_nodes)
            listed.append((distinct_nodes, np.full(len(distinct_nodes), empty_set_block + 1 + number)))
        nodes, blocks = np.concatenate(listed, axis=1)
        return Ragged.of(np.bincount(nodes, minlength=len(on_boundary)), blocks[np.argsort(nodes, kind="stable")])
