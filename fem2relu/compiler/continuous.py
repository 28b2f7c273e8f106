"""Continuous functions on conforming simplices: plan, build the hats, and add the layers that read them."""

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.calculus.pruning import prune
from fem2relu.compiler.constructions import HAT_CONSTRUCTIONS
from fem2relu.compiler.input_origin import offset_ratio
from fem2relu.compiler.linear import LinearAttempt
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.compiler.options import CompileOptions, checked_margin
from fem2relu.compiler.plan import HatRequest, Plan, build_hats, make_plan
from fem2relu.compiler.polynomials import PolynomialAttempt
from fem2relu.compiler.polynomials.cheapest_degrees import without_empty_degrees
from fem2relu.compiler.remedies import Attempt, most_exact
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.network.rounding import DEFAULT_TOL, Tolerances
from fem2relu.support.arrays import Ints
from fem2relu.support.checks import as_floats, one_of

# Polynomials amplify the rounding of the hats by up to about this factor.
_POLYNOMIAL_GAIN = 100


def compile_on_hats(u: FEFunction, options: CompileOptions) -> tuple[Network, ExtendedMesh]:
    """The network of `u`, and the mesh with its margin on which that is built."""
    recipe = options.recipe(u.degree)
    u = without_empty_degrees(u)

    def plan_for(aim: float | None) -> Plan:
        goal = _hat_goal(u.mesh, u.degree, aim)
        return make_plan(u.mesh, HatRequest(options.construction, options.margin, u.degree, goal))

    def attempt(plan: Plan, tolerances: Tolerances) -> Attempt:
        hats = build_hats(plan)
        if u.degree == 1:
            return LinearAttempt(u, plan.mesh, hats, tolerances)
        return PolynomialAttempt(u, plan.mesh, hats, tolerances, options.norm, options.activation)

    plan, best = most_exact(plan_for, attempt, options.tol)
    net = best.network()
    return net.with_info(notes=(*plan.mesh.notes, *net.info.notes), recipe=recipe), plan.mesh


def courant(
    mesh: Mesh, nodes: ArrayLike | None = None, *, construction: str = "auto", margin: float | None = 0
) -> Network:
    """A network with the hat of each of `nodes` as an output; of all nodes by default.

    With a `margin`, as for `compile`, each hat goes on beyond the mesh, where it may be negative or above 1.
    """
    if not isinstance(mesh, Mesh):
        raise InputError(f"courant takes a Mesh, not {type(mesh).__name__}. Make one with Mesh(points, cells).")
    chosen = _checked_nodes(nodes, len(mesh.points))
    one_of(construction, "construction for hats", ("auto", *HAT_CONSTRUCTIONS))
    plan = make_plan(mesh, HatRequest(construction, checked_margin(margin), 1, _hat_goal(mesh, 1, None)))
    zero = FEFunction(mesh, np.zeros(len(mesh.points)))
    net = LinearAttempt(zero, plan.mesh, build_hats(plan), Tolerances(None, None)).network()
    assert net.basis is not None
    rounding = net.basis.rounding[chosen].max() if plan.mesh.margin is None else net.basis.rounding.max()
    budget = ErrorBudget.of(ErrorTerm.of("rounding", rounding, proved=False))
    net = net.with_output(net.basis.mesh_hats()[chosen], error_budget=budget, scalar=False, axes=mesh.origin.axes)
    return net if nodes is None else prune(net)


def _hat_goal(mesh: Mesh, degree: int, aim: float | None) -> float:
    """The rounding error that a hat may have, if the function's should stay below `aim` or the default."""
    if degree > 1:
        return (aim or DEFAULT_TOL) / _POLYNOMIAL_GAIN
    # Far from the origin the points themselves are coarse, and no layer is spent unasked on outdoing them.
    return aim or DEFAULT_TOL * offset_ratio(mesh.sorted)


def _checked_nodes(nodes: ArrayLike | None, count: int) -> Ints:
    chosen = np.arange(count) if nodes is None else np.atleast_1d(as_floats(nodes, "The nodes"))
    whole_numbers = chosen.ndim == 1 and len(chosen) and (chosen == np.rint(chosen)).all()
    if not (whole_numbers and 0 <= chosen.min() <= chosen.max() < count):
        raise InputError(f"nodes must be a list of at least one node number from 0 to {count - 1}.")
    return chosen.astype(np.int64)
