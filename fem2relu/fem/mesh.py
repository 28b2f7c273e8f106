"""A conforming simplicial mesh with named boundaries and regions, which its refinements keep."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.convexity import Convexity, convexity
from fem2relu.fem.origin import Origin
from fem2relu.fem.refinement.bisection import bisect_cells
from fem2relu.fem.refinement.grading import add_layers
from fem2relu.fem.refinement.mesh_being_refined import MeshBeingRefined
from fem2relu.fem.refinement.singularities import domain_corners, given_corners
from fem2relu.fem.refinement.uniform import halve_edges
from fem2relu.fem.validation import checked_arrays, refuse_false_facets, validated
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.reference_cells import SIMPLICES
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, frozen
from fem2relu.support.checks import as_points, precision_of
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import html_table, suggestion

#: A test on points (n, d) that returns n truth values.
Selector = Callable[[Floats], ArrayLike]
_Part = TypeVar("_Part")


class Mesh:
    """Simplices that fill a domain and meet in whole faces. The order of `points` and `cells` is kept.

    `points` has the shape (nodes, d), and `cells` (cells, d + 1) holds node numbers, counted from 0.
    `boundaries` maps a name to facets, each a row of d node numbers; `regions` maps a name to cell numbers.
    `origin` tells which file the mesh came from. A mesh that is not valid is refused, with the place.
    With `cracks`, cells may also touch without sharing their nodes. Each side of such a crack is a boundary.
    """

    def __init__(
        self,
        points: ArrayLike,
        cells: ArrayLike,
        *,
        boundaries: Mapping[str, ArrayLike] | None = None,
        regions: Mapping[str, ArrayLike] | None = None,
        origin: Origin | None = None,
        cracks: bool = False,
    ) -> None:
        if not isinstance(origin, Origin | None):
            raise InputError(f"origin must be that of another mesh, or None, not {type(origin).__name__}.")
        if not isinstance(cracks, bool | np.bool_):
            raise InputError(f"cracks must be True or False, not {type(cracks).__name__}.")
        self.origin = origin or Origin(precision=precision_of(points))
        self.points, self.cells = checked_arrays(points, cells, self.origin)
        sorted_mesh, self._cracks = validated(self.points, self.cells, self.origin, cracks)
        #: The same mesh renumbered along a space-filling curve, as the compiler and point location use it.
        self.sorted: SortedMesh = sorted_mesh
        self._boundaries = {
            str(name): _checked_numbers(facets, len(self.points), f"Boundary {name!r}", row_length=self.dim)
            for name, facets in _named(boundaries, "boundaries", "facets").items()
        }
        refuse_false_facets(self.sorted, self._boundaries, self.origin)
        self._regions = {
            str(name): _checked_numbers(members, len(self.cells), f"Region {name!r}")
            for name, members in _named(regions, "regions", "cell numbers").items()
        }

    @property
    def dim(self) -> int:
        return self.points.shape[1]

    @property
    def boundaries(self) -> Mapping[str, Ints]:
        """The facets (f, d) of each named boundary, as rows of node numbers."""
        return MappingProxyType(self._boundaries)

    @property
    def regions(self) -> Mapping[str, Ints]:
        """The cell numbers of each named region."""
        return MappingProxyType(self._regions)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was done to the file to make this mesh."""
        return self.origin.notes

    @property
    def has_cracks(self) -> bool:
        """Whether some cells touch without sharing their nodes."""
        return self._cracks is not None

    @cached_property
    def twins(self) -> Ints:
        """(nodes,): the first node in the same place as each. Only on a crack is that another one."""
        return self._cracks.twins if self._cracks else frozen(np.arange(len(self.points)))

    @cached_property
    def touches_crack(self) -> Bools:
        """(cells, d + 1): marks the corners that lie on a crack, but not at its tip."""
        return frozen(self._cracks.is_on_crack[self.cells] if self._cracks else np.zeros(self.cells.shape, bool))

    @property
    def joined(self) -> "Mesh | CellMesh":
        """The same cells with the twins on each crack made one node, so that a field is seen to jump there."""
        return self._with_joined_twins if self.has_cracks else self

    @cached_property
    def _with_joined_twins(self) -> CellMesh:
        nodes, cells = np.unique(self.twins[self.cells], return_inverse=True)
        numbers = nodes if self.origin.node_numbers is None else self.origin.node_numbers[nodes]
        cell_block = CellBlock(SIMPLICES[self.dim], cells.reshape(self.cells.shape), np.arange(len(self.cells)))
        return CellMesh(self.points[nodes], [cell_block], replace(self.origin, node_numbers=numbers))

    @cached_property
    def boundary_facets(self) -> Ints:
        """(f, d): the facets that belong to one cell only, as rows of node numbers."""
        return frozen(self.sorted.node_order[self.sorted.boundary.nodes])

    @cached_property
    def neighbours(self) -> Ints:
        """(cells, d + 1): the cell across the facet opposite each corner, or −1."""
        sorted_neighbours = self.sorted.neighbours[self.sorted.cell_rank]
        # The neighbour −1 reads the appended entry.
        return frozen(np.append(self.sorted.cell_order, -1)[sorted_neighbours])

    @cached_property
    def volumes(self) -> Floats:
        """(cells,): the length, area or volume of each."""
        return frozen(self.sorted.volumes[self.sorted.cell_rank])

    @cached_property
    def gradients(self) -> Floats:
        """(cells, d + 1, d): the gradient of each barycentric coordinate. Its length is 1 over the height."""
        return frozen(self.sorted.gradients[self.sorted.cell_rank])

    @cached_property
    def mapped(self) -> MappedCells:
        """The same cells in the form that cells of any shape have, in 1D to 3D."""
        cell_block = CellBlock(SIMPLICES[self.dim], self.cells, np.arange(len(self.cells)))
        return MappedCells(self.points, [cell_block], self.origin.precision)

    def locate(self, x: ArrayLike) -> tuple[Ints, Floats]:
        """The cell (n,) that holds each point, and the barycentric coordinates (n, d + 1); −1 and NaN outside.

        A point counts as inside if it is outside only by the precision of its type, or by that of the mesh's file.
        """
        points = as_points(x, self.dim)
        sorted_cells = self.sorted.locate(points)
        if (precision := max(precision_of(x), self.origin.precision)) > EPS:
            lost = np.flatnonzero(sorted_cells < 0)
            sorted_cells[lost] = self.sorted.nearest(points[lost], precision)
        cells = np.where(sorted_cells < 0, -1, self.sorted.cell_order[sorted_cells])
        return cells, coordinates(self.sorted.maps, sorted_cells, points)

    def convexity(self) -> Convexity:
        """Which nodes have a patch that is not convex, and by how much."""
        return convexity(self.sorted)

    def boundary(self, key: str | int) -> Ints:
        """The facets of a boundary, by its name or by its number in the file."""
        return _look_up(self._boundaries, self.origin.boundary_numbers, key, "boundary")

    def region(self, key: str | int) -> Ints:
        """The cells of a region, by its name or by its number in the file."""
        return _look_up(self._regions, self.origin.region_numbers, key, "region")

    def with_boundaries(self, parts: Mapping[str, Selector]) -> "Mesh":
        """This mesh with more named boundaries, each chosen by a test on the midpoints of the boundary facets."""
        facets = self.boundary_facets
        chosen = _select(parts, self.points[facets], "boundary facet")
        mesh = copy(self)
        mesh._boundaries = self._boundaries | {name: frozen(facets[rows]) for name, rows in chosen.items()}
        return mesh

    def with_regions(self, parts: Mapping[str, Selector]) -> "Mesh":
        """This mesh with more named regions, each chosen by a test on the midpoints of the cells."""
        mesh = copy(self)
        mesh._regions = self._regions | _select(parts, self.points[self.cells], "cell")
        return mesh

    def extended(self, whole: SortedMesh) -> "Mesh":
        """The mesh of `self.sorted.extended(...)`, with no named parts. It is not validated again."""
        mesh = Mesh.__new__(Mesh)
        mesh.origin = Origin(self.origin.name, axes=self.origin.axes, precision=self.origin.precision)
        mesh.points = frozen(np.concatenate([self.points, whole.points[len(self.points) :]]))
        mesh.cells = frozen(np.concatenate([self.cells, whole.node_order[whole.cells[len(self.cells) :]]]))
        mesh.sorted = whole
        mesh._cracks = None
        mesh._boundaries = {}
        mesh._regions = {}
        return mesh

    def refined(self, times: int = 1) -> "Mesh":
        """This mesh with every edge halved, `times` times. Named parts are kept."""
        fine = start_refinement(self)
        halve_edges(fine, times)
        return finish_refinement(self, fine)

    def graded(self, levels: int = 8, corners: ArrayLike | None = None, *, ratio: float = 0.5) -> "Mesh":
        """This mesh with `levels` layers toward each of `corners`, each `ratio` times the last. Named parts are kept.

        Without `corners`, the layers go toward the domain's worst corners, and fewer of them toward the others.
        """
        singular = domain_corners(self) if corners is None else given_corners(self, corners)
        fine = start_refinement(self)
        add_layers(fine, singular, levels, ratio)
        return finish_refinement(self, fine)

    def _repr_html_(self) -> str:
        rows = [("dimension", str(self.dim)), ("nodes", f"{len(self.points):,}"), ("cells", f"{len(self.cells):,}")]
        rows += [(f"boundary {name}", f"{len(facets):,} facets") for name, facets in self._boundaries.items()]
        rows += [(f"region {name}", f"{len(cells):,} cells") for name, cells in self._regions.items()]
        return html_table("Mesh", rows)

    def __repr__(self) -> str:
        facts = [f"{self.dim}D", f"{len(self.points):,} nodes", f"{len(self.cells):,} cells"]
        if self.has_cracks:
            facts.append("with cracks")
        if self._boundaries:
            facts.append(f"boundaries: {_quoted_names(self._boundaries)}")
        if self._regions:
            facts.append(f"regions: {_quoted_names(self._regions)}")
        return f"Mesh({', '.join(facts)})"


def barycentric_in_cells(mesh: Mesh, points: Floats, cells: Ints) -> Floats:
    """(n, d + 1): the coordinates of points[i] in cells[i], with the corners as `mesh.cells` orders them."""
    return coordinates(mesh.sorted.maps, mesh.sorted.cell_rank[cells], np.array(points, order="C"))


def bisected(mesh: Mesh, cells: Ints, max_nodes: int | None = None) -> Mesh:
    """`mesh` with `cells` cut in two, or as many of the first of them as `max_nodes` allows. Named parts are kept."""
    fine = start_refinement(mesh)
    bisect_cells(fine, cells, max_nodes)
    return finish_refinement(mesh, fine)


def start_refinement(coarse: Mesh) -> MeshBeingRefined:
    """The arrays of `coarse`, with the facets of all its named boundaries one after the other."""
    no_facets = np.empty((0, coarse.dim), np.int64)
    return MeshBeingRefined(coarse.points, coarse.cells, np.concatenate([no_facets, *coarse.boundaries.values()]))


def finish_refinement(coarse: Mesh, fine: MeshBeingRefined) -> Mesh:
    """`fine` as a mesh with the named parts of `coarse`, from which it started. If nothing was cut, `coarse` itself."""
    if len(fine.points) == len(coarse.points):
        return coarse
    sizes = [len(facets) for facets in coarse.boundaries.values()]
    boundary_of_facet = np.repeat(np.arange(len(sizes)), sizes)[fine.facets.parents]
    boundaries = {name: fine.facets.nodes[boundary_of_facet == i] for i, name in enumerate(coarse.boundaries)}
    children = Ragged.rows(fine.cells.parents[:, None]).transposed(len(coarse.cells))
    regions = {name: np.sort(children.take(np.unique(cells)).items) for name, cells in coarse.regions.items()}

    title = coarse.origin.name
    if title and not title.endswith(" (refined)"):
        title += " (refined)"
    # The two sides of a crack agree only as well as the file stored them.
    precision = coarse.origin.precision if coarse.has_cracks else EPS
    origin = replace(coarse.origin, name=title, node_numbers=None, cell_numbers=None, precision=precision)
    return Mesh(
        fine.points, fine.cells.nodes, boundaries=boundaries, regions=regions, origin=origin, cracks=coarse.has_cracks
    )


def _named(parts: Mapping[str, _Part] | None, what: str, entries: str) -> Mapping[str, _Part]:
    """`parts`, if it is a mapping, and an empty one for None."""
    if not isinstance(parts, Mapping | None):
        raise InputError(f"The {what} must be a dict from names to {entries}, not {type(parts).__name__}.")
    return parts or {}


def _checked_numbers(values: ArrayLike, count: int, what: str, row_length: int | None = None) -> Ints:
    """`values` as read-only int64 numbers in range(count): a list of cells, or else rows of `row_length` nodes."""
    form = "a list of cell numbers" if row_length is None else f"rows of {row_length} node numbers"
    refusal = InputError(f"{what} must be {form} from 0 to {count - 1}.")
    try:
        array = np.asarray(values)
    except ValueError:
        raise refusal from None
    row_shape = () if row_length is None else (row_length,)
    has_shape = array.shape[1:] == row_shape or (array.ndim == 1 and row_length == 1)
    if array.size and not (has_shape and array.dtype.kind in "iu" and array.min() >= 0 and array.max() < count):
        raise refusal
    return frozen(array.astype(np.int64).reshape(-1, *row_shape))


def _look_up(parts: Mapping[str, Ints], names_by_number: Mapping[int, str], key: str | int, kind: str) -> Ints:
    """The one of `parts` with the name `key`, or else with that number. `kind` is "boundary" or "region"."""
    if str(key) in parts:
        return parts[str(key)]
    for number, name in names_by_number.items():
        if str(number) == str(key) and name in parts:
            return parts[name]
    if not parts:
        raise InputError(f"There is no {kind} {key!r}: the mesh has no named {kind}. Name one in the mesher.")
    hint = suggestion(str(key), parts)
    raise InputError(f"There is no {kind} {key!r}.{hint} The mesh has: {_quoted_names(parts)}.")


def _select(tests: Mapping[str, Selector], corners: Floats, kind: str) -> dict[str, Ints]:
    """For each test, the simplices whose midpoints pass it. `corners` has the shape (simplices, corners, d)."""
    # Measured from one corner, the midpoint keeps a coordinate that all corners share, so tests with == work.
    midpoints = corners[:, 0] + (corners - corners[:, :1]).mean(axis=1)
    chosen: dict[str, Ints] = {}
    for name, test in _named(tests, "parts", "tests on points").items():
        passes = np.asarray(test(midpoints)).ravel() if callable(test) else None
        if passes is None or passes.dtype != bool or len(passes) != len(midpoints):
            raise InputError(f"{name!r} needs a function from points of shape (n, d) to n truth values.")
        if not passes.any():
            raise InputError(f"The test for {name!r} holds at the midpoint of no {kind}. Try np.isclose.")
        chosen[str(name)] = frozen(np.flatnonzero(passes))
    return chosen


def _quoted_names(parts: Mapping[str, Ints]) -> str:
    return ", ".join(map(repr, parts))
