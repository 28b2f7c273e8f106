"""The parameter values of the snapshots, and the mesh through them on which the snapshots are interpolated."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import ConvexHull, KDTree, QhullError

from fem2relu.errors import InputError, LimitError, MeshError
from fem2relu.fem.mesh import Mesh
from fem2relu.geometry.grids import grid_simplices
from fem2relu.support.arrays import Floats, Ints, power_of_two_above
from fem2relu.support.checks import as_floats
from fem2relu.support.text import listed

#: A mesh of more parameters would have hundreds of cells for each sample.
MAX_PARAMETERS = 4
#: The modes come from a square matrix with a row for each snapshot, which then takes 800 MB.
MAX_SAMPLES = 10_000

# Samples on one sphere have several Delaunay meshes. Lifting each by up to this much picks one, and it stays on the
# lower hull if that is at most the second share of its spacing squared.
_TIE_BREAK = 1e-10
_MOST_LIFT = 1e-3
# A simplex is flat if its volume is below this share of the product of its edges.
_FLAT = 1e-11
# Runs that add up their times, or print six digits, agree on a value to this share of its range.
_SAME_VALUE = 1e-5


@dataclass(frozen=True, eq=False)
class Samples:
    """n different points in the space of m parameters."""

    names: tuple[str, ...]
    #: (n, m)
    values: Floats

    @classmethod
    def checked(cls, inputs: Mapping[str, ArrayLike]) -> "Samples":
        """The samples of a table that has, under the name of each parameter, its value at each snapshot."""
        columns = parameter_columns(inputs)
        if len({len(column) for column in columns.values()}) > 1:
            counts = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
            raise InputError(
                f"Each input needs one value for each snapshot, but {counts}. For a grid, list all its points."
            )
        samples = cls(tuple(columns), np.column_stack(list(columns.values())))
        if len(samples) > MAX_SAMPLES:
            raise LimitError(f"{len(samples):,} snapshots are past the limit of {MAX_SAMPLES:,}. Leave some out.")
        first_of: dict[tuple[float, ...], int] = {}
        for number, point in enumerate(map(tuple, samples.values.tolist())):
            if (first := first_of.setdefault(point, number)) != number:
                raise InputError(f"Snapshots {first} and {number} both have {samples.text(number)}. Leave one out.")
        return samples

    def __len__(self) -> int:
        return len(self.values)

    def table(self) -> dict[str, list[float]]:
        """The values under the name of each parameter, as `Info.samples` has them."""
        return dict(zip(self.names, self.values.T.tolist(), strict=True))

    def text(self, number: int) -> str:
        """One sample, as in "k = 2.5, t = 10"."""
        return sample_text(dict(zip(self.names, self.values[number].tolist(), strict=True)))

    @cached_property
    def units(self) -> Floats:
        """(m,): a power of two near the range of each parameter. Dividing by it rounds nothing."""
        return power_of_two_above(np.ptp(self.values, axis=0))

    @cached_property
    def in_unit_box(self) -> Floats:
        """(n, m): the samples, with each parameter's range taken to [0, 1]."""
        return (self.values - self.values.min(axis=0)) / np.ptp(self.values, axis=0)

    @cached_property
    def grid(self) -> Ints | None:
        """If the samples are all points of a grid, the number of the sample at each. It has an axis a parameter."""
        for values in self.values, self._aligned:
            shape = [len(np.unique(column)) for column in values.T]
            if prod(shape) == len(self) == len(np.unique(values, axis=0)):
                return np.lexsort(values.T[::-1]).reshape(shape)
        return None

    @cached_property
    def axes(self) -> list[Floats]:
        """The rising values of each parameter along the first edges of the `grid`."""
        assert self.grid is not None
        edges = (np.moveaxis(self.grid, j, 0).reshape(count, -1)[:, 0] for j, count in enumerate(self.grid.shape))
        return [column[edge] for column, edge in zip(self.values.T, edges, strict=True)]

    @cached_property
    def mesh(self) -> Mesh:
        """Simplices through `values / units`: m! in each box of a grid, and else the Delaunay mesh of `in_unit_box`."""
        points = self.values / self.units
        try:
            if self.grid is not None:
                return Mesh(points, self.grid.ravel()[grid_simplices(self.axes)[0]])
            with suppress(MeshError):
                return Mesh(points, _delaunay_cells(self.in_unit_box))
            # Samples that lie on a side of the hull but for rounding give slivers there that no mesh can hold.
            return Mesh(points, _delaunay_cells(self._aligned))
        except (MeshError, QhullError) as error:
            raise self._no_mesh() from error

    @cached_property
    def _aligned(self) -> Floats:
        """(n, m): `in_unit_box`, with values of one parameter that differ only by rounding made equal."""
        columns = []
        for column in self.in_unit_box.T:
            rising = np.unique(column)
            firsts = rising[np.diff(rising, prepend=-1) > _SAME_VALUE]
            columns.append(firsts[np.searchsorted(firsts, column, "right") - 1])
        return np.column_stack(columns)

    def _no_mesh(self) -> InputError:
        spreads = np.linalg.svd(self.in_unit_box - self.in_unit_box.mean(axis=0), compute_uv=False)
        if len(self) <= len(self.names) or spreads[-1] < np.sqrt(_FLAT) * spreads[0]:
            return InputError(
                f"The samples of {listed(self.names)} lie on one line or plane, so they do not show what each does "
                "alone. Leave out an input that follows from the others, or add snapshots off that plane."
            )
        distances, nearest = KDTree(self.in_unit_box).query(self.in_unit_box, [2])
        first = int(distances.argmin())
        return InputError(
            f"No mesh joins the samples, since some lie too near each other. The nearest are {self.text(first)} and "
            f"{self.text(nearest[first, 0])}. Leave one out, or take the logarithm of an input that spans many decades."
        )


def parameter_columns(inputs: Mapping[str, ArrayLike]) -> dict[str, Floats]:
    """`inputs`, if it has one to MAX_PARAMETERS names, each with a list of finite numbers that are not all equal."""
    if not (isinstance(inputs, Mapping) and inputs):
        raise InputError(f'inputs must be a dict of names and values, such as {{"t": times}}, not {inputs!r:.80}.')
    if len(inputs) > MAX_PARAMETERS:
        raise LimitError(f"{len(inputs)} inputs are past the limit of {MAX_PARAMETERS}. Hold some of them fixed.")
    columns = {}
    for name, values in inputs.items():
        _check_name(name)
        column = as_floats(values, f"The values of {name!r}")
        if column.ndim != 1 or not np.isfinite(column).all():
            raise InputError(f"The values of {name!r} must be a list of finite numbers, not {values!r:.80}.")
        if len(np.unique(column)) < 2:
            raise InputError(f"The input {name!r} needs at least two different values. Add some, or leave it out.")
        columns[name] = column
    return columns


def sample_text(sample: Mapping[str, float]) -> str:
    """As in "k = 2.5, t = 10"."""
    return ", ".join(f"{name} = {value:.12g}" for name, value in sample.items())


def _check_name(name: object) -> None:
    """A name heads a column of a table, and stands before the = of an option."""
    is_text = isinstance(name, str) and name.isprintable() and name.strip() == name != ""
    if not is_text or set(str(name)) & set(",;="):
        raise InputError(f"{name!r:.80} cannot name an input. Give a text with no comma, semicolon or equals sign.")
    if str(name).lower() in ("x", "y", "z"):
        raise InputError(f"{name!r} names a coordinate. Give that input another name, such as {str(name) + '0'!r}.")


def _delaunay_cells(points: Floats) -> Ints:
    """(cells, m + 1): the lower hull of the points, (n, m), lifted to a paraboloid. Their order does not matter."""
    order = np.lexsort(points.T)
    ordered = points[order] - 0.5
    spacings = KDTree(ordered).query(ordered, [2])[0][:, 0]
    heights = (ordered**2).sum(axis=1) + np.minimum(_TIE_BREAK, _MOST_LIFT * spacings**2) * np.random.default_rng(
        0
    ).random(len(points))
    # A point above all others gives the hull a volume, even if they are the corners of one simplex.
    lid = np.append(ordered.mean(axis=0), heights.max() + 1)
    hull = ConvexHull(np.vstack([np.column_stack([ordered, heights]), lid]), qhull_options="Qt Q12")
    cells = hull.simplices[(hull.equations[:, -2] < 0) & (hull.simplices < len(points)).all(axis=1)]
    edges = ordered[cells[:, 1:]] - ordered[cells[:, :1]]
    has_volume = abs(np.linalg.det(edges)) > _FLAT * np.linalg.norm(edges, axis=2).prod(axis=1)
    if not has_volume.any():
        raise MeshError("The points span no simplex.")
    return order[cells[has_volume]]
