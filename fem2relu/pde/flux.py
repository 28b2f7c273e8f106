"""The flux and the stress of a solution, as fields that compile.

Called on points, they apply the material to the gradient there. Their polynomials on the cells are found only when
something asks for them.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fem2relu.errors import InputError, SolveError, ToleranceError
from fem2relu.fem import bernstein
from fem2relu.fem.cell_expansion import CellExpansion
from fem2relu.fem.cell_fitting import fit_by_cells, generic_values
from fem2relu.fem.expression import axes_of, points_in_cells
from fem2relu.fem.function import CellFunction
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.parsed_data import Interpolated
from fem2relu.geometry.elements import Element
from fem2relu.geometry.mapped_cells import MAX_SPACE_DIM, CellPoints, MappedCells
from fem2relu.geometry.reference_cells import MAX_DEGREE
from fem2relu.pde.function_with_equation import FunctionWithEquation
from fem2relu.pde.integration.subdivision import CutSimplices, SimplexPieces
from fem2relu.pde.integration.survey import Integrand, Simplices, survey
from fem2relu.pde.materials import ElasticSolid, Material
from fem2relu.support.arrays import EPS, Bools, Floats, Ints
from fem2relu.support.checks import as_points
from fem2relu.support.text import place

# A flux is given if rounding changes it by less than this share of its size, or of the flux in the softest material.
_FLUX_ROUNDING = 1e-3
# Where the material varies inside cells, the flux is interpolated to the first of these shares of its size. That is
# far below the error of a mesh. It is refused if no degree reaches the second.
_AIM = 1e-6
_MOST_ERROR = 1e-4
# A material that needs more degrees than this is not resolved by the cells.
_MOST_EXTRA_DEGREES = 10
# The entries of a stress in 3D, in the order of VTK.
_STRESS_ENTRIES = ((0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (0, 2))


class FluxEntries(NamedTuple):
    """Which entries of the flux a field has."""

    names: tuple[str, ...]
    #: The shape of what a call gives for one point.
    shape: tuple[int, ...]
    #: For each name, the component of u and the direction. In plane strain, (2, 2) is the stress across the plane.
    pairs: Sequence[tuple[int, ...]]


class FluxField(CellFunction):
    """Entries of the flux of `u`, in a material that is constant on each cell. They are polynomials there."""

    def __init__(self, u: FunctionWithEquation, entries: FluxEntries) -> None:
        self._u = u
        self._entries = entries
        self.mesh = u.mesh.joined
        self.value_shape = (len(entries.names),)
        self.names = entries.names

    def __call__(self, x: ArrayLike) -> Floats:
        """The values at points (n, d). NaN outside the mesh, and where the rounding of u hides them."""
        mesh = self._u.mesh
        cells, barycentric = mesh.locate(x)
        values = np.full((len(cells), self.components), np.nan)
        inside = np.flatnonzero(cells >= 0)
        if len(inside):
            values[inside] = self._at(as_points(x, mesh.dim)[inside], cells[inside], barycentric[inside])
        return values.reshape(-1, *self._entries.shape)

    @property
    def components(self) -> int:
        return len(self._entries.names)

    @cached_property
    def mapped(self) -> MappedCells:  # type: ignore[override]
        if self.mesh.dim > MAX_SPACE_DIM:
            raise InputError(f"The flux is a field in 1D to {MAX_SPACE_DIM}D. On this mesh, call it on points.")
        return self.mesh.mapped

    @cached_property
    def cell_values(self) -> tuple[Floats, ...]:  # type: ignore[override]
        return self._polynomials.cell_values

    @cached_property
    def elements(self) -> tuple[Element, ...]:  # type: ignore[override]
        return self._polynomials.elements

    @cached_property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._u.notes

    def __repr__(self) -> str:
        return f"CellFunction({', '.join(self._entries.names)}, on {self.mesh!r})"

    @cached_property
    def _polynomials(self) -> CellExpansion:
        degree = self._least_degree
        fit = fit_by_cells(self.mapped, self._tabulate, np.full(self.components, np.inf), degree, degree)
        return CellExpansion(self.mesh, [fit.values])

    @property
    def _least_degree(self) -> int:
        """That of the gradient, or of the pressure if that is higher."""
        return max(self._u.degree - 1, int(self._u.pressure is not None))

    def _tabulate(self, cells: Ints, reference: Floats) -> Floats:
        """(c, q, entries): the values at the same points, (q, d), in each of the cells."""
        owners = cells.repeat(len(reference))
        barycentric = np.tile(bernstein.from_reference(reference), (len(cells), 1))
        points = points_in_cells(self._u.mesh, owners, barycentric)
        values = self._at(points, owners, barycentric)
        if (is_hidden := np.isnan(values[:, 0])).any():
            raise SolveError(
                f"Near {place(points[is_hidden.argmax()])} the material is so stiff that the rounding of u hides the "
                "flux. Bring the moduli closer together, or call the flux on points outside that part."
            )
        return values.reshape(len(cells), len(reference), -1)

    def _at(self, points: Floats, cells: Ints, barycentric: Floats) -> Floats:
        """(n, entries): the values at points (n, d), which have these coordinates in these cells."""
        u = self._u
        gradients = u.evaluate_gradient(cells, barycentric).reshape(len(cells), u.components, -1)
        material = u.equation.material
        flux = material.flux(points, cells, gradients)
        if u.pressure is not None:
            rising = np.take_along_axis(barycentric, u.space.faces.order[cells], axis=1)
            flux += np.multiply.outer(u.pressure.evaluate(cells, rising), np.eye(u.mesh.dim))
        if u.soft_modulus is not None:
            flux[_is_lost_in_rounding(u, u.soft_modulus, points, cells, flux)] = np.nan
        if isinstance(material, ElasticSolid) and material.is_plane_strain:
            flux = np.pad(flux, ((0, 0), (0, 1), (0, 1)))
            flux[:, 2, 2] = material.poisson.at(points, cells) * (flux[:, 0, 0] + flux[:, 1, 1])
        components, directions = np.transpose(self._entries.pairs)
        return flux[:, components, directions]


class InterpolatedFluxField(FluxField, Interpolated):
    """The same in a material that varies inside cells. The polynomials have the least degree that comes near enough."""

    @cached_property
    def notes(self) -> tuple[str, ...]:  # type: ignore[override]
        _, error = self._fit
        note = f"The material varies, so the flux was interpolated at degree {self.degree}, to {error:.0e} of its size."
        return (*self._u.notes, note)

    @cached_property
    def _polynomials(self) -> CellExpansion:
        polynomials, _ = self._fit
        return polynomials

    @cached_property
    def _fit(self) -> tuple[CellExpansion, float]:
        """The polynomials, and their relative error."""
        mesh = self._u.mesh
        # Each cell is held to its own size or to the mean size, so that a singular corner does not excuse the rest.
        sizes = abs(generic_values(self.mapped, self._tabulate)).max(axis=1)
        sizes = np.maximum(sizes, np.average(sizes, weights=mesh.volumes) or 1)

        def scaled(cells: Ints, reference: Floats) -> Floats:
            return self._tabulate(cells, reference) / sizes[cells, None, None]

        lowest = self._least_degree
        highest = min(lowest + _MOST_EXTRA_DEGREES, MAX_DEGREE)
        fit = fit_by_cells(self.mapped, scaled, np.full(self.components, _AIM), lowest, highest)
        polynomials = CellExpansion(self.mesh, [fit.values * sizes[:, None, None]])

        cells, barycentric = _probes(mesh, self._u.equation.material)
        points = points_in_cells(mesh, cells, barycentric)
        misses = polynomials.evaluate(CellPoints(cells, barycentric[:, 1:])) - self._at(points, cells, barycentric)
        errors = abs(misses).max(axis=1) / sizes[cells]
        error = np.nanmax([*fit.errors, np.nanmax(errors)])
        if error > _MOST_ERROR:
            raise ToleranceError(
                f"The material jumps or changes fast inside cells, as near {place(points[np.nanargmax(errors)])}, so "
                "no polynomial follows the flux. Refine the mesh, give the material by region, or give one value for "
                "each cell with FEFunction.from_cells."
            )
        return polynomials, float(error)


def flux_of(u: FunctionWithEquation) -> CellFunction:
    """A∇u, or all entries of the stress row by row."""
    dim = u.mesh.dim
    shape = (dim, dim) if u.equation.is_elasticity else (dim,)
    pairs = list(np.ndindex(u.components, dim))
    return _field(u, FluxEntries(tuple(f"flux[{entry}]" for entry in range(len(pairs))), shape, pairs))


def stress_of(u: FunctionWithEquation) -> CellFunction:
    """The distinct entries of the stress. In plane strain they include the normal stress across the plane."""
    material = u.equation.material
    if not isinstance(material, ElasticSolid):
        raise InputError("A scalar problem has no stress. Its flux is u.flux.")
    dim = u.mesh.dim
    if dim > MAX_SPACE_DIM:
        raise InputError(f"The stress has named entries in 1D to {MAX_SPACE_DIM}D. On this mesh, use u.flux.")
    pairs = [(i, j) for i, j in _STRESS_ENTRIES if j < dim or (i == j and material.is_plane_strain)]
    own_axes = axes_of(u.mesh)
    axes = own_axes + "".join(axis for axis in "xyz" if axis not in own_axes)
    return _field(u, FluxEntries(tuple(f"stress[{axes[i]}{axes[j]}]" for i, j in pairs), (len(pairs),), pairs))


def _field(u: FunctionWithEquation, entries: FluxEntries) -> CellFunction:
    return InterpolatedFluxField(u, entries) if u.equation.material.varies else FluxField(u, entries)


def _probes(mesh: Mesh, material: Material) -> tuple[Ints, Floats]:
    """Cells (n,) and coordinates (n, d + 1): the centroid of every cell, and points in narrow parts of the material."""
    everywhere = np.arange(len(mesh.cells))
    cells = Simplices(mesh, mesh.cells, everywhere, mesh.volumes, span=np.ones(len(everywhere)))
    surveys = [found for parameter in material.parameters if (found := survey(Integrand(parameter), cells))]
    pieces = SimplexPieces.joined([SimplexPieces.whole(cells, everywhere), CutSimplices(cells, surveys).pieces])
    return pieces.owners, pieces.barycentric.mean(axis=1)


def _is_lost_in_rounding(
    u: FunctionWithEquation, soft_modulus: float, points: Floats, cells: Ints, flux: Floats
) -> Bools:
    """(n,): whether the last digit of the nodal values changes the `flux` (n, k, d) at each point by too much."""

    def largest(array: Floats) -> Floats:
        return abs(array).reshape(len(cells), -1).max(axis=1)

    mesh = u.mesh
    moduli = largest(u.equation.material.moduli(points, cells))
    rounding = EPS * moduli * largest(u.values[mesh.cells[cells]]) * largest(mesh.gradients[cells])
    soft_flux = soft_modulus * abs(u.values).max() / mesh.sorted.extent
    return rounding > _FLUX_ROUNDING * np.maximum(largest(flux), soft_flux)
