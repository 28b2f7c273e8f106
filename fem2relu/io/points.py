"""The points in a text table, a .npy array or a mesh file, and the samples in a table of parameters."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fem2relu.errors import FileError, InputError
from fem2relu.io.contents.raw_mesh import Stored
from fem2relu.io.contents.rounding import stored_precision, type_precision
from fem2relu.io.meshes import MeshFile
from fem2relu.io.reading import check_file, check_size, explained, text_of
from fem2relu.io.text_table import table_coordinates
from fem2relu.io.text_table.parameters import ParameterTable, parameter_table
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import as_floats
from fem2relu.support.text import axis_names, counted, listed

# A coordinate counts as constant if it varies by less than this share of the points' size. float32 rounds at 1e-7.
_FLATNESS = 1e-6


class FilePoints(NamedTuple):
    """The points of a file."""

    #: (n, dim + parameters)
    points: Floats
    #: How coarsely they were rounded, relative to their size: by their number type, or by the digits of their text.
    precision: float
    #: What was assumed or passed over, as sentences.
    notes: tuple[str, ...]


def points_in(source: MeshFile | Path, dim: int, axes: str = "", parameters: Sequence[str] = ()) -> FilePoints:
    """One point for each point of a mesh file, or for each row of the text table or .npy array at a path.

    `axes` names the coordinates that are wanted, such as "xz"; by default the first `dim`.
    Each row of a table or an array also has a value of each of the `parameters`. They follow its `dim` coordinates.
    """
    notes: list[str] = []
    with explained(source.path if isinstance(source, MeshFile) else source):
        if isinstance(source, MeshFile):
            _refuse_missing(parameters, "a mesh has only coordinates")
            stored = source.points
        else:
            # A pipe has no size, and can be read only once.
            if not source.is_fifo():
                check_file(source)
            if source.suffix.lower() == ".npy":
                stored = _read_array(source, dim + len(parameters))
            else:
                stored, notes = table_coordinates(text_of(source), axis_names(dim, axes), parameters)
        table = as_floats(stored, "the points")
        if table.shape[1] < dim + len(parameters):
            _refuse_missing(parameters, f"the points have {counted(table.shape[1], 'column')}")
        coordinates, values = np.hsplit(table, [table.shape[1] - len(parameters)])
        points = _keep_axes(coordinates, dim, axes)
        if parameters:
            points = np.hstack([points, values])
        return FilePoints(points, max(type_precision(stored), stored_precision(points)), tuple(notes))


def parameters_in(path: Path, wanted: Sequence[str]) -> ParameterTable:
    """The table of result files and their parameters at `path`. See `parameter_table`."""
    with explained(path):
        check_file(path)
        return parameter_table(text_of(path), wanted)


def _refuse_missing(parameters: Sequence[str], reason: str) -> None:
    if parameters:
        given = " ".join(f"--at {name}=VALUE" for name in parameters)
        raise InputError(f"{reason}, but the network also takes {listed(parameters)}. Give {given}.")


def _read_array(path: Path, dim: int) -> Stored:
    """(n, any): the array in a .npy file, in its own type. A vector is many points in 1D, and one point otherwise."""
    try:
        # The file is mapped, so that its size is checked before it is read.
        mapped = np.load(path, mmap_mode="r", allow_pickle=False)
        check_size(values=mapped.size)
    except (ValueError, EOFError, AttributeError) as error:
        raise FileError("this is no whole array of numbers. Save the points again with numpy.save.") from error
    points = np.array(mapped)
    if points.ndim > 2:
        raise InputError(f"the array has shape {points.shape}. Reshape it to (n, {dim}).")
    if points.ndim == 2:
        return points
    return points.reshape(-1, 1) if dim == 1 else points.reshape(1, -1)


def _keep_axes(points: Floats, dim: int, axes: str) -> Floats:
    """(n, dim): the columns `axes` of points that have more, such as a flat mesh's z. The others must be constant."""
    num_columns = points.shape[1]
    if num_columns == dim:
        return points
    kept = ["xyz".index(axis) for axis in axes] if axes else list(range(dim))
    if num_columns > 3 or num_columns <= max(kept):
        raise InputError(
            f"the points have {counted(num_columns, 'column')}, but the network has {dim} inputs. "
            "Give one point to a row, or name the columns x, y and z in a header."
        )
    _refuse_varying_columns(points, kept)
    return points[:, kept]


def _refuse_varying_columns(points: Floats, kept: list[int]) -> None:
    """Refuse points (n, up to 3) that differ in a column other than those `kept`."""
    finite_points = points[np.isfinite(points).all(axis=1)]
    if len(finite_points) == 0:
        return
    extents = np.ptp(finite_points, axis=0)
    names = axis_names(len(extents))
    for column, extent in enumerate(extents):
        if column in kept:
            continue
        size = max(extents.max(), abs(finite_points[:, column]).max())
        if extent > _FLATNESS * size:
            raise InputError(
                f"{names[column]}, coordinate {column + 1} of the points, varies by {extent:.3g}, but the network "
                f"takes only {' and '.join(names[k] for k in kept)}. Remove that column, or name it otherwise."
            )
