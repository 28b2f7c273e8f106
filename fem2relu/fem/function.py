"""Continuous finite-element functions of any degree, as users make and measure them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError
from fem2relu.fem.expansion import BasisExpansion
from fem2relu.fem.expression import Expression, ExpressionLike
from fem2relu.fem.interpolation import CellSampler, fit_coefficients, interpolant
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.norms import distance
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Floats, Ints

if TYPE_CHECKING:
    from skfem import CellBasis


class Bubbles(NamedTuple):
    """The terms Σ coefficients[σ, j] · B_α(hats of nodes[σ]), α = exponents[j], on faces σ of one size and degree."""

    faces: Ints  #: (f,): rows of `u.space.faces.nodes(corners)`
    nodes: Ints  #: (f, corners), rising along each row
    exponents: Ints  #: (m, corners): each row has all entries ≥ 1 and sums to the degree
    coefficients: Floats  #: (f, m, components)


class FEFunction(BasisExpansion):
    """u = Σ values[w] · φ_w over the hats φ_w, plus Bernstein bubbles on the faces where the degree is above 1.

    `values` has shape (nodes,) or (nodes, k); tensors are flattened. `names` has one name for each component, and
    `notes` tell what was done to make the function. Call u on points (n, d) to evaluate it.
    """

    def __init__(
        self, mesh: Mesh, values: ArrayLike, *, names: Sequence[str] | None = None, notes: Sequence[str] = ()
    ) -> None:
        self._initialise(Space(mesh), values, names, notes)

    @classmethod
    def from_coefficients(
        cls, space: Space, coefficients: ArrayLike, *, names: Sequence[str] | None = None, notes: Sequence[str] = ()
    ) -> Self:
        """The function with one coefficient, or one row of k, for each unknown of `space`."""
        u = cls.__new__(cls)
        u._initialise(space, coefficients, names, notes)
        return u

    @staticmethod
    def from_skfem(basis: "CellBasis", dofs: ArrayLike, *, names: Sequence[str] | None = None) -> "FEFunction":
        """The function that `dofs` stand for in a scikit-fem basis of continuous Lagrange elements on simplices."""
        # scikit-fem takes long to import.
        from fem2relu.fem.scikit import expansion_from_skfem

        expansion = expansion_from_skfem(basis, dofs)
        return FEFunction.from_coefficients(expansion.space, expansion.coefficients, names=names)

    def _initialise(
        self, space: Space, coefficients: ArrayLike, names: Sequence[str] | None, notes: Sequence[str]
    ) -> None:
        super().__init__(space, coefficients)
        self.names = None if names is None else _checked_names(names, self.components)
        self.notes = _texts(notes, "notes")

    def bubbles(self) -> Iterator[Bubbles]:
        """Everything beyond the linear interpolant, face by face."""
        for modes in self.space.modes():
            yield Bubbles(modes.faces, modes.nodes, modes.exponents, self.coefficients_of(modes.unknowns))

    def norm(self, norm: str = "l2") -> float:
        """The size of u in "l2", "h1", "h1-semi" or "max"."""
        return self.error(0, norm)

    def error(self, exact: ExpressionLike, norm: str = "l2", *, gradient: ExpressionLike | None = None) -> float:
        """The distance to `exact` in "l2", "h1", "h1-semi" or "max". See `distance`."""
        return distance(self, exact, self.mesh, norm, gradient=gradient)

    def __repr__(self) -> str:
        lowest = self.space.degrees.min()
        degree = f"degree {self.degree}" if lowest == self.degree else f"degrees {lowest} to {self.degree}"
        components = f", {self.components} components" if self._shape else ""
        return f"FEFunction({degree}, {self.space.size:,} unknowns{components}, on {self.mesh!r})"


def interpolate(
    mesh: Mesh, f: ExpressionLike, degree: ArrayLike = 1, *, names: Sequence[str] | None = None
) -> FEFunction:
    """The function of `degree`, a number or one for each cell, that equals `f` at the nodes and inside each face.

    `f` is a number, a formula, a function of points (n, d), a list of these, or another FEFunction.
    """
    space = Space(mesh, degree)
    if isinstance(f, FEFunction) and f.mesh.cells is mesh.cells:  # On the same cells, no point has to be located.
        return fitted(space, f.values, f.evaluate, names=f.names if names is None else names)
    coefficients = interpolant(space, Expression(f, mesh, "The function"))
    return FEFunction.from_coefficients(space, coefficients, names=names)


def fitted(
    space: Space,
    nodal_values: Floats,
    sample: CellSampler,
    *,
    names: Sequence[str] | None = None,
    notes: Sequence[str] = (),
) -> FEFunction:
    """The function in `space` that interpolates `nodal_values`, and `sample(cells, barycentric)` inside the faces."""
    coefficients = fit_coefficients(space, nodal_values, sample)
    return FEFunction.from_coefficients(space, coefficients, names=names, notes=notes)


def _checked_names(names: Sequence[str], components: int) -> tuple[str, ...]:
    """`names` as a tuple with one for each component."""
    checked = _texts(names, "names")
    if len(checked) != components:
        raise InputError(f"There are {len(checked)} names for {components} components. Give one for each.")
    return checked


def _texts(given: Iterable[str], what: str) -> tuple[str, ...]:
    """A list as a tuple of texts. A single text is a list of one."""
    if isinstance(given, str):
        return (given,)
    if isinstance(given, Mapping) or not np.iterable(given):
        raise InputError(f"The {what} must be a list of texts, not {type(given).__name__}.")
    return tuple(map(str, given))
