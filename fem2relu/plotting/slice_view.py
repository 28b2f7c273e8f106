"""The line or plane of a domain that a picture shows: its pixels, and where a mesh's faces cross it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.geometry.mapped_cells import MappedCells
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.network import Network
from fem2relu.plotting.cell_outlines import boundary_sides, distinct_sides, side_tiles
from fem2relu.plotting.subject import Subject
from fem2relu.support.arrays import Bools, Floats, Ints

#: The coordinates that a picture holds fixed, as "y=0, z=0.5" or as {"y": 0, "z": 0.5}.
SliceLike = str | Mapping[str, float] | None

#: The samples along a line, and along each side of a plane. The second is about what a panel shows in a file.
PIXELS = {1: 4000, 2: 600}
# A network with no index runs all of its weights at each pixel. A large one gets fewer pixels, so that weights times
# pixels stay below this, which takes seconds. But it gets enough of them to show something.
_MAX_PLAIN_PRODUCTS = 2e10
_LEAST_PIXELS = 64
# So does a dense network, whose matrix products are faster. This limit counts all of its parameters.
_MAX_DENSE_PRODUCTS = 2e11
# The nodes of a 1D mesh are sampled too, so that its kinks are sharp, unless they are too dense to be seen.
_MAX_NODES_PER_PIXEL = 25
# A domain whose sides differ by more than this factor is stretched to fill the picture.
_MAX_SLENDERNESS = 8
# A point this near to a slice, as a share of the domain, lies in it but for rounding.
_IN_THE_PLANE = 1e-9
# A slice runs along no layer of faces if it passes some cell at this share of its width from either end.
_WELL_INSIDE = 1 / 4


@dataclass(frozen=True, eq=False)
class SliceView:
    """A line or a plane through a subject's domain, parallel to the axes."""

    subject: Subject
    #: Along a fixed axis, both ends of the box are the level of the slice.
    box: Box

    @classmethod
    def of(cls, subject: Subject, given: SliceLike) -> "SliceView":
        """The view of the `given` slice. Of more than two free axes, parameters are fixed first, then the shortest."""
        box = Box(subject.box.low.astype(float), subject.box.high.astype(float))
        for axis, level in slice_levels(given, subject).items():
            box.low[axis] = box.high[axis] = level
        free_axes = np.flatnonzero(box.low < box.high)
        if not len(free_axes):
            raise InputError("The slice fixes every axis. Leave one free for a line, or two for a plane.")

        # The sort is stable, so of equal sides the last is fixed first, and a cube shows its xy plane.
        is_parameter = free_axes >= subject.num_coordinates
        longest_first = free_axes[np.argsort(np.where(is_parameter, 0, -box.sides[free_axes]), kind="stable")]
        for axis in longest_first[2:]:
            level = _middle(subject, axis) if axis < subject.num_coordinates else subject.usual_level(axis)
            box.low[axis] = box.high[axis] = level
        return cls(subject, box)

    @property
    def free_axes(self) -> Ints:
        """The axes that the picture shows: the horizontal one, and for a plane then the vertical one."""
        return np.flatnonzero(self.box.low < self.box.high)

    @property
    def fixed_axes(self) -> Ints:
        return np.flatnonzero(self.box.low == self.box.high)

    @property
    def dim(self) -> int:
        """1 for a line, and 2 for a plane."""
        return len(self.free_axes)

    @property
    def caption(self) -> str:
        """The end of a title, such as " at z = 0.5". Empty if no axis is fixed."""
        levels = [f"{self.subject.axes[axis]} = {self.box.low[axis]:.7g}" for axis in self.fixed_axes]
        return f" at {', '.join(levels)}" if levels else ""

    @property
    def aspect(self) -> float | None:
        """Height over width, if the picture keeps the domain's proportions."""
        if self.dim == 1:
            return None
        width, height = self.box.sides[self.free_axes]
        is_slender = max(width, height) > _MAX_SLENDERNESS * min(width, height)
        return None if is_slender or self.free_axes[-1] >= self.subject.num_coordinates else float(height / width)

    def grid(self) -> list[Floats]:
        """For each free axis, the coordinates at which the picture is sampled."""
        return [self._line_coordinates()] if self.dim == 1 else self._pixel_centres()

    def sample(self, function: Callable[[Floats], ArrayLike], *, everywhere: bool = False) -> Floats:
        """A function of points (n, d) on `grid`, with one dimension for each free axis.

        It is NaN outside the domain, unless it is asked for `everywhere`.
        """
        coordinates = np.meshgrid(*self.grid(), indexing="ij")
        shape = coordinates[0].shape
        points = np.tile(self.box.low, (coordinates[0].size, 1))
        for axis, along_axis in zip(self.free_axes, coordinates, strict=True):
            points[:, axis] = along_axis.ravel()

        is_drawn = np.ones(len(points), bool) if everywhere else self.subject.contains(points)
        if not is_drawn.any():
            raise InputError(f"The picture{self.caption} shows none of the domain. Choose another slice or box.")
        values = np.full(len(points), np.nan)
        values[is_drawn] = function(points[is_drawn])
        return values.reshape(shape)

    def segments(self, *, boundary: bool = False) -> Floats:
        """(n, 2 ends, 2 coordinates): the lines that the sides of a 2D or 3D mesh leave in a plane view.

        Those are the sides of all cells, or of the `boundary`. In 3D the lines are where the plane cuts them.
        """
        mesh = self.subject.required_mesh()
        if isinstance(mesh, SortedMesh):
            facets = self._facets(mesh, mesh.boundary.nodes if boundary else mesh.cells)
        else:
            visible = np.flatnonzero(self._meets(mesh.boxes[:, : mesh.dim], mesh.boxes[:, mesh.dim :]))
            tiles = side_tiles(mesh, (boundary_sides if boundary else distinct_sides)(mesh, visible))
            facets = tiles if mesh.dim == 2 else tiles[:, [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3, 3)
        return self._cuts(facets) if len(self.fixed_axes) else facets

    def visible_cells(self) -> Ints:
        """The cells that the view meets, or nearly does."""
        return np.flatnonzero(self._meets(*cell_bounds(self.subject.required_mesh())))

    def holds(self, points: Floats) -> Bools:
        """(n,): whether each of the points (n, d) lies in the view."""
        return self._meets(points, points)

    def _meets(self, low: Floats, high: Floats) -> Bools:
        """(n,): whether each box from `low` to `high`, (n, d), meets the view."""
        return np.asarray(((high >= self.box.low) & (low <= self.box.high)).all(axis=1))

    def _facets(self, mesh: SortedMesh, simplices: Ints) -> Floats:
        """(n, d, d): the corners of the distinct facets in those cells or facets that meet the view."""
        corners = mesh.points[simplices]
        visible = simplices[self._meets(corners.min(axis=1), corners.max(axis=1))]
        local_facets = list(combinations(range(simplices.shape[1]), mesh.dim))
        facets = visible[:, local_facets].reshape(-1, mesh.dim)
        return mesh.points[np.unique(np.sort(facets, axis=1), axis=0)]

    def _cuts(self, triangles: Floats) -> Floats:
        """(n, 2, 2): the segments in which the plane cuts those of the `triangles` (m, 3, 3) that cross it."""
        (normal_axis,) = self.fixed_axes
        heights = triangles[:, :, normal_axis] - self.box.low[normal_axis]
        # A magnified view must tell apart what is nearer to the plane.
        extent = min(self.subject.box.sides[normal_axis], self.box.sides.max())
        heights[abs(heights) < _IN_THE_PLANE * extent] = 0.0
        # A corner in the plane counts as above it, unless nothing lies below.
        is_above = heights >= 0 if (heights < 0).any() else heights > 0
        # A triangle has no edge that changes sides, or two. So the crossings come in pairs.
        triangle, start = np.nonzero(is_above != np.roll(is_above, -1, axis=1))
        end = (start + 1) % 3
        share = heights[triangle, start] / (heights[triangle, start] - heights[triangle, end])
        edges = triangles[triangle, end] - triangles[triangle, start]
        crossings = triangles[triangle, start] + share[:, None] * edges
        return crossings[:, self.free_axes].reshape(-1, 2, 2)

    def _line_coordinates(self) -> Floats:
        """Evenly spaced coordinates from end to end of a line, with the nodes of a 1D mesh among them."""
        low, high = self.box.pairs[self.free_axes[0]]
        coordinates = np.linspace(low, high, PIXELS[1] + 1)
        mesh = self.subject.mesh
        if mesh is not None and mesh.dim == 1 and len(mesh.points) < _MAX_NODES_PER_PIXEL * PIXELS[1]:
            return np.union1d(coordinates, mesh.points[:, 0].clip(low, high))
        return coordinates

    def _pixel_centres(self) -> list[Floats]:
        """The centres of a plane's pixels along each of its two axes."""
        count = int(np.clip(np.sqrt(_affordable_pixels(self.subject.source)), _LEAST_PIXELS, PIXELS[2]))
        ranges = [self.box.pairs[axis] for axis in self.free_axes]
        # In steps of half a pixel, every other coordinate is a centre.
        return [np.linspace(low, high, 2 * count + 1)[1::2] for low, high in ranges]


def _affordable_pixels(source: object) -> float:
    """How many pixels may be sampled of a network that runs all its weights at each. Other sources have no limit."""
    if not isinstance(source, Network):
        return np.inf
    if source.info.dense:
        return _MAX_DENSE_PRODUCTS / source.num_parameters
    return _MAX_PLAIN_PRODUCTS / (1 + source.num_weights) if source.index is None else np.inf


def slice_levels(given: SliceLike, subject: Subject) -> dict[int, float]:
    """The level of each axis that a slice fixes, by the number of the axis. Refuses a level outside the domain."""
    try:
        pairs = [term.split("=") for term in given.split(",")] if isinstance(given, str) else dict(given or {}).items()
        levels = {_axis_number(str(name).strip(), subject): float(level) for name, level in pairs}
    except (TypeError, ValueError):
        raise InputError(
            f'The slice {given!r} is not understood. Give an axis and a level, such as "{subject.axes[-1]}=0.5"; '
            f"the axes are {', '.join(subject.axes)}."
        ) from None
    for axis, level in levels.items():
        low, high = subject.box.pairs[axis]
        if not low <= level <= high:
            name = subject.axes[axis]
            raise InputError(f"The slice {name} = {level:g} misses the domain. Choose {name} from {low:g} to {high:g}.")
    return levels


def _axis_number(name: str, subject: Subject) -> int:
    """A coordinate may be named in capitals too. An unknown name raises a ValueError."""
    return subject.axes.index(name if name in subject.axes else name.lower())


def _middle(subject: Subject, axis: int) -> float:
    """The middle of the domain along an axis or, if a gap lies there, the middle of the nearest cell.

    A slice along a layer of faces would cut slivers of warped cells, or run in a jump, so there it moves likewise.
    """
    low, high = subject.box.pairs[axis]
    middle = (low + high) / 2
    if subject.mesh is None:
        return middle
    starts, ends = (bounds[:, axis] for bounds in cell_bounds(subject.mesh))
    least_depth = 0.0 if isinstance(subject.mesh, SortedMesh) and subject.band is None else _WELL_INSIDE
    if (np.minimum(middle - starts, ends - middle) >= least_depth * (ends - starts)).any():
        return middle
    centres = (starts + ends) / 2
    return float(centres[abs(centres - middle).argmin()])


def cell_bounds(mesh: SortedMesh | MappedCells) -> tuple[Floats, Floats]:
    """(cells, d) twice: the least and the greatest coordinates of the corners of each cell."""
    corners = mesh.points[mesh.cells if isinstance(mesh, SortedMesh) else mesh.box_corners]
    return corners.min(axis=1), corners.max(axis=1)
