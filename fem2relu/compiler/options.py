"""What the user asks of `compile`, checked once and handed to every stage."""

from numbers import Real
from typing import NamedTuple

from fem2relu.compiler.constructions import CHOICES, HAT_CONSTRUCTIONS
from fem2relu.support.checks import one_of, positive_number


class CompileOptions(NamedTuple):
    """The arguments of `compile`."""

    construction: str
    tol: float | None
    norm: str
    activation: str
    margin: float | None

    @classmethod
    def checked(
        cls, construction: str, tol: float | None, norm: str, activation: str, margin: float | None
    ) -> "CompileOptions":
        return cls(
            construction=one_of(construction, "construction", CHOICES),
            tol=None if tol is None else positive_number(tol, "tol"),
            norm=one_of(norm, "norm", ("max", "h1")),
            activation=one_of(activation, "activation", ("relu", "relu2")),
            margin=checked_margin(margin),
        )

    @property
    def allows_hats(self) -> bool:
        return self.construction == "auto" or self.construction in HAT_CONSTRUCTIONS


def checked_margin(margin: float | None) -> float | None:
    """The width of a margin: None, 0 or a positive number."""
    if margin is None or (isinstance(margin, Real) and margin == 0):
        return margin
    return positive_number(margin, "A margin other than 0")
