"""From a finite-element function to its network: plan, build the hats, and add the layers that read them."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.calculus.pruning import prune
from fem2relu.compiler.constructions import CHOICES
from fem2relu.compiler.input_origin import offset_ratio
from fem2relu.compiler.linear import LinearAttempt
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.compiler.plan import HatRequest, Plan, build_hats, make_plan
from fem2relu.compiler.polynomials import PolynomialAttempt
from fem2relu.compiler.polynomials.degrees import without_empty_degrees
from fem2relu.compiler.remedies import Attempt, most_exact
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.network.rounding import DEFAULT_TOL, Tolerances
from fem2relu.support.arrays import Ints
from fem2relu.support.checks import one_of, positive_number
from fem2relu.support.text import counted, stage

# Polynomials amplify the rounding of the hats by up to about this factor.
_POLYNOMIAL_GAIN = 100


def compile(
    u: FEFunction,
    *,
    construction: str = "auto",
    tol: float | None = None,
    norm: Literal["max", "h1"] = "max",
    activation: Literal["relu", "relu2"] = "relu",
    margin: float | None = None,
) -> Network:
    """A network that equals `u` on its mesh at degree 1, and is within `tol` times the size of `u` in `norm` above.

    With `activation="relu2"` it has ρ² neurons too, and equals `u` at any degree. Without a `tol` it aims at 1e-8, and
    refuses if rounding alone passes 1e-6. Around the mesh the field goes on for a `margin`: a width, 0 for none, or by
    default enough for the true curved wall and for float32 points. Further out the network is zero.
    """
    _check_options(u, construction, norm, activation)
    tol = None if tol is None else positive_number(tol, "tol")
    margin = _checked_margin(margin)
    given_degree = u.degree
    u = without_empty_degrees(u)
    stage("compiling")

    def plan_for(aim: float | None) -> Plan:
        return make_plan(u.mesh, HatRequest(construction, margin, u.degree, _hat_goal(u.mesh, u.degree, aim)))

    def attempt(plan: Plan, tolerances: Tolerances) -> Attempt:
        hats = build_hats(plan)
        if u.degree == 1:
            return LinearAttempt(u, plan.mesh, hats, tolerances)
        return PolynomialAttempt(u, plan.mesh, hats, tolerances, norm, activation)

    plan, best = most_exact(plan_for, attempt, tol)
    net = best.network()
    notes = (*u.mesh.notes, *u.notes, *_margin_notes(plan.mesh), *net.info.notes)
    return net.with_info(degree=given_degree, names=u.names, axes=u.mesh.origin.axes, notes=notes)


def courant(
    mesh: Mesh, nodes: ArrayLike | None = None, *, construction: str = "auto", margin: float | None = 0
) -> Network:
    """A network with the hat of each of `nodes` as an output; of all nodes by default.

    With a `margin`, as for `compile`, each hat goes on beyond the mesh, where it may be negative or above 1.
    """
    if not isinstance(mesh, Mesh):
        raise InputError(f"courant takes a Mesh, not {type(mesh).__name__}. Make one with Mesh(points, cells).")
    chosen = _checked_nodes(nodes, len(mesh.points))
    one_of(construction, "construction", CHOICES)
    plan = make_plan(mesh, HatRequest(construction, _checked_margin(margin), 1, _hat_goal(mesh, 1, None)))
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


def _checked_margin(margin: float | None) -> float | None:
    if margin is None or (np.ndim(margin) == 0 and margin == 0):
        return margin
    return positive_number(margin, "A margin other than 0")


def _margin_notes(mesh: ExtendedMesh) -> list[str]:
    if not len(mesh.open_nodes):
        return []
    first = mesh.own.origin.node(int(mesh.open_nodes.min()), mesh.own.points)
    nodes = counted(len(mesh.open_nodes), "boundary node", first)
    return [f"The margin has a gap at {nodes}, where the space outside the mesh is too narrow for it."]


def _check_options(u: FEFunction, construction: str, norm: str, activation: str) -> None:
    if not isinstance(u, FEFunction):
        raise InputError(
            f"compile takes an FEFunction, not {type(u).__name__}. Make one with FEFunction(mesh, values)."
        )
    one_of(construction, "construction", CHOICES)
    one_of(norm, "norm", ("max", "h1"))
    one_of(activation, "activation", ("relu", "relu2"))


def _checked_nodes(nodes: ArrayLike | None, count: int) -> Ints:
    chosen = np.arange(count) if nodes is None else np.atleast_1d(nodes)
    whole_numbers = chosen.ndim == 1 and chosen.dtype.kind in "iu" and len(chosen)
    if not (whole_numbers and 0 <= chosen.min() <= chosen.max() < count):
        raise InputError(f"nodes must be a list of at least one node number from 0 to {count - 1}.")
    return chosen
