"""What the user asks of `compile`, checked once and handed to every stage."""

from numbers import Real
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from fem2relu.compiler.constructions import CHOICES, HAT_CONSTRUCTIONS
from fem2relu.errors import InputError
from fem2relu.support.checks import flag, float_type, one_of, positive_number, whole_number


class CompileOptions(NamedTuple):
    """The arguments of `compile`."""

    construction: str
    tol: float | None
    norm: str
    activation: str
    margin: float | None
    dtype: str = "float64"
    max_layers: int | None = None
    #: Whether on a jump all components take the same side, and not each its larger one. A sum of them needs that.
    ties_to_one_side: bool = False
    compress: bool = False
    max_weights: int | None = None

    @classmethod
    def checked(
        cls,
        construction: str,
        tol: float | None,
        norm: str,
        activation: str,
        margin: float | None,
        dtype: DTypeLike,
        max_layers: int | None,
        compress: bool = False,
        max_weights: int | None = None,
    ) -> "CompileOptions":
        options = cls(
            construction=one_of(construction, "construction", CHOICES),
            tol=None if tol is None else positive_number(tol, "tol"),
            norm=one_of(norm, "norm", ("max", "h1")),
            activation=one_of(activation, "activation", ("relu", "relu2")),
            margin=checked_margin(margin),
            dtype=float_type(dtype, "dtype"),
            max_layers=None if max_layers is None else whole_number(max_layers, "max_layers", 1),
            compress=flag(compress, "compress") or max_weights is not None,
            max_weights=None if max_weights is None else whole_number(max_weights, "max_weights", 1),
        )
        if construction != "mlp" and (options.dtype != "float64" or max_layers is not None):
            raise InputError('dtype and max_layers are options of construction "mlp". Ask for that, or leave them out.')
        if construction == "mlp" and norm != "max":
            raise InputError('construction "mlp" bounds values alone. Use the norm "max", or construction "auto".')
        if options.compress and tol is None and max_weights is None:
            raise InputError("Compression needs a goal. Give a tol, such as 1e-3, or max_weights.")
        if options.compress and norm != "max":
            raise InputError('Compression bounds values alone. Use the norm "max", or do not compress.')
        return options

    def recipe(self, degree: int) -> dict[str, Any]:
        """`Info.recipe` for a function of this degree on hats."""
        options = {name: getattr(self, name) for name in ("construction", "tol", "norm", "activation", "margin")}
        return {"degree": degree, **options}

    @property
    def allows_hats(self) -> bool:
        return self.construction == "auto" or self.construction in HAT_CONSTRUCTIONS


def checked_margin(margin: float | None) -> float | None:
    """The width of a margin: None, 0 or a positive number."""
    if margin is None:
        return None
    if isinstance(margin, Real) and margin == 0:
        return 0
    return positive_number(margin, "A margin other than 0")
