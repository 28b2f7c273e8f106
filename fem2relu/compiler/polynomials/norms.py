"""The two norms of the tolerance. Each turns bounds on cells, or around faces, into one bound for each component.

A bound is on a function's value or on its slope, which `size_and_rounding` defines.
"""

from abc import ABC, abstractmethod

import numpy as np

from fem2relu.compiler.polynomials.size_and_rounding import SizeAndRounding
from fem2relu.fem.mesh import Mesh
from fem2relu.support.arrays import Floats, Ints


class ToleranceNorm(ABC):
    """A norm on one mesh, in which sizes and errors are bounded."""

    #: As users write it.
    name: str
    #: Whether slopes count.
    has_gradients: bool

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    @abstractmethod
    def size(self, measured: SizeAndRounding) -> Floats:
        """(components,): the norm of the function that was measured."""

    @abstractmethod
    def of_cells(self, value: Floats, slope: Floats) -> Floats:
        """(components,): a bound on the norm, given bounds (cells, components) on the value and on the slope."""

    @abstractmethod
    def allowance(self, relative_slope: float) -> Floats:
        """(cells,): values that keep the norm within 1, if each slope is at most `relative_slope` times the value."""

    @abstractmethod
    def patch_weights(self, cell_faces: Ints) -> Floats:
        """(faces, ...): what `amplitudes` needs to know of the cells around each face, given the faces of each cell."""

    @abstractmethod
    def amplitudes(self, sizes: Floats, patch_weights: Floats) -> Floats:
        """(2, modes, components): the norm due to a value, and that due to a slope, of sizes[σ] around each face σ.

        `sizes` is (faces, modes, components). No cell may hold two of the faces, as in a group of faces.
        """

    @abstractmethod
    def of_sum(self, norms: Floats, overlap: int) -> Floats:
        """(components,): a bound on the norm of a sum of functions, given their norms (functions, components).

        At most `overlap` of them may be non-zero in one cell.
        """


class MaxNorm(ToleranceNorm):
    """The largest value. Neither slopes nor the sizes of cells count."""

    name = "max"
    has_gradients = False

    def size(self, measured: SizeAndRounding) -> Floats:
        return measured.peak.max(axis=0)

    def of_cells(self, value: Floats, slope: Floats) -> Floats:
        return value.max(axis=0)

    def allowance(self, relative_slope: float) -> Floats:
        return np.ones(len(self.mesh.cells))

    def patch_weights(self, cell_faces: Ints) -> Floats:
        return np.empty((cell_faces.max() + 1, 0))

    def amplitudes(self, sizes: Floats, patch_weights: Floats) -> Floats:
        largest = sizes.max(axis=0)
        return np.stack([largest, np.zeros_like(largest)])

    def of_sum(self, norms: Floats, overlap: int) -> Floats:
        return np.sort(norms, axis=0)[-overlap:].sum(axis=0)


class H1Norm(ToleranceNorm):
    """The root of ∫ u² + |∇u|². A gradient is at most the slope times the Frobenius norm of the cell's ∇λ."""

    name = "h1"
    has_gradients = True

    def __init__(self, mesh: Mesh) -> None:
        super().__init__(mesh)
        #: (cells,): what a squared value, and a squared slope, add to the squared norm.
        self._value_weights = mesh.volumes
        self._slope_weights = mesh.volumes * np.einsum("ckd,ckd->c", mesh.gradients, mesh.gradients)

    def size(self, measured: SizeAndRounding) -> Floats:
        return np.sqrt(self.mesh.volumes @ measured.h1_density)

    def of_cells(self, value: Floats, slope: Floats) -> Floats:
        return np.sqrt(self._value_weights @ value**2 + self._slope_weights @ slope**2)

    def allowance(self, relative_slope: float) -> Floats:
        # Each cell gets the same share of the squared norm.
        weights = self._value_weights + self._slope_weights * relative_slope**2
        return (len(weights) * weights) ** -0.5

    def patch_weights(self, cell_faces: Ints) -> Floats:
        def summed_around_faces(weights: Floats) -> Floats:
            return np.bincount(cell_faces.ravel(), weights.repeat(cell_faces.shape[1])).astype(float, copy=False)

        return np.column_stack([summed_around_faces(self._value_weights), summed_around_faces(self._slope_weights)])

    def amplitudes(self, sizes: Floats, patch_weights: Floats) -> Floats:
        return np.sqrt(np.tensordot(patch_weights.T, sizes**2, 1))

    def of_sum(self, norms: Floats, overlap: int) -> Floats:
        by_cauchy_schwarz = np.sqrt(overlap * (norms**2).sum(axis=0))
        by_triangle_inequality = norms.sum(axis=0)
        return np.minimum(by_cauchy_schwarz, by_triangle_inequality)


#: Each norm by the name that `compile` takes.
NORMS: dict[str, type[ToleranceNorm]] = {"max": MaxNorm, "h1": H1Norm}
