"""Opening netCDF files, and refusing those that are cut off."""

import io
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from netCDF4 import Dataset

from fem2relu.io.reading import truncated

# The netCDF library must not be entered by two threads at once, even for different files.
_netcdf_lock = threading.Lock()


class _BoundedReads(io.BufferedReader):
    """Takes no more memory for a read than the file has bytes, whatever length a damaged header asks for."""

    def read(self, size: int | None = -1, /) -> bytes:
        return super().read(size and min(size, os.fstat(self.fileno()).st_size))


@contextmanager
def opened(path: Path) -> Iterator[Dataset]:
    """The file, which no other thread can use meanwhile."""
    # Given a relative name such as "http://...", netCDF would fetch it.
    with _netcdf_lock, Dataset(path.absolute()) as file:
        file.set_auto_chartostring(False)
        yield file


def check_not_cut_off(path: Path) -> None:
    """Refuse a classic netCDF file that is cut off. netCDF itself would read zeros past its end."""
    from scipy.io import netcdf_file

    with path.open("rb") as stream:
        magic = stream.read(4)
    try:
        if magic in (b"CDF\x01", b"CDF\x02"):
            # SciPy's reader maps every variable, and so notices.
            with _BoundedReads(io.FileIO(path)) as bounded:
                netcdf_file(bounded, mmap=True).close()
        elif magic == b"CDF\x05":
            # SciPy does not read this version. From memory, netCDF refuses to read a last entry that is not there.
            with _netcdf_lock, Dataset("memory", memory=path.read_bytes()) as file:
                for variable in file.variables.values():
                    if variable.size:
                        variable[(-1,) * variable.ndim]
    except (ValueError, LookupError, TypeError, OSError, RuntimeError) as error:
        raise truncated("it is shorter than its header says") from error
