"""Many small convex polytopes in 1D to 3D: their corners, the points in them, and a colouring by their overlaps."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from fem2relu.geometry.box_tree import BoxTree
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.intrinsics import no_unroll, pointer, prefetch_row
from fem2relu.support.jit import StaticDim, inlined, kernel
from fem2relu.support.ragged import Ragged

# For polytopes of about unit size with unit normals: a point this far beyond a plane is on it,
_ON_A_PLANE = 1e-9
# corners this near are one,
_SAME_CORNER = 1e-6
# and planes whose normals span less volume than this meet in no corner.
_PARALLEL = 1e-9
# How many candidates ahead a polytope is loaded, to have it in the cache in time.
_PREFETCH_DISTANCE = 16


@dataclass(frozen=True, eq=False)
class Polytopes:
    """Polytope i is where no plane hulls[i, j] is positive. Its *distance* at a point is the sum of those that are.

    Polytopes that are near in this order should be near in space.
    """

    #: (n, d): the point from which each measures x.
    anchors: Floats
    #: (n, planes, d + 1): slopes, then the value at the anchor. A row of zeros stands for no plane.
    hulls: Floats
    #: (n, 2d): a box around all points at which the distance is small enough to be asked for.
    boxes: Floats

    def __len__(self) -> int:
        return len(self.anchors)

    @cached_property
    def tree(self) -> BoxTree:
        return BoxTree.over(self.boxes)

    def near(self, x: Floats, distance: float) -> Ragged:
        """For each of the points x, (n, d), the polytopes that are at most this distance from it, rising."""
        lists = []
        anchors, hulls = np.ascontiguousarray(self.anchors), np.ascontiguousarray(self.hulls)
        for run, found in self.tree.batches(x):
            _keep_near(anchors, hulls, x[run], distance, found, (0,) * x.shape[1])
            lists.append(Ragged(found.starts, found.items[: found.starts[-1]]))
        return lists[0] if len(lists) == 1 else Ragged.stacked([Ragged.empty(0), *lists])

    def colours(self, corners: Floats, level: float, order: Ints) -> Ints:
        """(n,): greedy colours, such that the sets where no plane is above `level` are disjoint within a colour.

        `corners`, (n, c, d), are those of the sets, measured from the anchors. Polytopes choose in this `order`.
        """
        colours = np.full(len(self), -1, np.int32)
        taken_by = np.full(len(self) + 1, -1, np.int32)
        static_dim = (0,) * self.anchors.shape[1]
        for run, found in self.tree.batches(self.boxes[order]):
            _colour(self.anchors, self.hulls, corners, level, order[run], found, taken_by, colours, static_dim)
        return colours


def corners_of(planes: Floats) -> tuple[Floats, Bools]:
    """The corners, (n, 2^d, d), of the polytopes where no plane of (n, 2d, d + 1) is positive, and which are bounded.

    The polytopes should have about unit size. Where one has fewer corners, its last is repeated.
    """
    count, num_planes, _ = planes.shape
    dim = planes.shape[2] - 1
    lengths = np.linalg.norm(planes[:, :, :dim], axis=2, keepdims=True)
    # In 3D, with planes z = 0 for the axes that are lacking, which every corner then lies on.
    padded = np.zeros((count, num_planes + 3 - dim, 4))
    padded[:, :num_planes, [*range(dim), 3]] = planes / np.where(lengths > 0, lengths, np.inf)
    padded[:, num_planes:] = np.eye(4)[dim:3]
    lacking = tuple(range(num_planes, num_planes + 3 - dim))
    triples = np.array([(*chosen, *lacking) for chosen in combinations(range(num_planes), dim)])
    pairs = np.array([(*chosen, *lacking) for chosen in combinations(range(num_planes), dim - 1)])
    corners = np.zeros((count, 2**dim, 3))
    is_bounded = np.empty(count, bool)
    _find_corners(padded, triples, pairs, corners, is_bounded)
    return corners[:, :, :dim], is_bounded


@kernel
def _keep_near(
    anchors: Floats, hulls: Floats, x: Floats, distance: float, found: Ragged, static_dim: StaticDim
) -> None:
    """Shorten list i of `found`, in place, to the polytopes that are within `distance` of x[i]."""
    dim = len(static_dim)
    hull_size = hulls.shape[1] * (dim + 1)
    starts, items = pointer(found.starts), pointer(found.items)
    kept = 0
    start = 0
    for i in range(len(x)):
        stop = starts[i + 1]
        for n in range(start, stop):
            upcoming = items[min(n + _PREFETCH_DISTANCE, len(found.items) - 1)]
            prefetch_row(hulls, upcoming, hull_size)
            prefetch_row(anchors, upcoming, dim)
            polytope = items[n]
            total = 0.0
            for plane in range(hulls.shape[1]):
                no_unroll()
                slopes = polytope * hull_size + plane * (dim + 1)
                value = pointer(hulls)[slopes + dim]
                for j in range(dim):
                    value += pointer(hulls)[slopes + j] * (x[i, j] - pointer(anchors)[polytope * dim + j])
                total += max(value, 0.0)
            items[kept] = polytope
            kept += total <= distance
        start = stop
        starts[i + 1] = kept


@kernel
def _colour(
    anchors: Floats,
    hulls: Floats,
    corners: Floats,
    level: float,
    polytopes: Ints,
    near: Ragged,
    taken_by: Ints,
    colours: Ints,
    static_dim: StaticDim,
) -> None:
    """Give each of `polytopes` the first colour that none has which it overlaps. `near` lists the candidates.

    taken_by[c] is the last polytope that was kept from colour c.
    """
    for i in range(len(polytopes)):
        own = polytopes[i]
        for n in range(near.starts[i], near.starts[i + 1]):
            other = near.items[n]
            if colours[other] < 0 or taken_by[colours[other]] == own:
                continue
            is_apart = _separates(anchors, hulls, corners, level, own, other, static_dim)
            if not (is_apart or _separates(anchors, hulls, corners, level, other, own, static_dim)):
                taken_by[colours[other]] = own
        colour = 0
        while taken_by[colour] == own:
            colour += 1
        colours[own] = colour


@inlined
def _separates(
    anchors: Floats, hulls: Floats, corners: Floats, level: float, own: int, other: int, static_dim: StaticDim
) -> bool:
    """Whether one plane of `own` is above `level` at all corners of `other`."""
    dim = len(static_dim)
    for plane in range(hulls.shape[1]):
        no_unroll()
        at_anchor = hulls[own, plane, dim]
        for j in range(dim):
            at_anchor += hulls[own, plane, j] * (anchors[other, j] - anchors[own, j])
        least = np.inf
        for corner in range(corners.shape[1]):
            no_unroll()
            value = at_anchor
            for j in range(dim):
                value += hulls[own, plane, j] * corners[other, corner, j]
            least = min(least, value)
        if least > level:
            return True
    return False


@kernel
def _find_corners(planes: Floats, triples: Ints, pairs: Ints, corners: Floats, is_bounded: Bools) -> None:
    """Fill in the results of `corners_of`, in 3D. A corner lies on one of `triples`, and a ray on one of `pairs`."""
    for i in range(len(planes)):
        own = planes[i]
        count = 0
        for triple in triples:
            a, b, c = own[triple[0]], own[triple[1]], own[triple[2]]
            bc, ca, ab = _cross(b, c), _cross(c, a), _cross(a, b)
            volume = a[0] * bc[0] + a[1] * bc[1] + a[2] * bc[2]
            if abs(volume) < _PARALLEL:
                continue
            x = -(a[3] * bc[0] + b[3] * ca[0] + c[3] * ab[0]) / volume
            y = -(a[3] * bc[1] + b[3] * ca[1] + c[3] * ab[1]) / volume
            z = -(a[3] * bc[2] + b[3] * ca[2] + c[3] * ab[2]) / volume
            is_new = _highest(own, x, y, z, 1.0) <= _ON_A_PLANE
            for known in corners[i, :count]:
                is_new &= abs(known[0] - x) + abs(known[1] - y) + abs(known[2] - z) > _SAME_CORNER
            if is_new:
                for slot in range(min(count, corners.shape[1]), corners.shape[1]):
                    corners[i, slot, 0], corners[i, slot, 1], corners[i, slot, 2] = x, y, z
                count += 1
        is_bounded[i] = 0 < count <= corners.shape[1]
        for pair in pairs:
            x, y, z = _cross(own[pair[0]], own[pair[1]])
            length = abs(x) + abs(y) + abs(z)
            if length > _PARALLEL:
                blocked = min(_highest(own, x, y, z, 0.0), _highest(own, -x, -y, -z, 0.0))
                is_bounded[i] &= blocked > _SAME_CORNER * length


@inlined
def _cross(a: Floats, b: Floats) -> tuple[float, float, float]:
    """The cross product of the slopes of two planes."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _highest(planes: Floats, x: float, y: float, z: float, weight: float) -> float:
    """The highest of the planes at a point, with `weight` 1, or their highest slope along a direction, with 0."""
    highest = -np.inf
    for plane in planes:
        no_unroll()
        highest = max(highest, plane[0] * x + plane[1] * y + plane[2] * z + plane[3] * weight)
    return highest
