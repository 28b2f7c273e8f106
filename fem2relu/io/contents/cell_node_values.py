"""Fields that give each cell values of its own at its nodes, such as gmsh's $ElementNodeData and MED's ELNO."""

import numpy as np

from fem2relu.errors import InputError
from fem2relu.fem.origin import Origin
from fem2relu.io.contents.fields import Snapshot
from fem2relu.io.contents.raw_mesh import RawMesh, Stored
from fem2relu.io.contents.rounding import jump_tolerance
from fem2relu.support.arrays import Ints
from fem2relu.support.text import place


def from_cell_nodes(mesh: RawMesh, name: str, nodes: Ints, values: Stored) -> Snapshot:
    """The nodal field that takes `values` (n, components) at the points `nodes` (n,), which occur once for each cell.

    A field that differs between two cells at a point is refused, so call this in `FieldSeries.load`. Points that are
    not among `nodes` are masked.
    """
    at_points = np.ma.masked_all((len(mesh.points), values.shape[1]), values.dtype)
    at_points[nodes] = values
    finite = np.isfinite(values).all(axis=1)
    if not finite.all():
        # The clean-up refuses these where they are in use, so no other cell's value may hide them.
        at_points[nodes[~finite]] = values[~finite]
    if finite.any():
        _refuse_jumps(mesh, name, nodes[finite], values[finite], at_points.data)
    return Snapshot(mesh, {name: at_points})


def _refuse_jumps(mesh: RawMesh, name: str, nodes: Ints, values: Stored, at_points: Stored) -> None:
    """Raise if a row of `values` differs from the one that its point was given by more than rounding explains."""
    jumps = np.nan_to_num(abs(values.astype(float) - at_points[nodes]), posinf=0)
    excess = (jumps - jump_tolerance(values)).max(axis=1)
    worst = int(excess.argmax())
    if excess[worst] > 0:
        node = Origin(node_numbers=mesh.node_numbers).node(nodes[worst], mesh.points)
        raise InputError(
            f"{name!r} is discontinuous, and a network cannot jump: at {node} it is {place(values[worst])} in one "
            f"cell, but {place(at_points[nodes[worst]])} in another. "
            "Project or average it onto continuous elements first."
        )
