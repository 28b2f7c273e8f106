"""A module that holds arrays of the evaluation plan.

They follow from the module's state, so they are no part of it. As plain attributes, and not buffers, they are safe
from casts and from the averaging of weights, and torch.compile and torch.export take them as constants.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.tensors import Float64Module


class TableModule(Float64Module):
    """A subclass defines `_derive_tables`, and calls `_renew_tables` once it has its state, and when that changes."""

    #: What `_derive_tables` gave, with tensors on the module's device in place of the arrays.
    tables: Any = None
    _arrays: Any = None

    def _derive_tables(self) -> Any:
        """Tuples, named or not, of numpy arrays and constants. They may share their memory with the tables."""
        raise NotImplementedError

    def _renew_tables(self) -> None:
        """Derive the tables, and put them on the device of the module's state."""
        self._arrays = self._derive_tables()
        self._place_tables()

    def _place_tables(self) -> None:
        self.tables = on_device(self._arrays, next(iter([*self.parameters(), *self.buffers()])).device)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The tables follow the state to its device. They come from the arrays, so they survive the meta device."""
        super()._apply(fn, recurse)
        if self._arrays is not None:
            self._place_tables()
        return self

    def __getstate__(self) -> dict[str, Any]:
        """Pickles leave the tables out, since another version may lay them out otherwise."""
        return {name: value for name, value in super().__getstate__().items() if name not in ("tables", "_arrays")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._renew_tables()


def on_device(tree: Any, device: torch.device) -> Any:
    """A tree of tuples with each numpy array as a tensor on the device. On the CPU they share memory if they may."""
    if isinstance(tree, np.ndarray):
        # A tensor that is made in inference mode could never be saved for a backward pass.
        with torch.inference_mode(False):
            return torch.from_numpy(np.require(tree, requirements=["C", "W"])).to(device)
    if not isinstance(tree, tuple):
        return tree.item() if isinstance(tree, np.generic) else tree
    parts = [on_device(part, device) for part in tree]
    return type(tree)(*parts) if hasattr(tree, "_fields") else tuple(parts)
