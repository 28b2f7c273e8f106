"""Checks of the arguments that the constructions share."""

from collections.abc import Iterable, Sequence

from fem2relu.errors import InputError
from fem2relu.network.network import Network


def networks(given: Sequence[Network | Iterable[Network]]) -> list[Network]:
    """One or more networks, given one by one or as one list."""
    nets = list(given[0] if len(given) == 1 and isinstance(given[0], Iterable) else given)
    if not nets:
        raise InputError("There are no networks to combine. Give at least one.")
    for n, net in enumerate(nets, 1):
        if not isinstance(net, Network):
            raise InputError(
                f"Part {n} is a {type(net).__name__}, not a Network. Compile a function first, "
                "and write a constant as calculus.affine(zeros, value)."
            )
    return nets  # type: ignore[return-value]


def all_equal(counts: Sequence[int], what: str, remedy: str) -> int:
    for n, count in enumerate(counts, 1):
        if count != counts[0]:
            raise InputError(f"Network 1 has {counts[0]} {what}, but network {n} has {count}. {remedy}")
    return counts[0]
