"""From a field to its dense network: choose the tents, then the packing and the schedule, and build."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.constructions import CONSTRUCTIONS
from fem2relu.compiler.mlp.assembly import assemble
from fem2relu.compiler.mlp.fitted_slots import FittedSlots
from fem2relu.compiler.mlp.linear_slots import LinearSlots
from fem2relu.compiler.mlp.packing import pack
from fem2relu.compiler.mlp.schedule import Schedule, Scheduler
from fem2relu.compiler.mlp.slots import PassBuilder, Placement, Slots
from fem2relu.compiler.options import CompileOptions
from fem2relu.compiler.polynomials.cheapest_degrees import without_empty_degrees
from fem2relu.errors import LimitError, ToleranceError
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.geometry.mapped_cells import MAX_SPACE_DIM
from fem2relu.network.evaluation.dense import MAX_PARAMETERS
from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers
from fem2relu.network.network import Network
from fem2relu.support.text import counted

# A layer is worth this share of the parameters of the tables, and this many more: a runtime spends on each layer about
# the time of that many products for a small batch.
_LAYER_SHARE = 1 / 72
_LAYER_PARAMETERS = 200
# Under `max_layers`, the packing is also tried at these multiples of that price, and with gates in one stage.
_PRICES_FOR_DEPTH = (1, 8, 64)
# Where only parameters count, it is tried at these multiples. The packing is greedy, so the lowest need not win.
_PRICES_FOR_SIZE = (1, 1 / 2, 1 / 4, 0)
# So many depths are tried between the least and the greatest that makes sense.
_DEPTHS_TRIED = 12
# No mesh has come near this. It ends the packing of cells that overlap by the thousand.
_MOST_PASSES = 1000


class _Layout(NamedTuple):
    """The passes of one packing, and the scheduler for them."""

    builders: list[PassBuilder]
    scheduler: Scheduler


def compile_mlp(u: FEFunction | CellFunction, options: CompileOptions) -> Network:
    """The network of `u` with a number of parameters, zeros included, that is linear in the number of cells."""
    _refuse_past_range(u, options.dtype)
    slots = _slots_of(u, options)
    tables = sum(len(tents) * costs.features * costs.rows for tents, costs in slots.groups(0.0))
    price = _LAYER_SHARE * tables + _LAYER_PARAMETERS
    factors = _PRICES_FOR_SIZE if options.compress else (1,)
    plans = [_planned(slots, factor * price, options) for factor in factors]
    builders, schedule = min(plans, key=lambda plan: plan[1].parameters)
    _refuse_too_large(schedule.parameters)
    layers = assemble(slots, builders, schedule.starts, options.dtype)
    _refuse_too_deep(len(layers), options.max_layers)

    hidden = PackedLayers.of(u.mesh.dim, layers[:-1])
    last = PackedLayers.of(hidden.widths[-1], layers[-1:])
    net = Network.assemble(hidden, last, Index.everything(hidden.num_neurons, (slots.chart,)), Info(), None)
    passes = "1 pass" if len(builders) == 1 else f"{len(builders)} passes"
    reason = f"{counted(len(slots.footprints.inner), 'tent')} in {passes}"
    info = replace(slots.info(net, builders), construction="mlp", reason=reason, dense=True, dtype=options.dtype)
    return Network.assemble(hidden, last, net.index, info, None)


def _slots_of(u: FEFunction | CellFunction, options: CompileOptions) -> Slots:
    """A continuous field of degree 1 needs only a maximum. Any other takes the value of the nearest tent."""
    most_dim = CONSTRUCTIONS["mlp"].max_dim
    if u.mesh.dim > most_dim:
        raise u.mesh.origin.error(
            f'construction "mlp" works in 1D to {most_dim}D, and this is {u.mesh.dim}D. Use "auto".'
        )
    cells = len(u.mesh.cells) if isinstance(u, FEFunction) else u.mapped.num_cells
    # The tables alone have this many entries.
    _refuse_too_large(cells * (u.mesh.dim + 1) * (u.mesh.dim + 1 + u.components))
    if isinstance(u, CellFunction):
        return FittedSlots(u, options)
    u = without_empty_degrees(u)
    if u.degree > 1 and u.mesh.dim > MAX_SPACE_DIM:
        raise u.mesh.origin.error(f'in {u.mesh.dim}D, construction "mlp" works only at degree 1. Use "auto".')
    return LinearSlots(u, options) if u.degree == 1 and not u.mesh.has_cracks else FittedSlots(u.by_cells(), options)


def _planned(slots: Slots, price: float, options: CompileOptions) -> tuple[list[PassBuilder], Schedule]:
    """The passes and their starts that cost least, with each layer at `price`, and that keep to `max_layers`."""
    usual = _layout(slots, price, options.dtype, may_nest=True)
    best = _cheapest(usual.scheduler, price)
    limit = options.max_layers
    if limit is None or slots.has_squares or best.layers <= limit:
        return usual.builders, best

    layouts = [usual, *_shallower_layouts(slots, price, options.dtype)]
    _refuse_too_deep(min(layout.scheduler.least_layers for layout in layouts), limit)
    plans = [(builders, scheduler.within(limit)) for builders, scheduler in layouts if scheduler.least_layers <= limit]
    return min(plans, key=lambda plan: plan[1].parameters)


def _shallower_layouts(slots: Slots, price: float, dtype: str) -> Iterator[_Layout]:
    """Packings that may take fewer layers than the usual one, which has this `price` and gates in two stages."""
    for factor in _PRICES_FOR_DEPTH:
        yield _layout(slots, factor * price, dtype, may_nest=False)
        if factor > 1:
            yield _layout(slots, factor * price, dtype, may_nest=True)


def _layout(slots: Slots, price: float, dtype: str, may_nest: bool) -> _Layout:
    """The passes if a layer is worth `price` parameters. With `may_nest`, gates may come in two stages."""
    builders = []
    for tents, costs in slots.groups(price):
        for packed in pack(slots.footprints, tents, costs, may_nest):
            builders.append(slots.builder(Placement.of(packed, dtype)))
            if len(builders) > _MOST_PASSES:
                raise LimitError(f'These cells overlap too much for {_MOST_PASSES:,} passes. Use construction "auto".')
    widths = [builder.widths for builder in builders]
    entrants = [builder.placement.packed.num_slots for builder in builders]
    return _Layout(builders, Scheduler(widths, entrants, slots.pool, slots.footprints.widest.shape[1]))


def _cheapest(scheduler: Scheduler, price: float) -> Schedule:
    """The schedule with the fewest parameters, if each layer counts as `price` more."""
    depths = np.unique(np.geomspace(scheduler.least_layers, scheduler.most_layers, _DEPTHS_TRIED).round().astype(int))
    schedules = (scheduler.within(layers) for layers in depths.tolist())
    return min(schedules, key=lambda schedule: schedule.parameters + price * schedule.layers)


def _refuse_past_range(u: FEFunction | CellFunction, dtype: str) -> None:
    """Sizes must stay within the square root of the range of float32, so that their ratios fit it too."""
    if dtype == "float64":
        return
    most = np.sqrt(float(np.finfo(dtype).max))
    of_field = abs(np.array(u.rough_range())).max(axis=0)
    sizes = np.append(of_field[of_field > 0], abs(u.mesh.points).max())
    if not (1 / most < sizes.min() <= sizes.max() < most):
        raise ToleranceError(
            f"In {dtype}, the field's size and the mesh's must lie between {1 / most:.0e} and {most:.0e}. "
            'Use other units, or dtype="float64".'
        )


def _refuse_too_large(parameters: float) -> None:
    if parameters > MAX_PARAMETERS:
        raise LimitError(
            f"The MLP would have over {parameters:,.0f} parameters, and the limit is {MAX_PARAMETERS:,}. "
            'Use a coarser mesh, fewer components or more layers, or construction "auto".'
        )


def _refuse_too_deep(least: int, limit: int | None) -> None:
    if limit is not None and least > limit:
        raise LimitError(f"max_layers={limit} is out of reach. The least for this field is max_layers={least}.")
