"""`verify`: the checks of a network at sample points, what each may find, and how many points each gets.

The index is only a claim about the weights, so the checks rest on the plain pass. That costs all weights at each
point, so on a large mesh it gets few points, and `net(x)` covers the cells.
"""

from collections.abc import Iterator

import numpy as np

from fem2relu.compiler.driver import compile
from fem2relu.errors import InputError
from fem2relu.fem.function import FEFunction
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.sampling import MeshPoints
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.network.rounding import LARGEST_TOL, Allowance, Tolerances
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.text import stage
from fem2relu.verification import check_points
from fem2relu.verification.leaks import check_boundary_hats
from fem2relu.verification.margin import check_margin
from fem2relu.verification.report import LargestError, Verification

# With fewer nodes the plain pass is cheap enough for every node, edge and cell, and for each corner of each cell.
_SMALL_MESH = 1000
# On any mesh it gets scattered points for this many multiplications, a fraction of a second, within these limits.
_PLAIN_MULTIPLICATIONS = 5e8
_FEWEST_PLAIN_POINTS = 200
_MOST_PLAIN_POINTS = 16_384
# Far from the mesh a wrong weight shows in a wide range of directions, so a few points are enough.
_FAR_POINTS = 8
# One point in a cell tests a plane. Polynomials get more where that is cheap: up to these numbers in all and a cell.
_POLYNOMIAL_POINTS = 8192
_MOST_POINTS_A_CELL = 64
# 8 MiB of results at a time.
_VALUES_AT_ONCE = 1 << 20

# Two evaluations may each be off by the error at a point, in opposite directions.
_DISAGREEMENT_FACTOR = 2
# Rounding grows with |x|, which at the far points is several times what it is in the mesh.
_FAR_FACTOR = 8
# What the sums after the hats may add to their rounding, relative to the largest coefficient.
_SUM_ROUNDING = 64 * EPS
# Bubbles of different degrees can add up, so a function may pass its rough range by about this factor.
_SIZE_FACTOR = 2


def verify(net: Network, u: FEFunction, *, thorough: bool = False) -> Verification:
    """Compare `net` with `u`: the plain pass on a budget of points, and `net(x)` in every cell.

    Each component's error may reach its own bound in `net.error_budget`, in the network's norm, but at degree 1 no more
    than `compile` lets pass. A network that records no bound is held to that of `compile(u)`. With `thorough`, every
    cell takes the plain pass, at a cost of cells times weights.
    """
    _check_arguments(net, u)
    claim = net.info if net.error_bound is not None else compile(u).info
    allowed = _allowed_errors(claim, u)
    in_h1 = claim.norm == "h1"
    rng = np.random.default_rng(0)
    stage("verifying")

    plain, disagreement = _check_plain_pass(net, u, thorough, rng)
    far = _check_far_away(net, u, rng) if claim.degree is not None else LargestError()
    live, h1_errors = _check_every_cell(net, u, in_h1, rng)
    hats = check_boundary_hats(net, u.mesh.sorted, rng) if len(u.mesh.points) >= _SMALL_MESH else LargestError()
    margin, margin_limits = check_margin(net, u, _affordable_points(net) // 4, rng)

    # A bound in H¹ says nothing of single values, so there they are only held to each other, up to rounding.
    value_limits = np.inf if in_h1 else allowed
    at_a_point = _evaluation_rounding(net, u) if in_h1 else allowed
    hat_limit = float(net.basis.rounding.max()) if net.basis else 0.0
    # Where the hats reach zero by cancellation, what is left of them also lets some of an offset through.
    far_limits = _FAR_FACTOR * (at_a_point + hat_limit * abs(net.layers[-1].bias))
    names = net.names or u.names or tuple(map(str, range(u.components)))
    verdicts = [
        plain.failure(value_limits, "The plain pass is off", names),
        live.failure(value_limits, "net(x) is off", names),
        disagreement.failure(_DISAGREEMENT_FACTOR * at_a_point, "net(x) differs from the plain pass", names),
        far.failure(far_limits, "Away from the mesh the network differs from 0", names),
        hats.failure(hat_limit, "A boundary hat is off"),
        margin.failure(np.maximum(margin_limits, _DISAGREEMENT_FACTOR * at_a_point), "The margin is off", names),
    ]
    if in_h1 and not (h1_errors <= allowed).all():
        verdicts.append(f"The error in H¹ is {h1_errors[np.argmin(h1_errors <= allowed)]:.1e}.")
    failures = tuple(verdict for verdict in verdicts if verdict is not None)
    worst = plain.joined(live)
    errors = h1_errors if in_h1 else worst.errors
    total = np.hypot.reduce if in_h1 else np.max
    return Verification(
        ok=not failures,
        max_error=float(worst.errors.max()),
        worst_point=tuple(worst.points[worst.errors.argmax()].tolist()),
        norm=claim.norm,
        error=float(total(errors)),
        allowed=min(float(total(allowed)), claim.error_bound or 0.0),
        plain_points=plain.num_points + far.num_points,
        live_points=live.num_points,
        hat_points=hats.num_points,
        failures=failures,
        component_errors=tuple(errors.tolist()),
        component_allowed=tuple(allowed.tolist()),
    )


def _allowed_errors(claim: Info, u: FEFunction) -> Floats:
    """(components,): the bounds that `claim` records, where they are no more than a compiled network may have."""
    assert claim.error_budget is not None
    bounds = np.broadcast_to(claim.error_budget.by_output, u.components)
    if claim.degree is None or claim.norm != "max":
        return bounds
    if claim.degree == u.degree == 1:
        values = u.values.reshape(-1, u.components)
        allowance = Allowance.of(u.mesh.sorted, values, np.zeros(u.components), Tolerances(None, claim.tol))
        return np.minimum(bounds, allowance.limits)
    if len(claim.error_budget.by_output) < u.components:
        # One bound for all components says nothing of the smaller ones, but each was compiled to `tol` of its size.
        sizes = _SIZE_FACTOR * abs(np.array(u.rough_range())).max(axis=0)
        return np.minimum(bounds, (claim.tol or LARGEST_TOL) * sizes)
    return bounds


def _affordable_points(net: Network) -> int:
    """How many points the plain pass gets, apart from those that it gets on small meshes."""
    return int(np.clip(_PLAIN_MULTIPLICATIONS / (net.num_weights + 1), _FEWEST_PLAIN_POINTS, _MOST_PLAIN_POINTS))


def _check_arguments(net: Network, u: FEFunction) -> None:
    if not (isinstance(net, Network) and isinstance(u, FEFunction)):
        raise InputError("verify takes a Network and then the FEFunction that it should equal.")
    if (net.num_inputs, net.num_outputs) != (u.mesh.dim, u.components):
        raise InputError(
            f"The network has {net.num_inputs} inputs and {net.num_outputs} outputs, but the function is in "
            f"{u.mesh.dim}D and has {u.components} components. Give the function that the network was compiled from."
        )


def _check_plain_pass(
    net: Network, u: FEFunction, thorough: bool, rng: np.random.Generator
) -> tuple[LargestError, LargestError]:
    """How far the plain pass is from `u`, and how far from `net(x)` at the same points."""
    from_u = LargestError()
    from_live = LargestError()
    for points in _plain_pass_points(net, u, thorough, rng):
        values = net.forward(points.x).reshape(len(points.x), -1)
        from_u = from_u.including(points.x, values - _exact_values(u, points))
        if net.index is not None:
            from_live = from_live.including(points.x, values - net(points.x).reshape(values.shape))
    return from_u, from_live


def _check_far_away(net: Network, u: FEFunction, rng: np.random.Generator) -> LargestError:
    """How far the plain pass is from zero, well outside the mesh."""
    x = check_points.far_away(u.mesh.sorted, _FAR_POINTS, rng)
    return LargestError().including(x, net.forward(x))


def _check_every_cell(
    net: Network, u: FEFunction, in_h1: bool, rng: np.random.Generator
) -> tuple[LargestError, Floats]:
    """How far `net(x)` is from `u` at points in every cell, and if `in_h1` their estimate of each H¹ error, else 0.

    Without an index each point costs a plain pass, so the check then runs only where the H¹ error needs it.
    """
    largest = LargestError()
    h1_squares = np.zeros(u.components)
    if net.index is None and not in_h1:
        return largest, h1_squares
    mesh = u.mesh.sorted
    points_a_cell = 1 if u.degree == 1 else int(np.clip(_POLYNOMIAL_POINTS // len(mesh.cells), 1, _MOST_POINTS_A_CELL))
    cells_at_once = 1 + _VALUES_AT_ONCE // (u.components * points_a_cell)
    for start in range(0, len(mesh.cells), cells_at_once):
        cells = np.arange(start, min(start + cells_at_once, len(mesh.cells)))
        points = check_points.in_cells(mesh, cells.repeat(points_a_cell), rng)
        differences = net(points.x).reshape(len(points.x), -1) - _exact_values(u, points)
        largest = largest.including(points.x, differences)
        if in_h1:
            squares = differences**2 + (_gradient_differences(net, u, points) ** 2).sum(axis=2)
            h1_squares += mesh.volumes[points.cells] @ squares
    return largest, np.sqrt(h1_squares / points_a_cell)


def _plain_pass_points(net: Network, u: FEFunction, thorough: bool, rng: np.random.Generator) -> Iterator[MeshPoints]:
    """The points that take the plain pass, in batches."""
    mesh = u.mesh.sorted
    is_small = len(mesh.points) < _SMALL_MESH
    point_sets = [check_points.scattered(mesh, _affordable_points(net), rng)]
    if is_small:
        point_sets.append(check_points.at_nodes(mesh))
        point_sets.append(check_points.on_edges(mesh, rng))
        point_sets.append(check_points.near_corners(mesh, rng))
    if is_small or thorough:
        point_sets.append(check_points.in_cells(mesh, np.arange(len(mesh.cells)), rng))

    points_at_once = 1 + _VALUES_AT_ONCE // u.components
    for points in point_sets:
        for start in range(0, len(points.x), points_at_once):
            yield points.part(slice(start, start + points_at_once))


def _exact_values(u: FEFunction, points: MeshPoints) -> Floats:
    """(n, components): `u` at the points, from their cells and coordinates. No point is located."""
    return u.evaluate(u.mesh.sorted.cell_order[points.cells], points.barycentric).reshape(len(points.x), -1)


def _gradient_differences(net: Network, u: FEFunction, points: MeshPoints) -> Floats:
    """(n, components, d): the gradient of the network less that of `u`."""
    mesh = u.mesh.sorted
    # Near a face the network takes its gradient a little further in, and so must the reference.
    moved = points.x if net.index is None else net.index.moved_inward(points.x)
    exact = u.evaluate_gradient(mesh.cell_order[points.cells], coordinates(mesh.maps, points.cells, moved))
    shape = (len(moved), u.components, mesh.dim)
    return net.gradient(points.x).reshape(shape) - exact.reshape(shape)


def _evaluation_rounding(net: Network, u: FEFunction) -> Floats:
    """(components,): how far rounding may move the network's value at a point.

    A chart's clearance covers the rounding of its hats, and a polynomial amplifies that by about its degree.
    """
    charts = net.index.charts if net.index else ()
    hat_rounding = max((chart.clearance for chart in charts), default=0.0)
    return u.degree * (hat_rounding + _SUM_ROUNDING) * abs(u.coefficients.reshape(-1, u.components)).max(axis=0)
