"""From a function of degree p and a tolerance to a small network that is sure to meet it, with its error budget."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.builders.arithmetic import levels_for
from fem2relu.compiler.hats.assemble import Hats
from fem2relu.compiler.polynomials.cell_norms import cell_norms
from fem2relu.compiler.polynomials.colouring import node_colours
from fem2relu.compiler.polynomials.degrees import StandIn, with_cheapest_degrees
from fem2relu.compiler.polynomials.face_groups import face_groups
from fem2relu.compiler.polynomials.layers import PolynomialLayers
from fem2relu.compiler.polynomials.norms import NORMS, ToleranceNorm
from fem2relu.compiler.polynomials.schedule import LEVEL_WEIGHTS, PRODUCT_WEIGHTS, best_schedule
from fem2relu.errors import ToleranceError
from fem2relu.fem.function import FEFunction
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.text import rounded_up

# Higher terms below this share of the function's size are taken for what a solver's rounding leaves, and are dropped.
_NEGLIGIBLE = 1e-10
# Exact products promise rounding alone, so they drop no more than the rounding of an interpolation: about 1000 ε.
_NEGLIGIBLE_IF_EXACT = 2e-13
# Nor may the dropped terms take more than this share of the tolerance, which leaves nearly all of it to the products.
_DROPPED_SHARE = 1 / 64
# A typical product's share of the tolerance. It serves only to estimate sizes.
_PRODUCT_SHARE = 1 / 64
# The products get what the other errors leave of the tolerance. Adding those back may round up.
_SUM_ROUNDING = 1 + 1e-12


class PolynomialDesign(NamedTuple):
    """The layers to build, and the causes of their error. Each of those is (components,)."""

    #: None if the function is really of degree 1.
    layers: PolynomialLayers | None
    #: An estimate of the error that rounding causes.
    rounding: Floats
    #: A bound on the distance to the function in other degrees that is compiled.
    lower_degrees: Floats
    #: A bound on the error of the products.
    products: Floats

    @property
    def error(self) -> Floats:
        return self.rounding + self.lower_degrees + self.products


def compile_polynomial(u: FEFunction, hats: Hats, tol: float, norm: str, activation: str) -> Network:
    """A network on top of `hats` whose components are each within `tol` of `u`, relative to their own size in `norm`.

    With the activation "relu2" the products are exact, and otherwise ReLU networks.
    """
    exact = activation == "relu2"
    # Powers of two bring the largest coefficient of each component into [1, 2) without rounding.
    _, binary_exponents = np.frexp(abs(u.coefficients).max(axis=0))
    scales = np.ldexp(0.5, np.atleast_1d(binary_exponents))
    scaled = FEFunction.from_coefficients(u.space, u.coefficients / scales)

    design = _design(scaled, hats.rounding, tol, NORMS[norm](u.mesh), exact)
    if design.layers is None:
        net = hats.combine(u.values)
        summary = "the function is really linear"
    else:
        lowered, blocks = design.layers.build(scales)
        net = hats.attach(lowered.layers, blocks.blocks, blocks.of_cells, blocks.of_nodes)
        summary = design.layers.summary
    return net.with_info(
        reason=f"{hats.info.reason}; {summary}",
        error_budget=_error_budget(design, scales, norm, exact),
        tol=tol,
        degree=u.degree,
        scalar=u.values.ndim == 1,
    )


def _design(u: FEFunction, hat_rounding: Floats, tol: float, norm: ToleranceNorm, exact: bool) -> PolynomialDesign:
    """The cheapest design that keeps each component within `tol` of its size. `u` has coefficients of order one."""
    measured = cell_norms(u, hat_rounding, with_gradients=norm.has_gradients)
    sizes = norm.size(measured)
    rounding = norm.of_cells(measured.value_rounding, measured.slope_rounding)
    for function, distance in _stand_ins(u, norm, sizes, tol, exact):
        layers, product_error = _plan_layers(function, norm, tol * sizes - rounding - distance, exact)
        design = PolynomialDesign(layers, rounding, distance, product_error)
        if (design.error <= tol * sizes * _SUM_ROUNDING).all():
            return design

    # The last design was for `u` itself, and as accurate as any can be.
    reachable = (design.error[sizes > 0] / sizes[sizes > 0]).max()
    raise ToleranceError(
        f"Rounding puts tol={tol:g} in the {norm.name} norm out of reach for this function on this mesh. The best "
        f"reachable is tol={rounded_up(reachable):.1e}. Ask for that, or avoid cells that are tiny or thin for their "
        "distance from the origin."
    )


def _stand_ins(u: FEFunction, norm: ToleranceNorm, sizes: Floats, tol: float, exact: bool) -> Iterator[StandIn]:
    """The functions to try in turn: `u` in cheaper degrees, if there are such, and then `u` itself."""
    negligible = min(tol * _DROPPED_SHARE, _NEGLIGIBLE_IF_EXACT if exact else _NEGLIGIBLE) * sizes
    typical_levels = 0 if exact else int(levels_for(tol * _PRODUCT_SHARE))
    cheaper = with_cheapest_degrees(u, norm, negligible, PRODUCT_WEIGHTS + LEVEL_WEIGHTS * typical_levels)
    if cheaper is not None:
        yield cheaper
    yield StandIn(u, np.zeros(u.components))


def _plan_layers(
    u: FEFunction, norm: ToleranceNorm, budget: Floats, exact: bool
) -> tuple[PolynomialLayers | None, Floats]:
    """The smallest layers whose products stay within `budget`, or else the most accurate, and their error bound."""
    num_nodes = len(u.mesh.points)
    if not u.coefficients[num_nodes:].any():
        return None, np.zeros(u.components)
    colours = node_colours(u.space.faces.nodes(2), num_nodes)
    groups = face_groups(u, colours)
    schedule = best_schedule(groups, u.space.faces, norm, budget, exact=exact)
    return PolynomialLayers(u, colours, groups, schedule), schedule.error


def _error_budget(design: PolynomialDesign, scales: Floats, norm: str, exact: bool) -> ErrorBudget:
    """The design's errors in the units of the user's function. A proved term that is zero is left out."""
    if exact:
        # The bound on exact products holds nothing but the allowance for their rounding.
        design = design._replace(rounding=design.rounding + design.products, products=np.zeros_like(design.products))
    return ErrorBudget.of(
        ErrorTerm.of("rounding", scales * design.rounding, proved=False),
        ErrorTerm.of("lower degrees", scales * design.lower_degrees, proved=True),
        ErrorTerm.of("products", scales * design.products, proved=True),
        norm=norm,
    )
