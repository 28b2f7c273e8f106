"""The cells of a mesh whose nodes have moved, and which of them holds a point.

The boundary keeps its shape, so the mesh as it was compiled tells whether a point is inside. From the cell that it had
there, the point walks toward the one that holds it now. The few that do not arrive are tried in every cell.
"""

from functools import partial
from math import factorial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.layer.shapes import rows_of
from fem2relu.backends.pytorch.operations import TorchOperations
from fem2relu.backends.pytorch.tensors import in_func_transform, is_traced, to_array
from fem2relu.errors import MeshError
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.plan.operations import Array
from fem2relu.support.arrays import EPS
from fem2relu.support.text import place

# A point may be off its cell by this share of the cell's coordinates.
_ROUNDING = 8 * EPS
# A traced program holds every step that it may take, so its walks are short.
_TRACED_STEPS = (2, 6)


class MovingCells(NamedTuple):
    """The cells in the chart's order, with the user's numbers of the nodes."""

    #: (cells, d + 1): the corners, and the cell across from each, or the cell itself at the boundary.
    corners: Array
    neighbours: Array
    #: (cells,): ±1/d!, which makes the determinant of a cell's edges its volume, and the user's number of the cell.
    factors: Array
    numbers: Array
    #: The steps of each round of a walk. Together they would cross the mesh.
    steps: tuple[int, ...]


class CellMaps(NamedTuple):
    """In a cell, x has the barycentric coordinates λ_1 to λ_d = (x − origin) · inverse."""

    #: (cells, d) and (cells, d, d)
    origins: Tensor
    inverses: Tensor


def moving_cells(mesh: SortedMesh) -> MovingCells:
    """The tables of a mesh."""
    neighbours = np.where(mesh.neighbours < 0, np.arange(len(mesh.cells))[:, None], mesh.neighbours)
    factors = np.sign(np.linalg.det(mesh.gradients[:, 1:])) / factorial(mesh.dim)
    rounds = 2 + int(np.log2(len(mesh.cells)) / mesh.dim)
    steps = tuple(2**number for number in range(rounds))
    return MovingCells(mesh.node_order[mesh.cells], neighbours, factors, mesh.cell_order, steps)


def signed_volumes(moving: MovingCells, points: Tensor) -> Tensor:
    """(cells,): the volumes if the nodes are at `points`, (nodes, d). That of a folded cell is negative."""
    corners = rows_of(points, moving.corners)
    return moving.factors * _determinants(corners[:, 1:] - corners[:, :1])


def cell_maps(moving: MovingCells, points: Tensor) -> CellMaps:
    """The maps of all cells, if the nodes are at `points`."""
    corners = rows_of(points, moving.corners)
    return CellMaps(corners[:, 0], _inverses(corners[:, 1:] - corners[:, :1]))


def coordinates_in(maps: CellMaps, x: Tensor, cells: Tensor) -> Tensor:
    """(..., d + 1): the barycentric coordinates of the points (..., d) in the cells (...), which broadcast."""
    others = ((x - rows_of(maps.origins, cells))[..., None] * rows_of(maps.inverses, cells)).sum(dim=-2)
    return torch.cat([1 - others.sum(dim=-1, keepdim=True), others], -1)


def moved_cells(ops: TorchOperations, moving: MovingCells, points: Tensor, x: Tensor, starts: Tensor) -> Tensor:
    """(n,): the cell that holds each point of the domain, x (n, d), if the nodes are at `points`.

    The search begins in the cells `starts`. A folded cell is refused, if the host `may_read` it.
    """
    arguments = points.detach(), x.detach(), starts
    if in_func_transform():
        return _MappedSearch.apply(*arguments, partial(_search, ops, moving))
    return _search(ops, moving, *arguments)


def refuse_folds(moving: MovingCells, points: Tensor) -> None:
    """Name the first cell that has no volume left, if there is one."""
    folded = (signed_volumes(moving, points) > 0).logical_not().nonzero()[:, 0]
    if len(folded):
        cell = folded[moving.numbers[folded].argmin()]
        others = f", and so have {len(folded) - 1:,} more" if len(folded) > 1 else ""
        raise MeshError(
            f"Cell {int(moving.numbers[cell])} at {place(to_array(points[moving.corners[cell]].mean(dim=0)))} has "
            f"folded{others}. Go back to earlier points, and take smaller steps or add a barrier such as "
            "-layer.volumes().log().mean() to the loss."
        )


def may_read(ops: TorchOperations) -> bool:
    """Whether Python may decide by the contents of tensors, which it may not in a traced program or a CUDA graph."""
    return not (ops.fixed_shapes or is_traced())


def _search(ops: TorchOperations, moving: MovingCells, points: Tensor, x: Tensor, starts: Tensor) -> Tensor:
    """`moved_cells` for ordinary tensors. A walk that has not arrived, and is in cell c, has the state −1 − c."""
    if may_read(ops):
        refuse_folds(moving, points)
    maps = cell_maps(moving, points)
    floors = -_ROUNDING * (1 + (maps.origins.abs()[:, :, None] * maps.inverses.abs()).sum(dim=(1, 2)))

    def walked(steps: int, x: Tensor, states: Tensor) -> Tensor:
        cells = torch.maximum(states, -1 - states)
        for _ in range(steps):
            least, corners = coordinates_in(maps, x, cells).min(dim=1)
            has_arrived = least >= rows_of(floors, cells)
            cells = cells.where(has_arrived, moving.neighbours[cells, corners])
        return cells.where(has_arrived, -1 - cells)

    def deepest(x: Tensor) -> Tensor:
        return coordinates_in(maps, x[:, None], ops.arange(floors.shape[0])).amin(dim=2).argmax(dim=1)

    cost = moving.corners.shape[1] ** 2
    states = -1 - starts
    for steps in moving.steps if may_read(ops) else _TRACED_STEPS:
        states = ops.where_needed(states < 0, partial(walked, steps), [x, states], states, cost)
    return ops.where_needed(states < 0, deepest, [x], states, cost * floors.shape[0])


class _MappedSearch(torch.autograd.Function):
    """The search under torch.func's transforms, whose tensors torch unwraps for `forward`. See `pointwise`."""

    @staticmethod
    def forward(points: Tensor, x: Tensor, starts: Tensor, search: Any) -> Tensor:
        return search(points, x, starts)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        """Cells have no derivative, so there is nothing to keep."""

    @staticmethod
    def vmap(info: Any, in_dims: tuple[int | None, ...], *arguments: Any) -> tuple[Tensor, int]:
        *tensors, search = arguments
        points, x, starts = (
            each.expand(info.batch_size, *each.shape) if dim is None else each.movedim(dim, 0)
            for each, dim in zip(tensors, in_dims, strict=False)
        )
        if in_dims[0] is None:
            cells = _MappedSearch.apply(tensors[0], x.flatten(0, 1), starts.flatten(), search)
            return cells.reshape(starts.shape), 0
        return torch.stack([_MappedSearch.apply(*each, search) for each in zip(points, x, starts, strict=True)]), 0


def _inverses(matrices: Tensor) -> Tensor:
    """(..., d, d): those of matrices (..., d, d), by cofactors. ONNX has no operator for torch's own."""
    adjugates = torch.stack([_cofactors(matrices, row) for row in range(matrices.shape[-1])], -1)
    return adjugates / (matrices[..., 0, :] * adjugates[..., 0]).sum(dim=-1)[..., None, None]


def _determinants(matrices: Tensor) -> Tensor:
    """(...): those of matrices (..., d, d), by cofactors. Unlike torch's, they have all derivatives at 0 too."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0, 0]
    return (matrices[..., 0, :] * _cofactors(matrices, 0)).sum(dim=-1)


def _cofactors(matrices: Tensor, row: int) -> Tensor:
    """(..., d): those of one row of matrices (..., d, d)."""
    size = matrices.shape[-1]
    if size == 1:
        return torch.ones_like(matrices[..., 0])
    others = torch.cat([matrices[..., :row, :], matrices[..., row + 1 :, :]], -2)
    minors = [torch.cat([others[..., :j], others[..., j + 1 :]], -1) for j in range(size)]
    return torch.stack([(-1) ** (row + j) * _determinants(minor) for j, minor in enumerate(minors)], -1)
