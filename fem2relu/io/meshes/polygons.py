"""Cutting polygons into triangles, in the plane or in space. They need not be convex."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fem2relu.errors import MeshError
from fem2relu.fem.origin import Origin
from fem2relu.geometry.cell_blocks import CellBlock, merged_blocks
from fem2relu.geometry.splitting import split_cells
from fem2relu.io.meshes.centres import Centres
from fem2relu.support.arrays import EPS, Bools, Floats, Ints, batches
from fem2relu.support.ragged import Ragged
from fem2relu.support.text import place

#: Cutting a polygon takes up to the square of its corners, which at this many is some seconds.
MAX_CORNERS = 5000
# A fan with a triangle of less than this share of the mean area is nearly folded, and ears are clipped instead.
_LEAST_AREA_SHARE = 1e-4
# In a polygon of radius 1, an area or a barycentric coordinate below this is rounding.
_ZERO = 64 * EPS

#: Makes the error for the cell with an id, from the rest of a sentence about it and from its nodes.
Refusal = Callable[[int, str, Ints], MeshError]


class CutPolygons(NamedTuple):
    """Triangles, and the new nodes that they need."""

    #: Each triangle has the id of its polygon.
    triangles: list[CellBlock]
    #: They are numbered on from the last point.
    centres: Centres


def refusal_of_cell(origin: Origin, points: Floats, cell_id: int, fault: str, nodes: Ints) -> MeshError:
    """Given its first two arguments, the `Refusal` that names a cell as the file does, and tells its place."""
    return origin.error(
        f"{origin.cell(cell_id)} near {place(points[nodes].mean(axis=0))} {fault}. "
        "Check the order of its nodes, or remesh there."
    )


def blocks_by_size(shape: str, nodes: Ragged, ids: Ints) -> list[CellBlock]:
    """The cells with these lists of nodes, in one block for each length but 0."""
    cell_blocks = []
    for size in np.unique(nodes.sizes[nodes.sizes > 0]):
        rows = np.flatnonzero(nodes.sizes == size)
        cell_blocks.append(CellBlock(shape, nodes.take(rows).items.reshape(-1, size).astype(np.int64), ids[rows]))
    return cell_blocks


def with_convex_as(shape: str, points: Floats, cell_blocks: list[CellBlock]) -> list[CellBlock]:
    """The same cells, of which those of this shape with four nodes are quads if they are convex, and else polygons.

    Only a convex one has a bilinear map.
    """
    result = []
    for cell_block in cell_blocks:
        if (cell_block.shape, cell_block.size) == (shape, 4):
            rows = batches(len(cell_block.ids), 4 * 3)
            convex = np.concatenate([_is_convex(points, cell_block.nodes[batch]) for batch in rows])
            result.append(cell_block.select(convex)._replace(shape="quad"))
            result.append(cell_block.select(~convex)._replace(shape="polygon"))
        else:
            result.append(cell_block)
    return merged_blocks(result)


def without_collapsed_edges(polygons: list[CellBlock]) -> list[CellBlock]:
    """The polygons without each corner that repeats the one before. Some may be left with fewer than three, or none."""
    cell_blocks = []
    for _, nodes, ids in polygons:
        corners = Ragged.rows(nodes).where((nodes != np.roll(nodes, 1, axis=1)).ravel())
        cell_blocks += blocks_by_size("polygon", corners, ids)
    return merged_blocks(cell_blocks)


def cut_polygons(points: Floats, polygons: list[CellBlock], refusal: Refusal, *, from_centres: bool) -> CutPolygons:
    """Each polygon as a fan from its centre, or else from its best corner. Where that folds over, ears are clipped.

    No polygon has a collapsed edge. One with fewer than three corners gives nothing.
    """
    triangles = []
    centres = [Ragged.empty(0)]
    next_node = len(points)
    for cell_block in polygons:
        size = cell_block.size
        if size == 3:
            triangles.append(cell_block._replace(shape="triangle"))
        if size <= 3:
            continue
        if size > MAX_CORNERS:
            fault = f"has {size:,} corners, past the limit of {MAX_CORNERS:,}"
            raise refusal(cell_block.ids[0], fault, cell_block.nodes[0])
        in_plane = _in_own_planes(points, cell_block.nodes)
        columns = _fans_from_centres(in_plane) if from_centres else _fans_from_corners(in_plane)
        is_folded = _is_folded(in_plane, columns)
        fanned = cell_block.select(~is_folded)
        if from_centres:
            centres.append(Ragged.rows(fanned.nodes))
            fanned = fanned._replace(nodes=np.column_stack([fanned.nodes, next_node + np.arange(len(fanned.ids))]))
            next_node += len(fanned.ids)
        triangles.append(_triangles(fanned, columns[~is_folded]))
        folded = np.flatnonzero(is_folded)
        for batch in batches(len(folded), size):
            clipped = cell_block.select(folded[batch])
            triangles.append(_triangles(clipped, _ears(in_plane[folded[batch]], clipped, refusal)))
    return CutPolygons(merged_blocks(triangles), Centres.means(Ragged.stacked(centres)))


def _is_convex(points: Floats, quads: Ints) -> Bools:
    """(quads,): marks those whose opposite corners turn the same way, as those of a dart or a bow tie do not."""
    corners = np.zeros((3, 4, len(quads)))
    corners[: points.shape[1]] = points.take(quads.T, axis=0).transpose(2, 0, 1)
    # Coordinates that are not finite are refused later.
    with np.errstate(all="ignore"):
        edges = np.roll(corners, -1, axis=1) - corners
        edges /= abs(edges).max(axis=(0, 1))
        turns = np.cross(np.roll(edges, 1, axis=1), edges, axis=0)
        agreements = (turns[:, :2] * turns[:, 2:]).sum(axis=0) / (turns**2).sum(axis=0).max(axis=0)
    return ~(agreements.min(axis=0) < -_ZERO)


def _in_own_planes(points: Floats, polygons: Ints) -> Floats:
    """(polygons, size, 2): the corners in the plane of each polygon, anticlockwise, in the unit disc at its centre."""
    rays = np.pad(points[polygons] - points[polygons[:, :1]], ((0, 0), (0, 0), (0, 3 - points.shape[1])))
    rays -= rays.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(rays, axis=2)
    rays /= np.where(lengths.any(axis=1), lengths.max(axis=1), 1)[:, None, None]
    sectors = np.cross(rays, np.roll(rays, -1, axis=1))
    normals = sectors.sum(axis=1)
    # The sectors of a bow tie cancel.
    cancels = np.linalg.norm(normals, axis=1) <= _ZERO
    normals[cancels] = sectors[cancels, np.linalg.norm(sectors[cancels], axis=2).argmax(axis=1)]
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(min=_ZERO)
    along = rays[np.arange(len(rays)), lengths.argmax(axis=1)]
    return rays @ np.stack([along, np.cross(normals, along)], axis=2)


def _areas(first: Floats, second: Floats, third: Floats) -> Floats:
    """(...): twice the signed area of the triangles with these corners, each (..., 2)."""
    one, other = second - first, third - first
    return one[..., 0] * other[..., 1] - one[..., 1] * other[..., 0]


def _fans_from_centres(in_plane: Floats) -> Ints:
    """(polygons, size, 3): the corners of each triangle, as columns of its polygon. The centre is column `size`."""
    count, size, _ = in_plane.shape
    corners = np.arange(size)
    return np.broadcast_to(np.column_stack([corners, np.roll(corners, -1), np.full(size, size)]), (count, size, 3))


def _fans_from_corners(in_plane: Floats) -> Ints:
    """(polygons, size − 2, 3): the corners of each triangle, as columns of its polygon."""
    count, size, _ = in_plane.shape
    polygons = CellBlock("polygon", np.arange(count * size).reshape(count, size), np.arange(count))
    (triangles,), _ = split_cells(in_plane.reshape(-1, 2), [polygons])
    return triangles.nodes[np.argsort(triangles.ids, kind="stable")].reshape(count, size - 2, 3) % size


def _is_folded(in_plane: Floats, columns: Ints) -> Bools:
    """(polygons,): marks those whose fan has a triangle that is inverted or nearly flat, unless all of it is flat."""
    with_centre = np.pad(in_plane, ((0, 0), (0, 1), (0, 0)))
    areas = _areas(*with_centre[np.arange(len(columns))[:, None], np.moveaxis(columns, 2, 0)])
    return (areas.min(axis=1) < _LEAST_AREA_SHARE * areas.mean(axis=1)) & (abs(areas).max(axis=1) > _ZERO)


def _triangles(polygons: CellBlock, columns: Ints) -> CellBlock:
    """The triangles that have these columns, (polygons, triangles, 3), of each polygon's nodes."""
    nodes = polygons.nodes[np.arange(len(columns))[:, None, None], columns]
    return CellBlock("triangle", nodes.reshape(-1, 3), polygons.ids.repeat(columns.shape[1]))


def _ears(in_plane: Floats, polygons: CellBlock, refusal: Refusal) -> Ints:
    """(polygons, size − 2, 3): the columns of the triangles that are left by clipping the best ear again and again."""
    count, size, _ = in_plane.shape
    rows = np.arange(count)
    before = np.tile(np.roll(np.arange(size), 1), (count, 1))
    after = np.tile(np.roll(np.arange(size), -1), (count, 1))

    def ear_at(tips: Ints) -> Ints:
        return np.column_stack([before[rows, tips], tips, after[rows, tips]])

    scores = np.column_stack([_ear_scores(in_plane, ear_at(np.full(count, tip))) for tip in range(size)])
    columns = np.empty((count, size - 2, 3), np.int64)
    for turn in range(size - 2):
        tips = scores.argmax(axis=1)
        if (is_stuck := scores[rows, tips] <= _ZERO).any():
            row = is_stuck.argmax()
            raise refusal(polygons.ids[row], "is twisted, so that its edges cross", polygons.nodes[row])
        columns[:, turn] = ear_at(tips)
        left, _, right = columns[:, turn].T
        after[rows, left] = right
        before[rows, right] = left
        scores[rows, tips] = -np.inf
        # Whether a corner is an ear changes only when a neighbour goes.
        for neighbours in (left, right):
            scores[rows, neighbours] = _ear_scores(in_plane, ear_at(neighbours))
    return columns


def _ear_scores(in_plane: Floats, ears: Ints) -> Floats:
    """(polygons,): how well shaped one triangle of each is, or how far all other corners keep off it, if that is less.

    It is positive only for a true ear. `ears` (polygons, 3) are columns.
    """
    corners = in_plane[np.arange(len(ears)), ears.T][:, :, None]  # (3, polygons, 1, 2)
    following = np.roll(corners, -1, axis=0)
    areas = _areas(*corners)
    shapes = areas / ((following - corners) ** 2).sum(axis=(0, 3)).clip(min=_ZERO**2)
    clearances = -_areas(corners, following, in_plane).min(axis=0) / areas.clip(min=_ZERO**2)
    # A polygon that is cut open around a hole has some of its corners twice.
    is_own = (in_plane == corners).all(axis=3).any(axis=0)
    return np.minimum(shapes[:, 0], np.where(is_own, np.inf, clearances).min(axis=1))
