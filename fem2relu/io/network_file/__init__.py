"""A network as one safetensors file. docs/file-format.md describes it.

encoding.py and decoding.py go between a network and its header and tensors, and header.py does so for `net.info`.
archive.py puts those into a file, with their checksums.
"""

from fem2relu.errors import InputError
from fem2relu.io.network_file.archive import archive_from_bytes, archive_to_bytes, open_archive, write_archive
from fem2relu.io.network_file.decoding import decode
from fem2relu.io.network_file.encoding import encode
from fem2relu.network.network import Network
from fem2relu.support.files import PathLike, check_path
from fem2relu.support.text import stage


def save(net: Network, path: PathLike) -> None:
    """Write the network with its index. Equal networks give equal bytes, and a failure leaves `path` as it was."""
    if not isinstance(net, Network):
        raise InputError(f"save takes a Network and then a path, not a {type(net).__name__}. Compile a function first.")
    stage("saving")
    header, tensors = encode(net)
    write_archive(path, header, tensors)


def load(path: PathLike) -> Network:
    """Read a saved network. A file that is cut off, damaged or inconsistent is refused, and none can run code."""
    check_path(path)
    stage("loading")
    with open_archive(path) as archive:
        return decode(archive)


def to_bytes(net: Network) -> bytes:
    """The contents of the file that `save` writes."""
    header, tensors = encode(net)
    return archive_to_bytes(header, tensors)


def from_bytes(data: bytes) -> Network:
    """The network in the contents of a saved file, checked as `load` checks it."""
    return decode(archive_from_bytes(data))
