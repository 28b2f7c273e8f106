"""The error of a network as a sum of named terms, each proved or estimated, with the set on which it holds."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.support.arrays import Floats
from fem2relu.support.text import html_table, text_table

#: A table shows each output's size up to this many outputs, and beyond that the largest.
_SHOWN_OUTPUTS = 6


@dataclass(frozen=True)
class ErrorTerm:
    """One cause of error, such as "rounding" or "products"."""

    name: str
    #: Its absolute size for each output, or a single size that holds for all outputs together.
    sizes: tuple[float, ...]
    #: True for a bound that a theorem gives. False for an estimate, from samples or from a model of rounding.
    proved: bool
    #: Where it holds, in words, such as "the mesh" or "the box".
    holds_on: str

    @classmethod
    def of(cls, name: str, sizes: ArrayLike, *, proved: bool, holds_on: str = "the mesh") -> "ErrorTerm":
        """The term with one size, or with an array of one size for each output."""
        return cls(name, tuple(np.atleast_1d(np.asarray(sizes, float)).tolist()), proved, holds_on)


@dataclass(frozen=True, repr=False)
class ErrorBudget:
    """All that is known of how far a network is from the function that it stands for. The terms add up."""

    terms: tuple[ErrorTerm, ...]
    #: "max", "l2" or "h1".
    norm: str = "max"

    @classmethod
    def of(cls, *terms: ErrorTerm, norm: str = "max") -> "ErrorBudget":
        """The budget of these terms, less those that are proved to be zero."""
        return cls(tuple(term for term in terms if any(term.sizes) or not term.proved), norm)

    @property
    def by_output(self) -> Floats:
        """(k,): the sum of the terms for each output, or (1,) if every term has a single size."""
        return sum((np.array(term.sizes) for term in self.terms), np.zeros(1))

    @property
    def total(self) -> float:
        """One bound for all outputs: the largest in the maximum norm, and their Euclidean length in the others."""
        return float(self.by_output.max() if self.norm == "max" else np.hypot.reduce(self.by_output))

    @property
    def proved(self) -> bool:
        """Whether no term is an estimate."""
        return all(term.proved for term in self.terms)

    def plus(self, *terms: ErrorTerm) -> "ErrorBudget":
        """This budget with further terms."""
        return ErrorBudget.of(*self.terms, *terms, norm=self.norm)

    def of_cause(self, name: str) -> "ErrorBudget":
        """The budget of the terms with this name alone."""
        return replace(self, terms=tuple(term for term in self.terms if term.name == name))

    def of_output(self, *columns: int) -> "ErrorBudget":
        """The budget of one output alone, or of several in this order."""
        terms = (
            replace(term, sizes=tuple(term.sizes[column if len(term.sizes) > 1 else 0] for column in columns))
            for term in self.terms
        )
        return ErrorBudget.of(*terms, norm=self.norm)

    def _table(self) -> tuple[str, list[tuple[str, ...]]]:
        """The title and the rows that `repr` shows."""
        rows: list[tuple[str, ...]] = [("term", "size", "kind", "holds on")]
        for term in self.terms:
            sizes = term.sizes if len(term.sizes) <= _SHOWN_OUTPUTS else (max(term.sizes),)
            kind = "proved" if term.proved else "estimated"
            rows.append((term.name, ", ".join(f"{size:.1e}" for size in sizes), kind, term.holds_on))
        return f"ErrorBudget({self.total:.1e} in the {self.norm} norm)", rows

    def __repr__(self) -> str:
        return text_table(*self._table())

    def _repr_html_(self) -> str:
        return html_table(*self._table())


#: The budget of a network that is its own formula, such as an affine map.
EXACT = ErrorBudget(())
