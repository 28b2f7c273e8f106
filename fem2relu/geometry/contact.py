"""Do a facet and a cell meet anywhere but in the face that their shared nodes span?

The facet is clipped by the half-spaces λ_k ≥ 0 of the cell, one after the other, and what is left is a convex polytope.
The two touch if that has a vertex off the shared face.
"""

from typing import NamedTuple

import numpy as np

from fem2relu.geometry.barycentric import coordinate, corner_of, slope
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# A clipped triangle has at most 7 vertices. The rest is room for higher dimensions, where vertices that lie on more
# sides than they need make redundant ones.
_MAX_VERTICES = 4096
# A node that is meant to lie on a side of the cell may be off by this share of the coordinates' size, since the node,
# the cell's corners and the evaluation of λ_k are all rounded.
_ROUNDING = 4 * EPS


class _ClippedFacet(NamedTuple):
    """Room for the vertices of what is left of a facet."""

    #: (room, d + 2): a vertex's d + 1 barycentric coordinates in the cell, and then its unshared weight: the sum of its
    #: barycentric coordinates in the facet over the nodes that the cell lacks. That is exactly 0 on the shared face.
    vertices: Floats
    #: (room,): the sides that a vertex lies on. Bit v < d is the side of the facet opposite its corner v, and bit d + k
    #: is the side λ_k = 0 of the cell.
    sides: Ints


def touching(points: Floats, facets: Ints, cells: Ints, maps: Floats, pairs: tuple[Ints, Ints]) -> Ints:
    """The places in `pairs`, as (facet numbers, cell numbers), where the two meet beyond their shared face.

    `facets` (f, d) and `cells` (c, d + 1) hold numbers of `points`, and `maps` are the barycentric maps of `cells`.
    """
    dim = points.shape[1]
    touches = np.empty(len(pairs[0]), bool)
    clipped = _ClippedFacet(np.empty((_MAX_VERTICES, dim + 2)), np.empty(_MAX_VERTICES, np.int64))
    _test_pairs(points, facets, cells, maps, pairs, touches, clipped, (0,) * dim)
    return np.flatnonzero(touches)


def pairs_of(run: slice, found: Ragged) -> tuple[Ints, Ints]:
    """One of `BoxTree.batches` as two arrays with an entry for each pair: (query numbers, box numbers)."""
    return found.owners + np.int32(run.start), found.items


@kernel
def _test_pairs(
    points: Floats,
    facets: Ints,
    cells: Ints,
    maps: Floats,
    pairs: tuple[Ints, Ints],
    touches: Bools,
    clipped: _ClippedFacet,
    static_dim: StaticDim,
) -> None:
    """Set touches[n] to whether clipping the facet of pair n by its cell leaves more than their shared face."""
    dim = len(static_dim)
    facet_numbers, cell_numbers = pairs
    vertices, sides = clipped
    all_facet_sides = (1 << dim) - 1
    for n in range(len(touches)):
        cell = cell_numbers[n]
        coordinate_size = 0.0
        shared_corners = 0  # One bit for each corner of the cell.
        for v in range(dim):
            node = facets[facet_numbers[n], v]
            corner = corner_of(cells, cell, node, static_dim)
            if corner < 0:
                for k in range(dim + 1):
                    vertices[v, k] = coordinate(maps, cell, k, points, node, static_dim)
                vertices[v, dim + 1] = 1.0
            else:
                for k in range(dim + 2):
                    vertices[v, k] = 1.0 if k == corner else 0.0
                shared_corners |= 1 << corner
            sides[v] = all_facet_sides - (1 << v)
            for j in range(dim):
                coordinate_size = max(coordinate_size, abs(points[node, j]), abs(maps[cell, dim + 1, j]))

        is_facet_of_cell = _count_bits(shared_corners) == dim
        count = 0 if is_facet_of_cell else dim
        # The sides opposite unshared corners hold the shared face. They nearly always settle it, so they come first.
        for is_shared in range(2):
            for k in range(dim + 1):
                if count > 0 and ((shared_corners >> k) & 1) == is_shared:
                    rounding = _ROUNDING * coordinate_size * slope(maps, cell, k, static_dim)
                    count = _clip(clipped, count, k, rounding, static_dim)
        touches[n] = count > 0


@inlined
def _clip(clipped: _ClippedFacet, count: int, k: int, rounding: float, static_dim: StaticDim) -> int:
    """Clip the first `count` vertices to λ_k ≥ 0. Return their new number, or 0 if at most the shared face is left.

    λ_k counts as 0 up to `rounding` times a vertex's unshared weight, since it is exact on the shared face.
    """
    dim = len(static_dim)
    vertices, sides = clipped
    any_inside = False
    any_outside = False
    # The signs cannot be predicted, so this loop has no branches.
    for v in range(count):
        no_unroll()
        unshared_weight = vertices[v, dim + 1]
        is_on_side = abs(vertices[v, k]) <= rounding * unshared_weight
        value = 0.0 if is_on_side else vertices[v, k]
        vertices[v, k] = value
        sides[v] |= is_on_side << (dim + k)
        any_inside |= (value > 0) | ((value == 0) & (unshared_weight > 0))
        any_outside |= value < 0
    if not any_inside:
        return 0
    if not any_outside:
        return count
    count = _add_crossings(clipped, count, k, static_dim)
    return _drop_outside(clipped, count, k, static_dim)


@inlined
def _add_crossings(clipped: _ClippedFacet, count: int, k: int, static_dim: StaticDim) -> int:
    """Append to `clipped` the points where its edges cross the cell's side λ_k = 0. Return the new number of vertices.

    The first `count` rows of `clipped` are the vertices of a convex polytope: what is left of the facet. No edges are
    stored, so each vertex inside the side (λ_k > 0) is tried with each one outside. They span an edge if they lie on
    enough common sides. A crossing lies on those sides and on the new one. `_drop_outside` then removes the outer ends.
    """
    dim = len(static_dim)
    vertices, sides = clipped
    total = count
    for inner in range(count):
        if not vertices[inner, k] > 0:
            continue
        for outer in range(count):
            # The polytope has d − 1 dimensions, so the ends of an edge have at least d − 2 sides in common.
            common_sides = sides[inner] & sides[outer]
            if vertices[outer, k] < 0 and _count_bits(common_sides) >= dim - 2 and total < len(vertices):
                above, below = vertices[inner, k], vertices[outer, k]
                for j in range(dim + 2):
                    vertices[total, j] = (above * vertices[outer, j] - below * vertices[inner, j]) / (above - below)
                vertices[total, k] = 0.0
                sides[total] = common_sides | (1 << (dim + k))
                total += 1
    return total


@inlined
def _drop_outside(clipped: _ClippedFacet, count: int, k: int, static_dim: StaticDim) -> int:
    """Move the vertices with λ_k ≥ 0 to the front. Return their number, or 0 if all lie on the shared face."""
    dim = len(static_dim)
    vertices, sides = clipped
    kept = 0
    any_unshared = False
    for v in range(count):
        if vertices[v, k] >= 0:
            any_unshared |= vertices[v, dim + 1] > 0
            for j in range(dim + 2):
                vertices[kept, j] = vertices[v, j]
            sides[kept] = sides[v]
            kept += 1
    return kept if any_unshared else 0


@inlined
def _count_bits(mask: int) -> int:
    """The number of bits of `mask` that are 1."""
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count
