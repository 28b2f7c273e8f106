"""Opening HDF5 files, and reading their arrays of numbers within the limits."""

from math import prod
from pathlib import Path

import h5py
import numpy as np

from fem2relu.errors import FileError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.reading import check_size

# HDF5 stores nothing for values that were never written. An array of more bytes than this must not be all of that
# kind: no compression shrinks real values by the second figure.
_LARGE_BYTES = 1 << 26
_MOST_COMPRESSION = 10_000


def opened(path: Path) -> h5py.File:
    """The file, even if a solver that is still running holds its lock."""
    return h5py.File(path, "r", locking=False)


def read_dataset(dataset: h5py.Dataset, rows: slice | None = None) -> Stored:
    """The numbers of a dataset, or of some of its rows."""
    name = f"{dataset.name!r} in {Path(dataset.file.filename).name}"
    check_size(values=dataset.size if rows is None else (rows.stop - rows.start) * prod(dataset.shape[1:]))
    if dataset.dtype.kind not in "biuf":
        raise FileError(f"{name} holds no real numbers. Write real and imaginary parts apart.")
    most_bytes = max(_LARGE_BYTES, _MOST_COMPRESSION * dataset.id.get_storage_size())
    if dataset.nbytes > most_bytes and not dataset.is_virtual:
        raise FileError(f"the {dataset.size:,} values of {name} were never written. Write them.")
    # HDF5 would give zeros in place of the values in a missing file.
    for source in dataset.virtual_sources() if dataset.is_virtual else ():
        places = (Path(dataset.file.filename).parent / source.file_name, Path(source.file_name))
        if not any(place.exists() for place in places):
            raise FileError(f"{source.file_name} was not found. It holds {name}, so keep the files together.")
    settings = dataset.id.get_create_plist()
    for number, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise FileError(
                f"{name} is compressed with HDF5's filter {number}, which is not installed. "
                "Write it with gzip, or without compression."
            )
    return np.atleast_1d(dataset[() if rows is None else rows])
