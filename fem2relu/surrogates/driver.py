"""From snapshots to their surrogate: store them, bring them into one space, find the modes, and build the network."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fem2relu.compiler.options import CompileOptions
from fem2relu.errors import InputError, ToleranceError
from fem2relu.network.error_budget import ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import flag, one_of
from fem2relu.support.text import axis_names, rounded_up, stage
from fem2relu.surrogates.assembly import network_of_modes, summed_by_name
from fem2relu.surrogates.compression import smallest_network
from fem2relu.surrogates.leave_one_out import LeftOut, left_out
from fem2relu.surrogates.modes import fewest_modes
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.store import SeriesRanges, SnapshotStore, SnapshotTable, in_order
from fem2relu.surrogates.transfer import TRANSFER_SHARE, in_one_space
from fem2relu.surrogates.unknowns import AnyFunction, SimplexUnknowns

#: Without a `tol`, a surrogate aims at this. Few series are dense enough for more digits to mean anything.
DEFAULT_SURROGATE_TOL = 1e-4
# The share of the tolerance that the modes may take. Hats in float64 are exact, so then the rest needs little.
_MODE_SHARE = 1 / 2
_MODE_SHARE_ON_HATS = 15 / 16
# Where the transfer has missed the aim, all the rest may add this share of its error.
_BESIDE_TRANSFER = 1 / 4


def checked_options(keywords: Mapping[str, Any]) -> CompileOptions:
    """The options of `surrogate`, given by name. Its defaults fill in the rest, and any other name is refused."""
    defaults = surrogate.__kwdefaults__ or {}
    for keyword in keywords:
        one_of(keyword, "option of a surrogate", defaults)
    options = defaults | dict(keywords)
    compress = flag(options.pop("compress"), "compress")
    return CompileOptions.checked(norm="max", **options)._replace(compress=compress)


def surrogate(
    functions: Iterable[AnyFunction],
    inputs: Mapping[str, ArrayLike],
    *,
    tol: float | None = None,
    compress: bool = False,
    construction: str = "auto",
    activation: Literal["relu", "relu2"] = "relu",
    margin: float | None = None,
    dtype: DTypeLike = "float64",
    max_layers: int | None = None,
) -> Network:
    """One network of the coordinates and then up to four parameters, from snapshots of a field.

    `inputs` has, under the name of each parameter, its value at each of the `functions`, as in `{"t": times}`. Between
    those samples the network follows the linear interpolant of the snapshots, within `tol` times the size of each
    component, or its range if that is less. Without a `tol` it aims at 1e-4. `net.info.leave_one_out` tells whether the
    snapshots are dense enough.

    The functions are taken one at a time and kept in a temporary file, so a generator may give more than fits in
    memory. They may lie on different meshes of one domain. The other options are those of `compile`.
    """
    options = CompileOptions.checked(construction, tol, "max", activation, margin, dtype, max_layers)
    options = options._replace(compress=flag(compress, "compress"))
    samples = Samples.checked(inputs)
    # Samples that no mesh joins are refused before the first snapshot is made.
    _ = samples.mesh
    with SnapshotStore() as store:
        for u, label in in_order(functions, samples):
            store.add(u, label)
        return surrogate_of(store, samples, options)


def surrogate_of(store: SnapshotStore, samples: Samples, options: CompileOptions) -> Network:
    """The surrogate of the stored snapshots, which are those at `samples`."""
    first = store.first
    coordinates = axis_names(first.mesh.dim, first.mesh.origin.axes)
    if clashes := set(coordinates) & set(samples.names):
        raise InputError(f"{clashes.pop()!r} names a coordinate of this mesh. Give that input another name.")
    tol = options.tol or DEFAULT_SURROGATE_TOL

    table, transfer_errors, transfer_notes = in_one_space(store, samples, options.tol)
    allowed = _left_by_transfer(transfer_errors, options.tol, store.ranges)

    stage("finding the modes")
    on_own_mesh = partial(_on_own_mesh, table, samples, allowed, options)
    net = smallest_network(on_own_mesh, table, samples, allowed, options) if options.compress else on_own_mesh()

    assert net.error_budget is not None
    terms = [ErrorTerm.of("transfer", transfer_errors, proved=True), *net.error_budget.terms]
    holds_on = net.error_budget.terms[0].holds_on.replace("the mesh", "the mesh and between the samples", 1)
    budget = summed_by_name(terms, holds_on)
    # As in `compile`, a field with a large offset is refused only if it misses its tolerance as a share of that too.
    if options.tol is not None and _largest_share(budget.by_output, store.ranges.sizes) > tol:
        raise _out_of_reach(tol, budget.terms, store.ranges.sizes)
    reached = _largest_share(budget.by_output, store.ranges.scales)
    if store.splitting_errors.any():
        budget = budget.plus(ErrorTerm.of("splitting", store.splitting_errors, proved=False, holds_on=holds_on))

    stage("leaving out each snapshot")
    density = left_out(table, samples)
    notes = [*store.notes, *transfer_notes, *(note for note in net.info.notes if note not in table.unknowns.mesh.notes)]
    if options.tol is None and reached > tol:
        notes.append(f"The error may reach {rounded_up(reached):.1e} of the field's size. Give a tol to lower it.")
    return net.with_info(
        error_budget=budget,
        tol=options.tol or max(tol, reached),
        names=first.names,
        scalar=first.values.ndim == 1,
        input_names=(*coordinates, *samples.names),
        samples=samples.table(),
        leave_one_out=None if np.isnan(density.errors).all() else float(np.nanmax(density.errors)),
        notes=(*dict.fromkeys(notes), *_notes_on_density(density, samples, tol)),
    )


def _on_own_mesh(table: SnapshotTable, samples: Samples, allowed: Floats, options: CompileOptions) -> Network:
    """The network within `allowed`, (k,), of the snapshots, with its modes in their space."""
    is_on_hats = isinstance(table.unknowns, SimplexUnknowns) and options.dtype == "float64"
    modes = fewest_modes(table, (_MODE_SHARE_ON_HATS if is_on_hats else _MODE_SHARE) * allowed)
    return network_of_modes(modes, samples, allowed, options)


def _left_by_transfer(errors: Floats, tol: float | None, ranges: SeriesRanges) -> Floats:
    """(k,): the errors that the later stages may add to these. A given `tol` that they pass already is refused."""
    allowed = (tol or DEFAULT_SURROGATE_TOL) * ranges.scales
    left = np.where(errors < allowed, allowed - errors, _BESIDE_TRANSFER * errors)
    if tol is None:
        return np.maximum(left, _BESIDE_TRANSFER * errors)
    if _largest_share(errors, ranges.sizes) >= tol:
        share = _largest_share(errors, ranges.scales)
        raise ToleranceError(
            f"Transferring the snapshots to one mesh changes them by up to {share:.1e} of the field's size, which puts "
            f"tol={tol:g} out of reach. Solve on one mesh, or ask for tol={rounded_up(share / TRANSFER_SHARE):.1e}."
        )
    return np.minimum(left, tol * ranges.sizes - errors)


def _largest_share(errors: Floats, sizes: Floats) -> float:
    """The largest of `errors` over `sizes`, among the components that are not zero."""
    return float(np.divide(errors, sizes, out=np.zeros(len(sizes)), where=sizes > 0).max())


def _out_of_reach(tol: float, terms: Iterable[ErrorTerm], sizes: Floats) -> ToleranceError:
    """The refusal, with a tolerance whose shares leave room for the terms that more modes or levels cannot lower."""
    shares = {term.name: _largest_share(np.array(term.sizes), sizes) for term in terms}
    worst = max(shares.keys() - {"modes left out"}, key=shares.__getitem__)
    enough = max(shares[worst], tol) * 4 / (1 - _MODE_SHARE_ON_HATS)
    return ToleranceError(
        f"The term {worst!r} of the error is {shares[worst]:.1e} of the field's size, which puts tol={tol:g} out of "
        f"reach. Ask for tol={rounded_up(enough):.1e}."
    )


def _notes_on_density(density: LeftOut, samples: Samples, tol: float) -> list[str]:
    """A note if the snapshots are too few for the true field to follow their interpolant, or to tell."""
    if np.isnan(density.errors).all():
        return ["No snapshot lies between others, so nothing shows how well they are interpolated. Add one there."]
    worst = int(np.nanargmax(density.in_gaps))
    if density.in_gaps[worst] <= tol:
        return []
    return [
        f"Beside {samples.text(worst)}, the true field may be about {density.in_gaps[worst]:.1e} of its size from the "
        "interpolant of the snapshots, which the bound does not count. More snapshots there would lower that."
    ]
