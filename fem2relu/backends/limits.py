"""Dense matrices grow with the square of the mesh, so their size is checked before any is made."""

from rich.filesize import decimal

from fem2relu.errors import LimitError
from fem2relu.network.network import Network

MAX_BYTES = 1 << 30


def check_dense_size(net: Network, itemsize: int, max_bytes: float) -> None:
    entries = sum((layer.weight.shape[1] + 1) * len(layer.bias) for layer in net.layers)
    if entries * itemsize > max_bytes:
        raise LimitError(
            f"The dense form would take {decimal(entries * itemsize)} ({entries:,} entries for "
            f"{net.num_weights:,} weights), and the limit is {decimal(int(max_bytes))}. "
            "Use the sparse form, which is the default, or a coarser mesh."
        )
