"""Python's operators on networks: the arithmetic, which `calculus` does, and the keys that pick outputs."""

from collections.abc import Sequence
from importlib import import_module
from numbers import Integral
from typing import Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.support.arrays import Ints
from fem2relu.support.checks import output_number
from fem2relu.support.text import listed

#: An output by its name or its number, or several.
OutputKey: TypeAlias = int | str | slice | Sequence[int | str] | Ints


class Operators:
    """The arithmetic of `Network`. The other operand is a network, a number, or a vector with one for each output."""

    # Makes numpy leave `array * net` to the network.
    __array_ufunc__ = None
    # Functions that take a network or a list of them tell the two apart by this.
    __iter__ = None

    def __add__(self, other: Self | ArrayLike) -> Self:
        return self._computed("plus", self, other)

    def __radd__(self, other: ArrayLike) -> Self:
        return self._computed("plus", other, self)

    def __sub__(self, other: Self | ArrayLike) -> Self:
        return self._computed("minus", self, other)

    def __rsub__(self, other: ArrayLike) -> Self:
        return self._computed("minus", other, self)

    def __mul__(self, other: Self | ArrayLike) -> Self:
        return self._computed("multiply", self, other)

    def __rmul__(self, other: ArrayLike) -> Self:
        return self._computed("multiply", other, self)

    def __truediv__(self, other: ArrayLike) -> Self:
        return self._computed("divided", self, other)

    def __rtruediv__(self, other: ArrayLike) -> Self:
        return self._computed("divided", other, self)

    def __pow__(self, exponent: int) -> Self:
        return self._computed("power", self, exponent)

    def __neg__(self) -> Self:
        return self * -1

    def __pos__(self) -> Self:
        return self

    def __abs__(self) -> Self:
        return self._computed("absolute", self)

    def _computed(self, function: str, *operands: object) -> Self:
        """The result of a function of `calculus.algebra`.

        That package builds on this one, so it is loaded at the first use. Python finds operators only on the class.
        """
        return cast(Self, getattr(import_module("fem2relu.calculus.algebra"), function)(*operands))


def chosen_outputs(key: object, names: Sequence[str] | None, count: int) -> tuple[list[int], bool]:
    """The columns that `key` picks among `count` outputs, and whether it is a single name or number."""
    if isinstance(key, slice):
        ends = (key.start, key.stop, key.step)
        if not all(end is None or isinstance(end, Integral) for end in ends) or key.step == 0:
            raise InputError(f"A slice of outputs takes whole numbers and a step other than 0, not {key!r:.80}.")
        columns = list(range(count)[key])
    elif isinstance(key, list | tuple | range) or (isinstance(key, np.ndarray) and key.ndim):
        columns = [_column(entry, names, count) for entry in key]
    else:
        return [_column(key, names, count)], True
    if not columns:
        raise InputError(f"{key!r:.80} picks none of the {count} outputs. A network needs at least one.")
    return columns, False


def _column(key: object, names: Sequence[str] | None, count: int) -> int:
    """The column of one name, or of one number, which counts from the end if it is negative."""
    if isinstance(key, bool) or not isinstance(key, Integral | str):
        named = f" The names are {listed(names)}." if names else ""
        raise InputError(f"Pick outputs by a number, a name, a slice or a list of those, not by {key!r:.80}.{named}")
    if isinstance(key, str):
        return output_number(str(key), names, count)
    number = int(key)
    return output_number(number + count if -count <= number < 0 else number, names, count)
