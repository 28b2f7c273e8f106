"""`verify`: which checks a network gets, what each may find, and how many points each gets.

The index is only a claim about the weights, so the checks rest on the plain pass. That costs all weights at each
point, so on a large mesh it gets few points, and `net(x)` covers the cells.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from fem2relu.compiler.driver import compile
from fem2relu.errors import InputError
from fem2relu.fem.conversion import subdivision
from fem2relu.fem.expression import ExpressionLike
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.network.rounding import DEFAULT_TOL, LARGEST_TOL, Allowance, Tolerances
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.checks import flag, positive_number
from fem2relu.support.text import stage
from fem2relu.verification import check_points
from fem2relu.verification.cell_checks import CellChecks
from fem2relu.verification.formula_checks import FormulaChecks
from fem2relu.verification.leaks import check_boundary_hats
from fem2relu.verification.margin import check_margin
from fem2relu.verification.report import DISAGREEMENT_FACTOR, Findings, LargestError, Verification, component_labels
from fem2relu.verification.simplex_checks import SMALL_MESH, check_cells_by_call, check_plain_pass
from fem2relu.verification.snapshot_checks import are_snapshots, verify_surrogate

# The plain pass gets scattered points for this many multiplications, a fraction of a second, within these limits.
_PLAIN_MULTIPLICATIONS = 5e8
_FEWEST_PLAIN_POINTS = 200
_MOST_PLAIN_POINTS = 16_384
# Far from the mesh a wrong weight shows in a wide range of directions, so a few points are enough.
_FAR_POINTS = 8

# Rounding grows with |x|, which at the far points is several times what it is in the mesh.
_FAR_FACTOR = 8
# What the sums after the hats may add to their rounding, relative to the largest coefficient.
_SUM_ROUNDING = 64 * EPS
# Bubbles of different degrees can add up, so a function may pass its rough range by about this factor.
_SIZE_FACTOR = 2


class _Outcome(NamedTuple):
    """What the checks of a compiled network found. `verdicts` has those of further checks."""

    findings: Findings
    verdicts: list[str | None]
    #: (components,): the estimated error of each in H¹, if that is the network's norm.
    h1_errors: Floats | None = None
    hat_points: int = 0


def verify(
    net: Network,
    u: FEFunction | CellFunction | Iterable[FEFunction | CellFunction] | ExpressionLike,
    *,
    thorough: bool = False,
    tol: float | None = None,
) -> Verification:
    """Compare `net` with `u`: the plain pass on a budget of points, and `net(x)` in every cell.

    Each component's error may reach its own bound in `net.error_budget`, in the network's norm, but at degree 1 no more
    than `compile` lets pass. A network that records no bound is held to that of `compile(u)`. In the band beside a
    jump, any value between the two sides passes. A network that was built for float32 is run in that type too. With
    `thorough`, every cell takes the plain pass, at a cost of cells times weights.

    For a surrogate, `u` is the list of its snapshots, or a generator of them.

    `u` may also be a formula, a function of points (n, d), or a list of those. It is tried where all meshes of the
    network meet, or on its box, and the bands beside jumps are left out. `tol` is an absolute error to allow in place
    of the bound.
    """
    thorough = flag(thorough, "thorough")
    tol = None if tol is None else positive_number(tol, "tol")
    if are_snapshots(net, u):
        return verify_surrogate(net, cast(Iterable, u), _affordable_points(net), thorough, tol)
    _check_arguments(net, u)
    has_derived_bound = net.info.derived and net.error_bound is not None and net.info.norm == "max"
    if isinstance(u, FEFunction | CellFunction) and tol is None and not has_derived_bound:
        return _verify_compiled(net, u, thorough)

    if tol is not None:
        allowed = np.array([tol])
    elif net.error_budget is not None and net.info.norm == "max":
        allowed = net.error_budget.by_output
    else:
        raise InputError("This network has no bound on the error of its values. Give the error to allow, as tol=.")
    stage("verifying")
    checks = FormulaChecks(net, cast(ExpressionLike, u), np.broadcast_to(allowed, net.num_outputs))
    return checks.report(_affordable_points(net), None if thorough else _affordable_cells(net), thorough)


def _verify_compiled(net: Network, u: FEFunction | CellFunction, thorough: bool) -> Verification:
    """The checks of a network that should be the compiled form of `u`."""
    claim = net.info if net.error_bound is not None else compile(u).info
    if u.split_from is not None:
        claim = _without_splitting(claim)
    u = _in_form_for(claim, u)
    allowed = _allowed_errors(claim, u)
    names = net.names or u.names or component_labels(net)
    rng = np.random.default_rng(0)
    stage("verifying")

    # A bound in H¹ says nothing of single values, so there they are only held to each other, up to rounding.
    if isinstance(u, CellFunction):
        at_a_point = allowed
        found = _check_cells(net.with_info(band=claim.band), u, allowed, thorough, names, rng)
    else:
        at_a_point = _evaluation_rounding(net, u) if claim.norm == "h1" else allowed
        found = _check_simplices(net, u, claim, at_a_point, thorough, names, rng)
    findings = found.findings
    if claim.dtype != "float64":
        checks = CellChecks(net, u if isinstance(u, CellFunction) else u.by_cells(), allowed, rng)
        findings = findings._replace(in_own_type=checks.in_own_type(_affordable_points(net)))
    far = _check_far_away(net, u, rng) if claim.degree is not None and not claim.derived else LargestError()
    # Where the hats reach zero by cancellation, what is left of them also lets some of an offset through.
    far_limits = _FAR_FACTOR * (at_a_point + _hat_rounding(net) * abs(net.layers[-1].bias))
    verdicts = [far.failure(far_limits, "Away from the mesh the network differs from 0", names), *found.verdicts]

    in_h1 = found.h1_errors is not None
    of_values = findings.verification(net, np.full_like(allowed, np.inf) if in_h1 else allowed, at_a_point, names)
    errors = np.array(of_values.component_errors) if found.h1_errors is None else found.h1_errors
    if in_h1 and not (errors <= allowed).all():
        verdicts.append(f"The error in H¹ is {errors[np.argmin(errors <= allowed)]:.1e}.")
    failures = (*of_values.failures, *filter(None, verdicts))
    total = np.hypot.reduce if in_h1 else np.max
    return replace(
        of_values,
        ok=not failures,
        norm=claim.norm,
        error=float(total(errors)),
        allowed=min(float(total(allowed)), claim.error_bound or 0.0),
        plain_points=of_values.plain_points + far.num_points,
        hat_points=found.hat_points,
        failures=failures,
        component_errors=tuple(errors.tolist()),
        component_allowed=tuple(allowed.tolist()),
    )


def _without_splitting(claim: Info) -> Info:
    """The claim about a function that was split into simplices. The term left out is its distance from the file's."""
    assert claim.error_budget is not None
    terms = tuple(term for term in claim.error_budget.terms if term.name != "splitting")
    return replace(claim, error_budget=replace(claim.error_budget, terms=terms))


def _in_form_for(claim: Info, u: FEFunction | CellFunction) -> FEFunction | CellFunction:
    """The function in the form whose checks suit the claim: by cells for tents, and on simplices for the H¹ norm."""
    if isinstance(u, FEFunction):
        return u.by_cells() if claim.construction == "tent" or claim.band is not None else u
    simplices = subdivision(u) if claim.norm == "h1" else None
    return u if simplices is None else u.on_simplices(simplices)


def _check_simplices(
    net: Network,
    u: FEFunction,
    claim: Info,
    at_a_point: Floats,
    thorough: bool,
    names: Sequence[str],
    rng: np.random.Generator,
) -> _Outcome:
    """The checks of a continuous function on simplices. `at_a_point`, (components,), is how far a value may be off."""
    in_h1 = claim.norm == "h1"
    plain, disagreement = check_plain_pass(net, u, _affordable_points(net), thorough, rng)
    live, h1_errors = check_cells_by_call(net, u, _chosen_cells(net, len(u.mesh.cells), thorough, rng), in_h1, rng)
    hats = check_boundary_hats(net, u.mesh.sorted, rng) if len(u.mesh.points) >= SMALL_MESH else LargestError()
    margin, margin_limits = check_margin(net, u, _affordable_points(net) // 4, rng)
    verdicts = [
        hats.failure(_hat_rounding(net), "A boundary hat is off"),
        margin.failure(np.maximum(margin_limits, DISAGREEMENT_FACTOR * at_a_point), "The margin is off", names),
    ]
    return _Outcome(
        Findings(plain, live, disagreement=disagreement), verdicts, h1_errors if in_h1 else None, hats.num_points
    )


def _check_cells(
    net: Network, u: CellFunction, allowed: Floats, thorough: bool, names: Sequence[str], rng: np.random.Generator
) -> _Outcome:
    """The checks of a field that is given cell by cell."""
    checks = CellChecks(net, u, allowed, rng)
    plain, disagreement = checks.plain_pass(_affordable_points(net), thorough or len(u.mesh.points) < SMALL_MESH)
    if net.index is None:
        return _Outcome(Findings(plain, LargestError(), disagreement=disagreement), [])
    # The margin's thin cells round more than the mesh's own.
    margin_limits = np.maximum(DISAGREEMENT_FACTOR * allowed, DEFAULT_TOL * abs(np.array(u.rough_range())).max(axis=0))
    margin = checks.margin(_affordable_points(net) // 4).failure(margin_limits, "The margin is off", names)
    live = checks.in_cells(_chosen_cells(net, u.mapped.num_cells, thorough, rng))
    return _Outcome(Findings(plain, live, disagreement=disagreement), [margin])


def _chosen_cells(net: Network, count: int, thorough: bool, rng: np.random.Generator) -> Ints:
    """The cells that `net(x)` is tried in: all, but for a large dense network, which runs all its weights anywhere."""
    affordable = _affordable_cells(net)
    if thorough or affordable is None or count <= affordable:
        return np.arange(count)
    return np.sort(rng.choice(count, affordable, replace=False))


def _affordable_cells(net: Network) -> int | None:
    """In how many cells a dense network is tried. None for any other."""
    if not net.info.dense:
        return None
    return max(int(check_points.DENSE_MULTIPLICATIONS / net.num_parameters), _MOST_PLAIN_POINTS // 4)


def _hat_rounding(net: Network) -> float:
    return float(net.basis.rounding.max()) if net.basis else 0.0


def _allowed_errors(claim: Info, u: FEFunction | CellFunction) -> Floats:
    """(components,): the bounds that `claim` records, where they are no more than a compiled network may have."""
    assert claim.error_budget is not None
    bounds = np.broadcast_to(claim.error_budget.by_output, u.components)
    if claim.degree is None or claim.norm != "max":
        return bounds
    if isinstance(u, FEFunction) and claim.degree == u.degree == 1:
        values = u.values.reshape(-1, u.components)
        allowance = Allowance.of(
            u.mesh.sorted, values, np.zeros(u.components), Tolerances(None, claim.tol), claim.dtype
        )
        return np.minimum(bounds, allowance.limits)
    if len(claim.error_budget.by_output) < u.components:
        # One bound for all components says nothing of the smaller ones, but each was compiled to `tol` of its size.
        sizes = _SIZE_FACTOR * abs(np.array(u.rough_range())).max(axis=0)
        return np.minimum(bounds, (claim.tol or LARGEST_TOL) * sizes)
    return bounds


def _affordable_points(net: Network) -> int:
    """How many points the plain pass gets, apart from those that it gets on small meshes."""
    return int(np.clip(_PLAIN_MULTIPLICATIONS / (net.num_weights + 1), _FEWEST_PLAIN_POINTS, _MOST_PLAIN_POINTS))


def _check_arguments(net: Network, u: object) -> None:
    if not isinstance(net, Network) or isinstance(u, Network):
        raise InputError("verify takes a Network and then the FEFunction, formula or function that it should equal.")
    if isinstance(u, FEFunction | CellFunction) and (net.num_inputs, net.num_outputs) != (u.mesh.dim, u.components):
        raise InputError(
            f"The network has {net.num_inputs} inputs and {net.num_outputs} outputs, but the function is in "
            f"{u.mesh.dim}D and has {u.components} components. Give the function that the network was compiled from."
        )


def _check_far_away(net: Network, u: FEFunction | CellFunction, rng: np.random.Generator) -> LargestError:
    """How far the plain pass is from zero, well outside the mesh and its margin."""
    corners = np.vstack([u.mesh.points, *check_points.corners_of_margins(net)])
    x = check_points.far_away((corners.min(axis=0), corners.max(axis=0)), _FAR_POINTS, rng)
    return LargestError().including(x, net.forward(x))


def _evaluation_rounding(net: Network, u: FEFunction) -> Floats:
    """(components,): how far rounding may move the network's value at a point.

    A chart's clearance covers the rounding of its hats, and a polynomial amplifies that by about its degree.
    """
    hat_rounding = max((chart.clearance for chart in net.charts), default=0.0)
    return u.degree * (hat_rounding + _SUM_ROUNDING) * abs(u.coefficients.reshape(-1, u.components)).max(axis=0)
