"""The HDF5 groups, arrays and names of a MED file."""

from pathlib import Path

import h5py
import numpy as np

from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.formats.declared import check_stored
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints


def children(group: h5py.Group, name: str = ".") -> dict[str, h5py.Group]:
    """The members of the group `name` within `group`, by their names as text. A file leaves out empty groups."""
    return {text(key): member for key, member in group[name].items()} if name in group else {}


def text(name: str | bytes) -> str:
    """A name, without the blanks or zeros that fill it up."""
    return (name.decode(errors="replace") if isinstance(name, bytes) else name).partition("\0")[0].strip()


def texts(data: bytes, width: int) -> list[str]:
    """The names in a row of `width` bytes for each."""
    return [text(data[start : start + width]) for start in range(0, len(data), width)]


def array(dataset: h5py.Dataset) -> Stored:
    """The numbers of a dataset, once they are known to fit the limits and the file."""
    check_size(values=dataset.size)
    check_stored(Path(dataset.file.filename), dataset.nbytes)
    return dataset[()]


def table(dataset: h5py.Dataset, columns: int) -> Stored:
    """(rows, columns): MED stores a table column after column."""
    return np.ascontiguousarray(array(dataset).reshape(columns, -1).T)


def optional_integers(group: h5py.Group, name: str, default: Ints) -> Ints:
    """An array of the length of `default`, which stands in if the file leaves it out."""
    return array(group[name]).astype(np.int64).reshape(default.shape) if name in group else default
