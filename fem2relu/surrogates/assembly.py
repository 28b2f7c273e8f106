"""From modes to the surrogate: compile them and their amplitudes, join the two, and add up the errors."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from fem2relu.builders.arithmetic import levels_for, value_error
from fem2relu.calculus.output_ranges import ranges
from fem2relu.compiler.driver import compile_with
from fem2relu.compiler.options import CompileOptions
from fem2relu.errors import LimitError, ToleranceError
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted
from fem2relu.surrogates.modes import Modes
from fem2relu.surrogates.products import ProductScales, added_layers, product_rounding, sum_of_products
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.unknowns import AnyFunction

# The shares of what is allowed that go to the network of the modes, to that of the amplitudes, and to the products.
_MODE_SHARE = 5 / 8
_AMPLITUDE_SHARE = 1 / 8
_PRODUCT_SHARE = 1 / 8
# A part that cannot meet its share is asked for this many times more, again and again, to see what is in reach.
_LOOSENING = 8
# No part is asked for less, since rounding alone is larger, or for more, since that would leave nothing of it.
_LEAST_TOL = 1e-15
_MOST_TOL = 1 / 8


def network_of_modes(modes: Modes, samples: Samples, allowed: Floats, options: CompileOptions) -> Network:
    """The network of Σ amplitudes · modes. Its distance from the snapshots aims at `allowed`, (k,)."""
    allowed = allowed - modes.errors - modes.compression_errors
    # A component that is zero throughout has one mode, which is left out of its sum.
    is_used = modes.sizes > 0
    scales = ProductScales.above(modes.sizes, abs(modes.amplitudes).max(axis=0))
    product_sizes = modes.by_component(scales.products * is_used)
    levels = _levels(_least_ratio(allowed, product_sizes), options)
    try:
        of_modes, of_amplitudes = _parts(
            modes, samples, allowed, product_sizes, _for_parts(options, added_layers(levels))
        )
    except LimitError as error:
        if options.max_layers is None:
            raise
        raise LimitError(
            f"The products take {added_layers(levels)} of max_layers={options.max_layers}, so add those to this figure "
            f"for the rest: {error}"
        ) from error
    weights = modes.by_component(np.diag(1.0 * is_used)).T
    net = sum_of_products(of_modes, of_amplitudes, samples.units, scales, weights, levels)

    assert of_modes.error_budget is not None and of_amplitudes.error_budget is not None
    terms = [
        ErrorTerm.of("modes left out", modes.errors, proved=True),
        ErrorTerm.of("compression", modes.compression_errors, proved=True),
    ]
    terms += [
        ErrorTerm.of(term.name, modes.effect_of(is_used * np.array(term.sizes)), proved=term.proved)
        for term in of_modes.error_budget.terms
    ]
    computed_sizes = is_used * (modes.sizes + of_modes.error_budget.by_output)
    rounding = modes.by_component(of_amplitudes.error_budget.by_output * computed_sizes)
    terms += [
        ErrorTerm.of("products", (0.0 if levels is None else value_error(levels)) * product_sizes, proved=True),
        ErrorTerm.of("rounding", rounding + product_rounding(options.dtype) * product_sizes, proved=False),
    ]
    holds_on = of_modes.error_budget.terms[0].holds_on
    budget = summed_by_name(terms, holds_on)
    products = ranges(of_modes).times(ranges(of_amplitudes))
    # A product of factors that pass their scales, as they may in the margin, is at most twice the true one.
    sums = products._replace(size=2 * products.size).mapped(sparse.csr_array(weights), np.zeros(len(weights)))
    return net.with_info(
        construction=of_modes.info.construction,
        reason=f"{counted(len(modes.owners), 'mode')} of {len(samples):,} snapshots",
        error_budget=budget,
        ranges=sums.widened(budget.by_output).as_data(),
        band=of_modes.info.band,
        notes=of_modes.info.notes,
    )


def summed_by_name(terms: Iterable[ErrorTerm], holds_on: str) -> ErrorBudget:
    """The budget with one term for each name. All hold on one set."""
    by_name: dict[str, list[ErrorTerm]] = {}
    for term in terms:
        by_name.setdefault(term.name, []).append(term)
    sums = (ErrorBudget(tuple(alike)) for alike in by_name.values())
    return ErrorBudget.of(
        *(
            replace(each.terms[0], sizes=tuple(each.by_output.tolist()), proved=each.proved, holds_on=holds_on)
            for each in sums
        )
    )


def _levels(allowed_share: float, options: CompileOptions) -> int | None:
    """The levels of each product, if their errors may be this share of their scales. None for exact products."""
    if options.activation == "relu2":
        return None
    error = _PRODUCT_SHARE * allowed_share
    # A product's slope has half the digits of its value. Outside an MLP more levels cost next to nothing.
    return int(levels_for(error if options.construction == "mlp" else max(min(error, allowed_share**2), _LEAST_TOL)))


def _parts(
    modes: Modes, samples: Samples, allowed: Floats, product_sizes: Floats, options: CompileOptions
) -> tuple[Network, Network]:
    """The networks of the modes and of their amplitudes."""
    u = modes.unknowns.function(modes.vectors)
    mode_tol = _MODE_SHARE * _least_ratio(allowed, modes.effect_of(modes.sizes))
    of_modes = _compiled(u, options, None if options.tol is None and _has_own_default(u, options) else mode_tol)

    amplitude_tol = _AMPLITUDE_SHARE * _least_ratio(allowed, product_sizes)
    construction = "mlp" if options.construction == "mlp" else "auto"
    amplitude_options = options._replace(construction=construction, margin=None)
    of_amplitudes = _compiled(FEFunction(samples.mesh, modes.amplitudes), amplitude_options, amplitude_tol)
    return of_modes, of_amplitudes


def _for_parts(options: CompileOptions, product_layers: int) -> CompileOptions:
    """The options for the modes and the amplitudes, which leave room for so many more layers."""
    own_layers = options.max_layers and max(options.max_layers - product_layers, 1)
    return options._replace(ties_to_one_side=True, compress=False, max_layers=own_layers)


def _has_own_default(u: AnyFunction, options: CompileOptions) -> bool:
    """Whether `compile` aims at less than usual, since more would take a large network or is out of reach."""
    return options.dtype != "float64" or (isinstance(u, CellFunction) and not np.isfinite(u.mapped.unevenness).all())


def _compiled(u: AnyFunction, options: CompileOptions, tol: float | None) -> Network:
    """The network within `tol`, or else about the most exact one."""
    tol = tol and float(np.clip(tol, _LEAST_TOL, _MOST_TOL))
    while True:
        try:
            return compile_with(u, options._replace(tol=tol))
        except ToleranceError:
            if tol is None or tol >= _MOST_TOL:
                raise
            tol *= _LOOSENING


def _least_ratio(allowed: Floats, sizes: Floats) -> float:
    """The least allowed / sizes over the components that are not zero, kept between _LEAST_TOL and 1."""
    return max(float((allowed[sizes > 0] / sizes[sizes > 0]).min(initial=1.0)), _LEAST_TOL)
