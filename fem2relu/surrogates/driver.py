"""From snapshots to their surrogate: store them, bring them into one space, find the modes, and build the network."""

from collections.abc import Iterable, Mapping
from inspect import signature
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fem2relu.compiler.options import CompileOptions
from fem2relu.errors import InputError, ToleranceError
from fem2relu.fem.function import FEFunction
from fem2relu.network.error_budget import ErrorTerm
from fem2relu.network.network import Network
from fem2relu.support.arrays import Floats
from fem2relu.support.checks import one_of
from fem2relu.support.text import axis_names, counted, rounded_up, stage
from fem2relu.surrogates.assembly import network_of_modes, summed_by_name
from fem2relu.surrogates.leave_one_out import LeftOut, left_out
from fem2relu.surrogates.modes import fewest_modes
from fem2relu.surrogates.samples import Samples
from fem2relu.surrogates.store import SnapshotStore, in_order
from fem2relu.surrogates.transfer import in_one_space
from fem2relu.surrogates.unknowns import AnyFunction

#: Without a `tol`, a surrogate aims at this. Few series are dense enough for more digits to mean anything.
DEFAULT_SURROGATE_TOL = 1e-4
# The share of the tolerance that the modes may take. Hats in float64 are exact, so then the rest needs little.
_MODE_SHARE = 1 / 2
_MODE_SHARE_ON_HATS = 15 / 16


class SurrogateOptions(NamedTuple):
    """The arguments of `surrogate`."""

    compiling: CompileOptions

    @classmethod
    def checked(
        cls,
        tol: float | None = None,
        construction: str = "auto",
        activation: str = "relu",
        margin: float | None = None,
        dtype: DTypeLike = "float64",
        max_layers: int | None = None,
    ) -> "SurrogateOptions":
        compiling = CompileOptions.checked(construction, tol, "max", activation, margin, dtype, max_layers)
        return cls(compiling)

    @classmethod
    def of_keywords(cls, keywords: Mapping[str, Any]) -> "SurrogateOptions":
        """As `checked`. A keyword that it lacks is refused."""
        for keyword in keywords:
            one_of(keyword, "option of a surrogate", signature(cls.checked).parameters)
        return cls.checked(**keywords)


def surrogate(
    functions: Iterable[AnyFunction],
    inputs: Mapping[str, ArrayLike],
    *,
    tol: float | None = None,
    construction: str = "auto",
    activation: Literal["relu", "relu2"] = "relu",
    margin: float | None = None,
    dtype: DTypeLike = "float64",
    max_layers: int | None = None,
) -> Network:
    """One network of the coordinates and then up to four parameters, from snapshots of a field.

    `inputs` has, under the name of each parameter, its value at each of the `functions`, as in `{"t": times}`. Between
    those samples the network follows the linear interpolant of the snapshots, within `tol` times the size of each
    component. Without a `tol` it aims at 1e-4. `net.info.leave_one_out` tells whether the snapshots are dense enough.

    The functions are taken one at a time and kept in a temporary file, so a generator may give more than fits in
    memory. They may lie on different meshes of one domain. The other options are those of `compile`.
    """
    options = SurrogateOptions.checked(tol, construction, activation, margin, dtype, max_layers)
    samples = Samples.checked(inputs)
    # Samples that no mesh joins are refused before the first snapshot is made.
    _ = samples.mesh
    with SnapshotStore() as store:
        for u, label in in_order(functions, samples):
            store.add(u, label)
        return surrogate_of(store, samples, options)


def surrogate_of(store: SnapshotStore, samples: Samples, options: SurrogateOptions) -> Network:
    """The surrogate of the stored snapshots, which are those at `samples`."""
    first = store.first
    coordinates = axis_names(first.mesh.dim, first.mesh.origin.axes)
    if clashes := set(coordinates) & set(samples.names):
        raise InputError(f"{clashes.pop()!r} names a coordinate of this mesh. Give that input another name.")
    given_tol = options.compiling.tol
    tol = given_tol or DEFAULT_SURROGATE_TOL

    table, transfer_errors, transfer_notes = in_one_space(store, samples, given_tol)
    allowed = tol * table.sizes
    # Only without a given tolerance can the transfer have taken more than half.
    allowed -= np.minimum(transfer_errors, allowed / 2)

    stage("finding the modes")
    is_on_hats = isinstance(first, FEFunction) and options.compiling.dtype == "float64"
    modes = fewest_modes(table, (_MODE_SHARE_ON_HATS if is_on_hats else _MODE_SHARE) * allowed)
    net = network_of_modes(modes, samples, allowed - modes.errors, options.compiling)

    assert net.error_budget is not None
    terms = [
        ErrorTerm.of("transfer", transfer_errors, proved=True),
        ErrorTerm.of("modes left out", modes.errors, proved=True),
        *net.error_budget.terms,
    ]
    holds_on = net.error_budget.terms[0].holds_on.replace("the mesh", "the mesh and between the samples", 1)
    budget = summed_by_name(terms, holds_on)
    reached = _largest_share(budget.by_output, table.sizes)
    if given_tol is not None and reached > given_tol:
        raise _out_of_reach(given_tol, budget.terms, table.sizes)
    if store.splitting_errors.any():
        budget = budget.plus(ErrorTerm.of("splitting", store.splitting_errors, proved=False, holds_on=holds_on))

    stage("leaving out each snapshot")
    density = left_out(table, samples)
    notes = [*store.notes, *transfer_notes, *(note for note in net.info.notes if note not in table.unknowns.mesh.notes)]
    if reached > tol:
        notes.append(f"The error may reach {rounded_up(reached):.1e} of the field's size. Give a tol to lower it.")
    return net.with_info(
        reason=f"{counted(len(modes.owners), 'mode')} of {len(samples):,} snapshots",
        error_budget=budget,
        tol=max(tol, reached),
        names=first.names,
        scalar=first.values.ndim == 1,
        input_names=(*coordinates, *samples.names),
        samples=samples.table(),
        leave_one_out=None if np.isnan(density.errors).all() else float(np.nanmax(density.errors)),
        notes=(*dict.fromkeys(notes), *_notes_on_density(density, samples, tol)),
    )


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
