"""What users give as data: numbers, formulas, Python functions, or one of these for each region."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.formula import Formula
from fem2relu.fem.mesh import Mesh
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.checks import as_floats
from fem2relu.support.text import place

ExpressionLike = ArrayLike | str | Callable[[Floats], ArrayLike] | Sequence[Any] | Mapping[Any, Any]
Shape = tuple[int, ...]
#: Values at one row of barycentric coordinates in each of some cells.
Sampler = Callable[[Ints, Floats], Floats]


def axes_of(mesh: Mesh) -> str:
    """The names that formulas use for the mesh's coordinates."""
    return mesh.origin.axes or "xyzw"[: mesh.dim]


def places(corners: Floats, barycentric: Floats) -> Floats:
    """(faces, points, d): the same barycentric points in each face. A coordinate that all corners share is kept."""
    return corners[:, :1] + barycentric[:, 1:] @ (corners[:, 1:] - corners[:, :1])


def located(mesh: Mesh, cells: Ints, barycentric: Floats) -> Floats:
    """(n, d): one point in each cell. Measured from the nearest corner, it keeps its digits near that corner."""
    corners = mesh.points.take(mesh.cells.take(cells, axis=0), axis=0)
    base = corners[np.arange(len(cells)), barycentric.argmax(axis=1)]
    return base + np.einsum("nk,nkd->nd", barycentric, corners - base[:, None])


class Expression:
    """`data` on `mesh`, checked to be finite and, if `shapes` are given, to have one of them at each point.

    `what` starts the messages. A mapping must cover every cell, unless there is a `default` for the others.
    """

    def __init__(
        self,
        data: ExpressionLike,
        mesh: Mesh,
        what: str,
        shapes: Sequence[Shape] = (),
        default: ExpressionLike | None = None,
    ) -> None:
        self.what, self._shapes, self._mesh = what, shapes, mesh
        #: The value, if it is the same everywhere.
        self.constant: Floats | None = None
        #: The field of each region, and the one that holds in each cell. Later regions override earlier ones.
        self.parts: list[Expression] = []
        if isinstance(data, Mapping):
            self._split(data, default)
            return
        self._data = self._parsed(data)
        if _is_constant(self._data):
            self.constant = self.at(mesh.points[:1])[0]

    @property
    def is_zero(self) -> bool:
        if self.parts:
            return all(part.is_zero for part in self.parts)
        return self.constant is not None and not self.constant.any()

    @property
    def varies(self) -> bool:
        """Whether it may change inside a cell."""
        return any(part.varies for part in self.parts) if self.parts else self.constant is None

    def regions(self) -> list[Ints]:
        """The cells of each region that has data of its own."""
        return [np.flatnonzero(self._part_of == part) for part in np.unique(self._part_of)] if self.parts else []

    def at(self, points: Floats, cells: Ints | None = None) -> Floats:
        """(n, ...): the values at points (n, d). Data by region need the cell of each point."""
        if self.parts:
            assert cells is not None
            return self._by_region(points, cells)
        values = self._shaped(_sample(self._data, points, self.what))
        if not np.isfinite(values).all():
            where = np.argwhere(~np.isfinite(values))[0]
            at = "" if _is_constant(self._data) else f" at {place(points[where[0]])}"
            raise InputError(f"{self.what} is {values[tuple(where)]}{at}. Give data that are finite on the mesh.")
        return values

    def on(self, corners: Floats, barycentric: Floats, cells: Ints) -> Floats:
        """(faces, points, ...): the values at the same barycentric points of faces, which lie in `cells`."""
        points = places(corners, barycentric)
        owners = np.repeat(cells, len(barycentric)) if self.parts else None
        values = self.at(points.reshape(-1, points.shape[2]), owners)
        return values.reshape(*points.shape[:2], *values.shape[1:])

    def _parsed(self, data: Any) -> Any:
        if isinstance(data, str):
            try:
                return Formula(data, axes_of(self._mesh))
            except InputError as error:
                raise InputError(f"{self.what}: {error}") from None
        if isinstance(data, list | tuple) and not all(isinstance(entry, int | float) for entry in data):
            return [self._parsed(entry) for entry in data]
        if callable(data):
            return data
        if data is None:
            raise InputError(f"{self.what} is None. Give a number, a formula or a function.")
        if (array := as_floats(data, self.what)).ndim and len(array) == len(self._mesh.points) > 4:
            raise InputError(f"{self.what} looks like values at the nodes. Pass FEFunction(mesh, values).")
        return array

    def _shaped(self, values: Floats) -> Floats:
        shape = values.shape[1:]
        if not self._shapes or shape in self._shapes:
            return values
        for wanted in self._shapes:
            if np.prod(shape) == 1 and (np.prod(wanted) == 1 or (_is_constant(self._data) and not values.any())):
                return np.broadcast_to(values.reshape(-1, *[1] * len(wanted)), (len(values), *wanted))
        wanted_text = " or ".join(map(_describe, self._shapes))
        raise InputError(f"{self.what} must be {wanted_text} at each point, not {_describe(shape)}.")

    def _split(self, data: Mapping[Any, Any], default: ExpressionLike | None) -> None:
        mesh = self._mesh
        self._part_of = np.full(len(mesh.cells), -1)
        for key, value in data.items():
            self._part_of[mesh.region(key)] = len(self.parts)
            self.parts.append(Expression(value, mesh, f"{self.what} in {key!r}", self._shapes, default))
        if len(bare := np.flatnonzero(self._part_of < 0)):
            if default is None:
                names = [repr(name) for name, cells in mesh.regions.items() if (self._part_of[cells] < 0).any()]
                where = ", ".join(names) or f"{mesh.origin.cell(bare[0])}, which is in no region"
                raise InputError(f"{self.what} has no value in {where}. Give one for every region.")
            self._part_of[bare] = len(self.parts)
            self.parts.append(Expression(default, mesh, self.what, self._shapes))

    def _by_region(self, points: Floats, cells: Ints) -> Floats:
        part_of = self._part_of[cells]
        rows = {part: np.flatnonzero(part_of == part) for part in np.flatnonzero(np.bincount(part_of))}
        pieces = {part: self.parts[part].at(points[held], cells[held]) for part, held in rows.items()}
        shape = max((piece.shape[1:] for piece in pieces.values()), key=len)
        values = np.empty((len(points), *shape))
        for part, piece in pieces.items():
            if piece.ndim == 1 and len(shape) == 2:  # Beside matrices, a number is that multiple of the identity.
                piece = piece[:, None, None] * np.eye(*shape)
            if piece.shape[1:] != shape:
                raise InputError(f"{self.parts[part].what} must be {_describe(shape)}, as in the other regions.")
            values[rows[part]] = piece
        return values


def _is_constant(data: Any) -> bool:
    if isinstance(data, list):
        return all(map(_is_constant, data))
    return data.is_constant if isinstance(data, Formula) else not callable(data)


def _sample(data: Any, points: Floats, what: str) -> Floats:
    if isinstance(data, list):
        return _stacked([_sample(entry, points, what) for entry in data], what)
    if not callable(data):
        return np.broadcast_to(data, (len(points), *data.shape))
    # Spare rows make the number of points differ from any number of components, so that no shape is ambiguous.
    padded = np.resize(points, (max(len(points), 10), points.shape[1]))
    try:
        with np.errstate(all="ignore"):
            result = data(padded)
    except (TypeError, IndexError, ValueError) as error:
        raise InputError(f"{what} must take one array of points, of shape (n, {points.shape[1]}): {error}") from error
    return _returned(result, padded, what)[: len(points)]


def _returned(result: Any, points: Floats, what: str) -> Floats:
    """What a user's function gave, with one row for each point."""
    if isinstance(result, list | tuple) and len(result) != len(points):
        return _stacked([_returned(entry, points, what) for entry in result], what)
    values = as_floats(result, what)
    if values.shape == points.shape and points.shape[1] == 1:
        return values[:, 0]
    if values.shape[:1] == (len(points),):
        return values
    if values.shape[-1:] == (len(points),):
        return np.moveaxis(values, -1, 0)
    # A constant vector cannot be told from the mistake x[0] + x[1], so it must come as a list or a tuple.
    if values.shape in [(), points.shape[1:] * 2]:
        return np.broadcast_to(values, (len(points), *values.shape))
    raise InputError(
        f"{what} returned shape {values.shape} for points of shape {points.shape}. "
        "Return one value for each row; the first coordinate is x[:, 0]."
    )


def _stacked(entries: list[Floats], what: str) -> Floats:
    if len({entry.shape for entry in entries}) != 1:
        raise InputError(f"{what} has no entries, or rows of different lengths.")
    return np.stack(entries, axis=1)


def _describe(shape: Shape) -> str:
    if len(shape) == 2:
        return f"a {shape[0]} by {shape[1]} matrix"
    return f"a vector of {' by '.join(map(str, shape))}" if shape else "a number"
