"""The container: named arrays and one JSON header in a safetensors file, with a version and a checksum for each.

A safetensors file is the length of a table, the table as JSON, and then the bytes of all tensors. The table gives the
type, shape and place of each tensor, and holds free text under "__metadata__". The network's header is stored there.
"""

import io
import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike, NDArray
from safetensors import SafetensorError

from fem2relu.errors import FileError, InputError
from fem2relu.support.files import PathLike, replacing

#: The latest format version. Each file has the earliest that can hold its network.
VERSION = 2

# safetensors writes its metadata in a random order, so equal files need everything under one key.
_HEADER_KEY = "fem2relu"
# The tensor with the CRC-32 of the header's text, and then of each other tensor in the sorted order of their names.
_CHECKSUMS = "checksums"
# safetensors gives the length of its table as a little-endian 64-bit integer.
_LENGTH_BYTES = 8
_TYPE_NAMES = {np.dtype(np.float64): "F64", np.dtype(np.int64): "I64", np.dtype(np.int32): "I32"}

Tensors = dict[str, NDArray[Any]]
#: The length along each axis. None stands for any.
Shape = tuple[int | None, ...]


def write_archive(path: PathLike, header: Mapping[str, Any], tensors: Tensors) -> None:
    """Write the file whole or not at all."""
    tensors, metadata = _with_checksums(header, tensors)
    with replacing(path) as scratch:
        # safetensors makes its file private to the owner; a file made in the usual way tells the mode to restore.
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            safetensors.numpy.save_file(tensors, scratch, metadata)
        except SafetensorError as error:
            reason = str(error).rpartition("error: ")[2]
            raise OSError(reason) from error
        scratch.chmod(mode)


def archive_to_bytes(header: Mapping[str, Any], tensors: Tensors) -> bytes:
    """The contents of the file that `write_archive` writes."""
    tensors, metadata = _with_checksums(header, tensors)
    return safetensors.numpy.save(tensors, metadata)


def _with_checksums(header: Mapping[str, Any], tensors: Tensors) -> tuple[Tensors, dict[str, str]]:
    """The tensors and the metadata as safetensors is to store them."""
    text = _json_text(header)
    tensors = {name: np.ascontiguousarray(tensors[name]) for name in sorted(tensors)}
    checksums = [zlib.crc32(text.encode())]
    checksums += [zlib.crc32(tensor.data) for tensor in tensors.values()]
    tensors[_CHECKSUMS] = np.array(checksums, np.int64)
    return tensors, {_HEADER_KEY: text}


def _json_text(header: Mapping[str, Any]) -> str:
    """The header as compact JSON. It may hold numpy's numbers and arrays, and any kind of mapping."""

    def as_builtin(value: Any) -> object:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else dict(value)

    try:
        return json.dumps(header, separators=(",", ":"), default=as_builtin)
    except (TypeError, ValueError) as error:
        raise InputError("The network's info can hold only numbers, text, lists and mappings of these.") from error


class Archive:
    """An open file. It hands out an array only with the type and shape asked for, and only if its checksum is right.

    safetensors must have accepted the file's table before. `path` only names the file in errors.
    """

    def __init__(self, path: PathLike, file: io.BufferedIOBase) -> None:
        self._path = path
        self._file = file
        table_length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        self._table = json.loads(file.read(table_length))
        self._data_start = _LENGTH_BYTES + table_length

        metadata = self._table.pop("__metadata__", None) or {}
        text = metadata.get(_HEADER_KEY)
        if text is None:
            raise FileError(f"{path}: this safetensors file holds no fem2relu network. Give one that fem2relu saved.")
        self.header = self._parsed_header(text)

        names = sorted(self._table.keys() - {_CHECKSUMS})
        checksums = np.empty(len(names) + 1, np.int64)
        self._fill(_CHECKSUMS, checksums)
        header_checksum, *tensor_checksums = checksums.tolist()
        self._checksums = dict(zip(names, tensor_checksums, strict=True))
        self.require(zlib.crc32(text.encode()) == header_checksum, "its header does not match its checksum")

    def refuse(self, fault: str) -> NoReturn:
        """Refuse the file as damaged. `fault` is a clause, such as "it is cut off"."""
        raise FileError(f"{self._path}: the file is damaged: {fault}. Copy it or compile it again.")

    def require(self, condition: object, fault: str) -> None:
        """Refuse the file as damaged unless `condition` holds."""
        if not condition:
            self.refuse(fault)

    def shape(self, name: str, dtype: DTypeLike, expected: Shape) -> tuple[int, ...]:
        """The shape of a tensor, which must have this type and match `expected`."""
        self.require(name in self._table, f"it has no tensor {name}")
        entry = self._table[name]
        type_name = _TYPE_NAMES[np.dtype(dtype)]
        self.require(entry["dtype"] == type_name, f"{name} has type {entry['dtype']} in place of {type_name}")
        shape = tuple(entry["shape"])
        self.require(_matches(shape, expected), f"the shape {shape} of {name} does not fit the other tensors")
        return shape

    def read(self, name: str, dtype: DTypeLike, shape: Shape = (None,)) -> NDArray[Any]:
        """A tensor as a new array. By default it must be a vector, of any length."""
        array = np.empty(self.shape(name, dtype, shape), dtype)
        self.read_into(name, array)
        return array

    def read_into(self, name: str, out: NDArray[Any]) -> None:
        """Fill a contiguous array from the tensor of the same type and shape."""
        self._fill(name, out)
        self.require(zlib.crc32(out.data) == self._checksums[name], f"{name} does not match its checksum")

    def _fill(self, name: str, out: NDArray[Any]) -> None:
        """As `read_into`, without the checksum."""
        # Reading straight into the network's arrays takes a third of the time of safetensors' reader, and no copy.
        self.shape(name, out.dtype, out.shape)
        offset, _ = self._table[name]["data_offsets"]
        self._file.seek(self._data_start + offset)
        bytes_read = self._file.readinto(out.data)
        self.require(bytes_read == out.nbytes, "it is cut off")

    def _parsed_header(self, text: str) -> dict[str, Any]:
        """The header, if it has a version that can be read. That comes first: a later one may have other checksums."""
        try:
            header = json.loads(text)
        except (ValueError, RecursionError):
            header = None
        version = header.get("version") if isinstance(header, dict) else None
        if type(version) is not int or version < 1:
            self.refuse("its header gives no format version")
        if version > VERSION:
            raise FileError(
                f"{self._path}: the file has format version {version}, and this fem2relu reads up to {VERSION}. "
                "Upgrade fem2relu."
            )
        return header


def _matches(shape: tuple[int, ...], expected: Shape) -> bool:
    if len(shape) != len(expected):
        return False
    return all(wanted in (None, length) for length, wanted in zip(shape, expected, strict=True))


@contextmanager
def open_archive(path: PathLike) -> Iterator[Archive]:
    """The archive in a file, which stays open during the block."""
    try:
        with open(path, "rb") as file:
            with _refusing_a_bad_table(path):
                safetensors.safe_open(path, "numpy")
            yield Archive(path, file)
    except OSError as error:
        raise FileError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from error


def archive_from_bytes(data: bytes) -> Archive:
    """The archive in the contents of a file."""
    name = "The saved network"
    with _refusing_a_bad_table(name):
        safetensors.deserialize(data)
    return Archive(name, io.BytesIO(data))


@contextmanager
def _refusing_a_bad_table(path: PathLike) -> Iterator[None]:
    """Explain the error of safetensors, which checks that its table is well formed and covers the file exactly."""
    try:
        yield
    except SafetensorError as error:
        if str(path).lower().endswith(".onnx"):
            raise FileError(f"{path}: fem2relu writes ONNX, but does not read it. Give a .safetensors file.") from error
        reason = str(error).rpartition("header: ")[2]
        raise FileError(
            f"{path}: this is no network file, or it is cut off or damaged ({reason}). "
            "Give a whole file that fem2relu saved."
        ) from error
