"""The neurons of each tent, and their sums by colour. With D the tent's distance and P its polynomial, these are

    C = ρ(1 − D)    and    V = ρ(P + K · (1 − D)).

V falls to zero only after C has. So within a colour, Σ C is the closeness of the one tent that is near, and
Σ V − K · Σ C is its polynomial, whatever the rounding of D. A neuron of tent i has the tag i.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.builders.circuit import Circuit, Signal, stack
from fem2relu.compiler.tents.demands import Demands
from fem2relu.compiler.tents.fitting import TentPolynomials, Tents
from fem2relu.compiler.tents.products import MonomialPlan
from fem2relu.compiler.tents.selection import STEEPNESS, Draw, faded, nearest_values
from fem2relu.network.index import blocks_by_tag
from fem2relu.network.layers import Layer
from fem2relu.support.arrays import Floats, Ints, offsets, power_of_two_above
from fem2relu.support.ragged import Ragged

#: K over the largest value. Then V and the gated coordinates are zero beyond the distance 17/15, within `SUPPORT`.
GATE = 32.0
# Added to x before it is split by sign, so that x = 0 has a derivative. Any other x rounds it away.
_OFF_ZERO = 2.0**-400


class TentNetwork(NamedTuple):
    layers: list[Layer]
    #: The neurons of each tent, and then those of each colour.
    blocks: Ragged


class ValueRanges(NamedTuple):
    """(k,) each, in the units of the tents."""

    #: Adding these makes all polynomials positive on their supports.
    shifts: Floats
    #: Powers of two that the shifted polynomials stay below.
    bounds: Floats

    @classmethod
    def of(cls, tents: Tents) -> "ValueRanges":
        constants = tents.values.constants.reshape(tents.swings.shape)
        # The spare share keeps every value off the kink of a ReLU.
        shifts = 1 / 16 - (constants - tents.swings).min(axis=0)
        return cls(shifts, power_of_two_above((constants + tents.swings).max(axis=0) + shifts))


def tent_network(tents: Tents, colours: Ints, plan: MonomialPlan, demands: Demands, lead: float) -> TentNetwork:
    """The layers from x to the field, in the user's units. For `lead`, see `selection.head_start`."""
    builder = _TentBuilder(tents, colours, plan, demands)
    ranges = ValueRanges.of(tents)
    closeness, values = builder.by_colour(ranges)
    values, closeness = nearest_values(closeness, values, STEEPNESS * ranges.bounds, builder.draw, lead)
    lowered = builder.circuit.lowered(in_users_units(values, closeness, ranges, demands, builder.draw.final))

    by_tag = blocks_by_tag(np.concatenate(lowered.tags), len(colours) + builder.draw.num_tags)
    own = Ragged(by_tag.starts[: len(colours) + 1], by_tag.items[: by_tag.starts[len(colours)]])
    return TentNetwork([Layer(*layer) for layer in lowered.layers], Ragged.stacked([own, builder.draw.blocks(by_tag)]))


def in_users_units(values: Signal, closeness: Signal, ranges: ValueRanges, demands: Demands, tag: int) -> Signal:
    """(k,): the field from the shifted values of the nearest tent. It fades to zero with that tent's closeness."""
    constants = demands.offsets - ranges.shifts * demands.scales
    sizes = 2 * power_of_two_above(np.maximum(abs(constants), abs(constants + ranges.bounds * demands.scales)))
    return faded(values * (demands.scales / sizes) + constants / sizes, closeness, tag) * sizes


class _TentBuilder:
    """Builds the part of the network that grows with the mesh."""

    def __init__(self, tents: Tents, colours: Ints, plan: MonomialPlan, demands: Demands) -> None:
        self._tents = tents
        self._colours = colours
        self._plan = plan
        self.draw = Draw(int(colours.max()) + 1, len(colours))
        dim = tents.polytopes.anchors.shape[1]
        self.circuit = Circuit(dim, tags=self.draw.final)
        low = tents.polytopes.boxes[:, :dim].min(axis=0)
        extent = tents.polytopes.boxes[:, dim:].max(axis=0) - low
        #: Planes read x as origin + unit · `_x`. Points below the origin are clipped to it, where no tent is.
        self._origin = np.zeros(dim) if demands.splits_x else low - extent / 64
        self._unit = power_of_two_above(extent)
        from_origin = (self.circuit.inputs - self._origin) / self._unit
        self._x = (from_origin + _OFF_ZERO).stored() if demands.splits_x else from_origin.relu()

    def by_colour(self, ranges: ValueRanges) -> tuple[Signal, Signal]:
        """For each colour the closeness of its tent, (colours,), and that tent's shifted values, (colours × k,)."""
        tents = self._tents
        components = len(ranges.bounds)
        monomials = self._monomials() if self._plan.levels.any() else None
        # Carrying x is cheaper than carrying the sides, so they are made as late as they can be.
        depth = self._x.depth if monomials is None else monomials.depth
        distances = self._distances(np.arange(len(self._colours)), depth, monomials)

        gates = np.tile(GATE * ranges.bounds, len(self._colours))
        constants = tents.values.constants + np.resize(ranges.shifts, len(gates)) + gates
        polynomials = self._polynomials(tents.values._replace(constants=constants), distances.depth, monomials)
        closeness = self._summed((1 - distances).relu(), self._colours, 1)
        values = self._summed((polynomials - distances[tents.values.tents] * gates).relu(), self._colours, components)
        closeness_of_values = closeness[np.arange(self.draw.colours).repeat(components)]
        return closeness, (values - closeness_of_values * np.resize(gates, len(values))).relu()

    def _monomials(self) -> Signal:
        """(colours × monomials,): those of the local coordinates of each colour's tent, if that has higher terms."""
        tents = self._tents
        users = [each.tents[np.diff(each.higher.indptr) > 0] for each in (tents.values, tents.curved_sides)]
        chosen = np.flatnonzero(np.bincount(np.concatenate(users)))
        beyond = (self._distances(chosen, self._x.depth, None) - 1).relu()
        dim = self._plan.dim
        frames = tents.frames[chosen].reshape(len(chosen) * dim, -1)
        raised = self._planes(chosen.repeat(dim), frames, np.ones(len(frames)), beyond.depth)
        gated = (raised - GATE * beyond[np.arange(len(chosen)).repeat(dim)]).relu()
        return self._plan.build(self._summed(gated, self._colours[chosen], dim) - 1, self.draw.tags(0))

    def _distances(self, chosen: Ints, depth: int, monomials: Signal | None) -> Signal:
        """(chosen,): a neuron with the distance of each of these tents. With `monomials`, the curved sides count."""
        hulls = self._tents.polytopes.hulls[chosen]
        rows, numbers = np.nonzero(hulls.any(axis=2))
        planes = hulls[rows, numbers]
        sides = self._planes(chosen[rows], planes[:, :-1], planes[:, -1], depth).relu()
        if monomials is not None and len(self._tents.curved_sides.tents):
            sides = stack([sides, self._polynomials(self._tents.curved_sides, depth, monomials).relu()])
            rows = np.append(rows, self._tents.curved_sides.tents)
        return sides.mapped(_incidence(rows, len(chosen))).tagged(chosen).relu()

    def _polynomials(self, polynomials: TentPolynomials, depth: int, monomials: Signal | None) -> Signal:
        """(n,): the polynomials, read from the layer `depth`."""
        planes = self._planes(polynomials.tents, polynomials.slopes, polynomials.constants, depth)
        if monomials is None:
            return planes
        return planes + self.circuit.carried(monomials, depth).mapped(self._plan.by_colour(polynomials, self._colours))

    def _planes(self, tents: Ints, slopes: Floats, constants: Floats, depth: int) -> Signal:
        """(n,): constants + slopes · (x − the anchors of `tents`), read from the layer `depth`."""
        at_origin = constants + np.einsum("nd,nd->n", slopes, (self._origin - self._tents.polytopes.anchors)[tents])
        count, dim = slopes.shape
        starts = np.arange(0, count * dim + 1, dim)
        matrix = sparse.csr_array(((slopes * self._unit).ravel(), np.tile(np.arange(dim), count), starts), (count, dim))
        return (self.circuit.carried(self._x, depth).mapped(matrix) + at_origin).tagged(tents)

    def _summed(self, entries: Signal, colours: Ints, components: int) -> Signal:
        """(colours × components,): a neuron with the sum of each colour, from this many `entries` of each tent."""
        targets = (components * colours[:, None] + np.arange(components)).ravel()
        sums = entries.mapped(_incidence(targets, self.draw.colours * components))
        return sums.tagged(self.draw.tags(0).repeat(components)).relu()


def _incidence(targets: Ints, count: int) -> sparse.csr_array:
    """(count, n): the matrix that adds each entry j into row targets[j]."""
    lists = Ragged.rows(targets[:, None]).transposed(count)
    return sparse.csr_array((np.ones(len(targets)), lists.items, offsets(lists.sizes)), (count, len(targets)))
