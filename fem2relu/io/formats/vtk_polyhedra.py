"""VTK's cells that are given by their faces: polyhedra, and the prisms over pentagons and hexagons."""

from typing import NamedTuple

import numpy as np

from fem2relu.io.contents.raw_mesh import Polyhedra, Stored
from fem2relu.support.arrays import Ints, offsets, runs
from fem2relu.support.ragged import Ragged

POLYHEDRON = 42
#: The number of corners of the base of each type of prism.
PRISM_BASES = {15: 5, 16: 6}


class FaceTables(NamedTuple):
    """The faces of all cells, as VTK stores them since version 9.4. A cell that is no polyhedron has none."""

    #: The nodes of all faces, end to end, and where those of each face end.
    face_nodes: Stored
    face_ends: Stored
    #: The faces of all cells, end to end, and (cells,): where those of each cell end.
    cell_faces: Stored
    cell_ends: Stored

    def polyhedra(self, ids: Ints) -> Polyhedra:
        """The cells with these ids, with only the faces that they use."""
        nodes_of_faces = lists_with_ends(self.face_nodes, self.face_ends)
        faces_of_cells = lists_with_ends(self.cell_faces, self.cell_ends).take(ids)
        return Polyhedra.using(ids, faces_of_cells, nodes_of_faces)


class FaceStreams(NamedTuple):
    """The older form: for each polyhedron its number of faces, and for each of those its number of nodes and them."""

    numbers: Stored
    #: (cells,): where the numbers of each cell end, or −1 for a cell that has none.
    ends: Stored

    def polyhedra(self, ids: Ints) -> Polyhedra:
        """The cells with these ids."""
        ends = np.maximum.accumulate(self.ends.astype(np.int64).clip(min=0))
        return streamed_polyhedra(self.numbers, np.r_[0, ends][ids], ids)


def lists_with_ends(items: Stored, ends: Stored) -> Ragged:
    """The lists of the indices `items` that end at `ends`, once these are known to fit."""
    sizes = np.diff(ends.astype(np.int64), prepend=0)
    if sizes.min(initial=0) < 0 or sizes.sum() != len(items):
        raise ValueError("the polygons or polyhedra do not fit their offsets")
    if items.size and not (items.dtype.kind in "iu" and 0 <= items.min() <= items.max() <= np.iinfo(np.int32).max):
        raise ValueError("a polygon or polyhedron refers to a face or a point that is not there")
    return Ragged.of(sizes, items)


def streamed_polyhedra(numbers: Stored, starts: Ints, ids: Ints) -> Polyhedra:
    """The polyhedra that start at these places of a stream, which is as in `FaceStreams`."""
    numbers = numbers.astype(np.int64, copy=False)
    face_counts = numbers[starts]
    if face_counts.min() < 0 or face_counts.sum() > len(numbers):
        raise ValueError("the faces of the polyhedra do not fit their counts")
    first_faces = offsets(face_counts)
    # Where each face's number of nodes stands. All cells advance together, a face at a time.
    places = np.empty(first_faces[-1], np.int64)
    cells = np.arange(len(starts))
    cursors = starts + 1
    for face in range(face_counts.max()):
        has_more = face_counts[cells] > face
        cells, cursors = cells[has_more], cursors[has_more]
        places[first_faces[cells] + face] = cursors
        cursors = cursors + 1 + numbers[cursors]
    sizes = numbers[places]
    if not 0 <= sizes.min(initial=0) <= sizes.max(initial=0) <= sizes.sum() <= len(numbers):
        raise ValueError("the faces of the polyhedra do not fit their counts")
    nodes_of_faces = lists_with_ends(numbers[runs(places + 1, sizes)], np.cumsum(sizes))
    return Polyhedra(ids, Ragged.of(face_counts, np.arange(len(places))), nodes_of_faces)


def prisms(nodes: Ints, ids: Ints) -> Polyhedra:
    """The prisms `nodes` (cells, 2 n), which list one base in cyclic order and then the other."""
    n = nodes.shape[1] // 2
    faces = [range(n), range(n, 2 * n), *((i, (i + 1) % n, (i + 1) % n + n, i + n) for i in range(n))]
    sizes = np.tile([len(face) for face in faces], len(nodes))
    nodes_of_faces = lists_with_ends(nodes[:, np.concatenate(faces)].ravel(), np.cumsum(sizes))
    return Polyhedra(ids, Ragged.rows(np.arange(len(sizes)).reshape(len(nodes), -1)), nodes_of_faces)
