"""`extrema`: values that a network takes, and bounds that it does not pass."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.calculus.conditions import Condition, conditions_of
from fem2relu.calculus.input_set import InputSet
from fem2relu.calculus.output_ranges import input_box
from fem2relu.calculus.range_search import RangeSearch
from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.network import Network, check_network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import flag, output_number, positive_number
from fem2relu.verification.extremes.affine_pieces import NotAffineError
from fem2relu.verification.extremes.cover import covering_simplices
from fem2relu.verification.extremes.leaving import refuse_leaving
from fem2relu.verification.extremes.vertices import candidates
from fem2relu.verification.proof.cells import Aim
from fem2relu.verification.proof.driver import NEGLIGIBLE
from fem2relu.verification.proof.networks import AnyNetwork, as_network, obstacle
from fem2relu.verification.proof.search import SimplexPolynomials, near_best_places, search

# The search aims at this share of the output's size. With no time limit it gets this much work, about a second.
_AIM = NEGLIGIBLE / 100
_WORK = 10**7
# Random points, beside the nodes of the meshes: as many as this many multiplications allow, within these limits.
_MULTIPLICATIONS = 1e9
_SAMPLES = (1 << 8, 1 << 15)


@dataclass(frozen=True, eq=False)
class Extrema:
    """The least and the greatest value found, and a point (d,) of the box at which the network takes each."""

    min: float
    max: float
    argmin: Floats
    argmax: Floats
    #: The network stays between these. They are infinite if it could only be sampled.
    lower_bound: float
    upper_bound: float

    @property
    def exact(self) -> bool:
        """Whether the bounds are within 1e-8 of the values, relative to the larger size of those."""
        gap = max(self.upper_bound - self.max, self.min - self.lower_bound)
        return gap <= NEGLIGIBLE * (max(-self.min, self.max) or 1.0)


def extrema(
    net: AnyNetwork,
    box: ArrayLike | None = None,
    *,
    output: int | str = 0,
    clip: bool = False,
    time_limit: float | None = None,
) -> Extrema:
    """The range of one output over `box`, a pair (low, high) for each axis, or over the whole mesh.

    A box that leaves the mesh is refused, since the network falls to zero there. With `clip`, only its part in the mesh
    counts. Both sides of a jump count, each from just outside the band.

    A compiled field that is affine on each cell is exact at once. Other ReLU networks of up to three inputs are
    searched as by `prove`, for about `time_limit` seconds or a fixed amount of work. The rest are only sampled.
    """
    scalar, region = _checked(as_network(net, "extrema"), box, output, flag(clip, "clip"))
    seconds = None if time_limit is None else positive_number(time_limit, "time_limit")
    with suppress(NotAffineError):
        return _at_vertices(scalar, region)

    best = _BestPoints(scalar, region)
    best.sample()
    lower, upper = -np.inf, np.inf
    if obstacle(scalar) is None:
        with suppress(NotAffineError):
            lower, upper = _bounds(scalar, covering_simplices(scalar, region), best, seconds)
    if not len(best.points):
        raise InputError("The box and the meshes of the network have no point in common. Check their units and axes.")
    argmin, argmax = best.points
    least, greatest = (scalar(point[None]).item() for point in best.points)
    # `net(x)` rounds, and so may pass a bound that is at the level of rounding.
    return Extrema(least, greatest, argmin, argmax, min(lower, least), max(upper, greatest))


def affine_extrema(net: Network, box: ArrayLike, output: int | str) -> Extrema:
    """Like `extrema`, but any network other than a compiled field that is affine on each cell is refused."""
    check_network(net, "to_vnnlib")
    return _at_vertices(*_checked(net, box, output, clip=False))


def _checked(net: Network, box: ArrayLike | None, output: int | str, clip: bool) -> tuple[Network, Box | None]:
    """The network of the one output, and the box."""
    scalar = net.output(output_number(output, net.names, net.num_outputs))
    if box is None:
        if not np.isfinite(input_box(net).sides).all():
            raise InputError("This network has inputs that no mesh or box confines. Give a box.")
        return scalar, None
    region = Box.of(box, net.num_inputs)
    if not clip:
        refuse_leaving(scalar, region)
    return scalar, region


def _at_vertices(net: Network, box: Box | None) -> Extrema:
    points = candidates(net, box)
    values = net(points)
    least, greatest = float(values.min()), float(values.max())
    return Extrema(least, greatest, points[values.argmin()].copy(), points[values.argmax()].copy(), least, greatest)


class _BestPoints:
    """Where a scalar network was least and greatest, among the points of its set and of a box that were tried."""

    def __init__(self, net: Network, box: Box | None) -> None:
        self._net = net
        self._box = box
        in_box = [] if box is None else [Condition("box", np.arange(box.dim), None, box, 0.0)]
        self._inputs = InputSet(net, [*conditions_of(net), *in_box])
        #: (2, d) and (2,), or empty while no point was in the set.
        self.points: Floats = np.empty((0, net.num_inputs))
        self.values: Floats = np.empty(0)

    def sample(self) -> None:
        """Try the nodes of the meshes and random points, and climb from the best."""
        runs_all_weights = self._net.index is None or self._net.info.dense
        count = int(np.clip(_MULTIPLICATIONS / (1 + runs_all_weights * self._net.num_weights), *_SAMPLES))
        for x in self._inputs.random(count):
            self.offer(x)
        low, high = self.values if len(self.values) else (0.0, 0.0)
        limits = Box(np.array([low]), np.array([high if high > low else np.nextafter(low + 1, np.inf)]))
        RangeSearch(self._evaluate, self._inputs, limits, count)
        # Climbing only nears a corner of a product of meshes, such as a surrogate's. This reaches it, a mesh at a time.
        for _ in range(len(self._net.charts)):
            for point in self.points:
                for x in self._inputs.nodes_through(point, count):
                    self.offer(x)

    def offer(self, x: Floats) -> None:
        """Try those of the points (n, d) that lie in the set, once they are moved into the box."""
        x = x if self._box is None else x.clip(*self._box)
        self._evaluate(x[self._inputs.contains(x)])

    def _evaluate(self, x: Floats) -> Floats:
        """(n, 1): the values at points of the set. Those that lie in all meshes are noted."""
        values = self._net(x)
        counts = self._net.contains(x)
        if counts.any():
            all_values = np.append(self.values, values[counts])
            rows = [all_values.argmin(), all_values.argmax()]
            self.points, self.values = np.vstack([self.points, x[counts]])[rows], all_values[rows]
        return values[:, None]


def _bounds(net: Network, corners: Floats, best: _BestPoints, time_limit: float | None) -> tuple[float, float]:
    """A lower and an upper bound on a scalar network over some simplices. The points that come nearest go to `best`."""
    if not len(corners):
        return -np.inf, np.inf
    best.offer(corners[:1].mean(axis=1))
    zero = SimplexPolynomials(corners, 1, np.zeros(corners.shape[:2]))
    aim = Aim(_AIM * (abs(best.values).max(initial=0) or 1.0), _AIM, is_joint=False)
    seen = best.values[::-1] * (1, -1) if len(best.values) else -np.inf
    progress = search(net, zero, aim, time_limit=time_limit, work=_WORK, seen=seen)
    best.offer(near_best_places(progress, corners.mean(axis=1)))
    upper, negated_lower = progress.bounds.max(axis=0)
    return -float(negated_lower), float(upper)
