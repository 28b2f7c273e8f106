"""Dense matrices grow with the square of the mesh, so their size is checked before any is made."""

from rich.filesize import decimal

from fem2relu.errors import LimitError
from fem2relu.network.network import Network

#: The default limit, 1 GiB. Exporting and loading make a few copies, and those still fit a laptop's memory.
MAX_BYTES = 1 << 30


def check_dense_size(net: Network, itemsize: int, max_bytes: float) -> None:
    """Refuse a network whose dense matrices and biases, at `itemsize` bytes an entry, take more than `max_bytes`."""
    entries = sum((layer.weight.shape[1] + 1) * len(layer.bias) for layer in net.layers)
    size = entries * itemsize
    if size > max_bytes:
        raise LimitError(
            f"The dense form would take {decimal(size)} ({entries:,} entries for {net.num_weights:,} weights), "
            f"and the limit is {decimal(int(max_bytes))}. Use the sparse form, which is the default, or a coarser mesh."
        )
