"""The meshes of a network, for questions about tensors of points on any device.

Pickles hold the names of this file, of its class and of `Meshes.from_bytes`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import torch
from torch import Tensor

from fem2relu.backends.containment import InsideTables, contains, outline_of
from fem2relu.backends.pytorch.operations import TorchOperations
from fem2relu.backends.pytorch.pointwise import on_any_points
from fem2relu.backends.pytorch.table_module import on_device
from fem2relu.backends.pytorch.tensors import batch_shape, called_while_compiling, finite_points, result_type
from fem2relu.errors import InputError
from fem2relu.io.network_file import from_bytes, to_bytes
from fem2relu.network.chart import Chart
from fem2relu.network.network import Network
from fem2relu.network.plan.location import Locator, find_cells, locator_of, moved_inward

# About how many numbers a point holds in any of these searches.
_COST = 64


class Meshes:
    """Derives its tables when they are first needed on a device, since they may take as long as the network did."""

    def __init__(self, net: Network, locators: Sequence[Locator] | None = None) -> None:
        """`locators` are those of the network's charts, if they are at hand."""
        self.net = net
        self._dim = net.num_inputs
        self._charts = net.charts
        self._locators = locators

    @staticmethod
    def from_bytes(file: bytes) -> "Meshes":
        """The meshes of the network in a file."""
        return Meshes(from_bytes(file))

    def contains(self, x: Tensor, *, fixed_shapes: bool = False) -> Tensor:
        """(...) bool: what `net.contains` gives at the points x, (..., d), with the precision of their type."""
        shape = batch_shape(x, self._dim)
        dtype = result_type(x)
        # The tables for float32 serve float64 too.
        outlines: tuple[InsideTables, ...] = self._tables(x.device, torch.float32 if dtype == torch.float64 else dtype)

        def in_all(ops: TorchOperations, points: Tensor) -> Tensor:
            points, inside = finite_points(points)
            for outline in outlines:
                inside = inside & contains(ops, outline, points, torch.finfo(dtype).eps)
            return inside

        return _at_each(in_all, x.reshape(prod(shape), self._dim), fixed_shapes).reshape(shape)

    def moved_inward(self, x: Tensor, *, fixed_shapes: bool = False) -> Tensor:
        """The points x, (..., d), in float64, with those on a face moved into one adjacent cell. It has no gradient."""
        locators: tuple[Locator, ...] = self._tables(x.device, None)

        def moved(ops: TorchOperations, points: Tensor) -> Tensor:
            points, _ = finite_points(points)
            for locator in locators:
                points = moved_inward(ops, locator, points, find_cells(ops, locator, points))
            return points

        return _at_each(moved, x.reshape(prod(x.shape[:-1]), self._dim), fixed_shapes).reshape(x.shape)

    def _tables(self, device: torch.device, dtype: torch.dtype | None) -> Any:
        """On the device, each chart's outline for points of this type, or for None the locators of all cells."""
        return getattr(self, self._name_of_tables(device, dtype))

    @called_while_compiling
    def _name_of_tables(self, device: torch.device, dtype: torch.dtype | None) -> str:
        """The attribute that holds these `_tables`, which it sets the first time."""
        name = f"_tables_{device.type}_{device.index}_{dtype}".replace(".", "_")
        if not hasattr(self, name):
            if self._locators is None:
                self._locators = [locator_of(chart) for chart in self._charts]
            pairs = zip(self._charts, self._locators, strict=True)
            if dtype is None:
                arrays: tuple[Any, ...] = tuple(locator for chart, locator in pairs if isinstance(chart, Chart))
            else:
                arrays = tuple(outline_of(chart, locator, torch.finfo(dtype).eps) for chart, locator in pairs)
            setattr(self, name, on_device(arrays, device))
        return name

    def __deepcopy__(self, _: object) -> "Meshes":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Meshes.from_bytes, (to_bytes(self.net),)


def known(meshes: Meshes | None) -> Meshes:
    """A module's meshes, which a slice of it and a pickle of version 0.1 do not have."""
    if meshes is None:
        raise InputError("This module does not hold its mesh. Make it anew with to_torch, and load its state.")
    return meshes


def _at_each(function: Callable[[TorchOperations, Tensor], Tensor], x: Tensor, fixed_shapes: bool) -> Tensor:
    """function(ops, x) at any points x, (n, d), with no gradient."""
    ops = TorchOperations(x.device, fixed_shapes=fixed_shapes)
    return on_any_points(ops, partial(function, ops), x.detach().double(), _COST)
