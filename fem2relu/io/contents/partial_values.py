"""Fields that a file lists for some of its nodes or cells, in any order."""

import numpy as np

from fem2relu.errors import FileError
from fem2relu.fem.origin import Origin
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.contents.rounding import jump_tolerance
from fem2relu.io.reading import check_size
from fem2relu.support.arrays import Ints
from fem2relu.support.text import place


def scattered(values: Stored, rows: Ints, count: int) -> Stored:
    """(count, components): `values` (n, components) in these rows, and masked in the others."""
    if len(rows) == count and np.array_equal(rows, np.arange(count)):
        return values
    check_size(values=count * values.shape[1])
    table = np.ma.masked_array(np.zeros((count, values.shape[1]), values.dtype), mask=True)
    table[rows] = values
    return table


def at_points(mesh: RawMesh, name: str, nodes: Ints, values: Stored) -> Stored:
    """(points, components): the field that takes `values` at the points `nodes`, which several pieces may list.

    Two values for one point must agree within their rounding, since nothing tells which cells each is meant for.
    """
    table = scattered(values, nodes, len(mesh.points))
    is_finite = np.isfinite(values).all(axis=1)
    if np.bincount(nodes, minlength=1).max() < 2 or not is_finite.any():
        return table
    # A piece that has no value at a node leaves it to the others.
    nodes, values = nodes[is_finite], values[is_finite]
    table[nodes] = values
    excess = (abs(values.astype(float) - table[nodes]) - jump_tolerance(values)).max(axis=1)
    if excess.max() > 0:
        worst = excess.argmax()
        node = Origin(node_numbers=mesh.node_numbers).node(nodes[worst], mesh.points)
        raise FileError(
            f"{name!r} has two values at {node}: {place(values[worst])} and {place(table[nodes[worst]])}. "
            "Keep one, or write the field at the nodes of each element."
        )
    return table
