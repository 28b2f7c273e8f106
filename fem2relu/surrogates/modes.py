"""The fewest singular vectors of the snapshots that give each of them within a bound, one component at a time.

Between the samples, both the reference and the sum of the modes are linear in the parameters. So the largest residual
of a snapshot bounds the difference everywhere.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.surrogates.store import SnapshotTable
from fem2relu.surrogates.unknowns import Unknowns

# Modes take a pass over the whole file, so they are computed in growing batches, of at first this many.
_FIRST_BATCH = 16
# A singular value below this share of the first is rounding.
_NOISE = 4 * EPS


@dataclass(frozen=True, eq=False)
class Modes:
    """Component c of snapshot j is about the sum of amplitudes[j, i] · vectors[:, i] over the modes i that c owns."""

    unknowns: Unknowns
    #: (unknowns, r) and (n, r)
    vectors: Floats
    amplitudes: Floats
    #: (r,): the component of each mode, rising. Each has at least one.
    owners: Ints
    #: (k,): a bound on each component's residual.
    errors: Floats
    #: (k,): a bound on what each has changed since, if the modes were put on a coarser mesh.
    compression_errors: Floats

    @cached_property
    def sizes(self) -> Floats:
        """(r,): a bound on each mode."""
        return np.array([self.unknowns.bound(vector) for vector in self.vectors.T])

    def by_component(self, terms: Floats) -> Floats:
        """(..., k): the sums of `terms`, (..., r), over the modes of each component."""
        return np.add.reduceat(terms, np.unique(self.owners, return_index=True)[1], axis=-1)

    def effect_of(self, changes: Floats) -> Floats:
        """(k,): the most that each component changes, at any parameters, if each mode does by `changes`, (r,)."""
        return self.by_component(abs(self.amplitudes) * changes).max(axis=0)


def fewest_modes(table: SnapshotTable, allowed: Floats) -> Modes:
    """Modes with residuals within `allowed`, (k,), or else as small as rounding lets them be."""
    parts = [_of_component(table, component, bound) for component, bound in enumerate(allowed.tolist())]
    vectors, amplitudes, errors = zip(*parts, strict=True)
    owners = np.arange(len(parts)).repeat([len(own) for own in vectors])
    return Modes(
        table.unknowns, np.vstack(vectors).T, np.hstack(amplitudes), owners, np.array(errors), np.zeros(len(parts))
    )


def _of_component(table: SnapshotTable, component: int, allowed: float) -> tuple[Floats, Floats, float]:
    """The modes (r, unknowns), their amplitudes (n, r), and the bound on the residuals."""
    amplitudes = _singular_vectors(table, component)
    most = amplitudes.shape[1]

    def modes_of(columns: slice) -> Floats:
        return np.hstack([amplitudes[:, columns].T @ stretch for stretch in table.stretches(component)])

    vectors = modes_of(slice(_FIRST_BATCH))
    rank = 1
    errors: list[float] = []
    number = 0
    # One more mode may raise the residual of another snapshot, so go round until all have passed at one rank.
    while len(errors) < len(table):
        residual = table.vector(number, component) - amplitudes[number, :rank] @ vectors[:rank]
        while (error := table.unknowns.bound(residual)) > allowed and rank < most:
            if rank == len(vectors):
                vectors = np.vstack([vectors, modes_of(slice(rank, 2 * rank))])
            residual -= amplitudes[number, rank] * vectors[rank]
            rank += 1
            errors.clear()
        errors.append(error)
        number = (number + 1) % len(table)
    return vectors[:rank], amplitudes[:, :rank], max(errors)


def _singular_vectors(table: SnapshotTable, component: int) -> Floats:
    """(n, at least 1): the singular vectors over the snapshots, less those of rounding.

    They come from a running QR factorisation, since the Gram matrix would keep only half of the digits.
    """
    triangle = np.empty((0, len(table)))
    for stretch in table.stretches(component):
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, stretch.T]), mode="r"))
    _, singular_values, rows = np.linalg.svd(triangle, full_matrices=False)
    return rows[: max(1, int((singular_values > _NOISE * singular_values[0]).sum()))].T
