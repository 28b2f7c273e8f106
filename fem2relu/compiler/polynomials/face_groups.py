"""The bubbles of a function, sorted into groups of faces that share their monomials.

A bubble is a Bernstein polynomial of the hats of one face, with each of them as a factor. A mode is a row of exponents.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.polynomials.colouring import Colours, colour_sets
from fem2relu.fem.bernstein import multinomials
from fem2relu.fem.function import Bubbles, FEFunction
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged, order_by


class FaceGroup(NamedTuple):
    """Faces of k corners with the same colours and the same degree.

    On the cells around it, face σ adds Σ_j coefficients[σ, j] · Π_a Φ_colours[a] ^ exponents[j, a].
    """

    colours: Colours
    #: (faces,): rows of `space.faces.nodes(k)`.
    faces: Ints
    #: (faces, k), in any order along a row.
    nodes: Ints
    #: (modes, k): column a belongs to colours[a].
    exponents: Ints
    #: (faces, modes, components): the Bernstein coefficients times their multinomials.
    coefficients: Floats

    @property
    def num_corners(self) -> int:
        return len(self.colours)

    @property
    def num_faces(self) -> int:
        return len(self.faces)

    @property
    def num_modes(self) -> int:
        return len(self.exponents)


def face_groups(u: FEFunction, colours: Ints) -> list[FaceGroup]:
    """The groups of all faces on which `u` has a bubble that is not zero. `colours` is (nodes,)."""
    node_rank = u.mesh.sorted.node_rank
    return [group for bubbles in u.bubbles() for group in _split_by_colours(bubbles, colours, node_rank)]


def _split_by_colours(bubbles: Bubbles, colours: Ints, node_rank: Ints) -> Iterator[FaceGroup]:
    """One group for each set of colours among these faces of one size and degree."""
    used = np.flatnonzero(bubbles.coefficients.any(axis=(1, 2)))
    # Faces that are close in space stay close in their group, and so do their neurons in memory.
    used = used[order_by(node_rank[bubbles.nodes[used, 0]], len(node_rank))]
    corner_colours = colours[bubbles.nodes[used]]
    modes = _modes_in_colour_order(bubbles.exponents, corner_colours)
    factors = multinomials(bubbles.exponents)[:, None]

    sets, set_of_face = colour_sets(corner_colours)
    faces_of_set = Ragged.rows(set_of_face[:, None]).transposed(len(sets))
    for number, colour_set in enumerate(sets):
        members = faces_of_set.row(number)
        rows = used[members]
        coefficients = bubbles.coefficients[rows[:, None], modes[members]] * factors
        yield FaceGroup(colour_set, bubbles.faces[rows], bubbles.nodes[rows], bubbles.exponents, coefficients)


def _modes_in_colour_order(exponents: Ints, corner_colours: Ints) -> Ints:
    """(faces, modes): the face's own number for the mode that has exponents[j] over its colours in rising order.

    A face numbers its modes by their exponents over its corners. With the exponents [[1, 2], [2, 1]], an edge whose
    corners have the colours (0, 3) gets the row [0, 1], and one with (3, 0) gets [1, 0].
    """
    corners = exponents.shape[1]
    colour_ranks = (corner_colours[:, :, None] > corner_colours[:, None]).sum(axis=2)
    # There are at most k! orders of the colours, so the modes are looked up for one face of each order.
    order_keys = colour_ranks @ corners ** np.arange(corners)
    _, first_face, order_of_face = np.unique(order_keys, return_index=True, return_inverse=True)
    # The rows of exponents are in lexicographic order, so read as digits they give rising numbers.
    place_values = (exponents.max() + 1) ** np.arange(corners)[::-1]
    wanted = exponents[:, colour_ranks[first_face]] @ place_values
    return np.searchsorted(exponents @ place_values, wanted).T[order_of_face]
