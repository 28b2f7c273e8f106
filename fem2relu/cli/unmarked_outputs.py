"""Knowing the tables, meshes and pictures of version 0.1, which have no mark.

By its form, such a file may as well be the user's. So it counts as an output only if the new one repeats it.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fem2relu.support.arrays import Floats

# Relative to the largest value. Two networks of one function agree to the default tolerance of 1e-8, and two
# solutions of one problem to that of the linear solver.
_SAME_VALUES = 1e-7
# The labels of a picture, and so its size, change a little with the version of matplotlib.
_SAME_SIZE = 0.03

# As in dT/dx or grad(T). On a facet a gradient is that of either cell, so two right networks may differ in it.
_DERIVATIVE = re.compile(r"d.*/d\w+|grad\(.*\)")
_PAGE_SIZE = re.compile(rb'<svg [^>]*width="([\d.]+)pt" height="([\d.]+)pt"|/MediaBox \[ 0 0 ([\d.]+) ([\d.]+) \]')


class UnmarkedForm(NamedTuple):
    #: Found in the ends of every file of this form. It lets a command refuse most others before its work.
    pattern: re.Pattern[bytes]
    #: Whether the earlier file, given first, holds what the new one does. It may raise anything if it cannot read one.
    is_repeated: Callable[[Path, Path], bool]


def _same_values(earlier: Floats, new: Floats) -> bool:
    """Whether arrays (n,) or (n, k) agree column by column. A point that had no value may have one now."""
    import numpy as np

    if earlier.shape != new.shape:
        return False
    sizes = np.abs(new).max(axis=0, initial=0, where=np.isfinite(new))
    return bool((np.isnan(earlier) | (earlier == new) | (abs(earlier - new) <= _SAME_VALUES * sizes)).all())


def _same_table(earlier: Path, new: Path) -> bool:
    import csv

    import numpy as np

    earlier_header, *earlier_rows = earlier.read_text("utf-8").splitlines()
    header, *rows = new.read_text("utf-8").splitlines()
    if earlier_header != header or len(earlier_rows) != len(rows):
        return False
    if not rows:
        return True
    delimiter = "\t" if "\t" in header else ","
    names = next(csv.reader([header], delimiter=delimiter))
    columns = [column for column, name in enumerate(names) if not _DERIVATIVE.fullmatch(name)]
    return _same_values(*(np.loadtxt(lines, delimiter=delimiter, usecols=columns) for lines in (earlier_rows, rows)))


def _same_array(earlier: Path, new: Path) -> bool:
    import numpy as np

    return _same_values(np.load(earlier, mmap_mode="r"), np.load(new, mmap_mode="r"))


def _same_mesh_and_fields(earlier: Path, new: Path) -> bool:
    import numpy as np

    from fem2relu.io.formats import read_contents

    earlier_contents = read_contents(earlier)
    contents = read_contents(new)
    if not contents.mesh.same_geometry(earlier_contents.mesh):
        return False
    if earlier_contents.fields.keys() != contents.fields.keys():
        return False
    pairs = [(array, contents.mesh.cell_data[name]) for name, array in earlier_contents.mesh.cell_data.items()]
    for name, series in earlier_contents.fields.items():
        if not _DERIVATIVE.fullmatch(name):
            pairs.append((series.load(0).values[name], contents.fields[name].load(0).values[name]))
    return all(_same_values(np.asarray(old, float), np.asarray(array, float)) for old, array in pairs)


def _same_size(earlier: list[float], new: list[float]) -> bool:
    """A picture is cut to fit its labels, which gives it a size that no other is likely to have."""
    return all(abs(old - length) <= _SAME_SIZE * length for old, length in zip(earlier, new, strict=True))


def _same_raster_size(earlier: Path, new: Path) -> bool:
    from matplotlib.image import imread

    return _same_size(list(imread(earlier).shape), list(imread(new).shape))


def _same_page_size(earlier: Path, new: Path) -> bool:
    def page_size(path: Path) -> list[float]:
        (lengths,) = _PAGE_SIZE.findall(path.read_bytes())
        return [float(length) for length in lengths if length]

    return _same_size(page_size(earlier), page_size(new))


def _form(pattern: bytes, is_repeated: Callable[[Path, Path], bool]) -> UnmarkedForm:
    return UnmarkedForm(re.compile(pattern), is_repeated)


# A header that begins with an axis, and then a row of numbers as Python prints them, or none.
TABLE = _form(rb"\A[xyz]0?[,\t].*\n(\Z|((-?\d+\.\d+|-?[\d.]+e[-+]\d+|-?inf|nan)[,\t\n])+(?<=\n))", _same_table)
ARRAY = _form(rb"\A\x93NUMPY\x01\x00..\{'descr': '<f8'", _same_array)
MESH_COPY = _form(rb"\A.*\n(.*\n<!--This file was created|written) by meshio", _same_mesh_and_fields)
# The same, unless it shows 64-bit node numbers or fields on cells, which a solution never had.
SOLUTION = _form(
    rb'\A.*\n.*\n<!--This file was created by meshio(?![\s\S]*(Int64" Name="connectivity|<CellData>))',
    _same_mesh_and_fields,
)
# A PNG file names its writer. A JPEG file gives only its resolution, 150 dots an inch.
RASTER = _form(rb"\A\x89PNG[\s\S]{,99}Matplotlib|\A\xff\xd8[\s\S]{,16}\x00\x96\x00\x96", _same_raster_size)
VECTOR_PICTURE = _form(rb"<dc:title>Matplotlib|/Creator \(Matplotlib", _same_page_size)
