"""Snapshots of different spaces, brought into one: the largest of them, refined where it cannot follow the others."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError, MeshError
from fem2relu.fem.conversion import corner_simplices
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh, bisected
from fem2relu.fem.overlay import cell_differences
from fem2relu.fem.space import Space
from fem2relu.geometry.mapped_cells import MAX_SPACE_DIM
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted, place, stage
from fem2relu.surrogates.other_meshes import gap_beyond, interpolant_in
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.store import SnapshotStore, SnapshotTable
from fem2relu.surrogates.unknowns import AnyFunction, unknowns_like

#: The share of a given tolerance that the transfer may take.
TRANSFER_SHARE = 1 / 2
# Unasked, the mesh is refined only until it shows each snapshot's features. To follow the kinks of another mesh takes
# many cells, and gains nothing over the error that the snapshots have themselves.
_DEFAULT_AIM = 1e-2
# The mesh may grow to so many times its nodes, and so many more: unasked, and for a given tolerance.
_DEFAULT_GROWTH = (8, 10_000)
_GROWTH_WITH_TOL = (32, 250_000)
# A round cuts the cells whose error is at least this share of the largest.
_MARKED_SHARE = 1 / 8
# Refinement ends if so many rounds for each dimension do not lower the error to this share, as at a jump.
_PATIENCE = 4
_PROGRESS = 0.8
# Straight simplices follow other cells to no more than this degree gives.
_MOST_DEGREE_OF_CELLS = 4
# Two meshes of one curved domain part by less than this share of the larger of their cells there.
_MOST_GAP = 1 / 3


class Transferred(NamedTuple):
    """All snapshots in one space."""

    table: SnapshotTable
    #: (k,): a bound on how far each component of any snapshot has moved, where its own mesh meets the new one.
    errors: Floats
    notes: tuple[str, ...] = ()


def in_one_space(store: SnapshotStore, samples: Samples, tol: float | None) -> Transferred:
    """The snapshots in one space. Its mesh is refined toward the share TRANSFER_SHARE of `tol`."""
    if (table := _without_change(store)) is not None:
        return Transferred(table, np.zeros(store.first.components))
    stage("transferring the snapshots to one mesh")
    base, degree = _first_space(store, samples)
    gap = max(_checked_gap(store.function(number), base, samples.text(number)) for number in range(len(store)))
    allowed = (_DEFAULT_AIM if tol is None else TRANSFER_SHARE * tol) * store.ranges.scales
    factor, spare = _DEFAULT_GROWTH if tol is None else _GROWTH_WITH_TOL
    space, errors = _refined(store, Space(base, degree), allowed, factor * len(base.points) + spare)

    refined = f", refined from {len(base.points):,}" if space.mesh is not base else ""
    notes = [f"Transferred the snapshots to one mesh of {counted(len(space.mesh.points), 'node')}{refined}."]
    if gap:
        notes.append(f"The boundaries of their meshes part by up to {gap:.2g}. The bound holds where all meshes meet.")
    return Transferred(_table_in(space, store), errors, tuple(notes))


def roughly_in_one_space(store: SnapshotStore, samples: Samples) -> SnapshotTable:
    """The snapshots on the largest of their meshes, with no bound on the change."""
    return _without_change(store) or _table_in(Space(*_first_space(store, samples)), store)


def _without_change(store: SnapshotStore) -> SnapshotTable | None:
    """The snapshots in the largest of their spaces, if that holds them all as they are."""
    if len(store.table) == len(store):
        return store.table
    table = store.new_table(unknowns_like(store.function(int(np.argmax(store.unknown_counts)))))
    for u in store.functions():
        if (values := table.unknowns.of(u)) is None:
            return None
        table.append(values)
    return table


def _first_space(store: SnapshotStore, samples: Samples) -> tuple[Mesh, int]:
    """The simplices of the snapshot with the most cells, and the highest degree of any."""
    number = int(np.argmax(store.cell_counts))
    largest = store.function(number)
    where = f"The snapshots lie on different meshes, of which that at {samples.text(number)}"
    if largest.mesh.dim > MAX_SPACE_DIM or largest.mesh.mapped.cell_dim < largest.mesh.dim:
        raise InputError(f"{where} is a surface, a line in space or beyond 3D. Give all snapshots on one mesh.")
    try:
        mesh = largest.mesh if isinstance(largest.mesh, Mesh) else corner_simplices(largest.mesh)[0]
    except MeshError as error:
        raise InputError(f"{where} does not conform. Read them with split=True or --split, or use one mesh.") from error
    return mesh, max(map(_total_degree, store.functions()))


def _total_degree(u: AnyFunction) -> int:
    if isinstance(u, FEFunction):
        return u.degree
    return max(u.degree, 1, *(min(element.total_degree, _MOST_DEGREE_OF_CELLS) for element in u.elements))


def _checked_gap(u: AnyFunction, mesh: Mesh, sample: str) -> float:
    """How far the mesh of a snapshot and `mesh` reach beyond each other. Meshes of different domains are refused."""
    gaps = gap_beyond(u.mesh, mesh), gap_beyond(mesh, u.mesh)
    for gap, fault in zip(gaps, ("lacks", "has"), strict=True):
        if gap.share > _MOST_GAP:
            raise InputError(
                f"The mesh of the snapshot at {sample} {fault} the part around {place(gap.point)}, unlike another. All "
                "snapshots must be on one domain. If it moves, give them on the mesh of one reference shape."
            )
    return max(gap.distance for gap in gaps)


def _refined(store: SnapshotStore, space: Space, allowed: Floats, most_nodes: int) -> tuple[Space, Floats]:
    """A space whose interpolants are within `allowed`, (k,), if refinement gets there, and their errors, (k,)."""
    everyone = list(range(len(store)))
    # Snapshots that have passed are left alone until all others have, and are then checked once more.
    failing = everyone
    history: list[float] = []
    while True:
        errors, excess, failed = _errors_in(space, store, failing, allowed)
        history.append(float(excess.max()))
        patience = _PATIENCE * space.mesh.dim
        is_stuck = len(history) > patience and history[-1] > _PROGRESS * max(history[-patience - 1 :])
        marked = np.argsort(-excess)[: np.count_nonzero(excess > max(1, _MARKED_SHARE * excess.max()))]
        finer = bisected(space.mesh, marked, most_nodes) if failed and not is_stuck else space.mesh
        if finer is not space.mesh:
            space, failing = Space(finer, space.degree), failed
        elif failing == everyone:
            return space, errors
        elif failed:
            return space, _errors_in(space, store, everyone, allowed)[0]
        else:
            failing = everyone
            history.clear()


def _errors_in(
    space: Space, store: SnapshotStore, numbers: Iterable[int], allowed: Floats
) -> tuple[Floats, Floats, list[int]]:
    """Of these snapshots' interpolants: the errors (k,), their most over `allowed` in each cell, and which fail."""
    largest = np.zeros((len(space.mesh.cells), len(allowed)))
    failed = []
    for number in numbers:
        u = store.function(number)
        bounds = cell_differences(u, interpolant_in(space, u), notable=allowed)
        np.maximum(largest, bounds, out=largest)
        if (bounds > allowed).any():
            failed.append(number)
    excess = np.divide(largest, allowed, out=np.zeros_like(largest), where=allowed > 0).max(axis=1)
    return largest.max(axis=0), excess, failed


def _table_in(space: Space, store: SnapshotStore) -> SnapshotTable:
    table = store.new_table(unknowns_like(FEFunction.from_coefficients(space, np.zeros(space.size))))
    for u in store.functions():
        table.append(interpolant_in(space, u).coefficients.reshape(space.size, -1))
    return table
