"""Matrix products with all 24 bits of float32, whatever torch has been told to do elsewhere in the program.

Two things lower that precision: autocast, which belongs to a thread, and the settings that allow TF32 or bfloat16
within float32 products, which belong to the process.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock

import torch
from torch import Tensor

# Each has an attribute `fp32_precision`. They cover GPUs and CPUs.
_MATMUL_SETTINGS = (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul)  # type: ignore[attr-defined]
_FULL = "ieee"
# With this value a setting follows the one above it. At the top that means full precision.
_INHERITED = "none"


class _FullPrecision:
    """Holds the settings at full precision while any thread needs it. The last one to finish restores them."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._users = 0
        self._before: dict[int, str] = {}

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._before = _lowered_settings()
                for number in self._before:
                    _MATMUL_SETTINGS[number].fp32_precision = _FULL
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def _restore(self) -> None:
        """torch shows an inherited value as if it had been set. So a setting inherits again, if that gives it."""
        for number, value in self._before.items():
            setting = _MATMUL_SETTINGS[number]
            setting.fp32_precision = _INHERITED
            if setting.fp32_precision != value:
                setting.fp32_precision = value


_full_precision = _FullPrecision()


def in_full_precision(run: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """run(x), with no autocast and no TF32. Where neither is on, a compiled or exported program shows no sign of it."""
    device = x.device.type
    has_autocast = device != "meta" and torch.is_autocast_enabled(device)
    with torch.autocast(device, enabled=False) if has_autocast else nullcontext():
        if torch.compiler.is_compiling() and not _is_lowered():
            return run(x)
        return _run_with_settings(run, x)


@torch.compiler.disable
def _run_with_settings(run: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A compiled graph cannot change the settings, so this part stays outside of it."""
    with _full_precision.held():
        return run(x)


@torch.compiler.assume_constant_result
def _is_lowered() -> bool:
    """torch compiles anew when TF32 is turned on or off, so to a compiled graph this is a constant."""
    return bool(_lowered_settings())


def _lowered_settings() -> dict[int, str]:
    """The number and the value of each setting that allows less than float32."""
    values = (setting.fp32_precision for setting in _MATMUL_SETTINGS)
    return {number: value for number, value in enumerate(values) if value not in (_FULL, _INHERITED)}
