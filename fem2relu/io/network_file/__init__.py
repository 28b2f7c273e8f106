"""A network as one safetensors file. docs/file-format.md describes it."""

from fem2relu.errors import FileError, InputError
from fem2relu.io.network_file.archive import archive_bytes, archive_of, read_archive, write_archive
from fem2relu.io.network_file.decoding import decode
from fem2relu.io.network_file.encoding import encode
from fem2relu.network.network import Network
from fem2relu.support.files import PathLike
from fem2relu.support.text import stage


def save(net: Network, path: PathLike) -> None:
    """Write the network with its index. Equal networks give equal bytes, and a failure leaves `path` as it was."""
    if not isinstance(net, Network):
        raise InputError(f"save takes a Network and then a path, not a {type(net).__name__}. Compile a function first.")
    stage("saving")
    write_archive(path, *encode(net))


def load(path: PathLike) -> Network:
    """Read a saved network. A file that is cut off, damaged or inconsistent is refused, and none can run code."""
    stage("loading")
    with read_archive(path) as archive:
        return decode(archive)


def to_bytes(net: Network) -> bytes:
    """What `save` writes."""
    return archive_bytes(*encode(net))


def from_bytes(data: bytes) -> Network:
    return decode(archive_of(data))


def is_network_file(path: PathLike) -> bool:
    """Whether the file has the header of a saved network."""
    try:
        with read_archive(path):
            return True
    except FileError:
        return False
