"""The tensor C that turns a gradient into a flux, σ_ai = C_abij ∂_j u_b, for diffusion and for elasticity.

a and b count the k components of u, and i and j the d coordinates.
"""

from abc import ABC, abstractmethod

import numpy as np

from fem2relu.errors import SolveError
from fem2relu.fem.expression import Expression
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.support.arrays import Bools, Floats, Ints
from fem2relu.support.text import place

#: A few units of rounding. An eigenvalue below this share of a matrix's largest cannot be told from zero.
NEGLIGIBLE_EIGENVALUE = 1e-15
#: Above this Poisson's ratio λ is over 9μ, and displacements alone begin to lock.
NEARLY_INCOMPRESSIBLE = 0.45


class Material(ABC):
    """C, as a linear function of moduli that follow from the user's `parameters`. It is proportional to the first."""

    parameters: tuple[Expression, ...]

    @property
    def varies(self) -> bool:
        """Whether C may change inside a cell."""
        return any(parameter.varies for parameter in self.parameters)

    @property
    def is_constant(self) -> bool:
        """Whether C is the same on the whole mesh."""
        return all(parameter.constant is not None for parameter in self.parameters)

    @abstractmethod
    def moduli(self, points: Floats, cells: Ints) -> Floats:
        """(n, ...): the moduli at points (n, d) that lie in `cells`. Refuses those of a C that is not definite."""

    @abstractmethod
    def tensor_of(self, moduli: Floats) -> Floats:
        """(..., k, k, d, d): C for `moduli` with any leading axes."""

    def flux(self, points: Floats, cells: Ints, gradients: Floats) -> Floats:
        """(n, k, d): σ at points (n, d) that lie in `cells`, from the gradients (n, k, d) there."""
        needed = slice(1 if self.is_constant else None)
        return np.einsum("nabij,nbj->nai", self.tensor_of(self.moduli(points[needed], cells[needed])), gradients)


class Conductor(Material):
    """C is the diffusion A, a number or a matrix. Its moduli are the (d, d) entries of the matrix."""

    def __init__(self, diffusion: Expression) -> None:
        self.parameters = (diffusion,)

    def moduli(self, points: Floats, cells: Ints) -> Floats:
        diffusion = self.parameters[0].at(points, cells)
        if diffusion.ndim == 1:
            _require(diffusion > 0, points, diffusion, "The diffusion", "positive")
            return diffusion[:, None, None] * np.eye(points.shape[1])
        eigenvalues = np.linalg.eigvalsh(diffusion + diffusion.swapaxes(1, 2))
        is_definite = eigenvalues[:, 0] > NEGLIGIBLE_EIGENVALUE * eigenvalues[:, -1]
        _require(is_definite, points, diffusion, "The diffusion", "positive definite")
        return diffusion

    def tensor_of(self, moduli: Floats) -> Floats:
        return moduli[..., None, None, :, :]


class ElasticSolid(Material):
    """C_abij = λ δ_ai δ_bj + μ (δ_ab δ_ij + δ_aj δ_bi). Its moduli are λ and μ.

    In a nearly incompressible cell C leaves out λ, and `pressure` carries that part of the stress.
    """

    def __init__(self, mesh: Mesh, young: Expression, poisson: Expression, plane: str | None) -> None:
        self.parameters = (young, poisson)
        self.poisson = poisson
        self._dim = mesh.dim
        self.is_plane_strain = mesh.dim == 2 and plane != "stress"
        # The directions that the mesh lacks are free of stress in a plate or a bar. In plane strain they carry stress.
        self._stressed_directions = mesh.dim if plane == "stress" or mesh.dim == 1 else 3
        #: (cells,): whether each is nearly incompressible throughout.
        self.has_pressure = (self._stressed_directions == 3) & (_least_in_cells(poisson, mesh) > NEARLY_INCOMPRESSIBLE)

    def lame_parameters(self, points: Floats, cells: Ints) -> Floats:
        """(n, 2): λ and μ at points (n, d) that lie in `cells`."""
        young, poisson = (parameter.at(points, cells) for parameter in self.parameters)
        _require(young > 0, points, young, "Young's modulus", "positive")
        _require((poisson > -1) & (poisson < 0.5), points, poisson, "Poisson's ratio", "above −1 and below 0.5")
        lame_mu = young / (2 + 2 * poisson)
        lame_lambda = 2 * lame_mu * poisson / (1 - (self._stressed_directions - 1) * poisson)
        return np.column_stack([lame_lambda, lame_mu])

    def moduli(self, points: Floats, cells: Ints) -> Floats:
        moduli = self.lame_parameters(points, cells)
        moduli[self.has_pressure[cells], 0] = 0
        return moduli

    def tensor_of(self, moduli: Floats) -> Floats:
        delta = np.eye(self._dim)
        volumetric = np.einsum("ai,bj->abij", delta, delta)
        shear = np.einsum("ab,ij->abij", delta, delta) + volumetric.swapaxes(2, 3)
        return np.tensordot(moduli, np.stack([volumetric, shear]), 1)


def _least_in_cells(expression: Expression, mesh: Mesh) -> Floats:
    """(cells,): the least value of a scalar at some points spread over each cell."""
    if expression.constant is not None:
        return np.full(len(mesh.cells), expression.constant)
    points = rule(mesh.dim, 4 if expression.varies else 1).points
    return expression.on(mesh.points[mesh.cells], points, np.arange(len(mesh.cells))).min(axis=1)


def _require(is_valid: Bools, points: Floats, values: Floats, what: str, demand: str) -> None:
    """Refuse a parameter at the first point where it is not valid."""
    if not is_valid.all():
        first = is_valid.argmin()
        raise SolveError(
            f"{what} is {values[first].tolist()} at {place(points[first])}. It must be {demand} everywhere."
        )
