"""Tables of points as people save them, and tables of results."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fem2relu.errors import FileError, InputError
from fem2relu.io.meshes import MeshFile, is_mesh_file
from fem2relu.io.reading import check_file, check_size, explained, text_of
from fem2relu.io.text_table import TextTable
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats
from fem2relu.support.files import PathLike, replacing

_ROWS_AT_ONCE = 1 << 16


def read_points(path: PathLike, dim: int, axes: str = "") -> Floats:
    """(n, dim): one point for each row of a text table or .npy array, or for each point of a mesh file.

    `axes` names the coordinates that are wanted, such as "xz"; by default the first `dim`.
    """
    path = Path(path)
    points = MeshFile(path).points if is_mesh_file(path) else None
    with explained(path):
        return in_plane(_table(path, dim, axes) if points is None else points, dim, axes)


def _table(path: Path, dim: int, axes: str) -> Floats:
    if not path.is_fifo():
        check_file(path)
    if path.suffix.lower() == ".npy":
        return _array(path, dim)
    # Past three dimensions the columns have no agreed names.
    return TextTable(text_of(path)).coordinates((axes or "xyz"[:dim]) if dim <= 3 else "")


def in_plane(points: Floats, dim: int, axes: str = "") -> Floats:
    """The columns `axes` of points that have more coordinates than a flat mesh. The others must be constant."""
    count = points.shape[1]
    if count == dim:
        return points
    kept = ["xyz".index(axis) for axis in axes] or list(range(dim))
    if count > 3 or count <= max(kept):
        raise InputError(
            f"the points have {count} columns, but the network has {dim} inputs. Give one point to a row, "
            "or name the columns x, y and z in a header."
        )
    finite = points[np.isfinite(points).all(axis=1)]
    widths = np.ptp(finite, axis=0) if len(finite) else np.zeros(count)
    for axis in sorted(set(range(count)) - set(kept)):
        if widths[axis] > 1e-6 * max(widths.max(), abs(finite[:, axis]).max(initial=0)):
            raise InputError(
                f"{'xyz'[axis]}, coordinate {axis + 1} of the points, varies by {widths[axis]:.3g}, but the network "
                f"takes only {' and '.join('xyz'[k] for k in kept)}. Remove that column, or name it otherwise."
            )
    return points[:, kept]


def _array(path: Path, dim: int) -> Floats:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        check_size(values=array.size)
    except (ValueError, EOFError, AttributeError) as error:
        raise FileError("this is no whole array of numbers. Save the points again with numpy.save.") from error
    points = np.array(as_floats(array, "the points"))
    if points.ndim > 2:
        raise InputError(f"the array has shape {points.shape}. Reshape it to (n, {dim}).")
    return points if points.ndim == 2 else points.reshape((-1, 1) if dim == 1 else (1, -1))


def format_table(columns: Sequence[str], rows: Floats, delimiter: str = ",") -> Iterator[str]:
    """CSV text in chunks of whole lines. Every number reads back exactly, and no name can be taken for a formula."""
    header = io.StringIO()
    names = ["'" * name.lstrip().startswith(("=", "+", "-", "@")) + name for name in columns]
    # A spreadsheet that expects another delimiter would find cells inside a name, so those get the mark too.
    names = [re.sub(r"([,;\t\r\n])(?=[\s\"]*[=+\-@])", r"\1'", name) for name in names]
    csv.writer(header, delimiter=delimiter, lineterminator="\n").writerow(names)
    yield header.getvalue()
    line = delimiter.join(["%r"] * len(columns)) + "\n"
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        yield line * len(some) % tuple(some.ravel().tolist())


def write_table(path: PathLike, columns: Sequence[str], rows: Floats) -> None:
    """A .npy file holds the rows alone. Any other is text with a header: tabs in .tsv, else commas."""
    suffix = Path(path).suffix.lower()
    with replacing(path) as scratch, scratch.open("wb") as file:
        if suffix == ".npy":
            np.save(file, rows)
        else:
            file.writelines(text.encode() for text in format_table(columns, rows, "\t" if suffix == ".tsv" else ","))
