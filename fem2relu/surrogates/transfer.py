"""Snapshots of different spaces, brought into one."""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.support.arrays import Floats
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.store import SnapshotStore, SnapshotTable
from fem2relu.surrogates.unknowns import unknowns_like


class Transferred(NamedTuple):
    """All snapshots in one space."""

    table: SnapshotTable
    #: (k,): a bound on how far each component of any snapshot has moved.
    errors: Floats
    notes: tuple[str, ...] = ()


def in_one_space(store: SnapshotStore, samples: Samples, tol: float | None) -> Transferred:
    """The snapshots in the largest of their spaces."""
    unchanged = np.zeros(store.first.components)
    if len(store.table) == len(store):
        return Transferred(store.table, unchanged)
    table = store.new_table(unknowns_like(store.function(int(np.argmax(store.unknown_counts)))))
    for number in range(len(store)):
        if (values := table.unknowns.of(store.function(number))) is None:
            raise InputError(f"The snapshot at {samples.text(number)} is on another mesh than the others.")
        table.append(values)
    return Transferred(table, unchanged)


def roughly_in_one_space(store: SnapshotStore, samples: Samples) -> SnapshotTable:
    """The snapshots in the largest of their spaces, with no bound on the change."""
    return in_one_space(store, samples, None).table
