"""The search for a plan with little enough rounding. Each remedy costs weights, or a piece of the margin."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Protocol

import numpy as np

from fem2relu.compiler.constructions import CONSTRUCTIONS
from fem2relu.compiler.hats.assemble import Assessment
from fem2relu.compiler.input_origin import gain_from_local_origins
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.compiler.plan import Plan, mesh_with_margin
from fem2relu.network.network import Network
from fem2relu.network.rounding import Tolerances
from fem2relu.support.arrays import EPS, Floats

# A node is in doubt if the estimate for its hat is above this share of the goal.
_IN_DOUBT = 1 / 16
# It is to blame if the estimate, scaled to the error that was found, is above this share.
_TO_BLAME = 1 / 4
# A remedy that does not reach the goal must bring the error down by this factor to be worth its cost.
_WORTHWHILE_GAIN = 4
# This many origins take about 10 million weights.
_MOST_ORIGINS = 200_000


class Attempt(Protocol):
    """A function on the hats of one plan."""

    @property
    def excess(self) -> float:
        """The rounding error over its goal."""

    @property
    def scores(self) -> Floats:
        """For each node of the mesh and its margin, the estimated error that its hat adds, over the goal."""

    @property
    def reachable(self) -> float:
        """A tolerance that it would pass. If it does not pass as it is, the least such."""

    @property
    def passes(self) -> bool:
        """Whether the rounding error is within the user's tolerance, or else within the default limit."""

    def network(self) -> Network:
        """The finished network, or a `ToleranceError` if it does not pass."""


def most_exact(
    plan_for: Callable[[float | None], Plan], attempt: Callable[[Plan, Tolerances], Attempt], tol: float | None
) -> tuple[Plan, Attempt]:
    """The first attempt that meets `tol` or the default, as one remedy after another joins the plan, or else the best.

    The plans depend on what they aim at. So if none passes, the search is repeated with the default aim and then with
    the finest. Those two do not depend on `tol`, so the tolerance that a refusal offers can be reached.
    """
    plan, best = _best_of(_attempts(plan_for(tol), attempt, Tolerances(tol, tol)), lambda tried: tried.excess <= 1)
    if best.passes:
        return plan, best
    aims = [EPS] if tol is None else [None, EPS]
    again = (tried for aim in aims for tried in _attempts(plan_for(aim), attempt, Tolerances(aim, tol)))
    return _best_of(chain([(plan, best)], again) if tol is None else again, lambda tried: True)


def _best_of(attempts: Iterator[tuple[Plan, Attempt]], suffices: Callable[[Attempt], bool]) -> tuple[Plan, Attempt]:
    """The first attempt that passes and suffices, or else the best."""
    best = None
    for plan, latest in attempts:
        if suffices(latest) and latest.passes:
            return plan, latest
        if best is None or _is_better(latest, best[1]):
            best = plan, latest
    assert best is not None
    return best


def _attempts(
    plan: Plan, attempt: Callable[[Plan, Tolerances], Attempt], tolerances: Tolerances
) -> Iterator[tuple[Plan, Attempt]]:
    """The plan with its attempt, and the same after each remedy that has something to offer."""
    latest = attempt(plan, tolerances)
    yield plan, latest
    for remedy in _REMEDIES:
        if (changed := remedy(plan, latest)) is not None:
            plan = changed
            latest = attempt(plan, tolerances)
            yield plan, latest


def _is_better(new: Attempt, old: Attempt) -> bool:
    if new.passes != old.passes:
        return new.passes
    return new.excess < old.excess / _WORTHWHILE_GAIN if old.passes else new.reachable < old.reachable


def _with_fans(plan: Plan, attempt: Attempt) -> Plan | None:
    """A min tree runs all planes of a patch at every point, so one steep plane costs digits in all of the patch."""
    fan = CONSTRUCTIONS["fan"]
    if plan.request.construction != "auto" or plan.construction == fan or plan.mesh.own.dim > fan.max_dim:
        return None
    return replace(plan, construction=fan, assessment=Assessment(True, "fans have less rounding on this mesh"))


def _with_local_origins(plan: Plan, attempt: Attempt) -> Plan | None:
    """Small cells far from the origin of x lose digits. A hat reads planes that are anchored at its neighbours too."""
    whole = plan.mesh.whole.sorted
    worst = whole.node_rank[attempt.scores > _TO_BLAME * attempt.scores.max()]
    if not (plan.construction.one_neuron_per_hat and gain_from_local_origins(whole, plan.origins(), worst)):
        return None
    patches = whole.stars.take(whole.node_rank[attempt.scores > _IN_DOUBT * min(1.0, attempt.scores.max())])
    nodes = np.union1d(plan.local_origins, plan.mesh.all_feet[whole.node_order[whole.cells[patches.items]]])
    return replace(plan, local_origins=nodes) if len(plan.local_origins) < len(nodes) <= _MOST_ORIGINS else None


def _with_less_margin(plan: Plan, attempt: Attempt) -> Plan | None:
    """Where the margin is squeezed into a crevice, its thin cells cost digits on the mesh itself."""
    scaled = attempt.scores * (max(attempt.excess, 1.0) / attempt.scores.max())
    to_blame = np.intersect1d(plan.mesh.all_feet[scaled > _TO_BLAME], plan.mesh.feet)
    if plan.request.margin is not None or not len(to_blame):
        return None
    bare_nodes = np.union1d(plan.bare_nodes, to_blame)
    return replace(plan, mesh=mesh_with_margin(plan.mesh.own, plan.request, bare_nodes), bare_nodes=bare_nodes)


def _with_no_margin(plan: Plan, attempt: Attempt) -> Plan | None:
    """The last resort."""
    if plan.request.margin is not None or plan.mesh.margin is None:
        return None
    own = plan.mesh.own
    return replace(plan, mesh=replace(ExtendedMesh.bare(own), open_nodes=np.unique(own.boundary_facets)))


# They are tried in turn, each on top of those before. One that has nothing to offer gives None. Some come again, since
# each change of the margin moves the blame to other nodes.
_REMEDIES: tuple[Callable[[Plan, Attempt], Plan | None], ...] = (
    _with_fans,
    _with_local_origins,
    _with_less_margin,
    _with_less_margin,
    _with_less_margin,
    _with_local_origins,
    _with_no_margin,
    _with_local_origins,
)
