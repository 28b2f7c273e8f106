"""From a field that is given cell by cell to its network of tents, with the error budget."""

import numpy as np

from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.tents.budget import errors_of_tents, tent_info
from fem2relu.compiler.tents.demands import Demands
from fem2relu.compiler.tents.fitting import PieceLimit, Tents, fit_tents
from fem2relu.compiler.tents.layers import GATE, ValueRanges, tent_network
from fem2relu.compiler.tents.products import MonomialPlan
from fem2relu.compiler.tents.selection import head_start
from fem2relu.fem.function import CellFunction
from fem2relu.network.index import Index
from fem2relu.network.layers import PackedLayers
from fem2relu.network.network import Network
from fem2relu.network.tent_chart import SUPPORT, TentChart
from fem2relu.support.arrays import EPS
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import counted

# Unasked, the network stays within a few times the size of the mesh. For a given tolerance it may take some gigabytes.
_DEFAULT_LIMIT = PieceLimit(per_cell=8, spare=10_000)
_LIMIT_WITH_TOL = PieceLimit(per_cell=64, spare=250_000)
# The roundings of a sum with the gate K in it, and of the few sums after it.
_GATE_ROUNDINGS = 4


def compile_tents(u: CellFunction, options: CompileOptions) -> Network:
    """The network within `tol` of `u`. Without a `tol`, it is as near the default as a modest size allows."""
    tol = options.tol
    demands = Demands.of(u, tol, options.margin)
    tents = fitted_tents(u, demands, tol)
    degrees = tents.degrees
    # Tents of high degree choose first, so that few colours need their products.
    colours = tents.polytopes.colours(tents.corners, SUPPORT, np.argsort(-degrees, kind="stable").astype(np.int32))
    is_exact = options.activation == "relu2"
    plan = MonomialPlan.of([tents.values, tents.curved_sides], colours, u.mapped.cell_dim, is_exact)
    products = (abs(plan.by_colour(tents.values, colours)) @ plan.errors.ravel()).reshape(tents.swings.shape)
    of_gates = _GATE_ROUNDINGS * EPS * GATE * ValueRanges.of(tents).bounds
    errors = errors_of_tents(tents, demands, demands.coordinate_sizes[tents.cells], of_gates, products, is_exact)
    info = tent_info(u, tents, demands, errors, tol)

    layers, blocks = tent_network(tents, colours, plan, demands, head_start(options))
    regions = Ragged.rows(np.column_stack([np.arange(len(colours)), len(colours) + colours]))
    chart = TentChart(u.mapped, tents.polytopes, regions, has_margin=options.margin != 0)
    hidden = PackedLayers.of(u.mesh.dim, layers[:-1])
    last = PackedLayers.of(hidden.widths[-1], layers[-1:])
    net = Network.assemble(hidden, last, Index(blocks, (chart,), np.empty(0, np.int32)), info, None)
    pieces = counted(len(colours), "tent")
    return net.with_info(reason=f"{pieces} of degree up to {degrees.max()} in {counted(colours.max() + 1, 'colour')}")


def fitted_tents(u: CellFunction, demands: Demands, tol: float | None) -> Tents:
    """The tents of `u`, within the limit on their number that goes with a given `tol` or with none."""
    return fit_tents(u, demands, _DEFAULT_LIMIT if tol is None else _LIMIT_WITH_TOL)
