"""How exact a network of degree 1 must be, and how exact it is.

The estimate in the nodal basis is quick, and usually 10 to 100 times too high. Where it passes the goal, the error is
measured: the hats in doubt are run with all that they depend on, as the plain pass would, at points around their nodes.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.errors import LimitError, ToleranceError
from fem2relu.geometry.sampling import MeshPoints, random_barycentric
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.basis import NodalBasis
from fem2relu.network.evaluation.live import LiveEvaluator
from fem2relu.network.index import Index, ancestors
from fem2relu.network.layers import PackedLayers, checked_layer
from fem2relu.network.offset import OFFSET_ROUNDING
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import place, rounded_up

#: Unless a tolerance is given, the error should stay below this share of a component's size.
DEFAULT_TOL = 1e-8
#: Unless a tolerance is given, an error above this share is refused.
LARGEST_TOL = 1e-6
# The same for a network that is built for float32. As in float64, that is about two fifths of the digits.
_LARGEST_TOL_IN_FLOAT32 = 1e-3
#: All give way to this many times what rounding a point changes in the field itself.
INHERENT = 100
# That change is taken from this many of the thinnest cells, which makes it a lower bound, and quick.
_THINNEST_CELLS = 4096

#: From this rounding on, a hat is always measured. In cells 1e8 times longer than high, the rounding of one weight
#: times the size of its neuron can wake a neuron that should be off, and no estimate to first order shows that.
FRAGILE = 2e-7
# A hat is in doubt if its estimate is above this share of the goal. The others together cannot reach the goal.
_IN_DOUBT = 1 / 16
# These keep a measurement to about a tenth of a second: the hats that are run, the multiplications, and the points.
_MOST_HATS = 5000
_MULTIPLICATIONS = 2e8
_FEWEST_POINTS = 2048
_MOST_POINTS = 32_768
# Half of the points go to this many nodes with the highest estimates.
_WORST_NODES = 64
# The largest error is taken as this many times the largest that was measured. A bound leaves more room.
_UNSEEN = 2
_BOUND_OVER_LIKELY = 8
# Where the estimate is over this many times the measurement, the worst place is hard to hit. The error is then taken
# as that share of the estimate, but as no more than the second factor times the measurement.
_USUAL_OVERESTIMATE = 500
_RAREST = 100
# The estimate is seldom less than this many times the error.
_MOST_LOWERED = 8


def largest_tol_in(dtype: str) -> float:
    """The share of a component's size above which an error is refused, unless a tolerance is given."""
    return LARGEST_TOL if dtype == "float64" else _LARGEST_TOL_IN_FLOAT32


class Tolerances(NamedTuple):
    """Relative to the size of each component. None stands for the default."""

    #: What the error should stay below.
    aim: float | None
    #: What it must stay below: the user's `tol`.
    given: float | None


class Allowance(NamedTuple):
    """For each component, the absolute errors that a network should meet and must meet."""

    #: The largest nodal value.
    sizes: Floats
    goals: Floats
    limits: Floats
    #: Whether the user gave the limits. Then the bound must meet them, and not only the likely error.
    strict: bool
    #: The share of the size that sets the limits otherwise.
    largest_tol: float

    @classmethod
    def of(
        cls, mesh: SortedMesh, values: Floats, offsets: Floats, tolerances: Tolerances, dtype: str = "float64"
    ) -> "Allowance":
        """For nodal values (nodes, k) in the user's numbering. The default goal leaves `offsets` out of the size."""
        sizes = _largest(values)
        variations = _largest(values - offsets) if offsets.any() else sizes
        inherent = INHERENT * _inherent_rounding(mesh, values) * (np.finfo(dtype).eps / EPS)
        aim, given = tolerances
        goals = np.maximum(DEFAULT_TOL * variations + 2 * OFFSET_ROUNDING * abs(offsets), inherent)
        largest_tol = largest_tol_in(dtype)
        limits = np.maximum(largest_tol * sizes, inherent)
        return cls(
            sizes, aim * sizes if aim else goals, given * sizes if given else limits, given is not None, largest_tol
        )


class RoundingCheck(NamedTuple):
    """What is known of the rounding in one network."""

    allowance: Allowance
    #: (k,) each: the likely largest error, the least bound that is safe, and the bound that the network records.
    likely: Floats
    safe: Floats
    bounds: Floats
    #: For each node of the mesh and its margin, the estimate for its hat over the goal. Empty if all meet the goal.
    scores: Floats
    #: (d,): where the error is largest beside the goal, if it was measured.
    worst_point: Floats | None = None

    @property
    def excess(self) -> float:
        """The largest likely error over its goal."""
        return float(_ratios(self.likely, self.allowance.goals).max())

    @property
    def reachable(self) -> float:
        """The least tolerance that the network would pass."""
        return float(_ratios(self.safe, self.allowance.sizes).max())

    @property
    def passes(self) -> bool:
        """Whether each component is within its limit."""
        return bool(((self.safe if self.allowance.strict else self.likely) <= self.allowance.limits).all())

    def refuse_past_limit(self, remedy: str) -> None:
        """Raise a `ToleranceError` with the place and the tolerance in reach, unless the network passes."""
        if self.passes:
            return
        where = "" if self.worst_point is None else f" near {place(self.worst_point)}"
        asked = "the given tol" if self.allowance.strict else f"{self.allowance.largest_tol:g} of the field's size"
        raise ToleranceError(
            f"Rounding{where} passes {asked}. The best reachable is tol={rounded_up(self.reachable):.1e}. {remedy}"
        )


def estimated_rounding(basis: NodalBasis, values: Floats, offsets: Floats) -> Floats:
    """(nodes, k): the estimated error that each hat adds, for values (nodes of the mesh, k) less `offsets`."""
    return basis.rounding[:, None] * abs(basis.extended(values - offsets)) + OFFSET_ROUNDING * abs(offsets)


def check_rounding(
    hidden: PackedLayers, basis: NodalBasis, mesh: SortedMesh, values: Floats, offsets: Floats, allowance: Allowance
) -> RoundingCheck:
    """The rounding of the network that has these values, (nodes of the mesh, k), with `offsets` taken out of them."""
    by_node = estimated_rounding(basis, values, offsets)
    estimates = _largest(by_node)
    extended = basis.extended(values - offsets)
    fragile = np.flatnonzero(basis.rounding > FRAGILE)
    fragile = fragile[(abs(extended[fragile]) > allowance.goals).any(axis=1)]
    if (estimates <= np.minimum(allowance.goals, allowance.limits)).all() and not len(fragile):
        return RoundingCheck(allowance, estimates, estimates, estimates, np.empty(0))

    scores = _ratios(by_node, allowance.goals).max(axis=1)
    if np.isnan(scores).any():
        raise LimitError("The values are so large that their differences leave the range of float64. Scale them down.")
    scores[fragile] = np.maximum(scores[fragile], _IN_DOUBT)
    doubtful = np.flatnonzero(scores >= min(_IN_DOUBT, _IN_DOUBT * scores.max()))
    doubtful = doubtful[np.argsort(-scores[doubtful], kind="stable")][:_MOST_HATS]
    x, errors = _measure(hidden, basis, mesh, extended, doubtful, basis.nearby_mesh_nodes()[doubtful])
    measured = errors.max(axis=0) + OFFSET_ROUNDING * abs(offsets)
    distrust = np.minimum(estimates / _USUAL_OVERESTIMATE, _RAREST * measured)
    likely = np.minimum(np.maximum(_UNSEEN * measured, distrust), np.maximum(estimates, measured))
    safe = np.minimum(_BOUND_OVER_LIKELY * likely, np.where(measured > estimates, _UNSEEN * measured, estimates))
    # A measurement may miss the worst point. So it lowers the bound only a little, or else to the limit.
    lowered = np.minimum(np.maximum(estimates / _MOST_LOWERED, allowance.goals), allowance.limits)
    bounds = np.maximum(safe, np.minimum(estimates, lowered))
    worst = x[_ratios(errors, allowance.goals).max(axis=1).argmax()]
    return RoundingCheck(allowance, likely, safe, bounds, scores, worst)


def _inherent_rounding(mesh: SortedMesh, values: Floats) -> Floats:
    """(k,): the most that the field changes in the thinnest cells when each coordinate of a point is rounded."""
    count = min(_THINNEST_CELLS, len(mesh.cells))
    cells = np.argpartition(mesh.steepness, -count)[-count:]
    corners = values[mesh.node_order[mesh.cells[cells]]]
    gradients = np.einsum("cij,cik->cjk", mesh.gradients[cells, 1:], corners[:, 1:] - corners[:, :1])
    coordinate_size = abs(mesh.points[mesh.cells[cells]]).max(axis=1)
    return EPS / 2 * np.einsum("cjk,cj->ck", abs(gradients), coordinate_size).max(axis=0)


def _measure(
    hidden: PackedLayers, basis: NodalBasis, mesh: SortedMesh, values: Floats, hats: Ints, nodes: Ints
) -> tuple[Floats, Floats]:
    """Points (n, d) in the cells at `nodes`, and the error (n, k) that `hats` and those cells' own hats cause there."""
    nodes = mesh.node_rank[nodes]
    hats = np.union1d(hats, mesh.node_order[mesh.cells[mesh.stars.take(np.unique(nodes)).items]])
    chosen = basis.matrix[hats]
    weight = sparse.csr_array(values[hats].T) @ chosen
    last = PackedLayers.of(hidden.widths[-1], [checked_layer(weight, 0.0, "identity", "the hats in doubt")])
    needed = np.unique(ancestors(hidden, np.unique(chosen.indices)).items)
    only_those = Index(Ragged.rows(needed[None]), (), np.zeros(1, np.int32))

    weights = int((hidden.rows.indptr[needed + 1] - hidden.rows.indptr[needed]).sum()) + weight.nnz
    points = points_around(mesh, nodes, int(np.clip(_MULTIPLICATIONS / weights, _FEWEST_POINTS, _MOST_POINTS)))
    exact = np.einsum("ni,nik->nk", points.barycentric, values[mesh.node_order[mesh.cells[points.cells]]])
    errors = abs(LiveEvaluator(hidden, last, only_those).values(points.x) - exact)
    return points.x, np.nan_to_num(errors, nan=np.inf)


def points_around(mesh: SortedMesh, nodes: Ints, count: int) -> MeshPoints:
    """Random points in the cells at `nodes`, half of them at the first nodes.

    Rounding shows most on faces and very near them, where many neurons are at their kinks. A point on a wall is not
    moved inward, since users' points are not.
    """
    rng = np.random.default_rng(0)
    nodes = np.concatenate([rng.choice(nodes[:_WORST_NODES], count // 2), rng.choice(nodes, count // 2)])
    cells = mesh.stars.items[rng.integers(mesh.stars.starts[nodes], mesh.stars.starts[nodes + 1])]
    barycentric = random_barycentric(len(cells), mesh.dim, rng)
    # Each coordinate stays, falls to 0, or shrinks by any number of digits. The node's own never reaches 0.
    barycentric *= np.choose(
        rng.integers(3, size=barycentric.shape), [1, 0, 10 ** rng.uniform(-18, 0, barycentric.shape)]
    )
    barycentric += (mesh.cells[cells] == nodes[:, None]) * 10 ** rng.uniform(-6, 0, (len(cells), 1))
    barycentric /= barycentric.sum(axis=1, keepdims=True)

    # Measured from the nearest corner, a point keeps any coordinate that the corners of its face share.
    nearest = np.eye(mesh.dim + 1)[barycentric.argmax(axis=1)]
    corners = mesh.points[mesh.cells[cells]]
    origins = np.einsum("nk,nkd->nd", nearest, corners)
    x = origins + np.einsum("nk,nkd->nd", barycentric, corners - origins[:, None])
    return MeshPoints(x, cells, nearest + np.einsum("nkd,nd->nk", mesh.gradients[cells], x - origins))


def _largest(table: Floats) -> Floats:
    """(k,): the largest size in each column. numpy's own maximum over the rows is slow if they are short."""
    return np.array([max(column.max(), -column.min()) for column in table.T])


def _ratios(errors: Floats, sizes: Floats) -> Floats:
    """errors / sizes, with 0 where both are zero."""
    return errors / np.maximum(sizes, np.finfo(float).tiny)
