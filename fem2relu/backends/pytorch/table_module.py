"""A module that holds arrays of the evaluation plan.

They follow from the module's state, so they are no part of it. As plain attributes, and not buffers, they are safe
from casts and from the averaging of weights, and torch.compile and torch.export take them as constants.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from fem2relu.backends.pytorch.operations import TorchOperations
from fem2relu.backends.pytorch.tensors import Float64Module


class TableModule(Float64Module):
    """A subclass defines `_derive_tables`, and calls `_renew_tables` once it has its state, and when that changes."""

    #: What `_derive_tables` gave, with tensors on the module's device in place of the arrays.
    tables: Any = None
    #: Whether all shapes follow from that of the points, as CUDA graphs need. See `TorchOperations`.
    fixed_shapes = False
    _derived: "_Derived | None" = None

    def _operations(self, x: Tensor) -> TorchOperations:
        """The operations for these points."""
        return TorchOperations(x.device, fixed_shapes=self.fixed_shapes)

    def _derive_tables(self) -> Any:
        """Tuples, named or not, of numpy arrays and constants. They may share their memory with the tables."""
        raise NotImplementedError

    def _renew_tables(self) -> None:
        """Derive the tables, and put them on the device of the module's state."""
        self._derived = _Derived(self._derive_tables())
        self._place_tables()

    def _place_tables(self) -> None:
        if self._derived is not None:
            self.tables = on_device(self._derived.arrays, self._device_for_tables())

    def _device_for_tables(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers()), torch.empty(0)).device

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The tables follow the state to its device. They come from the arrays, so they survive the meta device."""
        super()._apply(fn, recurse)
        self._place_tables()
        return self

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"tables": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._derived is None:
            self._renew_tables()
        else:
            self._place_tables()


class _Derived:
    """Arrays that copies of a module share. Pickles leave them out, as another version may lay them out otherwise."""

    def __init__(self, arrays: Any) -> None:
        self.arrays = arrays

    def __deepcopy__(self, _: object) -> "_Derived":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


def on_device(tree: Any, device: torch.device) -> Any:
    """A tree of tuples with each numpy array as a tensor on the device, and integers as int64."""
    if isinstance(tree, np.ndarray):
        return _table(tree, device)
    if not isinstance(tree, tuple):
        return tree.item() if isinstance(tree, np.generic) else tree
    parts = [on_device(part, device) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)


def _table(array: np.ndarray, device: torch.device) -> Tensor:
    array = np.require(array, np.int64 if array.dtype.kind == "i" else None, ["C", "W"])
    # It must outlive any trace or transform, and a tensor of inference mode cannot be saved for a backward pass.
    with _disable_current_modes(), torch._C._DisableFuncTorch(), torch.inference_mode(False):
        table = torch.from_numpy(array).to(device)
    # As `mark_static` and `mark_static_address`, without loading the compiler. CUDA graphs then need not copy it.
    table._dynamo_static_indices = set(range(table.ndim))  # type: ignore[attr-defined]
    table._dynamo_static_input_type = "unguarded"  # type: ignore[attr-defined]
    return table
