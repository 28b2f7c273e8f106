"""From a function of degree p and a tolerance to a small network that meets it, with its error budget."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fem2relu.builders.arithmetic import levels_for
from fem2relu.compiler.hats.assemble import Hats
from fem2relu.compiler.linear import LinearAttempt
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.compiler.margin.extrapolation import extrapolated
from fem2relu.compiler.polynomials.cheapest_degrees import StandIn, with_cheapest_degrees
from fem2relu.compiler.polynomials.colouring import node_colours
from fem2relu.compiler.polynomials.face_groups import face_groups
from fem2relu.compiler.polynomials.layers import PolynomialLayers
from fem2relu.compiler.polynomials.norms import NORMS, ToleranceNorm
from fem2relu.compiler.polynomials.schedule import LEVEL_WEIGHTS, PRODUCT_WEIGHTS, best_schedule
from fem2relu.compiler.polynomials.size_and_rounding import size_and_rounding
from fem2relu.errors import ToleranceError
from fem2relu.fem.function import FEFunction
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.network import Network
from fem2relu.network.offset import OFFSET_ROUNDING, dominant_offsets
from fem2relu.network.rounding import DEFAULT_TOL, FRAGILE, LARGEST_TOL, Tolerances
from fem2relu.support.arrays import Floats
from fem2relu.support.text import place, rounded_up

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
# Rounding may take this share of the tolerance. Beyond it the products would need many more levels.
_ROUNDING_SHARE = 0.9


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


class PolynomialAttempt:
    """The network of `u` on the hats of one plan. See `compiler.remedies.Attempt`.

    Each component is held to `tol` times its own size in `norm`, less any dominant offset. With the activation "relu2"
    the products are exact, and otherwise ReLU networks.
    """

    def __init__(
        self, u: FEFunction, mesh: ExtendedMesh, hats: Hats, tolerances: Tolerances, norm: str, activation: str
    ) -> None:
        self._mesh = mesh
        self._hats = hats
        self._aim = tolerances.aim or DEFAULT_TOL
        self._given_tol = tolerances.given
        self._tol = tolerances.given or DEFAULT_TOL
        self._exact = activation == "relu2"
        self._scalar = u.values.ndim == 1
        self._norm = NORMS[norm](mesh.whole)
        self._offsets, self._scales, unit = _normalised(u)
        #: (u − offsets) / scales on the whole mesh. All sizes and errors here are those of this function.
        self._unit = extrapolated(unit, mesh)

        measured = size_and_rounding(self._unit, hats.rounding, with_gradients=self._norm.has_gradients)
        self._rounding = self._norm.of_cells(measured.value_rounding, measured.slope_rounding)
        if hats.basis.rounding.max() > FRAGILE:
            linear = LinearAttempt(FEFunction(u.mesh, unit.values), mesh, hats, Tolerances(None, None))
            self._rounding = np.maximum(self._rounding, linear.likely_errors)
        worst_cell = measured.value_rounding.max(axis=1).argmax()
        self._worst_point = mesh.whole.points[mesh.whole.cells[worst_cell]].mean(axis=0)
        # The tolerance is a share of the function's size on the user's mesh alone.
        margin = slice(len(u.mesh.cells), None)
        measured.peak[margin] = 0.0
        measured.h1_density[margin] = 0.0
        self._sizes = self._norm.size(measured)
        on_mesh = np.ones_like(measured.peak)
        on_mesh[margin] = 0.0
        offset_sizes = self._norm.of_cells(on_mesh, 0 * on_mesh) * abs(self._offsets) / self._scales
        self._offset_rounding = OFFSET_ROUNDING * offset_sizes
        #: The size of the function with its offset is at least this.
        self._full_sizes = np.maximum(self._sizes, offset_sizes - self._sizes)

        # The default tolerance gives way to rounding, up to a limit.
        goals = self._tol * self._sizes
        limits = (tolerances.given or LARGEST_TOL) * self._full_sizes - self._offset_rounding
        eased_goals = np.where(self._rounding > _ROUNDING_SHARE * goals, 2 * self._rounding, goals)
        self._allowed = np.minimum(eased_goals, limits)

    @property
    def excess(self) -> float:
        goals = _ROUNDING_SHARE * self._aim * self._sizes
        return float((self._rounding[goals > 0] / goals[goals > 0]).max(initial=0))

    @property
    def reachable(self) -> float:
        nonzero = self._full_sizes > 0
        errors = self._design.error + self._offset_rounding
        return float((errors[nonzero] / self._full_sizes[nonzero]).max(initial=0))

    @property
    def passes(self) -> bool:
        return bool((self._design.error <= self._allowed * _SUM_ROUNDING).all())

    @property
    def scores(self) -> Floats:
        return self._hats.rounding * (self.excess / self._hats.rounding.max())

    def network(self) -> Network:
        if not self.passes:
            raise ToleranceError(
                f"Rounding near {place(self._worst_point)} puts tol={self._given_tol or LARGEST_TOL:g} in the "
                f"{self._norm.name} norm out of reach. The best reachable is tol={rounded_up(self.reachable):.1e}. "
                "Ask for that, or improve the thin cells or the narrow gap there."
            )
        design = self._design
        if design.layers is None:
            net = self._linear_network()
            summary = "the function is really linear"
        else:
            lowered, blocks = design.layers.build(self._scales)
            net = self._hats.attach(lowered.layers, blocks.blocks, blocks.of_cells, blocks.of_nodes, self._offsets)
            assert net.index is not None
            net = Network.assemble(net.hidden, net.last, self._mesh.separated(net.index), net.info, None)
            summary = design.layers.summary
        design = design._replace(rounding=design.rounding + self._offset_rounding)
        return net.with_info(
            reason=f"{self._hats.info.reason}; {summary}",
            error_budget=_error_budget(design, self._scales, self._norm.name, self._exact),
            tol=self._given_tol or max(self._tol, self.reachable),
            degree=self._unit.degree,
            scalar=self._scalar,
        )

    @cached_property
    def _design(self) -> PolynomialDesign:
        """The cheapest design within what is allowed, or else the most accurate."""
        for function, distance in _stand_ins(self._unit, self._norm, self._sizes, self._tol, self._exact):
            budget = self._allowed - self._rounding - distance
            layers, product_error = _plan_layers(function, self._norm, budget, self._exact)
            design = PolynomialDesign(layers, self._rounding, distance, product_error)
            if (design.error <= self._allowed * _SUM_ROUNDING).all():
                break
        return design

    def _linear_network(self) -> Network:
        """The network of the nodal values alone. Its rounding has passed here, so the tolerance 1 refuses nothing."""
        own = self._mesh.own
        values = self._unit.values[: len(own.points)] * self._scales + self._offsets
        return LinearAttempt(FEFunction(own, values), self._mesh, self._hats, Tolerances(1.0, 1.0)).network()


def _normalised(u: FEFunction) -> tuple[Floats, Floats, FEFunction]:
    """Offsets (k,), scales (k,), and the function (u − offsets) / scales, whose coefficients are of order one."""
    low, high = u.rough_range()
    is_constant = high - low <= _NEGLIGIBLE_IF_EXACT * abs(high)
    offsets = np.where(is_constant, 0.0, dominant_offsets(np.array([low, high])))
    coefficients = u.coefficients.reshape(-1, u.components).copy()
    coefficients[: len(u.mesh.points)] -= offsets
    # Powers of two bring the largest coefficient of each component into [1, 2) without rounding.
    _, binary_exponents = np.frexp(abs(coefficients).max(axis=0))
    scales = np.ldexp(0.5, binary_exponents)
    return offsets, scales, FEFunction.from_coefficients(u.space, coefficients / scales)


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
