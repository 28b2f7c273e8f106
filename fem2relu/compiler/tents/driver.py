"""From a field that is given cell by cell to its network of tents, with the error budget."""

import numpy as np

from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.tents.demands import Demands
from fem2relu.compiler.tents.fitting import PieceLimit, Tents, fit_tents
from fem2relu.compiler.tents.layers import GATE, ValueRanges, tent_network
from fem2relu.compiler.tents.least_squares import monomial_exponents
from fem2relu.compiler.tents.products import MonomialPlan
from fem2relu.compiler.tents.selection import STEEPNESS
from fem2relu.errors import ToleranceError
from fem2relu.fem.function import CellFunction
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers
from fem2relu.network.network import Network
from fem2relu.network.offset import OFFSET_ROUNDING
from fem2relu.network.rounding import INHERENT, LARGEST_TOL
from fem2relu.network.tent_chart import SUPPORT, TentChart
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import counted, place, rounded_up

#: Beside a jump, the network is between the two sides over at most this share of a cell, if rounding allows.
BAND = 1e-6
# Unasked, the network stays within a few times the size of the mesh. For a given tolerance it may take some gigabytes.
_DEFAULT_LIMIT = PieceLimit(per_cell=8, spare=10_000)
_LIMIT_WITH_TOL = PieceLimit(per_cell=64, spare=250_000)
# The roundings of a sum with the gate K in it, and of the few sums after it.
_GATE_ROUNDINGS = 4


def compile_tents(u: CellFunction, options: CompileOptions) -> Network:
    """The network within `tol` of `u`. Without a `tol`, it is as near the default as a modest size allows."""
    tol = options.tol
    demands = Demands.of(u, tol, options.margin)
    tents = fit_tents(u, demands, _DEFAULT_LIMIT if tol is None else _LIMIT_WITH_TOL)
    degrees = _degrees(tents)
    # Tents of high degree choose first, so that few colours need their products.
    colours = tents.polytopes.colours(tents.corners, SUPPORT, np.argsort(-degrees, kind="stable").astype(np.int32))
    plan = MonomialPlan.of(
        [tents.values, tents.curved_sides], colours, u.mapped.cell_dim, options.activation == "relu2"
    )
    info = _info(u, tents, demands, _errors(tents, colours, plan, demands), tol)

    layers, blocks = tent_network(tents, colours, plan, demands)
    regions = Ragged.rows(np.column_stack([np.arange(len(colours)), len(colours) + colours]))
    chart = TentChart(u.mapped, tents.polytopes, regions, has_margin=options.margin != 0)
    hidden = PackedLayers.of(u.mesh.dim, layers[:-1])
    last = PackedLayers.of(hidden.widths[-1], layers[-1:])
    net = Network.assemble(hidden, last, Index(blocks, (chart,), np.empty(0, np.int32)), info, None)
    pieces = counted(len(colours), "tent")
    return net.with_info(reason=f"{pieces} of degree up to {degrees.max()} in {counted(colours.max() + 1, 'colour')}")


def _degrees(tents: Tents) -> Ints:
    """(t,): the highest degree in each tent's values and sides, and at least 1."""
    of_monomials = monomial_exponents(tents.frames.shape[1]).sum(axis=1)
    degrees = np.ones(len(tents.cells), np.int64)
    for each in (tents.values, tents.curved_sides):
        np.maximum.at(degrees, each.tents.repeat(np.diff(each.higher.indptr)), of_monomials[each.higher.indices])
    return degrees


def _errors(tents: Tents, colours: Ints, plan: MonomialPlan, demands: Demands) -> dict[str, Floats]:
    """(t, k) for each cause of error, in the units of the tents."""
    shape = tents.swings.shape
    products = (abs(plan.by_colour(tents.values, colours)) @ plan.errors.ravel()).reshape(shape)
    of_points = 2 * _change_by_rounding(tents, demands.coordinate_sizes[tents.cells])
    of_gates = _GATE_ROUNDINGS * EPS * GATE * ValueRanges.of(tents).bounds
    of_offsets = 2 * OFFSET_ROUNDING * abs(demands.offsets) / demands.scales
    return {
        "rounding": of_points + of_gates + of_offsets + plan.is_exact * products,
        "cell shapes": tents.fit_errors + tents.side_errors,
        "products": (not plan.is_exact) * products,
    }


def _change_by_rounding(tents: Tents, sizes: Floats) -> Floats:
    """(t, k): how much the polynomials change if coordinates of these sizes, (t, d), are rounded."""
    return EPS * np.einsum("tmd,td->tm", abs(tents.frames), sizes).max(axis=1, keepdims=True) * tents.slopes


def _info(u: CellFunction, tents: Tents, demands: Demands, errors: dict[str, Floats], tol: float | None) -> Info:
    """What the network records. A `tol` that is out of reach is refused, and so by default is too much rounding."""
    largest = {name: sizes.max(axis=0) for name, sizes in errors.items()}
    # As for hats, a field with a large offset is refused only if it misses its tolerance as a share of that too.
    full_sizes = np.maximum(1.0, abs(demands.offsets) / demands.scales)
    reached = float((sum(largest.values()) / full_sizes).max())
    worst_cell = tents.cells[sum(errors.values(), np.zeros(())).max(axis=1).argmax()]
    where = f"{u.mesh.origin.cell(worst_cell)} near {place(u.mesh.points[u.mapped.box_corners[worst_cell, 0]])}"
    inherent = INHERENT * _change_by_rounding(tents, abs(tents.polytopes.anchors)).max(axis=0)
    most_rounding = np.maximum(max(LARGEST_TOL, demands.aims.max()) * full_sizes, inherent)
    if reached > tol if tol else (largest["rounding"] > most_rounding).any():
        raise ToleranceError(
            f"The shape or the rounding of {where} puts tol={tol or LARGEST_TOL:g} out of reach. "
            f"The best reachable is tol={rounded_up(reached):.1e}. Ask for that, or improve the cells there."
        )
    notes = []
    if reached > demands.tol and (largest["cell shapes"] > largest["rounding"]).any():
        notes.append(f"The error may reach {reached:.1e} of the field's range, in {where}. Give a tol to lower it.")

    band = None
    holds_on = "the mesh"
    if demands.jumps.any():
        shares = (tents.overlap_shares + tents.widths / STEEPNESS)[demands.jumps[tents.cells]]
        band = max(BAND, float(f"{rounded_up(float(shares.max())):.1e}"))
        holds_on = f"the mesh, outside bands of {band:g} of a cell beside the jumps"
    terms = (
        ErrorTerm.of(name, sizes * demands.scales, proved=name == "products", holds_on=holds_on)
        for name, sizes in largest.items()
    )
    return Info(
        construction="tent",
        degree=u.degree,
        error_budget=ErrorBudget.of(*terms),
        tol=tol or max(reached, float(demands.aims.max())),
        scalar=not u.value_shape,
        notes=tuple(notes),
        band=band,
    )
