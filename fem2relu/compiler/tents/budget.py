"""The error of a network of tents, by tent and by cause, and what the network records of it."""

import numpy as np

from fem2relu.compiler.tents.demands import Demands
from fem2relu.compiler.tents.fitting import Tents
from fem2relu.compiler.tents.selection import STEEPNESS
from fem2relu.errors import ToleranceError
from fem2relu.fem.function import CellFunction
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info
from fem2relu.network.offset import OFFSET_ROUNDING
from fem2relu.network.rounding import INHERENT, largest_tol_in
from fem2relu.support.arrays import EPS, Floats
from fem2relu.support.text import place, rounded_up

# Beside a jump, the network is between the two sides over at most this share of a cell, if rounding allows.
_BAND = 1e-6


def errors_of_tents(
    tents: Tents, demands: Demands, coordinate_sizes: Floats, of_sums: Floats, products: Floats, has_squares: bool
) -> dict[str, Floats]:
    """(t, k) for each cause of error, in the units of the tents.

    `coordinate_sizes`, (t, d), are the numbers that round when x is read. `of_sums` is the rounding of the sums that
    follow, and `products` the error of the monomials, which with ρ² neurons is rounding too.
    """
    of_points = 2 * _change_by_rounding(tents, coordinate_sizes, demands.dtype)
    of_offsets = 2 * OFFSET_ROUNDING * (np.finfo(demands.dtype).eps / EPS) * abs(demands.offsets) / demands.scales
    return {
        "rounding": of_points + of_sums + of_offsets + has_squares * products,
        "cell shapes": tents.fit_errors + tents.side_errors,
        "products": (not has_squares) * products,
    }


def _change_by_rounding(tents: Tents, sizes: Floats, dtype: str) -> Floats:
    """(t, k): how much the polynomials change if coordinates of these sizes, (t, d), are rounded."""
    local_sizes = np.einsum("tmd,td->tm", abs(tents.frames), sizes).max(axis=1, keepdims=True)
    return np.finfo(dtype).eps * local_sizes * tents.slopes


def tent_info(u: CellFunction, tents: Tents, demands: Demands, errors: dict[str, Floats], tol: float | None) -> Info:
    """What the network records. A `tol` that is out of reach is refused, and so by default is too much rounding."""
    largest = {name: sizes.max(axis=0) for name, sizes in errors.items()}
    # As for hats, a field with a large offset is refused only if it misses its tolerance as a share of that too.
    full_sizes = np.maximum(1.0, abs(demands.offsets) / demands.scales)
    reached = float((sum(largest.values()) / full_sizes).max())
    worst_cell = tents.cells[sum(errors.values(), np.zeros(())).max(axis=1).argmax()]
    where = f"{u.mesh.origin.cell(worst_cell)} near {place(u.mesh.points[u.mapped.box_corners[worst_cell, 0]])}"
    largest_tol = largest_tol_in(demands.dtype)
    if tol is None:
        inherent = INHERENT * _change_by_rounding(tents, abs(tents.polytopes.anchors), demands.dtype).max(axis=0)
        most_rounding = np.maximum(max(largest_tol, demands.aims.max()) * full_sizes, inherent)
        is_refused = bool((largest["rounding"] > most_rounding).any())
    else:
        is_refused = reached > tol
    if is_refused:
        other_type = "" if demands.dtype == "float64" else 'use dtype="float64", '
        raise ToleranceError(
            f"The shape or the rounding of {where} puts tol={tol or largest_tol:g} out of reach. "
            f"The best reachable is tol={rounded_up(reached):.1e}. "
            f"Ask for that, {other_type}or improve the cells there."
        )
    notes = []
    if reached > demands.tol and (largest["cell shapes"] > largest["rounding"]).any():
        notes.append(f"The error may reach {reached:.1e} of the field's range, in {where}. Give a tol to lower it.")

    band = None
    holds_on = "the mesh"
    if demands.jumps.any():
        shares = (tents.overlap_shares + tents.widths / STEEPNESS)[demands.jumps[tents.cells]]
        band = max(_BAND, float(f"{rounded_up(float(shares.max())):.1e}"))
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
