"""The least value of each of many linear functions on many points, without trying all pairs.

The points are halved again and again, and each part gets a box along its own principal axes. On a smooth or flat
stretch of the hull such a box is thin, so each function has to look into only a few parts on each level.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.support.arrays import Floats, Ints, batches

# A function follows about this many parts of a level at once.
_PARTS_PER_FUNCTION = 16


class _TurnedBoxes(NamedTuple):
    """The parts of one level. Part i has the halves 2i and 2i + 1 on the next."""

    #: (parts, d): one of the points of each part, from which its box is measured.
    anchors: Floats
    #: (parts, d, d): the directions of each box's sides, as columns.
    directions: Floats
    #: (parts, d): the centre of each box, and half of its sides, along those directions.
    centres: Floats
    half_sides: Floats

    def values_and_bounds(self, gradients: Floats, parts: Ints) -> tuple[Floats, Floats]:
        """(n,) each: gradients[i] · x at the anchor of parts[i], and a bound from below on it in that part."""
        values = np.einsum("nj,nj->n", gradients, self.anchors[parts])
        slopes = np.einsum("nj,njk->nk", gradients, self.directions[parts])
        changes = slopes * self.centres[parts] - abs(slopes) * self.half_sides[parts]
        return values, values + np.einsum("nk->n", changes)


def least_values(points: Floats, gradients: Floats, tolerances: Floats) -> Floats:
    """(f,): the least of gradients[i] · x over `points` (n, d), or one of those values within tolerances[i] of it."""
    levels = _levels(points)
    least = np.full(len(gradients), np.inf)
    for batch in batches(len(gradients), _PARTS_PER_FUNCTION):
        functions = np.arange(len(gradients))[batch]
        parts = np.zeros(len(functions), int)
        for level in levels:
            values, bounds = level.values_and_bounds(gradients[functions], parts)
            np.minimum.at(least, functions, values)
            may_hold_less = bounds < least[functions] - tolerances[functions]
            functions = functions[may_hold_less].repeat(2)
            parts = (2 * parts[may_hold_less, None] + np.arange(2)).ravel()
    return least


def _levels(points: Floats) -> list[_TurnedBoxes]:
    """The levels, from one part down to single points. Some points are repeated, to make a power of two of them."""
    count, dim = points.shape
    depth = (count - 1).bit_length()
    points = points[np.arange(2**depth) % count]
    levels = []
    for level in range(depth + 1):
        parts = points.reshape(2**level, -1, dim)
        anchors = parts[:, parts.shape[1] // 2]
        offsets = parts - anchors[:, None]
        centred = offsets - offsets.mean(axis=1, keepdims=True)
        directions = np.linalg.eigh(centred.mT @ centred).eigenvectors
        along = offsets @ directions
        low, high = along.min(axis=1), along.max(axis=1)
        levels.append(_TurnedBoxes(anchors, directions, (low + high) / 2, (high - low) / 2))
        # The last direction is the longest. Sorting along it puts the two halves of each part one after the other.
        points = np.take_along_axis(parts, along[:, :, -1].argsort(axis=1)[:, :, None], axis=1)
    return levels
