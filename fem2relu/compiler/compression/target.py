"""The field that is to be compressed, and the approximations of it that the search goes through."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fem2relu.compiler.compression.arrays import AXES, Nodes
from fem2relu.compiler.compression.field_values import FieldTables
from fem2relu.compiler.compression.start import determinants, start_of
from fem2relu.compiler.compression.walls import bulges, room_outside
from fem2relu.compiler.margin.widths import wall_uncertainty
from fem2relu.fem import bernstein
from fem2relu.fem.bernstein_kernel import BernsteinTable, from_lattice, lattice, padded
from fem2relu.fem.function import CellFunction, FEFunction
from fem2relu.fem.overlay import PolynomialField, cell_polynomials
from fem2relu.geometry.topology import first_equal, local_faces
from fem2relu.support.arrays import EPS, Floats, Ints

# Where the field has to be fitted by polynomials of x, that should take no more than this share of what is allowed.
_FITTING_SHARE = 1 / 16
# By dimension, the quality that a new cell must have. An equilateral one has 0.87 in 2D and 0.71 in 3D.
_LEAST_QUALITY = {1: 0.5, 2: 0.05, 3: 0.02}
# Where the field's own cells are flatter, a new one may have this share of their quality.
_QUALITY_SHARE = 1 / 2
# The share of an edge by which a node first tries to move.
_FIRST_STEP = 0.2
#: A point of a cell is moved by this share toward its middle, so that it lies on one side of a jump.
INSET = 1e-6
# A point lies in a plane if it is off by this share of the size of the coordinates.
_FLAT = 256 * EPS


class Approximation(NamedTuple):
    """A function on simplices that is continuous but for the mesh's cracks."""

    nodes: Nodes
    #: (cells, d + 1), of positive orientation.
    cells: Ints
    degree: int
    #: (cells, m, k): the Bernstein coefficients in each cell.
    coefficients: Floats

    @property
    def dim(self) -> int:
        return self.cells.shape[1] - 1

    @property
    def points(self) -> Floats:
        """(nodes, d)"""
        return np.ascontiguousarray(self.nodes.points[:, : self.dim])

    def polynomials(self) -> PolynomialField:
        return PolynomialField.on_simplices(self.points, self.cells, self.degree, self.coefficients)

    def elevated(self) -> "Approximation":
        """The same function, written with the next degree."""
        matrix = bernstein.elevation(bernstein.all_exponents(self.dim + 1, self.degree), self.degree + 1)
        return self._replace(degree=self.degree + 1, coefficients=matrix @ self.coefficients)


class Target:
    """A field with cells of full dimension in 1D to 3D. `allowed`, (k,), is about the error that will be allowed."""

    def __init__(self, u: FEFunction | CellFunction, allowed: Floats) -> None:
        self.u = u
        self.polynomials = cell_polynomials(u, _FITTING_SHARE * allowed)
        self.start = start_of(u, self.polynomials, allowed)
        #: Heights above a plane that count as zero.
        self.flat = _FLAT * float(abs(u.mesh.points).max())
        #: (n, d) and (n, k): points where an approximation may be at its worst, and the field there. They begin as the
        #: nodes, and are joined by what the overlay finds.
        self.witnesses, self.witness_values = self._at_nodes()

    @property
    def has_cracks(self) -> bool:
        """Whether the first mesh has walls that touch each other, as it has at a jump."""
        return bool((self._nodes.room == 0).any())

    @cached_property
    def tables(self) -> FieldTables:
        mesh = self.start.mesh
        field = self.polynomials
        table = BernsteinTable.of(mesh.dim, field.degree)
        parents = self.start.parents.astype(np.int64)
        basis = np.empty((1, len(table.factors)))
        return FieldTables(mesh.maps, mesh.neighbours, parents, field.frames, field.coefficients, table, basis)

    def values(self, simplices: Ints, x: Floats) -> Floats:
        """(n, k): the field at points that lie in these simplices of the first mesh."""
        return self.polynomials.values(self.start.parents[simplices], x)

    def add_witnesses(self, points: Floats, values: Floats) -> None:
        self.witnesses = np.vstack([self.witnesses, points])
        self.witness_values = np.vstack([self.witness_values, values])

    def interpolant(self, degree: int) -> Approximation:
        """The field on the first mesh. Where cells disagree on a coefficient, it takes their mean."""
        mesh = self.start.mesh
        cells = mesh.cells.astype(np.int64)
        is_inverted = determinants(mesh.points, cells) < 0
        cells[is_inverted, :2] = cells[is_inverted, 1::-1]
        x = lattice(mesh.dim, degree) @ mesh.points[cells]
        values = self.polynomials.values(self.start.parents.repeat(x.shape[1]), x.reshape(-1, mesh.dim))
        coefficients = from_lattice(mesh.dim, degree) @ values.reshape(*x.shape[:2], -1)
        return Approximation(self._nodes, cells, degree, _averaged(cells, degree, coefficients))

    @cached_property
    def _nodes(self) -> Nodes:
        mesh = self.start.mesh
        facets = mesh.boundary.nodes

        def at_nodes(combine: np.ufunc, default: float, rows: Ints, of_rows: Floats) -> Floats:
            combined = np.full(len(mesh.points), default)
            combine.at(combined, rows.ravel(), of_rows.repeat(rows.shape[1]))
            return combined

        edges = np.diff(mesh.points[mesh.cells[:, local_faces(mesh.dim + 1, 2)]], axis=2)
        sizes = np.sqrt(np.einsum("cexd,cexd->c", edges, edges) / edges.shape[1])
        qualities = abs(determinants(mesh.points, mesh.cells)) / sizes**mesh.dim
        bulge = bulges(self.u, self.start)
        uncertainty = wall_uncertainty(mesh, self.u.mesh.origin.precision)
        return Nodes(
            points=padded(mesh.points, AXES),
            on_wall=mesh.boundary_stars.sizes > 0,
            growth=np.zeros(len(mesh.points)),
            room=at_nodes(np.minimum, np.inf, facets, room_outside(mesh, bulge.max() + uncertainty.max())),
            bulge=at_nodes(np.maximum, 0.0, facets, bulge),
            uncertainty=at_nodes(np.maximum, 0.0, facets, uncertainty),
            least_quality=at_nodes(np.minimum, _LEAST_QUALITY[mesh.dim], mesh.cells, _QUALITY_SHARE * qualities),
            step=np.full(len(mesh.points), _FIRST_STEP),
        )

    def _at_nodes(self) -> tuple[Floats, Floats]:
        """(nodes, d) and (nodes, k): each node, moved slightly into one of its cells, and the field there."""
        mesh = self.start.mesh
        hosts = mesh.stars.items[mesh.stars.starts[:-1]]
        x = mesh.points + INSET * (mesh.points[mesh.cells[hosts]].mean(axis=1) - mesh.points)
        return x, self.values(hosts, x)


def _averaged(cells: Ints, degree: int, coefficients: Floats) -> Floats:
    """The `coefficients`, (cells, m, k), with those in one place replaced by their mean."""
    corners = np.arange(cells.shape[1])
    # A coefficient's place is given by its nodes, each as often as its exponent says.
    repeated = np.array([corners.repeat(exponents) for exponents in bernstein.all_exponents(len(corners), degree)])
    places = cells[:, repeated].reshape(-1, degree)
    places = places[:, 0] if degree == 1 else first_equal(places)
    summing = sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places)))))
    sums = summing @ coefficients.reshape(len(places), -1)
    return (sums[places] / np.bincount(places)[places, None]).reshape(coefficients.shape)
