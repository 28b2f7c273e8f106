"""The margin at nodes that no single step can leave: saddle corners, and places where cells touch in a node or an edge.

Such a node is covered piece by piece. In each round it gets one new point nearby, and a cone from that point to each
of its facets that the point can see. The opening around the node shrinks, until one point sees all that is left.
"""

from collections.abc import Iterator

import numpy as np

from fem2relu.compiler.margin.front import Advance, Front
from fem2relu.compiler.margin.widths import Widths
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.jit import inlined, kernel
from fem2relu.support.ragged import Ragged

# Random voxels, the worst case known, are covered in about half as many rounds.
_MOST_ROUNDS = 96
# Each round tries this many directions at a node. More find a closing one sooner, and so save weights.
_DIRECTIONS = 32
# A cone needs this cosine between its direction and its facet's normal, or it would be a sliver.
_LEAST_COSINE = 0.02
# From this cosine on, a cone counts as well shaped.
_GOOD_COSINE = 0.25
# The choice of a direction takes time with the square of the facets at a node.
_MOST_FACETS = 256
# Arcs that share an end with a triangle enter it by rounding alone, which is far less than this.
_INSIDE = 1e-9


def lay_cones(mesh: SortedMesh, front: Front, widths: Widths) -> Iterator[tuple[Advance, Ints]]:
    """Round by round: the cones, and the node of the mesh that each new point belongs to."""
    rng = np.random.default_rng(0)
    nodes = mesh.boundary_nodes
    lengths = widths.wanted.copy()
    pending = np.arange(len(nodes))
    for _ in range(_MOST_ROUNDS):
        stars = front.stars(nodes[pending])
        still_open = (stars.sizes > 0) & (stars.sizes <= _MOST_FACETS) & (lengths[pending] >= widths.least[pending])
        if not still_open.any():
            return
        pending = pending[still_open]
        stars = stars.take(np.flatnonzero(still_open))
        turn = np.flatnonzero(_independent(stars, len(front.facets), rng))
        chosen = pending[turn]
        advance, succeeded, blocked = _cones(mesh, front, nodes[chosen], stars.take(turn), lengths[chosen], rng)
        lengths[chosen[blocked]] /= 4
        if succeeded.any():
            yield advance, nodes[chosen[succeeded]]
            front = advance.front


def _independent(stars: Ragged, facets: int, rng: np.random.Generator) -> Bools:
    """(nodes,): a random choice of nodes that share no facet, to which no other can be added."""
    ranks = rng.permutation(stars.length)
    chosen = np.zeros(stars.length, bool)
    _choose_in_order(stars, ranks, np.zeros(facets, bool), chosen)
    return chosen


@kernel
def _choose_in_order(stars: Ragged, order: Ints, taken: Bools, chosen: Bools) -> None:
    """Go through the nodes in `order`, and mark each as `chosen` if none of its facets is `taken` yet."""
    for node in order:
        free = True
        for n in range(stars.starts[node], stars.starts[node + 1]):
            free &= not taken[stars.items[n]]
        if free:
            chosen[node] = True
            for n in range(stars.starts[node], stars.starts[node + 1]):
                taken[stars.items[n]] = True


def _cones(
    mesh: SortedMesh, front: Front, nodes: Ints, stars: Ragged, lengths: Floats, rng: np.random.Generator
) -> tuple[Advance, Bools, Bools]:
    """The valid cones of one round. For each node also whether it has some, and whether its point was too far out."""
    directions, visible = _best_directions(front, nodes, stars, rng)
    apexes = front.points[nodes] + directions * lengths[:, None]
    seen = stars.where(visible)
    blocked = (seen.sizes == 0) | (mesh.locate(apexes) >= 0)
    succeeded = ~blocked
    while True:
        over = seen.take(np.flatnonzero(succeeded))
        cells = np.column_stack([front.facets[over.items], over.owners + np.int32(len(front.points))])
        advance = Advance(front, np.vstack([front.points, apexes[succeeded]]), cells, over.items)
        owners = np.flatnonzero(succeeded)[over.owners]
        flat = advance.flat()
        clashing, facets = advance.clashes(np.flatnonzero(~flat))
        # Where two new cones meet, the later one waits for another round.
        rivals = advance.front.facets[facets].max(axis=1) - len(front.points)
        is_rival = (rivals >= 0) & (rivals != over.owners[clashing])
        blocked[owners[flat]] = True
        blocked[owners[clashing[~is_rival]]] = True
        waiting = np.flatnonzero(succeeded)[np.maximum(rivals, over.owners[clashing])[is_rival]]
        if not (len(clashing) or flat.any()):
            return advance, succeeded, blocked
        succeeded &= ~blocked
        succeeded[waiting] = False


def _best_directions(front: Front, nodes: Ints, stars: Ragged, rng: np.random.Generator) -> tuple[Floats, Bools]:
    """(nodes, d): the best of some random directions for each node. Also whether it sees each facet of `stars`."""
    dim = front.points.shape[1]
    facets = front.facets[stars.items]
    tips = nodes[stars.owners]
    spokes = front.points[facets[facets != tips[:, None]].reshape(-1, dim - 1)] - front.points[tips, None]
    spokes /= np.linalg.norm(spokes, axis=2, keepdims=True)
    middles = spokes.sum(axis=1)
    middles /= np.linalg.norm(middles, axis=1, keepdims=True)
    normals = front.normals[stars.items]

    # Between two facets, lifted off both by a little or a lot. That finds openings of any angle.
    picks = stars.starts[:-1, None, None] + rng.integers(stars.sizes[:, None, None], size=(len(nodes), _DIRECTIONS, 2))
    lifts = 10 ** rng.uniform(-1.5, 1, (len(nodes), _DIRECTIONS, 1))
    trials = middles[picks].sum(axis=2) + lifts * normals[picks].sum(axis=2)
    trials /= np.linalg.norm(trials, axis=2, keepdims=True).clip(min=np.finfo(float).tiny)

    # A plane mesh is taken as the section of a prism, so that one kernel serves both dimensions.
    arcs = np.zeros((len(facets), 2, 3))
    arcs[:, 1, 2] = 1.0
    arcs[:, : dim - 1, :dim] = spokes
    padding = ((0, 0), (0, 0), (0, 3 - dim))
    best = np.empty(len(nodes), np.int64)
    visible = np.empty(len(facets), bool)
    _rate_directions(stars.starts, arcs, np.pad(normals, padding[1:]), np.pad(trials, padding), best, visible)
    return trials[np.arange(len(nodes)), best], visible


@kernel
def _rate_directions(starts: Ints, arcs: Floats, normals: Floats, trials: Floats, best: Ints, visible: Bools) -> None:
    """For each node, write the number of its `best` trial direction, and which of its facets are `visible` from there.

    Seen from its node, a facet is an arc on the unit sphere: arcs[f] has its two ends. A direction gains
    for each well-shaped cone, and loses for each facet that it sees at a grazing angle.
    """
    for node in range(len(best)):
        start, stop = starts[node], starts[node + 1]
        highest = -np.inf
        for trial in range(trials.shape[1]):
            direction = trials[node, trial]
            score = 0.0
            cones = 0
            least = 1.0
            for facet in range(start, stop):
                cosine = _dot(normals[facet], direction)
                if cosine > 0 and _is_clear(arcs, start, stop, facet, direction):
                    score += min(1.0, 1 + np.log2(cosine / _GOOD_COSINE))
                    cones += cosine > _LEAST_COSINE
                    least = min(least, cosine)
            score += least + (stop - start) * (cones == stop - start)
            if trial == 0 or (cones and score > highest):
                highest = score if cones else -np.inf
                best[node] = trial
        direction = trials[node, best[node]]
        for facet in range(start, stop):
            facing = _dot(normals[facet], direction) > _LEAST_COSINE
            visible[facet] = facing and _is_clear(arcs, start, stop, facet, direction)


@inlined
def _is_clear(arcs: Floats, start: int, stop: int, facet: int, direction: Floats) -> bool:
    """Whether no other arc from `start` to `stop` enters the spherical triangle between an arc and a direction."""
    a = arcs[facet, 0]
    b = arcs[facet, 1]
    volume = _volume(a, b, direction)
    for other in range(start, stop):
        if other == facet:
            continue
        # The stretch of the other arc's chord on which all three coordinates in the triangle are positive.
        low = 0.0
        high = 1.0
        for side in range(3):
            u = b if side == 0 else direction if side == 1 else a
            v = direction if side == 0 else a if side == 1 else b
            first = _volume(u, v, arcs[other, 0]) / volume - _INSIDE
            last = _volume(u, v, arcs[other, 1]) / volume - _INSIDE
            if first <= 0 and last <= 0:
                high = -1.0
                break
            if first < 0:
                low = max(low, first / (first - last))
            elif last < 0:
                high = min(high, first / (first - last))
        if low < high:
            return False
    return True


@inlined
def _dot(a: Floats, b: Floats) -> float:
    """The scalar product in 3D."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _volume(a: Floats, b: Floats, c: Floats) -> float:
    """The triple product of three vectors in 3D."""
    return a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0])
