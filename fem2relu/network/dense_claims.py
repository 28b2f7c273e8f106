"""`info.dense` and `info.dtype` decide how a network is run and exported, so they must suit its layers."""

from collections.abc import Iterable

from fem2relu.network.index import Index
from fem2relu.network.info import Info
from fem2relu.network.layers import PackedLayers


def false_claim(info: Info, layers: Iterable[PackedLayers], index: Index | None) -> str | None:
    """A clause that says why a network of these parts cannot have this `dense` and `dtype`, or None if it can."""
    if info.dtype not in ("float64", "float32"):
        return f"its dtype is {info.dtype!r:.40}, not float64 or float32"
    if info.dtype == "float32" and not info.dense:
        return "its dtype is float32, which only a dense network can have"
    if not all(packed.fits(info.dtype) for packed in layers):
        return f"its dtype is {info.dtype}, but its weights are not"
    if info.dense and index is not None and any(len(chart.regions.items) for chart in index.charts):
        return "it is marked as dense, but has the index of a sparse network"
    return None
