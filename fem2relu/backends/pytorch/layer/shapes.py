"""The Lagrange shape functions of a cell, and their sum with the nodal values."""

from functools import reduce
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fem2relu.backends.pytorch.tensors import in_func_transform
from fem2relu.fem.bernstein import multinomials
from fem2relu.fem.lagrange_nodes import shapes_at_nodes
from fem2relu.fem.space import Space
from fem2relu.network.plan.operations import Array
from fem2relu.support.arrays import Ints

# A polynomial is continued only as far as that magnifies the errors in its values by about this, as in the compiler.
_LARGEST_MAGNIFICATION = 1e4


class LagrangeShapes(NamedTuple):
    """Shape function j is Σ_i λ^exponents[:, i] · matrix[i, j], in the barycentric coordinates λ."""

    degree: int
    #: (d + 1, m) and (m, m)
    exponents: Array
    matrix: Array


def lagrange_shapes(space: Space) -> LagrangeShapes:
    """Those of a space with one degree, in the order of `unknowns_by_cell`."""
    (group,) = space.degree_groups
    matrix = multinomials(group.exponents)[:, None] * np.linalg.inv(shapes_at_nodes(group.exponents))
    return LagrangeShapes(space.degree, group.exponents.T.copy(), matrix)


def unknowns_by_cell(space: Space) -> Ints:
    """(cells, m): as `DegreeGroup.unknowns`, but for the corners in the order of `mesh.cells`."""
    (group,) = space.degree_groups
    column_of = {tuple(row): column for column, row in enumerate(group.exponents.tolist())}
    orders, kinds = np.unique(space.faces.order, axis=0, return_inverse=True)
    columns = np.array([[column_of[tuple(row)] for row in group.exponents[:, order].tolist()] for order in orders])
    return np.take_along_axis(group.unknowns, columns[kinds], axis=1).astype(np.int64)


def shape_values(shapes: LagrangeShapes, barycentric: Tensor) -> Tensor:
    """(n, m): each shape function at the coordinates (n, d + 1).

    A point that is many of the cell's heights outside it, as beside a sliver, is first drawn toward its centre.
    """
    reach = max(2.0, _LARGEST_MAGNIFICATION ** (1 / shapes.degree))
    share = 1 - reach / barycentric.abs().sum(dim=1, keepdim=True).clamp(min=reach)
    columns = (barycentric - share * (barycentric - 1 / barycentric.shape[1])).t()
    powers = torch.stack(list(accumulate([torch.ones_like(columns), *[columns] * shapes.degree], mul)), 1)
    factors = [of_corner.index_select(0, wanted) for of_corner, wanted in zip(powers, shapes.exponents, strict=True)]
    return reduce(mul, factors).t() @ shapes.matrix


def weighted_sum(weights: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """(n, columns): Σ_j weights[i, j] · table[rows[i, j]], for `weights` and `rows` of the shape (n, m)."""
    return (weights[:, :, None] * rows_of(table, rows)).sum(dim=1)


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """table[rows]. `index_select` is the faster way, but vmap would loop over the batch for its derivative."""
    if in_func_transform():
        return table[rows]
    if table.ndim == 2 and table.shape[1] == 1:
        # torch copies single numbers much faster than rows of one number.
        return rows_of(table[:, 0], rows)[..., None]
    return table.index_select(0, rows.flatten()).reshape(*rows.shape, *table.shape[1:])
