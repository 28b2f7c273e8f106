"""The slots of any field that is given cell by cell. Each has the sides and the polynomials of one fitted tent.

The pool keeps the value of the nearest tent, as a network of tents does. If there are terms above degree 1, a pass runs
its gates twice: first to find the coordinates of x in its box, and then to hand their monomials to that box alone.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fem2relu.builders.circuit import Circuit, Signal
from fem2relu.compiler.mlp.box_polynomials import monomials_up_to, substituted
from fem2relu.compiler.mlp.costs import PassCosts
from fem2relu.compiler.mlp.gates import Coordinates, gate_widths, gates
from fem2relu.compiler.mlp.packing import Footprints
from fem2relu.compiler.mlp.rounding import unforeseen_errors
from fem2relu.compiler.mlp.schedule import PoolShape
from fem2relu.compiler.mlp.slots import Entrants, PassBuilder, Placement
from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.tents.budget import errors_of_tents, tent_info
from fem2relu.compiler.tents.demands import Demands
from fem2relu.compiler.tents.driver import fitted_tents
from fem2relu.compiler.tents.fitting import TentPolynomials, Tents
from fem2relu.compiler.tents.frames import OFF_CENTRE
from fem2relu.compiler.tents.layers import ValueRanges, in_users_units
from fem2relu.compiler.tents.least_squares import monomial_exponents
from fem2relu.compiler.tents.products import MonomialPlan
from fem2relu.compiler.tents.selection import STEEPNESS, head_start, knockout_round
from fem2relu.fem.function import CellFunction
from fem2relu.network.index import AnyChart
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.network.rounding import LARGEST_TOL
from fem2relu.network.tent_chart import TentChart
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

# A term of a polynomial rounds about this many times, in its monomial, its gate and its sum.
_TERM_ROUNDINGS = 4
# A value rounds about this many times its bound in the pool and after it.
_POOL_ROUNDINGS = 16
# Rounding may take what the fit leaves of this share of the tolerance.
_SPARE_SHARE = 1 / 3
# Each ρ² layer that a number is carried through rounds it again, and a network has some dozens.
_ROUNDINGS_IN_SQUARES = 32
# A box is tried at these multiples of a tent's size. The first stands for a tent that can share no box.
_LEEWAYS = 2.0 ** np.arange(0, 17, 0.5)
# A pass takes about this many layers that it shares with no other.
_LAYERS_PER_PASS = 6
# A product takes about this many layers, of this many neurons.
_PRODUCT_LAYERS = 20
_PRODUCT_WIDTH = 6


class FittedSlots:
    """The `Slots` of a field that is given cell by cell."""

    def __init__(self, u: CellFunction, options: CompileOptions) -> None:
        self._u = u
        self._options = options
        self.dtype = options.dtype
        self.eps = float(np.finfo(self.dtype).eps)
        self.demands = Demands.of(u, options.tol, options.margin, self.dtype)
        self.tents = fitted_tents(u, self.demands, options.tol)
        self.ranges = ValueRanges.of(self.tents)
        self._degrees = self.tents.degrees
        self.has_squares = options.activation == "relu2" and bool(self._degrees.max() > 1)
        no_blocks = Ragged.empty(len(self._degrees))
        self.chart: AnyChart = TentChart(u.mapped, self.tents.polytopes, no_blocks, has_margin=options.margin != 0)
        # For each match, `knockout_round` has about 3 + 2k neurons in its first layer and 1 + 2k in its second.
        self.pool = PoolShape((1.5 + u.components, 0.5 + u.components), closing_layers=5)

        supports = self.tents.polytopes.boxes
        low, high = np.hsplit(supports, 2)
        in_squares = self.has_squares * _ROUNDINGS_IN_SQUARES * (high.max(axis=0) - low.min(axis=0)).max()
        #: (t, d): the size of the numbers whose rounding moves x at each tent.
        self.coordinate_sizes = np.maximum(abs(low), abs(high)) + in_squares
        leeways = _leeways(self.tents, self._allowed_rounding(), self.eps)
        self.footprints = Footprints.of(supports, leeways, self.eps * self.coordinate_sizes, self.dtype)

    def groups(self, layer_price: float) -> Iterator[tuple[Ints, PassCosts]]:
        """Tents of lower degree join those of higher degree if that costs less than passes of their own."""
        group = np.empty(0, np.int64)
        for degree in np.unique(self._degrees)[::-1]:
            tents = np.flatnonzero(self._degrees == degree)
            if len(group) and self._cost_less_apart(group, tents, layer_price):
                yield group, self._pass_costs(group, layer_price)
                group = tents
            else:
                group = np.append(group, tents)
        yield group, self._pass_costs(group, layer_price)

    def builder(self, placement: Placement) -> PassBuilder:
        return _FittedPass(self, placement, int(self._degrees[placement.packed.tents].max()))

    def round(self, entrants: Entrants) -> Entrants:
        values, closeness = entrants
        steepness = np.full(self._u.components, STEEPNESS)
        no_tags = np.zeros(len(closeness) // 2, int)
        return knockout_round(closeness, values, steepness, no_tags, head_start(self._options))

    def output(self, winner: Entrants) -> Signal:
        values, closeness = winner
        return in_users_units(values * self.ranges.bounds, closeness, self.ranges, self.demands, 0)

    def info(self, net: Network, builders: list[PassBuilder]) -> Info:
        tents = self.tents
        products, term_sizes = np.zeros((2, *tents.swings.shape))
        sizes = self.coordinate_sizes.copy()
        for builder in builders:
            assert isinstance(builder, _FittedPass)
            rows = builder.placement.packed.tents
            products[rows] = builder.product_errors
            term_sizes[rows] = builder.term_sizes
            sizes[rows] += builder.placement.reaches
        in_pool = (_POOL_ROUNDINGS + self.has_squares * _ROUNDINGS_IN_SQUARES) * self.ranges.bounds
        sums = self.eps * (_TERM_ROUNDINGS * term_sizes + in_pool)
        errors = errors_of_tents(tents, self.demands, sizes, sums, products, self.has_squares)
        # Rounding x also moves the sides, and with them any jump.
        moves = _TERM_ROUNDINGS * self.eps * np.einsum("tmd,td->t", abs(tents.frames), sizes)
        moved = tents._replace(overlap_shares=tents.overlap_shares + moves)
        if self.dtype != "float64":
            foreseen = self.demands.scales * sum(each.max(axis=0) for each in errors.values())
            further = unforeseen_errors(net, self._u, self.dtype, foreseen)[tents.cells] / self.demands.scales
            errors["rounding"] = np.where(further > 0, errors["rounding"].max(axis=0) + further, errors["rounding"])
        return tent_info(self._u, moved, self.demands, errors, self._options.tol)

    def _allowed_rounding(self) -> Floats:
        """(t × k,): what the terms of each value may round by. Without a tolerance, a high degree gives way."""
        tents = self.tents
        aims = self.demands.aims[tents.cells]
        if self._options.tol is None:
            aims = np.where(self._degrees > 2, aims.clip(min=LARGEST_TOL), aims)
        spare = _SPARE_SHARE * aims[:, None] - tents.fit_errors - tents.side_errors
        return np.maximum(spare.ravel(), tents.values.product_errors)

    def _cost_less_apart(self, some: Ints, others: Ints, layer_price: float) -> bool:
        """Whether two sets of tents take fewer parameters in passes of their own than in shared ones."""

        def cost(tents: Ints) -> float:
            return float(self._pass_costs(tents, layer_price).of_waiting(len(tents)))

        return cost(some) + cost(others) < cost(np.append(some, others))

    def _pass_costs(self, tents: Ints, layer_price: float) -> PassCosts:
        dim = self._u.mesh.dim
        components = self._u.components
        degree = int(self._degrees[tents].max())
        features = monomials_up_to(degree, dim)
        curved = np.bincount(self.tents.curved_sides.tents, minlength=len(self._degrees))
        sides = self.tents.polytopes.hulls[tents].any(axis=2).sum(axis=1) + curved[tents]
        rows = components + int(sides.max())
        first, second = self.pool.widths
        square = (rows + first) * (1 + components) + 2 * first * second
        stages = (degree - 1).bit_length()
        stage_width = _PRODUCT_WIDTH * (features - dim - 1) / max(stages, 1)
        products = _PRODUCT_LAYERS * stages * stage_width**2
        return PassCosts(dim, features, rows, square, products + _LAYERS_PER_PASS * layer_price)


class _FittedPass:
    """See `PassBuilder`. A slot has the rows ρ(bound − P) and ρ(side), and then its values and its closeness.

    Its values, as shares of their bounds, so stay in [0, 1], however wild P is away from its tent.
    """

    def __init__(self, slots: FittedSlots, placement: Placement, degree: int) -> None:
        self._slots = slots
        self.placement = placement
        self._degree = degree
        self._dim = placement.reaches.shape[1]
        self._components = len(slots.ranges.bounds)
        tents = slots.tents
        rows = placement.packed.tents

        hulls = tents.polytopes.hulls[rows]
        anchors = tents.polytopes.anchors[rows, None]
        flat_sides = placement.in_boxes(hulls[:, :, :-1], hulls[:, :, -1], anchors)
        self._is_alone = placement.packed.is_alone
        self._to_z = self._maps_to_z()
        values, of_values = self._in_boxes(tents.values)
        curved_sides, of_sides = self._in_boxes(tents.curved_sides)
        one_colour = np.zeros(len(rows), np.int64)
        self._plan = MonomialPlan.of([of_values, of_sides], one_colour, self._dim, slots.has_squares)
        #: The rows of `monomial_exponents` that the pass computes.
        self._monomials = np.flatnonzero(self._plan.levels)
        #: (n, k) twice: what the products may add to each value, and the sum of the sizes of its terms.
        self.product_errors = (abs(of_values.higher) @ self._plan.errors[0]).reshape(len(rows), -1)
        self.term_sizes = abs(values[:, :, self._dim + 1 :]).sum(axis=2) * _TERM_ROUNDINGS

        higher_terms = values.shape[2] - self._dim - 1
        sides = np.concatenate([np.pad(flat_sides, ((0, 0), (0, 0), (0, higher_terms))), curved_sides], axis=1)
        is_side = sides.any(axis=2)
        present_first = np.argsort(~is_side, axis=1, kind="stable")[:, : is_side.sum(axis=1).max()]
        values[:, :, self._dim] += slots.ranges.shifts - slots.ranges.bounds
        weights = np.concatenate([-values, np.take_along_axis(sides, present_first[:, :, None], axis=1)], axis=1)
        #: (n, k + sides, features)
        self._weights = weights[:, :, np.append(np.arange(self._dim + 1), self._monomials)]

    @property
    def widths(self) -> list[int]:
        packed = self.placement.packed
        after_gates = [packed.num_slots * self._weights.shape[1], packed.num_slots * (self._components + 1)]
        if not len(self._monomials):
            return [*gate_widths(packed, 0), *after_gates]
        trial = Circuit(self._dim + 1, nonnegative=True)
        products = [len(bias) for _, bias, _ in trial.lowered(self._monomials_of(trial.inputs[:-1])).layers[:-1]]
        return [*gate_widths(packed, 0), *products, *gate_widths(packed, len(self._monomials)), *after_gates]

    def entrants(self, x: Coordinates, start: int) -> Entrants:
        packed = self.placement.packed
        dtype = self._slots.dtype
        gated = gates(packed, x, start, dtype)
        boxes = self.placement.boxes
        if len(self._monomials):
            monomials = self._monomials_of(gated.mapped(np.hstack(list(self._to_z))))
            gated = gates(packed, x, monomials.depth, dtype, monomials)

        _, rows, features = self._weights.shape
        # An empty slot has a side that keeps every point at a distance.
        empty = np.zeros((rows, features))
        empty[-1, self._dim] = 2.0
        table = gated.mapped(self.placement.table(self._weights, empty)).relu()
        indicator = gated.mapped(np.tile(np.arange(features) == self._dim, (1, len(boxes.nodes)))).relu()

        slots = np.arange(packed.num_slots)
        shortfalls = table[(rows * slots[:, None] + np.arange(self._components)).ravel()]
        is_side = sparse.csr_array(np.arange(rows)[None] >= self._components)
        distances = table.mapped(sparse.kron(sparse.eye_array(len(slots)), is_side))
        values = (1 - shortfalls / np.tile(self._slots.ranges.bounds, len(slots))).relu()
        return values, (indicator[np.zeros_like(slots)] - distances).relu()

    def _monomials_of(self, z: Signal) -> Signal:
        """1 plus each monomial of z, after that is clipped to [−1, 1]."""
        clipped = (z + 1).relu() - (z - 1).relu() - 1
        return self._plan.build(clipped, np.zeros(1, int))[self._monomials] + 1

    def _maps_to_z(self) -> Floats:
        """(boxes, d, d + 1): the variables z of each box's monomials, as weights on X and I.

        They run over [−1, 1] in the box. A tent that is alone keeps its own, which suit it however thin and slanted.
        """
        placement = self.placement
        dim = self._dim
        shifts = OFF_CENTRE[:dim]
        maps = np.zeros((len(placement.boxes.nodes), dim, dim + 1))
        maps[:, :, :dim] = np.eye(dim) * ((2 - shifts) * placement.boxes.units / placement.boxes.sides)[:, None]
        maps[:, :, dim] = shifts - 1
        frames = self._slots.tents.frames[placement.packed.tents]
        anchors = self._slots.tents.polytopes.anchors[placement.packed.tents, None]
        own = placement.in_boxes(frames, np.zeros(frames.shape[:2]), anchors)[self._is_alone]
        maps[placement.rows[self._is_alone]] = np.pad(own, ((0, 0), (0, dim - frames.shape[1]), (0, 0)))
        return maps

    def _in_boxes(self, polynomials: TentPolynomials) -> tuple[Floats, TentPolynomials]:
        """The `polynomials` of the pass's n tents, in the coordinates of their boxes, in two forms.

        The first is (n, most polynomials of a tent, monomials): weights on X, I and 1 plus each higher monomial of z.
        The second lists them with their terms above degree 1 in z, from which the products are planned.
        """
        tents = self._slots.tents
        placement = self.placement
        dim = self._dim
        starts = np.searchsorted(polynomials.tents, np.arange(len(tents.cells) + 1))
        own = Ragged(starts, np.arange(len(polynomials.tents))).take(placement.packed.tents)
        rows = own.items
        owners = own.owners
        places = owners, np.arange(len(rows)) - own.starts[owners]
        boxes = placement.rows[owners]
        units = placement.boxes.units[boxes]
        from_anchors = placement.boxes.corners[boxes] - tents.polytopes.anchors[polynomials.tents[rows]]

        # A tent's local coordinates are by_z · z + at_zero. For a tent that is alone, they are z itself.
        to_z = self._to_z[boxes]
        frames = tents.frames[polynomials.tents[rows]]
        by_z = np.tile(np.eye(frames.shape[1], dim), (len(rows), 1, 1))
        at_zero = np.zeros(frames.shape[:2])
        shared = np.flatnonzero(~self._is_alone[owners])
        by_z[shared] = frames[shared] * (units[shared] / np.einsum("ndd->nd", to_z[shared, :, :dim]))[:, None]
        at_corners = np.einsum("nmd,nd->nm", frames[shared], from_anchors[shared])
        at_zero[shared] = at_corners - np.einsum("nmd,nd->nm", by_z[shared], to_z[shared, :, dim])

        in_z = substituted(polynomials.higher[rows], by_z, at_zero, self._degree)
        higher = in_z[:, dim + 1 :]
        slopes = polynomials.slopes[rows]
        constants = polynomials.constants[rows] + (slopes * from_anchors).sum(axis=1) + in_z[:, 0] - higher.sum(axis=1)
        planes = np.column_stack([slopes * units, constants]) + np.einsum("nd,ndf->nf", in_z[:, 1 : dim + 1], to_z)

        weights = np.zeros((own.length, own.sizes.max(), in_z.shape[1]))
        weights[places] = np.hstack([planes, higher])
        terms = sparse.csr_array(np.pad(higher, ((0, 0), (dim + 1, 0))))
        terms.resize(len(rows), len(monomial_exponents(dim)))
        return weights, TentPolynomials(owners, constants, slopes, terms, polynomials.product_errors[rows])


def _leeways(tents: Tents, allowed_in_values: Floats, eps: float) -> Floats:
    """(t,): how many times larger than a tent its box may be, before its terms of high degree round by too much.

    In the coordinates of such a box, a term of degree p is about that factor to the power p times as large.
    """
    low, high = np.hsplit(tents.polytopes.boxes, 2)
    slants = np.einsum("tmd,td->tm", abs(tents.frames), high - low).max(axis=1)
    degrees = monomial_exponents(tents.frames.shape[1]).sum(axis=1)
    higher_degrees = np.arange(2, degrees.max() + 1)
    by_degree = degrees[:, None] == higher_degrees
    leeways = np.full(len(slants), np.inf)
    for each, allowed in [(tents.values, allowed_in_values), (tents.curved_sides, tents.curved_sides.product_errors)]:
        rows = np.flatnonzero(np.diff(each.higher.indptr))
        # (polynomials, higher degrees): the sizes of the terms, in a box of the tent's own size.
        sizes = (abs(each.higher[rows]) @ by_degree) * slants[each.tents[rows], None] ** higher_degrees
        roundings = _TERM_ROUNDINGS**2 * eps * sizes @ _LEEWAYS ** higher_degrees[:, None]
        steps = (roundings[:, 1:] <= allowed[rows, None]).sum(axis=1)
        np.minimum.at(leeways, each.tents[rows], _LEEWAYS[steps])
    return leeways
