"""The points at which a network is checked.

They are random, so they miss the dyadic points at which the products of a network of degree p happen to be exact.
"""

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from fem2relu.geometry.sampling import MeshPoints, random_barycentric, random_points
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.chart import Chart
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats, Ints

# Rounding is worst in the thinnest cells. With this many, each gets a point or two even from the smallest budget.
_THINNEST_CELLS = 16
#: A point near a face lies between 10^−18 and 1 times its first distance from it. That passes float64's 16 digits.
DECADES_TOWARD_FACES = 18
# A wrong nodal value shows most at its node. A point near a corner has at least this coordinate there.
_NEAR_CORNER = 0.9
# Drawing coordinates for every cell of a large mesh takes long, so they repeat. A prime does not fall in step with the
# pattern of a grid, or with the number of points in a cell.
_PERIOD = 1021
# A point this many diameters from the centre of the mesh is outside every collar.
_FAR_DIAMETERS = 3
# One point in a cell tests a plane. Other functions get more where that is cheap: up to so many in all, and in a cell.
CHEAP_POINTS = 8192
_MOST_POINTS_PER_CELL = 64
#: `net(x)` of a dense network gets this many, about two seconds. They cover each cell of 25,000 nodes in 2D.
DENSE_MULTIPLICATIONS = 5e10
#: 8 MiB of results at a time.
VALUES_AT_ONCE = 1 << 20


def points_per_cell(cells: int) -> int:
    """How many points each of so many cells gets, if the function need not be affine there."""
    return int(np.clip(CHEAP_POINTS // cells, 1, _MOST_POINTS_PER_CELL))


def scattered(mesh: SortedMesh, count: int, rng: np.random.Generator) -> MeshPoints:
    """`count` points inside cells, and at all distances from faces and nodes.

    A third lie on the boundary, and an eighth in the thinnest cells.
    """
    on_boundary = count // 3
    in_thinnest = count // 8
    facets = rng.integers(len(mesh.boundary.cells), size=on_boundary)
    any_cells = rng.integers(len(mesh.cells), size=count - on_boundary - in_thinnest)
    thin_cells = rng.choice(_thinnest_cells(mesh), in_thinnest)
    cells = np.concatenate([mesh.boundary.cells[facets], thin_cells, any_cells])

    barycentric = random_barycentric(count, mesh.dim, rng)
    barycentric[np.arange(on_boundary), mesh.boundary.corners[facets]] = 0
    return MeshPoints.at(mesh, cells, _toward_faces(barycentric, rng))


def in_cells(mesh: SortedMesh, cells: Ints, rng: np.random.Generator) -> MeshPoints:
    """One point inside each of `cells`."""
    return random_points(mesh, cells, rng, period=_PERIOD)


def near_corners(mesh: SortedMesh, rng: np.random.Generator) -> MeshPoints:
    """A point near each corner of each cell."""
    corners = mesh.dim + 1
    cells = np.repeat(np.arange(len(mesh.cells)), corners)
    at_corners = np.tile(np.eye(corners), (len(mesh.cells), 1))
    inside = random_barycentric(len(cells), mesh.dim, rng)
    return MeshPoints.at(mesh, cells, _NEAR_CORNER * at_corners + (1 - _NEAR_CORNER) * inside)


def on_edges(mesh: SortedMesh, rng: np.random.Generator) -> MeshPoints:
    """A point on each edge near each of its ends. Many neurons have their kinks there."""
    # Each edge occurs once for each direction, as a pair of corners (start, end) of one cell around it.
    corner_pairs = np.array(list(permutations(range(mesh.dim + 1), 2)))
    node_pairs = mesh.cells[:, corner_pairs].astype(np.int64)
    _, first_places = np.unique(node_pairs[:, :, 0] * len(mesh.points) + node_pairs[:, :, 1], return_index=True)
    cells, pairs = np.divmod(first_places, len(corner_pairs))

    at_start, at_end = np.eye(mesh.dim + 1)[corner_pairs[pairs].T]
    along = rng.uniform(0, 2 * (1 - _NEAR_CORNER), (len(cells), 1))
    return MeshPoints.at(mesh, cells, (1 - along) * at_start + along * at_end)


def at_nodes(mesh: SortedMesh) -> MeshPoints:
    """Each node, as a corner of the first cell around it."""
    cells = mesh.stars.items[mesh.stars.starts[:-1]]
    is_the_node = mesh.cells[cells] == np.arange(len(mesh.points))[:, None]
    return MeshPoints.at(mesh, cells, is_the_node.astype(float))


def far_away(bounds: tuple[Floats, Floats], count: int, rng: np.random.Generator) -> Floats:
    """(count, d): points on a large cube around the bounds of a mesh, where a compiled network is zero."""
    low, high = bounds
    centre = (low + high) / 2
    distance = _FAR_DIAMETERS * np.linalg.norm(high - low)
    directions = rng.normal(size=(count, len(low)))
    return centre + distance * directions / abs(directions).max(axis=1, keepdims=True)


def corners_of_margins(net: Network) -> Iterator[Floats]:
    """Points (n, d) whose bounds hold the margin of a compiled network, which may be far wider than its mesh."""
    for chart in net.charts:
        if chart.embedding is not None:
            continue
        if isinstance(chart, Chart) and chart.margin is not None:
            yield np.array(chart.margin.mesh.bounds)
        if chart.tents is not None:
            yield chart.tents.boxes.reshape(-1, net.num_inputs)


def _thinnest_cells(mesh: SortedMesh) -> Ints:
    return np.argpartition(-mesh.steepness, min(_THINNEST_CELLS, len(mesh.cells) - 1))[:_THINNEST_CELLS]


def _toward_faces(barycentric: Floats, rng: np.random.Generator) -> Floats:
    """The coordinates (n, d + 1), with up to half of the points moved toward their nearest face of a random size.

    A small change of a weight may show only in a strip as thin as the change, so faces are approached at all scales.
    """
    count, corners = barycentric.shape
    face_corners = rng.integers(1, corners + 1, size=(count, 1))
    face_corners[::2] = corners
    # The face has the corners with the largest coordinates. Those of the other corners shrink.
    ranks = np.argsort(np.argsort(-barycentric, axis=1), axis=1)
    off_face = ranks >= face_corners
    moved = barycentric.copy()
    moved[off_face] *= 10 ** rng.uniform(-DECADES_TOWARD_FACES, 0, off_face.sum())
    return moved / moved.sum(axis=1, keepdims=True)
