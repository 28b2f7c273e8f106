"""Dense matrices grow with the square of the mesh, so their size is checked before any is made."""

from fem2relu.errors import LimitError
from fem2relu.network.network import Network

MAX_BYTES = 1 << 30


def check_dense_size(net: Network, itemsize: int, max_bytes: float) -> None:
    entries = sum((layer.weight.shape[1] + 1) * len(layer.bias) for layer in net.layers)
    if entries * itemsize > max_bytes:
        raise LimitError(
            f"The dense form would take {size_text(entries * itemsize)} ({entries:,} entries for "
            f"{net.num_weights:,} weights), and the limit is {size_text(max_bytes)}. "
            "Use the sparse form, which is the default, or a coarser mesh."
        )


def size_text(size: float) -> str:
    """Such as "1.07 GB"."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
