"""Do a facet and a cell meet anywhere but in the face that they share?"""

import numpy as np

from fem2relu.geometry.barycentric import coordinate, corner_of, slope
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.intrinsics import no_unroll
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

MAX_VERTICES = 4096


def touching(points: Floats, facets: Ints, cells: Ints, maps: Floats, pairs: tuple[Ints, Ints]) -> Ints:
    """The places in `pairs`, as (facet numbers, cell numbers), where the two meet beyond their shared nodes' face."""
    dim = points.shape[1]
    found = np.empty(len(pairs[0]), bool)
    work = np.empty((MAX_VERTICES, dim + 2)), np.empty(MAX_VERTICES, np.int64)
    _touching(points, facets, cells, maps, *pairs, found, *work, (0,) * dim)
    return np.flatnonzero(found)


def pairs_of(run: slice, found: Ragged) -> tuple[Ints, Ints]:
    """A batch from a box tree as (query numbers, box numbers)."""
    return found.owners + np.int32(run.start), found.items


@kernel
def _touching(
    points: Floats,
    facets: Ints,
    cells: Ints,
    maps: Floats,
    which_facet: Ints,
    which_cell: Ints,
    found: Ints,
    vertices: Floats,
    tight: Ints,
    static_dim: StaticDim,
) -> None:
    """Clip the facet by each side of the cell, and see whether more is left than their shared face.

    A vertex is its coordinates in the cell, then its weight on the facet's own nodes. That weight is exactly 0 on
    the shared face, and it scales the allowance for rounding. `tight` marks the sides that a vertex lies on.
    """
    dim = len(static_dim)
    for n in range(len(found)):
        facet, cell = which_facet[n], which_cell[n]
        reach, shared = 0.0, 0
        for v in range(dim):
            node = facets[facet, v]
            corner = corner_of(cells, cell, node, static_dim)
            for k in range(dim + 1):
                vertices[v, k] = (
                    coordinate(maps, cell, k, points, node, static_dim) if corner < 0 else 1.0 * (k == corner)
                )
            vertices[v, dim + 1], tight[v] = 1.0 * (corner < 0), (1 << dim) - 1 - (1 << v)
            shared |= 0 if corner < 0 else 1 << corner
            for j in range(dim):
                reach = max(reach, abs(points[node, j]), abs(maps[cell, dim + 1, j]))
        count = 0 if _bits(shared) == dim else dim
        # The sides through the shared face nearly always settle it, so they come first.
        for turn in range(2 * dim + 2):
            k = turn % (dim + 1)
            if count and (shared >> k) & 1 == turn // (dim + 1):
                count = _clip(vertices, tight, count, k, 4 * EPS * reach * slope(maps, cell, k, static_dim), static_dim)
        found[n] = count > 0


@inlined
def _clip(vertices: Floats, tight: Ints, count: int, k: int, blur: float, static_dim: StaticDim) -> int:
    """Keep the part where λ_k ≥ 0. Return the number of vertices, or 0 if only the shared face is left."""
    dim, total = len(static_dim), count
    inside, outside = False, False
    for a in range(count):
        no_unroll()
        on = abs(vertices[a, k]) <= blur * vertices[a, dim + 1]
        vertices[a, k], tight[a] = 0.0 if on else vertices[a, k], tight[a] | on << (dim + k)
        inside |= (vertices[a, k] > 0) | ((vertices[a, k] == 0) & (vertices[a, dim + 1] > 0))
        outside |= vertices[a, k] < 0
    if not (inside and outside):
        return count if inside else 0
    for a in range(count):
        for b in range(count if vertices[a, k] > 0 else 0):
            if vertices[b, k] < 0 and _bits(tight[a] & tight[b]) >= dim - 2 and total < len(vertices):
                gap = vertices[a, k] - vertices[b, k]
                for j in range(dim + 2):
                    vertices[total, j] = (vertices[a, k] * vertices[b, j] - vertices[b, k] * vertices[a, j]) / gap
                vertices[total, k], tight[total] = 0.0, (tight[a] & tight[b]) | 1 << (dim + k)
                total += 1
    kept, beyond = 0, False
    for a in range(total):
        if vertices[a, k] >= 0:
            beyond |= vertices[a, dim + 1] > 0
            for j in range(dim + 2):
                vertices[kept, j] = vertices[a, j]
            tight[kept] = tight[a]
            kept += 1
    return kept if beyond else 0


@inlined
def _bits(mask: int) -> int:
    count = 0
    while mask:
        mask &= mask - 1
        count += 1
    return count
