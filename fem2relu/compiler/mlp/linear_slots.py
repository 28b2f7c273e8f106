"""The tents of a continuous field of degree 1 on simplices. With v the field, shifted so that it is positive,

    ψ_T = ρ(a_T − Σ_y ρ(−K_T · λ_y)),    v = max_T ψ_T,

where a_T is the affine function of v on the cell T. Each cell is grown by the rounding of its λ. So K_T does not
magnify that rounding, no point falls between two cells, and on a face the derivative is that of an adjacent cell.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fem2relu.builders.circuit import Signal, stack
from fem2relu.compiler.hats.cell_max import least_steepness
from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.compiler.margin.extrapolation import extrapolation_matrix
from fem2relu.compiler.mlp.costs import PassCosts
from fem2relu.compiler.mlp.gates import Coordinates, gate_widths, gates
from fem2relu.compiler.mlp.packing import Footprints
from fem2relu.compiler.mlp.rounding import checked_rounding
from fem2relu.compiler.mlp.schedule import PoolShape
from fem2relu.compiler.mlp.slots import Entrants, PassBuilder, Placement
from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.plan import HatRequest, mesh_with_margin
from fem2relu.fem.function import FEFunction
from fem2relu.geometry.boxes import bounding_boxes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.chart import Chart
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.index import AnyChart, Index
from fem2relu.network.info import Info
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.ragged import Ragged

# v lies between this and 1.
_FLOOR = 1 / 16
# Beside slivers the default margin may get wild values, which would cost digits everywhere. So they may leave the
# field's range only by this many times its length.
_MOST_EXTRAPOLATED = 1.0
# With at least this K, and a growth of at most this much, a tent ends within this share of its cell.
_LEAST_K = 64.0
_MOST_GROWTH = 1 / 1024
_COLLAR = 1 / 48
# A cell grows by this many roundings of x and of its box's coordinates.
_GROWTH_ROUNDINGS = 2
# Where the quick rule gives a hat's tent a K above this, the least one is found.
_QUICK_K = 64.0
# The roundings of a value of size 1 in the table, the pool and the last layer.
_VALUE_ROUNDINGS = 8
# A pass takes about this many layers that it shares with no other.
_LAYERS_PER_PASS = 4


class LinearSlots:
    """The `Slots` of a field of degree 1. Cells and nodes are those of the sorted mesh with its margin."""

    has_squares = False

    def __init__(self, u: FEFunction, options: CompileOptions) -> None:
        self._u = u
        self._options = options
        self.dtype = options.dtype
        no_nodes = np.empty(0, np.int64)
        extended = mesh_with_margin(u.mesh, HatRequest("mlp", options.margin, 1, 0.0), no_nodes)
        self._notes = extended.notes
        self.chart = _bare_chart(extended)
        self.mesh = extended.whole.sorted
        self._hosts = u.mesh.sorted.cell_rank[extended.hosts]
        self.pool = PoolShape((u.components,), closing_layers=2)

        #: v, (nodes, k), and (k,) twice: the field is offsets + scales · v.
        self.values, self._offsets, self._scales = _shifted_values(u, extended, options)

        boxes = bounding_boxes(self.mesh.points, self.mesh.cells)
        low, high = np.hsplit(boxes, 2)
        self._coordinate_sizes = np.maximum(abs(low), abs(high))
        #: (cells,): a K with which ψ_T ≤ v on the whole mesh, for any v up to 1.
        self.steepness = _steepness(self.mesh, (high - low).max(axis=1))
        supports = boxes + _COLLAR * np.hstack([low - high, high - low])
        self.footprints = Footprints.of(supports, np.inf, np.finfo(self.dtype).eps * self._coordinate_sizes, self.dtype)

    def groups(self, layer_price: float) -> Iterator[tuple[Ints, PassCosts]]:
        dim = self.mesh.dim
        components = self._u.components
        rows = dim + 1 + components
        # After the table come the tents, and then the layers of the pool, each half as wide as the last.
        square = rows * components + 5 / 3 * components**2
        yield np.arange(len(self.mesh.cells)), PassCosts(dim, dim + 1, rows, square, _LAYERS_PER_PASS * layer_price)

    def builder(self, placement: Placement) -> PassBuilder:
        return _LinearPass(self, placement)

    def round(self, entrants: Entrants) -> Entrants:
        """max(a, b) = a + ρ(b − a)."""
        (values,) = entrants
        entries = np.arange(len(values)).reshape(-1, self._u.components)
        firsts = values[entries[::2].ravel()]
        seconds = values[entries[1::2].ravel()]
        kept = firsts.relu()
        if not len(seconds):
            return (kept,)
        paired = slice(len(seconds))
        return (stack([kept[paired] + (seconds - firsts[paired]).relu(), kept[len(seconds) :]]),)

    def output(self, winner: Entrants) -> Signal:
        """v is 0 away from the mesh and above the floor on it, so the offsets count only where they are due."""
        (values,) = winner
        is_outside = (1 - values[0] * (2 / _FLOOR)).relu()[np.zeros(len(values), int)]
        return values.relu() * self._scales + (1 - is_outside) * self._offsets

    def info(self, net: Network, builders: list[PassBuilder]) -> Info:
        estimates = np.empty((len(self.mesh.cells), self._u.components))
        for builder in builders:
            estimates[builder.placement.packed.tents] = self._estimated_errors(builder.placement)
        field = self._offsets + self._scales * self.values
        bounds = checked_rounding(net, self._u, self.mesh, field, estimates, self._options)
        budget = ErrorBudget.of(ErrorTerm.of("rounding", bounds, proved=False))
        return Info(error_budget=budget, tol=self._options.tol, scalar=self._u.values.ndim == 1, notes=self._notes)

    def roundings(self, placement: Placement) -> Floats:
        """(n, d): how far rounding may move x, as the cells of a pass see it."""
        sizes = self._coordinate_sizes[placement.packed.tents] + placement.reaches
        return _GROWTH_ROUNDINGS * np.finfo(self.dtype).eps * sizes

    def growth(self, placement: Placement) -> Floats:
        """(n, d + 1): how far rounding may move each λ of the cells of a pass."""
        return np.einsum("nyd,nd->ny", abs(self.mesh.gradients[placement.packed.tents]), self.roundings(placement))

    def slopes(self, cells: Ints) -> Floats:
        """(n, k, d): the gradient of v."""
        nodal = self.values[self.mesh.cells[cells]]
        return (nodal[:, 1:] - nodal[:, :1]).swapaxes(1, 2) @ self.mesh.gradients[cells, 1:]

    def handicaps(self, placement: Placement) -> Floats:
        """(n, k): tents of the margin are lowered by their rounding, so that on a wall the mesh's own gradient wins."""
        in_margin = placement.packed.tents - len(self._u.mesh.cells)
        rows = np.flatnonzero(in_margin >= 0)
        slopes = abs(self.slopes(placement.packed.tents[rows])) + abs(self.slopes(self._hosts[in_margin[rows]]))
        of_points = np.einsum("nkd,nd->nk", slopes, self.roundings(placement)[rows])
        handicaps = np.zeros((len(in_margin), self._u.components))
        handicaps[rows] = (of_points + _VALUE_ROUNDINGS / 2 * np.finfo(self.dtype).eps).clip(max=_FLOOR / 4)
        return handicaps

    def _estimated_errors(self, placement: Placement) -> Floats:
        """(n, k): a grown tent passes v by at most its growth, times K, times what v varies by."""
        cells = placement.packed.tents
        eps = np.finfo(self.dtype).eps
        of_sides = 2 * self.growth(placement).sum(axis=1) * self.steepness[cells]
        of_values = _VALUE_ROUNDINGS * eps * (self._scales + abs(self._offsets) / 4)
        return of_sides[:, None] * np.ptp(self.values, axis=0) * self._scales + of_values


class _LinearPass:
    """See `PassBuilder`. A slot has the rows ρ(a_T) and ρ(−K · λ_y) in the table, and then its tents."""

    def __init__(self, slots: LinearSlots, placement: Placement) -> None:
        self._slots = slots
        self.placement = placement
        self._components = slots.values.shape[1]
        self._corners = slots.mesh.dim + 1

    @property
    def widths(self) -> list[int]:
        count = self.placement.packed.num_slots
        return [
            *gate_widths(self.placement.packed, 0),
            count * (self._components + self._corners),
            count * self._components,
        ]

    def entrants(self, x: Coordinates, start: int) -> Entrants:
        packed = self.placement.packed
        table = gates(packed, x, start, self._slots.dtype).mapped(self.placement.table(self._weights())).relu()
        of_one_slot = np.hstack([np.eye(self._components), -np.ones((self._components, self._corners))])
        return (table.mapped(sparse.kron(sparse.eye_array(packed.num_slots), sparse.csr_array(of_one_slot))).relu(),)

    def _weights(self) -> Floats:
        """(n, k + d + 1, d + 1): the planes of each cell in the coordinates of its box."""
        slots = self._slots
        placement = self.placement
        cells = placement.packed.tents
        nodes = slots.mesh.cells[cells]
        corners = slots.mesh.points[nodes]
        gradients = slots.mesh.gradients[cells]
        at_first_corners = slots.values[nodes[:, 0]] - slots.handicaps(placement)
        values = placement.in_boxes(slots.slopes(cells), at_first_corners, corners[:, :1])

        steepness = slots.steepness[cells, None].clip(min=_LEAST_K)
        growth = slots.growth(placement).clip(max=_MOST_GROWTH)
        # Each side is measured from a corner on it, so that an error in its slopes does not move it.
        sides = placement.in_boxes(gradients, growth, np.roll(corners, 1, axis=1))
        return np.concatenate([values, -steepness[:, :, None] * sides], axis=1)


def _shifted_values(u: FEFunction, extended: ExtendedMesh, options: CompileOptions) -> tuple[Floats, Floats, Floats]:
    """v on the mesh and its margin, with the offsets and the scales that give the field back."""
    own = u.values.reshape(-1, u.components)
    lowest = own.min(axis=0)
    rises = own - lowest
    extrapolation = extrapolation_matrix(extended)
    if extrapolation is not None:
        reach = _MOST_EXTRAPOLATED * rises.max(axis=0) if options.margin is None else np.inf
        rises = np.vstack([rises, (extrapolation @ rises).clip(-reach, rises.max(axis=0) + reach)])

    # The scale leaves room for the offset to be a number of the network's type.
    spacings = 32 * np.spacing(abs(lowest).astype(options.dtype)).astype(float)
    spans = np.maximum(np.ptp(rises, axis=0), spacings * (lowest != 0))
    scales = np.where(spans > 0, spans / (1 - 3 * _FLOOR), 1.0).astype(options.dtype).astype(float)
    offsets = (lowest + rises.min(axis=0) - 2 * _FLOOR * scales).astype(options.dtype).astype(float)
    values = (rises + (lowest - offsets)) / scales
    return values[extended.whole.sorted.node_order], offsets, scales


def _steepness(mesh: SortedMesh, sizes: Floats) -> Floats:
    """(cells,): the sum over the corners w of a K with which λ_w − K · Σ ρ(−λ_y) stays below the hat of w.

    Within the mesh, λ_w and the hat part no faster than by twice the steepest slope in the patch, and the distance from
    a cell is at most its size times Σ ρ(−λ_y). That rule fails across a gap, and is wasteful beside thin cells.
    """
    in_patches = np.maximum.reduceat(mesh.steepness[mesh.stars.items], mesh.stars.starts[:-1])
    by_corner = 2 * in_patches[mesh.cells] * sizes[:, None]
    is_boundary = np.zeros(len(mesh.points), bool)
    is_boundary[mesh.boundary_nodes] = True
    cells, corners = np.nonzero(is_boundary[mesh.cells] | (by_corner > _QUICK_K))
    by_corner[cells, corners] = least_steepness(mesh, mesh.cells[cells, corners], cells)
    return np.asarray(by_corner.sum(axis=1))


def _bare_chart(extended: ExtendedMesh) -> AnyChart:
    """The mesh and its margin, with no neurons listed. No point needs moving to get the gradient of a cell."""
    whole = extended.whole.sorted
    chart = Chart(whole, np.empty((0, 2 * whole.dim)), Ragged.empty(len(whole.cells)), np.zeros(len(whole.points)))
    return extended.separated(Index.everything(0, (chart,))).hat_chart
