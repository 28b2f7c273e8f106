"""The tensor C that turns a gradient into a flux, σ_ai = C_abij ∂_j u_b, for diffusion and for elasticity.

a and b count the k components of u, and i and j the d coordinates.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.expression import Expression
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.text import place

#: A few units of rounding. An eigenvalue below this share of a matrix's largest cannot be told from zero.
NEGLIGIBLE_EIGENVALUE = 1e-15


class Material(NamedTuple):
    """The tensor C, as a law applied to parameters such as Young's modulus."""

    parameters: tuple[Expression, ...]
    #: Takes points (n, d) and the values of each parameter there, and gives C as (n, k, k, d, d).
    #: It refuses values for which C is not positive definite.
    law: Callable[..., Floats]

    @property
    def varies(self) -> bool:
        """Whether C may change inside a cell."""
        return any(parameter.varies for parameter in self.parameters)

    @property
    def is_constant(self) -> bool:
        """Whether C is the same on the whole mesh."""
        return all(parameter.constant is not None for parameter in self.parameters)

    def tensor(self, points: Floats, cells: Ints) -> Floats:
        """(n, k, k, d, d): C at points (n, d) that lie in `cells`. If C is constant, the first length is 1."""
        if self.is_constant:
            points = points[:1]
        values = [parameter.at(points, cells) for parameter in self.parameters]
        return self.law(points, *values)

    def flux(self, points: Floats, cells: Ints, gradients: Floats) -> Floats:
        """(n, k, d): σ at points (n, d) that lie in `cells`, from the gradients (n, k, d) there."""
        return np.einsum("nabij,nbj->nai", self.tensor(points, cells), gradients)


def diffusion_law(points: Floats, diffusion: Floats) -> Floats:
    """(n, 1, 1, d, d): C from a number (n,) or a matrix (n, d, d) at each point."""
    if diffusion.ndim == 1:
        _require(diffusion > 0, points, diffusion, "The diffusion", "positive")
        return diffusion[:, None, None, None, None] * np.eye(points.shape[1])
    eigenvalues = np.linalg.eigvalsh(diffusion + diffusion.swapaxes(1, 2))
    is_definite = eigenvalues[:, 0] > NEGLIGIBLE_EIGENVALUE * eigenvalues[:, -1]
    _require(is_definite, points, diffusion, "The diffusion", "positive definite")
    return diffusion[:, None, None]


def hookes_law(points: Floats, young: Floats, poisson: Floats, *, plane: str | None) -> Floats:
    """(n, d, d, d, d): C_abij = λ δ_ai δ_bj + μ (δ_ab δ_ij + δ_aj δ_bi), from the moduli (n,) at each point."""
    _require(young > 0, points, young, "Young's modulus", "positive")
    _require((poisson > -1) & (poisson < 0.5), points, poisson, "Poisson's ratio", "above −1 and below 0.5")
    dim = points.shape[1]
    # The directions that the mesh lacks are free of stress in a plate or a bar. In plane strain they carry stress.
    stressed_directions = dim if plane == "stress" or dim == 1 else 3
    lame_mu = young / (2 + 2 * poisson)
    lame_lambda = 2 * lame_mu * poisson / (1 - (stressed_directions - 1) * poisson)

    delta = np.eye(dim)
    volumetric = np.einsum("ai,bj->abij", delta, delta)
    shear = np.einsum("ab,ij->abij", delta, delta) + volumetric.swapaxes(2, 3)
    return np.multiply.outer(lame_lambda, volumetric) + np.multiply.outer(lame_mu, shear)


def _require(is_valid: Bools, points: Floats, values: Floats, what: str, demand: str) -> None:
    """Refuse a parameter at the first point where it is not valid."""
    if not is_valid.all():
        first = is_valid.argmin()
        raise SolveError(
            f"{what} is {values[first].tolist()} at {place(points[first])}. It must be {demand} everywhere."
        )
