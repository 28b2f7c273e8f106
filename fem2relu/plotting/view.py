"""The line or plane that a picture shows, its pixels, and where a mesh's faces cross it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.network.network import Network
from fem2relu.plotting.subject import Subject
from fem2relu.support.arrays import Floats, Ints

Slice = str | Mapping[str, float] | None

PIXELS = {1: 4000, 2: 600}
# A network with no index runs all of its weights at each pixel, so a large one gets fewer pixels.
PLAIN_PRODUCTS = 2e10
# A domain that is more slender than this is stretched to fill the picture.
SLENDER = 8


@dataclass(frozen=True, eq=False)
class View:
    subject: Subject
    #: (2, d). Along the axes that a slice fixes, both bounds are its level.
    bounds: Floats

    @classmethod
    def of(cls, subject: Subject, cut: Slice) -> "View":
        """With more than two axes left, the shortest are fixed at the middle of the domain."""
        bounds = subject.bounds.astype(float)
        for axis, level in _levels(cut, subject).items():
            bounds[:, axis] = level
        while len(free := np.flatnonzero(bounds[0] < bounds[1])[::-1]) > 2:
            axis = free[np.argmin((bounds[1] - bounds[0])[free])]
            bounds[:, axis] = _middle(subject, axis)
        if not len(free):
            raise InputError("The slice fixes every axis. Leave one free for a line, or two for a plane.")
        return cls(subject, bounds)

    @property
    def free(self) -> Ints:
        return np.flatnonzero(self.bounds[0] < self.bounds[1])

    @property
    def fixed(self) -> Ints:
        return np.flatnonzero(self.bounds[0] == self.bounds[1])

    @property
    def caption(self) -> str:
        """Such as " at z = 0.5"."""
        levels = ", ".join(f"{self.subject.axes[axis]} = {self.bounds[0, axis]:.7g}" for axis in self.fixed)
        return levels and f" at {levels}"

    @property
    def aspect(self) -> float | None:
        """Height over width, if the picture keeps the domain's proportions."""
        sides = (self.bounds[1] - self.bounds[0])[self.free]
        return float(sides[1] / sides[0]) if len(sides) == 2 and sides.max() <= SLENDER * sides.min() else None

    def ticks(self) -> list[Floats]:
        """The coordinates to sample along each free axis: the centres of pixels, or in 1D also ends and nodes."""
        count, grid = PIXELS[len(self.free)], self.subject.grid
        if len(self.free) == 2:
            if isinstance(net := self.subject.source, Network) and net.index is None:
                count = int(np.clip(np.sqrt(PLAIN_PRODUCTS / (1 + net.num_weights)), 64, count))
            return [np.linspace(low, high, 2 * count + 1)[1::2] for low, high in self.bounds.T[self.free]]
        nodes = grid.points[:, 0] if grid and grid.dim == 1 and len(grid.points) < 25 * count else np.empty(0)
        low, high = self.bounds[:, self.free[0]]
        return [np.union1d(np.linspace(low, high, count + 1), nodes.clip(low, high))]

    def sample(self, function: Callable[[Floats], ArrayLike], *, everywhere: bool = False) -> Floats:
        """The function at the ticks, indexed by the free axes in order. NaN outside the domain, unless `everywhere`."""
        ticks = np.meshgrid(*self.ticks(), indexing="ij")
        points = np.tile(self.bounds[0], (ticks[0].size, 1))
        points[:, self.free] = np.column_stack([along.ravel() for along in ticks])
        inside = self.subject.contains(points) | everywhere
        if not inside.any():
            raise InputError(f"The picture{self.caption} shows none of the domain. Choose another slice.")
        values = np.full(len(points), np.nan)
        values[inside] = function(points[inside])
        return values.reshape(ticks[0].shape)

    def segments(self, simplices: Ints) -> Floats:
        """(n, 2, 2): the edges of these simplices in 2D, or where their triangles cross the plane in 3D."""
        points = self.subject.own_grid().points
        corners = points[simplices]
        near = simplices[
            ((corners.max(axis=1) >= self.bounds[0]) & (corners.min(axis=1) <= self.bounds[1])).all(axis=1)
        ]
        faces = near[:, list(combinations(range(near.shape[1]), points.shape[1]))].reshape(-1, points.shape[1])
        corners = points[np.unique(np.sort(faces, axis=1), axis=0)]
        if not len(self.fixed):
            return corners
        (axis,) = self.fixed
        heights = corners[:, :, axis] - self.bounds[0, axis]
        # A node in the plane counts as above it, unless nothing lies below.
        above = heights >= 0 if (heights < 0).any() else heights > 0
        face, start = np.nonzero(above != np.roll(above, -1, axis=1))
        stop = (start + 1) % 3
        share = heights[face, start] / (heights[face, start] - heights[face, stop])
        crossings = corners[face, start] + share[:, None] * (corners[face, stop] - corners[face, start])
        return crossings[:, self.free].reshape(-1, 2, 2)


def _levels(cut: Slice, subject: Subject) -> dict[int, float]:
    try:
        pairs = [part.split("=") for part in cut.split(",")] if isinstance(cut, str) else dict(cut or {}).items()
        levels = {subject.axes.index(str(name).strip().lower()): float(level) for name, level in pairs}
    except (TypeError, ValueError):
        raise InputError(
            f'The slice {cut!r} is not understood. Give an axis and a level, such as "{subject.axes[-1]}=0.5"; '
            f"the axes are {', '.join(subject.axes)}."
        ) from None
    for axis, level in levels.items():
        low, high = subject.bounds[:, axis]
        if not low <= level <= high:
            name = subject.axes[axis]
            raise InputError(f"The slice {name} = {level:g} misses the domain. Choose {name} from {low:g} to {high:g}.")
    return levels


def _middle(subject: Subject, axis: int) -> float:
    """The middle of the domain along an axis or, if a gap lies there, that of the nearest cell."""
    middle = subject.bounds[:, axis].mean()
    if subject.grid is None:
        return float(middle)
    spans = subject.grid.points[subject.grid.cells, axis]
    if ((spans.min(axis=1) <= middle) & (middle <= spans.max(axis=1))).any():
        return float(middle)
    centres = spans.mean(axis=1)
    return float(centres[abs(centres - middle).argmin()])
