"""A conforming simplicial mesh with named parts."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from types import MappingProxyType

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.convexity import Convexity, convexity
from fem2relu.fem.origin import Origin
from fem2relu.fem.validation import checked_arrays, validated
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Floats, Ints, frozen
from fem2relu.support.checks import as_points
from fem2relu.support.text import html_table, suggestion

Selector = Callable[[Floats], ArrayLike]


class Mesh:
    """Simplices that fill a domain and meet in whole faces. The order of `points` and `cells` is kept.

    `boundaries` maps a name to facets, each a row of d node numbers; `regions` maps a name to cell numbers.
    `origin` tells which file the mesh came from. A mesh that is not valid is refused, with the place.
    """

    def __init__(
        self,
        points: ArrayLike,
        cells: ArrayLike,
        *,
        boundaries: Mapping[str, ArrayLike] | None = None,
        regions: Mapping[str, ArrayLike] | None = None,
        origin: Origin | None = None,
    ) -> None:
        self.origin = origin or Origin()
        self.points, self.cells = checked_arrays(points, cells, self.origin)
        self.sorted: SortedMesh = validated(self.points, self.cells, self.origin)
        self._boundaries = {
            str(name): _numbers(facets, len(self.points), f"Boundary {name!r}", (-1, self.dim))
            for name, facets in (boundaries or {}).items()
        }
        self._regions = {
            str(name): _numbers(members, len(self.cells), f"Region {name!r}", (-1,))
            for name, members in (regions or {}).items()
        }

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    @property
    def boundaries(self) -> Mapping[str, Ints]:
        return MappingProxyType(self._boundaries)

    @property
    def regions(self) -> Mapping[str, Ints]:
        return MappingProxyType(self._regions)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the file to make this mesh."""
        return self.origin.notes

    @cached_property
    def boundary_facets(self) -> Ints:
        """The facets that belong to one cell only, as rows of d node numbers."""
        return frozen(self.sorted.node_order[self.sorted.boundary.nodes])

    @cached_property
    def neighbours(self) -> Ints:
        """(cells, d + 1): the cell across the facet opposite each corner, or −1."""
        grid = self.sorted
        return frozen(np.append(grid.cell_order, -1)[grid.neighbours[grid.cell_rank]])

    @cached_property
    def volumes(self) -> Floats:
        return frozen(self.sorted.volumes[self.sorted.cell_rank])

    @cached_property
    def gradients(self) -> Floats:
        """(cells, d + 1, d): the gradient of each barycentric coordinate. Its length is 1 over the height."""
        return frozen(self.sorted.gradients[self.sorted.cell_rank])

    def locate(self, x: ArrayLike) -> tuple[Ints, Floats]:
        """The cell that holds each point and the barycentric coordinates there; −1 and NaN outside the mesh."""
        grid, points = self.sorted, as_points(x, self.dim)
        found = grid.locate(points)
        return np.where(found < 0, -1, grid.cell_order[found]), coordinates(grid.maps, found, points)

    def convexity(self) -> Convexity:
        """Which nodes have a patch that is not convex, and by how much."""
        return convexity(self.sorted)

    def boundary(self, key: str | int) -> Ints:
        """The facets of a boundary, by its name or by its number in the file."""
        return _part(self._boundaries, self.origin.boundary_numbers, key, "boundary")

    def region(self, key: str | int) -> Ints:
        """The cells of a region, by its name or by its number in the file."""
        return _part(self._regions, self.origin.region_numbers, key, "region")

    def with_boundaries(self, parts: Mapping[str, Selector]) -> "Mesh":
        """This mesh with more named boundaries, each chosen by a test on the midpoints of the boundary facets."""
        mesh, facets = copy(self), self.boundary_facets
        chosen = _select(parts, self.points[facets], "boundary facet")
        mesh._boundaries = self._boundaries | {name: frozen(facets[rows]) for name, rows in chosen.items()}
        return mesh

    def with_regions(self, parts: Mapping[str, Selector]) -> "Mesh":
        """This mesh with more named regions, each chosen by a test on the midpoints of the cells."""
        mesh = copy(self)
        mesh._regions = self._regions | _select(parts, self.points[self.cells], "cell")
        return mesh

    def refined(self, times: int = 1) -> "Mesh":
        """Every edge halved, `times` times. Named parts are kept."""
        from fem2relu.fem.refinement import refined

        return refined(self, times)

    def graded(self, levels: int = 8, corners: ArrayLike | None = None, *, ratio: float = 0.5) -> "Mesh":
        """Refined geometrically toward `corners`, or toward those of the domain. Named parts are kept."""
        from fem2relu.fem.refinement import graded

        return graded(self, levels, corners, ratio=ratio)

    def _repr_html_(self) -> str:
        rows = [("dimension", str(self.dim)), ("nodes", f"{len(self.points):,}"), ("cells", f"{len(self.cells):,}")]
        rows += [(f"boundary {name}", f"{len(facets):,} facets") for name, facets in self._boundaries.items()]
        rows += [(f"region {name}", f"{len(cells):,} cells") for name, cells in self._regions.items()]
        return html_table("Mesh", rows)

    def __repr__(self) -> str:
        parts = (("boundaries", self._boundaries), ("regions", self._regions))
        names = "".join(f", {kind}: {', '.join(map(repr, named))}" for kind, named in parts if named)
        return f"Mesh({self.dim}D, {len(self.points):,} nodes, {len(self.cells):,} cells{names})"


def _numbers(values: ArrayLike, count: int, what: str, shape: Sequence[int]) -> Ints:
    array = np.asarray(values)
    fits = array.shape[1:] == tuple(shape[1:]) or (array.ndim == 1 and shape[-1] == 1)
    if array.size and not (fits and array.dtype.kind in "iu" and array.min() >= 0 and array.max() < count):
        form = f"rows of {shape[1]} node numbers" if len(shape) == 2 else "a list of cell numbers"
        raise InputError(f"{what} must be {form} from 0 to {count - 1}.")
    return frozen(array.astype(np.int64).reshape(shape))


def _part(parts: Mapping[str, Ints], numbers: Mapping[int, str], key: str | int, kind: str) -> Ints:
    names = {str(number): name for number, name in numbers.items() if name in parts}
    name = str(key) if str(key) in parts else names.get(str(key))
    if name is not None:
        return parts[name]
    if not parts:
        raise InputError(f"There is no {kind} {key!r}: the mesh has no named {kind}. Name one in the mesher.")
    hint = suggestion(str(key), parts)
    raise InputError(f"There is no {kind} {key!r}.{hint} The mesh has: {', '.join(map(repr, parts))}.")


def _select(parts: Mapping[str, Selector], corners: Floats, kind: str) -> dict[str, Ints]:
    # Measured from one corner, the midpoint keeps a coordinate that all corners share, so tests with == work.
    midpoints = corners[:, 0] + (corners - corners[:, :1]).mean(axis=1)
    chosen = {}
    for name, test in parts.items():
        mask = np.asarray(test(midpoints)).ravel() if callable(test) else np.empty(0)
        if mask.dtype != bool or len(mask) != len(midpoints):
            raise InputError(f"{name!r} needs a function from points of shape (n, d) to n truth values.")
        if not mask.any():
            raise InputError(f"The test for {name!r} holds at the midpoint of no {kind}. Try np.isclose.")
        chosen[str(name)] = frozen(np.flatnonzero(mask))
    return chosen
