"""What a network records about itself, beside its weights."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from fem2relu.errors import InputError
from fem2relu.geometry.boxes import Box
from fem2relu.network.error_budget import ErrorBudget
from fem2relu.support.checks import as_texts, component_names
from fem2relu.support.text import suggestion


@dataclass(frozen=True)
class Info:
    """What a network stands for, how it was made, and how exact it is. It is saved with the network."""

    #: How the network was made, such as "fan" or "min-tree", and why so. Empty for one built by hand.
    construction: str = ""
    reason: str = ""
    #: The degree of the finite-element function, or None.
    degree: int | None = None
    #: How far the network is from the function that it stands for. None if it stands for none.
    error_budget: ErrorBudget | None = None
    #: A bound on the error of each partial derivative, where one is known.
    gradient_bound: float | None = None
    #: The tolerance that was asked for, relative to the size of the function.
    tol: float | None = None
    #: For a network on hats, the `degree` on its simplices and the options of `compile`, as JSON data.
    recipe: Mapping[str, Any] | None = None
    #: If the function jumps: over what share of a cell beside a jump the network lies between the two sides.
    band: float | None = None
    #: Whether it is built to be dense, and so is evaluated and exported by full matrices.
    dense: bool = False
    #: The number type that it is built for. Its weights are of that type, and its error budget holds in it.
    dtype: str = "float64"
    #: The name of each output, or None.
    names: tuple[str, ...] | None = None
    #: The file's coordinates that are the inputs, such as "xz". Empty means the first d.
    axes: str = ""
    #: The name of each input, if some are no coordinates. `axes` is then empty.
    input_names: tuple[str, ...] | None = None
    #: For a surrogate, the values of each parameter at its snapshots. The parameters are the last inputs.
    samples: Mapping[str, Any] | None = None
    #: How far a snapshot may lie from the interpolant of the others, relative to the size of the function.
    leave_one_out: float | None = None
    #: (low, high) for each input, where a network that was not compiled from a mesh is meant to be used.
    box: tuple[tuple[float, float], ...] | None = None
    #: Whether a single output evaluates to (n,) and not (n, 1).
    scalar: bool = True
    #: Remarks for the user on how the network was made.
    notes: tuple[str, ...] = ()
    #: The problem that was solved, as JSON data.
    problem: Mapping[str, Any] | None = None
    #: The file's field or the formula that was compiled, as JSON data.
    source: Mapping[str, Any] | None = None
    #: What the input must satisfy for the network to be right, as JSON data. See `calculus.conditions`.
    conditions: tuple[Mapping[str, Any], ...] = ()
    #: Whether an operation made it from other networks, so that it stands for the same operation on their functions.
    derived: bool = False
    #: (low, high, size) for each output, or None where that is not known. See `calculus.output_ranges`.
    ranges: tuple[tuple[float, float, float] | None, ...] | None = None

    @property
    def error_bound(self) -> float | None:
        """The sum of the error budget, in `norm`."""
        return None if self.error_budget is None else self.error_budget.total

    @property
    def norm(self) -> str:
        """The norm of the error budget: "max", "l2" or "h1"."""
        return "max" if self.error_budget is None else self.error_budget.norm

    @property
    def guaranteed(self) -> bool:
        """Whether there is an error budget, and each of its terms is proved."""
        return self.error_budget is not None and self.error_budget.proved


_ENTRIES = frozenset(entry.name for entry in fields(Info))


def checked_changes(changes: Mapping[str, Any], num_inputs: int, num_outputs: int) -> dict[str, Any]:
    """New entries for the `Info` of a network of these sizes, with its box and its names as `Info` holds them."""
    for name in changes:
        if name not in _ENTRIES:
            raise InputError(f"A network's info has no entry {name!r}.{suggestion(name, _ENTRIES)}")
    checked = dict(changes)
    if changes.get("box") is not None:
        checked["box"] = Box.of(changes["box"], num_inputs).pairs
    if "names" in changes:
        checked["names"] = component_names(changes["names"], num_outputs)
    if changes.get("input_names") is not None:
        checked["input_names"] = names = as_texts(changes["input_names"], "input names")
        if len(names) != num_inputs:
            raise InputError(f"There are {len(names)} input names for {num_inputs} inputs. Give one for each.")
    return checked
