"""The container: named arrays and one JSON header in a safetensors file, with a version and a checksum for each."""

import io
import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike, NDArray
from safetensors import SafetensorError

from fem2relu.errors import FileError, InputError
from fem2relu.support.files import PathLike, replacing

VERSION = 1

# safetensors writes its metadata in a random order, so equal files need everything under one key.
_KEY = "fem2relu"
_CHECKSUMS = "checksums"
_TYPE_NAMES = {np.dtype(np.float64): "F64", np.dtype(np.int64): "I64", np.dtype(np.int32): "I32"}

Tensors = dict[str, NDArray[Any]]
#: The length along each axis; None stands for any.
Shape = tuple[int | None, ...]


def write_archive(path: PathLike, header: Mapping[str, Any], tensors: Tensors) -> None:
    tensors, metadata = _sealed(header, tensors)
    with replacing(path) as scratch:
        # safetensors makes its file private to the owner; a file made in the usual way tells the mode to restore.
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            safetensors.numpy.save_file(tensors, scratch, metadata)
        except SafetensorError as error:
            raise OSError(str(error).rpartition("error: ")[2]) from error
        scratch.chmod(mode)


def archive_bytes(header: Mapping[str, Any], tensors: Tensors) -> bytes:
    return safetensors.numpy.save(*_sealed(header, tensors))


def _sealed(header: Mapping[str, Any], tensors: Tensors) -> tuple[Tensors, dict[str, str]]:
    text = _json_text({"version": VERSION, **header})
    tensors = {name: np.ascontiguousarray(tensors[name]) for name in sorted(tensors)}
    checksums = np.array([zlib.crc32(text.encode()), *(zlib.crc32(t.data) for t in tensors.values())], np.int64)
    return tensors | {_CHECKSUMS: checksums}, {_KEY: text}


def _json_text(header: Mapping[str, Any]) -> str:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else dict(value)

    try:
        return json.dumps(header, separators=(",", ":"), default=plain)
    except (TypeError, ValueError) as error:
        raise InputError("The network's info can hold only numbers, text, lists and mappings of these.") from error


class Archive:
    """An open file. It hands out an array only with the type and shape asked for, and only if its checksum is right."""

    def __init__(self, path: PathLike, file: io.BufferedIOBase) -> None:
        self._path, self._file = path, file
        length = int.from_bytes(file.read(8), "little")
        self._start, self._entries = 8 + length, json.loads(file.read(length))
        text = (self._entries.pop("__metadata__", None) or {}).get(_KEY)
        if text is None:
            raise FileError(f"{path}: this safetensors file holds no fem2relu network. Give one that fem2relu saved.")
        self.header = self._current_header(text)
        names = sorted(self._entries.keys() - {_CHECKSUMS})
        own, *others = self._fill(_CHECKSUMS, np.empty(len(names) + 1, np.int64)).tolist()
        self._checksums = dict(zip(names, others, strict=True))
        self.require(zlib.crc32(text.encode()) == own, "its header does not match its checksum")

    def _current_header(self, text: str) -> dict[str, Any]:
        try:
            header = json.loads(text)
        except (ValueError, RecursionError):
            header = None
        version: Any = header.get("version") if isinstance(header, dict) else None
        self.require(type(version) is int and version >= 1, "its header gives no format version")
        if version > VERSION:
            raise FileError(
                f"{self._path}: the file has format version {version}, and this fem2relu reads up to {VERSION}. "
                "Upgrade fem2relu."
            )
        return header

    def require(self, condition: object, fault: str) -> None:
        if not condition:
            raise FileError(f"{self._path}: the file is damaged: {fault}. Copy it or compile it again.")

    def shape(self, name: str, dtype: DTypeLike, shape: Shape) -> tuple[int, ...]:
        """The shape of a tensor, which must have this type and match `shape`."""
        self.require(name in self._entries, f"it has no tensor {name}")
        entry, wanted = self._entries[name], _TYPE_NAMES[np.dtype(dtype)]
        self.require(entry["dtype"] == wanted, f"{name} has type {entry['dtype']} in place of {wanted}")
        found = tuple(entry["shape"])
        fits = len(found) == len(shape) and all(b in (None, a) for a, b in zip(found, shape, strict=True))
        self.require(fits, f"the shape {found} of {name} does not fit the other tensors")
        return found

    def read(self, name: str, dtype: DTypeLike, shape: Shape = (None,)) -> NDArray[Any]:
        return self.read_into(name, np.empty(self.shape(name, dtype, shape), dtype))

    def read_into(self, name: str, out: NDArray[Any]) -> NDArray[Any]:
        self._fill(name, out)
        self.require(zlib.crc32(out.data) == self._checksums[name], f"{name} does not match its checksum")
        return out

    def _fill(self, name: str, out: NDArray[Any]) -> NDArray[Any]:
        # Reading straight into the network's arrays takes a third of the time of safetensors' reader, and no copy.
        self.shape(name, out.dtype, out.shape)
        self._file.seek(self._start + self._entries[name]["data_offsets"][0])
        self.require(self._file.readinto(out.data) == out.nbytes, "it is cut off")
        return out


@contextmanager
def read_archive(path: PathLike) -> Iterator[Archive]:
    try:
        with open(path, "rb") as file:
            _check_table(path, lambda: safetensors.safe_open(path, "numpy"))
            yield Archive(path, file)
    except OSError as error:
        raise FileError(f"{path}: cannot be read ({error.strerror or error}). Check the path.") from error


def archive_of(data: bytes) -> Archive:
    _check_table("The saved network", lambda: safetensors.deserialize(data))
    return Archive("The saved network", io.BytesIO(data))


def _check_table(path: PathLike, parse: Callable[[], object]) -> None:
    """safetensors checks that its table of tensors is well formed and covers the file exactly."""
    try:
        parse()
    except SafetensorError as error:
        raise FileError(
            f"{path}: this is no network file, or it is cut off or damaged ({str(error).rpartition('header: ')[2]}). "
            "Give a whole file that fem2relu saved."
        ) from error
