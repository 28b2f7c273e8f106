"""The two norms, and in each the size of a function and the error that rounding alone causes."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from fem2relu.fem import bernstein
from fem2relu.fem.function import FEFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.quadrature import rule
from fem2relu.fem.space import DegreeGroup
from fem2relu.support.arrays import EPS, Floats, Ints, batches


class Survey(NamedTuple):
    """For each cell and component. The maxima are sampled, so they give a size from below and rounding roughly."""

    peak: Floats  #: the largest value
    energy: Floats  #: the mean of u² + |∇u|²
    value_noise: Floats  #: what rounding in the hats and in the face neurons does to the value
    slope_noise: Floats  #: and to the slope


class Norm(ABC):
    """Turns bounds on cells or faces into one bound for each component."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh

    @abstractmethod
    def size(self, survey: Survey) -> Floats: ...

    @abstractmethod
    def of_cells(self, value: Floats, slope: Floats) -> Floats:
        """The norm of a function with these bounds on its value and on its slope in each cell."""

    @abstractmethod
    def allowance(self, slope: Floats) -> Floats:
        """For each cell, a size of value that keeps the norm below 1 if the slope is `slope` times that."""

    @abstractmethod
    def patches(self, faces: Ints) -> Floats:
        """What `amplitudes` needs to know of each face, given the faces of each cell."""

    @abstractmethod
    def amplitudes(self, sizes: Floats, patches: Floats) -> Floats:
        """(2, ...): the norm of a function whose value, or whose slope, is sizes[σ] around each of disjoint faces."""

    @abstractmethod
    def of_sum(self, norms: Floats, overlap: int) -> Floats:
        """The norm of a sum of functions with these norms, of which at most `overlap` are non-zero in a cell."""

    def rounding(self, survey: Survey) -> Floats:
        return self.of_cells(survey.value_noise, survey.slope_noise)


class MaxNorm(Norm):
    def size(self, survey: Survey) -> Floats:
        return survey.peak.max(axis=0)

    def of_cells(self, value: Floats, slope: Floats) -> Floats:
        return value.max(axis=0)

    def allowance(self, slope: Floats) -> Floats:
        return np.ones_like(slope)

    def patches(self, faces: Ints) -> Floats:
        return np.empty((faces.max() + 1, 0))

    def amplitudes(self, sizes: Floats, patches: Floats) -> Floats:
        return np.multiply.outer([1.0, 0.0], sizes.max(axis=0))

    def of_sum(self, norms: Floats, overlap: int) -> Floats:
        return np.sort(norms, axis=0)[-overlap:].sum(axis=0)


class H1Norm(Norm):
    """A gradient is at most the slope times the Frobenius norm of the cell's barycentric gradients."""

    def __init__(self, mesh: Mesh) -> None:
        super().__init__(mesh)
        self._weights = mesh.volumes, mesh.volumes * np.einsum("ckd,ckd->c", mesh.gradients, mesh.gradients)

    def size(self, survey: Survey) -> Floats:
        return np.sqrt(self.mesh.volumes @ survey.energy)

    def of_cells(self, value: Floats, slope: Floats) -> Floats:
        return np.sqrt(self._weights[0] @ value**2 + self._weights[1] @ slope**2)

    def allowance(self, slope: Floats) -> Floats:
        return (len(slope) * (self._weights[0] + self._weights[1] * slope**2)) ** -0.5

    def patches(self, faces: Ints) -> Floats:
        return np.column_stack([np.bincount(faces.ravel(), w.repeat(faces.shape[1])) for w in self._weights])

    def amplitudes(self, sizes: Floats, patches: Floats) -> Floats:
        return np.sqrt(np.tensordot(patches.T, sizes**2, 1))

    def of_sum(self, norms: Floats, overlap: int) -> Floats:
        return np.minimum(np.sqrt(overlap * (norms**2).sum(axis=0)), norms.sum(axis=0))


def surveyed(u: FEFunction, hat_noise: Floats, energy: bool) -> Survey:
    """One pass over the points of a quadrature rule. The energy and slope noise are complete only if asked for."""
    survey = Survey(*np.zeros((len(Survey._fields), len(u.mesh.cells), u.components)))
    for block in u.space.degree_groups:
        _survey_block(u, block, hat_noise, energy, survey)
    if energy:
        survey.slope_noise[:] += _tilt(u, survey.energy)
    return survey


def _tilt(u: FEFunction, energy: Floats) -> Floats:
    """The slope that rounding in the gradients of the hats adds. Unlike their values, they are as good anywhere.

    A hat's planes cancel up to its steepest, and a thin cell's own gradients are off in proportion to its aspect.
    """
    mesh = u.mesh
    own, steepest = abs(mesh.gradients).max(axis=(1, 2)), np.zeros(len(mesh.points))
    np.maximum.at(steepest, mesh.cells.ravel(), own.repeat(mesh.dim + 1))
    planes = (steepest[:, None] * abs(u.values.reshape(-1, u.components)))[mesh.cells].sum(axis=1) / own[:, None]
    return 4 * EPS * (planes + np.ptp(mesh.points[mesh.cells], axis=1).sum(axis=1)[:, None] * np.sqrt(energy))


def _survey_block(u: FEFunction, block: DegreeGroup, hat_noise: Floats, energy: bool, survey: Survey) -> None:
    corners = u.mesh.dim + 1
    points, weights = rule(u.mesh.dim, 2 * block.degree)
    points = np.vstack([points, np.eye(corners)])
    weights = np.append(weights, np.zeros(corners))
    shapes = bernstein.basis(block.exponents, points).T
    partials = np.stack([bernstein.derivatives(block.exponents[corners:], points, i).T for i in range(corners)])
    for part in batches(len(block.cells), len(points) * u.components):
        cells = block.cells[part]
        # Cells and components run along the last axis, where numpy's maxima over the others are fast.
        local = u.local(block.unknowns[part].T).reshape(len(block.exponents), -1)
        nodal, bubbles = local[:corners], local[corners:]
        values, slopes = shapes @ local, partials @ bubbles
        noise = hat_noise[block.unknowns[part, :corners].T].repeat(u.components, axis=1)
        linear, curved = (noise * abs(nodal)).sum(axis=0), np.einsum("iqn,in->qn", abs(slopes), noise)
        faces = 2 * EPS * u.mesh.dim * block.degree * abs(bubbles).max(axis=0, initial=0)
        found = {
            "peak": abs(values).max(axis=0),
            "value_noise": linear + curved.max(axis=0) + faces,
            "slope_noise": (weights @ curved) * (block.degree - 1) + faces,
        }
        if energy:
            along = slopes[1:] - slopes[0] + (nodal[1:] - nodal[0])[:, None]
            directions = u.mesh.gradients[cells[:, None], u.space.faces.order[cells, 1:]].repeat(u.components, axis=0)
            found["energy"] = weights @ (values**2 + (np.einsum("iqn,nid->dqn", along, directions) ** 2).sum(axis=0))
        for name, column in found.items():
            getattr(survey, name)[cells] = column.reshape(len(cells), -1)
