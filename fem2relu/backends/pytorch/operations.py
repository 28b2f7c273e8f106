"""The array operations of the evaluation program, on tensors of any device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from fem2relu.backends.pytorch.activations import SMOOTH
from fem2relu.backends.pytorch.tensors import in_func_transform, is_traced
from fem2relu.network.plan.operations import Size, rows_at_once

_TYPES = {bool: torch.bool, int: torch.int64, float: torch.float64}
# A traced program cannot skip a step for which it has no rows, and torch treats the sizes 0 and 1 as special cases.
# So there a selection of rows always has this many more.
SPARE_ROWS = 2
# Without a bound on the rows, torch derives bounds on other sizes that pass int64, which ONNX cannot hold.
_MOST_ROWS = 1 << 40
# These take 1 GiB. An accelerator needs large parts, since each operation takes microseconds to start.
_NUMBERS_ON_ACCELERATOR = 1 << 27


class TorchOperations:
    """The `Operations` in torch. They do not work under vmap: see `pointwise`.

    What few points need is computed for those alone, so the host learns their number. With `fixed_shapes` it is
    computed for all points, and the host learns nothing. So it is on the meta device, and in a traced torch.func
    transform.
    """

    def __init__(self, device: torch.device, *, fixed_shapes: bool = False) -> None:
        self.device = device
        self.fixed_shapes = fixed_shapes or device.type == "meta" or (is_traced() and in_func_transform())

    def points_at_once(self, cost: int) -> int:
        """How many rows to run at a time, if each holds `cost` numbers."""
        if self.device.type != "cpu":
            return max(1, _NUMBERS_ON_ACCELERATOR // max(1, cost))
        return rows_at_once(cost)

    def length(self, a: Tensor) -> Size:
        return a.shape[0]

    def arange(self, size: Size) -> Tensor:
        return torch.arange(size, device=self.device)

    def full(self, shape: Sequence[Size], value: float) -> Tensor:
        return torch.full(shape, value, dtype=_TYPES[type(value)], device=self.device)

    def reshape(self, a: Tensor, shape: Sequence[Size]) -> Tensor:
        return a.reshape(shape)

    def transpose(self, a: Tensor) -> Tensor:
        return a.t()

    def concatenate(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return arrays[0] if len(arrays) == 1 else torch.cat(list(arrays), axis)

    def take(self, table: Tensor, rows: Tensor) -> Tensor:
        if rows.ndim == 1:
            return table.index_select(0, rows)
        if is_traced():
            return table[rows]
        return table.index_select(0, rows.flatten()).view(*rows.shape, *table.shape[1:])

    def take_columns(self, table: Tensor, rows: Tensor) -> list[Tensor]:
        return list(self.take(table, rows).unbind(-1))

    def add_at(self, size: Size, places: Tensor, values: Tensor) -> Tensor:
        return values.new_zeros(size).scatter_add(0, places, values)

    def where(self, mask: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
        return torch.where(mask, a, b)

    def clip(self, a: Tensor, low: float | None, high: float | None) -> Tensor:
        return a.clamp(low, high)

    def minimum(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.minimum(a, b)

    def maximum(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.maximum(a, b)

    def apply(self, function: str, a: Tensor) -> Tensor:
        return SMOOTH[function].value(a) if function in SMOOTH else getattr(torch, function)(a)

    def reduce(self, function: str, a: Tensor, axis: int) -> Tensor:
        return getattr(torch, "amax" if function == "max" else function)(a, axis)

    def to_index(self, a: Tensor) -> Tensor:
        return a.long()

    def detached(self, a: Tensor) -> Tensor:
        return a.detach()

    def chosen(self, mask: Tensor) -> Tensor:
        places = self.arange(mask.shape[0])
        if self.fixed_shapes:
            return places
        chosen = (mask | (places < SPARE_ROWS)).nonzero()[:, 0]
        if torch.compiler.is_compiling():
            torch._check(chosen.shape[0] >= SPARE_ROWS)
            torch._check(chosen.shape[0] <= _MOST_ROWS)
        return chosen

    def where_needed(
        self, mask: Tensor, function: Callable[..., Tensor], arguments: Sequence[Tensor], others: Tensor, cost: int
    ) -> Tensor:
        if self.fixed_shapes:
            return _merged(mask, in_parts(function, arguments, self.points_at_once(cost)), others)
        has_spares = is_traced()
        rows = self.chosen(mask) if has_spares else mask.nonzero()[:, 0]
        if not has_spares and not len(rows):
            return others
        results = in_parts(function, [each.index_select(0, rows) for each in arguments], self.points_at_once(cost))
        if has_spares:
            results = _merged(mask.index_select(0, rows), results, others.index_select(0, rows))
        return others.index_copy(0, rows, results)


def in_parts(function: Callable[..., Tensor], arguments: Sequence[Tensor], at_once: int) -> Tensor:
    """function(*arguments), which works row by row, on so many rows at a time. A traced program takes all at once."""
    first = arguments[0]
    if is_traced() or first.is_meta or len(first) <= at_once:
        return function(*arguments)
    return torch.cat([function(*part) for part in zip(*(each.split(at_once) for each in arguments), strict=True)])


def _merged(mask: Tensor, marked: Tensor, others: Tensor) -> Tensor:
    """The rows of `marked` where the vector `mask` is true, and those of `others` elsewhere."""
    return torch.where(mask[(..., *[None] * (others.ndim - 1))], marked, others)
