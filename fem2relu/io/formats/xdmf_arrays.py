"""The arrays of an XDMF file, which are DataItem elements: their numbers stand in the XML, in HDF5 or in a raw file."""

import re
from math import prod
from pathlib import Path
from xml.etree.ElementTree import Element

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.hdf5_files import opened, read_dataset
from fem2relu.io.formats.xdmf_document import XdmfDocument, option
from fem2relu.io.reading import beside, check_size, numbers_in, truncated

#: NumPy's letter for each NumberType, and its bytes if no precision is given.
_NUMBER_TYPES = {
    "float": ("f", "4"),
    "int": ("i", "4"),
    "uint": ("u", "4"),
    "short": ("i", "2"),
    "ushort": ("u", "2"),
    "char": ("i", "1"),
    "uchar": ("u", "1"),
}
#: As in "u.h5:/Mesh/geometry". The file may begin with the letter of a drive, and the dataset may hold colons.
_FILE_AND_DATASET = re.compile(r"((?:[A-Za-z]:[\\/](?=.*:))?[^:]*):(.*)", re.DOTALL)
#: As in JOIN($0,$1,$2).
_JOIN = re.compile(r"join\((\$\d(?:,\$\d){0,8})\)", re.IGNORECASE)
# A vector of hyperslabs is two levels deep.
_MOST_NESTED = 3


def declared_shape(item: Element) -> tuple[int, ...]:
    return tuple(map(int, item.get("Dimensions", "").split()))


def array_files(document: XdmfDocument) -> list[Path]:
    """The files that hold the document's arrays."""
    items = [item for item in document.items() if option(item, "Format") in ("hdf", "binary")]
    return list(dict.fromkeys(_location(document, item)[0] for item in items if "Reference" not in item.attrib))


def child_arrays(document: XdmfDocument, parent: Element, depth: int = 0) -> list[Stored]:
    """The arrays of an element that has at least one. `depth` counts the items that it is a part of."""
    items = document.children(parent, "DataItem")
    if not items:
        raise ValueError(f"a {parent.tag} has no DataItem")
    if depth > _MOST_NESTED:
        raise ValueError("a DataItem is made of itself")
    return [_read_array(document, item, depth) for item in items]


def _read_array(document: XdmfDocument, item: Element, depth: int) -> Stored:
    """The numbers of a DataItem, in the shape that it declares."""
    shape = declared_shape(item)
    check_size(values=prod(shape))
    item_type = option(item, "ItemType", default="uniform")
    if item_type != "uniform":
        return _in_shape(_computed(document, item, item_type, depth), shape)
    storage = option(item, "Format", default="xml")
    if storage == "xml":
        # FEniCS writes 16 digits and no precision, for which the default would be single.
        numbers = numbers_in(item.text or "", _type_code(item, float_bytes="8"))
        return numbers.reshape(shape) if shape else numbers
    if storage not in ("hdf", "binary"):
        raise _not_read(f"data items of the format {item.get('Format')}")
    path, dataset = _location(document, item)
    if not path.is_file():
        raise FileError(f"{path.name} was not found. It holds the arrays, so keep it beside the XDMF file.")
    if storage == "binary":
        return _read_raw(item, path, shape)
    return _in_shape(_read_hdf5(path, dataset), shape)


def _in_shape(numbers: Stored, shape: tuple[int, ...]) -> Stored:
    """The numbers in the declared `shape`, or else in their own. Writers that get the dimensions wrong are common."""
    return numbers.reshape(shape) if shape and numbers.size == prod(shape) else numbers


def _computed(document: XdmfDocument, item: Element, item_type: str, depth: int) -> Stored:
    """A hyperslab, which is a slice of another array, or a vector that is joined from an array for each component."""
    if item_type == "hyperslab":
        selection, whole = child_arrays(document, item, depth + 1)
        rows = selection.astype(np.int64).reshape(3, -1).T
        return whole[tuple(slice(start, start + stride * count, stride) for start, stride, count in rows)]
    function = "".join(item.get("Function", "").split())
    if item_type == "function" and (found := _JOIN.fullmatch(function)):
        arrays = child_arrays(document, item, depth + 1)
        return np.stack([arrays[int(position)] for position in re.findall(r"\d+", found[1])], axis=-1)
    raise _not_read(f"data items of the type {item.get('ItemType')} {function}".strip())


def _not_read(what: str) -> FileError:
    return FileError(f"{what} are not read. In ParaView, save the data as .vtu.")


def _type_code(item: Element, float_bytes: str = "4") -> str:
    """NumPy's code for the type of an item's numbers."""
    name = option(item, "NumberType", "DataType", default="float")
    if name not in _NUMBER_TYPES:
        raise _not_read(f"numbers of the type {name!r}")
    kind, byte_count = _NUMBER_TYPES[name]
    return kind + option(item, "Precision", default=float_bytes if kind == "f" else byte_count)


def _location(document: XdmfDocument, item: Element) -> tuple[Path, str]:
    """The file of a DataItem and, for HDF5, the dataset in it."""
    name = (item.text or "").strip()
    dataset = ""
    if option(item, "Format") == "hdf" and (found := _FILE_AND_DATASET.fullmatch(name)):
        name, dataset = found.groups()
    return beside(document.file_of(item), name.strip()), dataset.strip()


def _read_raw(item: Element, path: Path, shape: tuple[int, ...]) -> Stored:
    if option(item, "Compression", default="raw") != "raw":
        raise _not_read("compressed binary files")
    code = _type_code(item)
    dtype = np.dtype((">" if option(item, "Endian") == "big" else "<") + code)
    offset = int(item.get("Seek", 0))
    if offset < 0 or min(shape, default=-1) < 0:
        raise ValueError(f"the array in {path.name} has no valid place and dimensions")
    if offset + prod(shape) * dtype.itemsize > path.stat().st_size:
        raise truncated(f"{path.name} is too short for its {prod(shape):,} values")
    return np.fromfile(path, dtype, prod(shape), offset=offset).astype(code).reshape(shape)


def _read_hdf5(path: Path, name: str) -> Stored:
    if "|" in name:
        raise _not_read("selections from a dataset")
    with opened(path) as file:
        dataset = file.get(name or "/")
        if not isinstance(dataset, h5py.Dataset):
            raise FileError(f"{path.name} has no dataset {name!r}. Keep it with the XDMF file of the same run.")
        return read_dataset(dataset)
