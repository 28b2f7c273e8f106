"""Dense matrices may grow with the square of the mesh, so their size is checked before any is made."""

from rich.filesize import decimal

from fem2relu.errors import LimitError
from fem2relu.network.network import Network

#: The default limit, 1 GiB. Exporting and loading make a few copies, and those still fit a laptop's memory.
MAX_BYTES = 1 << 30


def check_dense_size(net: Network, itemsize: int, max_bytes: float) -> None:
    """Refuse a network whose dense matrices and biases, at `itemsize` bytes an entry, take more than `max_bytes`."""
    size = net.num_parameters * itemsize
    if size <= max_bytes:
        return
    if net.info.dense:
        remedy = "Raise max_bytes, or use a coarser mesh or fewer components."
    else:
        remedy = 'Compile with construction "mlp", whose dense form grows linearly, or use the sparse form.'
    raise LimitError(
        f"The dense form would take {decimal(size)} ({net.num_parameters:,} entries for {net.num_weights:,} weights), "
        f"and the limit is {decimal(int(max_bytes))}. {remedy}"
    )
