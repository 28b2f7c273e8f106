"""The modes on coarse meshes, with a bound for all snapshots.

A tolerance for each mode would add up their errors as if all had one sign. So the mesh is fitted to a few snapshots
that span the modes. The fit is linear, which gives the coarse modes, and then each snapshot's own error is bounded.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.linalg import qr

from fem2relu.compiler.compression import LEAST_WEIGHTS_PER_CELL, coarse_fits, size_of
from fem2relu.compiler.options import CompileOptions
from fem2relu.errors import Fem2ReluError
from fem2relu.fem.overlay import largest_difference
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.text import counted
from fem2relu.surrogates.assembly import network_of_modes
from fem2relu.surrogates.modes import Modes, fewest_modes
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.store import SnapshotTable
from fem2relu.surrogates.unknowns import unknowns_like

# On a coarse mesh a mode costs little, so the modes take only this share of the tolerance.
_MODE_SHARE = 1 / 8
# The mesh may take this share of what they leave. The rest is for the products and for rounding.
_MESH_SHARE = 15 / 16
# The snapshots between the chosen ones are a little worse than those, so a fit aims at this share of its due.
_AIM = 0.9
# If they are worse than that, it is made again for a lower aim, so many times in all.
_ATTEMPTS = 3
# One pass over the overlay bounds so many fields, whose coefficients it holds in every cell.
_FIELDS_AT_ONCE = 16


def smallest_network(
    uncompressed: Callable[[], Network],
    table: SnapshotTable,
    samples: Samples,
    allowed: Floats,
    options: CompileOptions,
) -> Network:
    """The smallest that is found within `allowed`, (k,), of the snapshots. That may be the `uncompressed` one."""
    modes = fewest_modes(table, _MODE_SHARE * allowed)
    due = _MESH_SHARE * (allowed - modes.errors)
    aims = _AIM * due
    best = None
    for _ in range(_ATTEMPTS if (due >= 0).all() else 0):
        best, misses = _smallest_for(modes, samples, aims, due, allowed, options)
        if misses is None:
            break
        aims = aims * _AIM / np.maximum(misses, _AIM)
    if best is not None and size_of(best) <= LEAST_WEIGHTS_PER_CELL * len(table.unknowns.mesh.cells):
        return best
    own = uncompressed()
    if best is not None and size_of(best) < size_of(own):
        return best
    note = "Kept the snapshots' own mesh, since no coarser one gave a smaller network within the tolerance."
    return own.with_info(notes=(*own.info.notes, note))


def _smallest_for(
    modes: Modes, samples: Samples, aims: Floats, due: Floats, allowed: Floats, options: CompileOptions
) -> tuple[Network | None, Floats | None]:
    """The best network of the fits for these `aims`. If a fit passes what is `due`, also by what factors, (k,)."""
    best = None
    for coarse, margin in _coarse_modes(modes, aims, options.margin):
        if (coarse.compression_errors > due).any():
            if best is None:
                return None, coarse.compression_errors / np.where(due > 0, due, 1.0)
            continue
        try:
            net = network_of_modes(coarse, samples, allowed, options._replace(margin=margin))
        except Fem2ReluError:
            continue
        if best is not None and size_of(net) >= size_of(best):
            break
        assert net.error_budget is not None
        if (net.error_budget.by_output <= allowed).all():
            cells = [counted(len(each.unknowns.mesh.cells), "cell") for each in (modes, coarse)]
            best = net.with_info(notes=(f"Compressed {cells[0]} to {cells[1]}.",))
    return best, None


def _coarse_modes(modes: Modes, aims: Floats, margin: float | None) -> Iterator[tuple[Modes, float | None]]:
    """The modes by rising degree, on meshes that hold the chosen snapshots within `aims`, and the margin for each."""
    spanning = _spanning_snapshots(modes)
    chosen = modes.unknowns.function(modes.vectors @ spanning.T)
    # A component that is zero throughout is held by any mesh.
    for fit in coarse_fits(chosen, np.where(aims > 0, aims, 1.0)[modes.owners], margin=margin):
        unknowns = unknowns_like(fit.function)
        fitted = unknowns.of(fit.function)
        assert fitted is not None
        coarse = replace(modes, unknowns=unknowns, vectors=np.linalg.solve(spanning, fitted.T).T)
        yield replace(coarse, compression_errors=_largest_change(modes, coarse)), fit.margin


def _spanning_snapshots(modes: Modes) -> Floats:
    """(r, r): the amplitudes of r snapshots, each of one component, of which all others are modest combinations."""
    spanning = np.zeros((len(modes.owners),) * 2)
    for component in np.unique(modes.owners).tolist():
        own = np.flatnonzero(modes.owners == component)
        _, pivots = qr(modes.amplitudes[:, own].T, mode="r", pivoting=True)
        spanning[np.ix_(own, own)] = modes.amplitudes[np.ix_(pivots[: len(own)], own)]
    return spanning


def _largest_change(fine: Modes, coarse: Modes) -> Floats:
    """(k,): a bound on the difference of the two sums at any sample."""
    changes = np.zeros(len(fine.errors))
    for component in range(len(changes)):
        own = fine.owners == component
        for first in range(0, len(fine.amplitudes), _FIELDS_AT_ONCE):
            amplitudes = fine.amplitudes[first : first + _FIELDS_AT_ONCE, own].T
            sums = (modes.unknowns.function(modes.vectors[:, own] @ amplitudes) for modes in (fine, coarse))
            changes[component] = max(changes[component], largest_difference(*sums).max())
    return changes
