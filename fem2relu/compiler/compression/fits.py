"""Functions on coarse meshes that are proved to be near a field, one for each degree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fem2relu.compiler.compression.arrays import AXES
from fem2relu.compiler.compression.search import Search
from fem2relu.compiler.compression.target import Approximation, Target
from fem2relu.compiler.compression.walls import lifted_points
from fem2relu.errors import MeshError
from fem2relu.fem import bernstein
from fem2relu.fem.bernstein_kernel import padded
from fem2relu.fem.cell_mesh import CellMesh
from fem2relu.fem.function import CellFunction, FEFunction, fitted
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.origin import Origin
from fem2relu.fem.space import Space
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.reference_cells import SIMPLICES, simplex_nodes
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.support.arrays import Floats, Ints
from fem2relu.support.text import stage

# By dimension, the highest degree. Above it the local fits grow slow, and the networks gain nothing.
_HIGHEST_DEGREE = {1: 6, 2: 5, 3: 3}
# The search starts at the lowest degree whose interpolant on the field's own mesh fails at fewer points than this.
_FAILING_SHARE = 0.01
# If the field's own degree keeps this share of the cells, the field is too rough for a higher one.
_NO_GAIN = 0.8
# Each change may move a wall inward by a height that counts as flat. So many of these are made up for.
_RETREAT = 8


class CoarseFit(NamedTuple):
    """A function whose mesh covers that of a field."""

    #: It is given by cells only if it has cracks or jumps.
    function: FEFunction | CellFunction
    #: (k,): proved bounds on its distance from the field, on the field's mesh.
    errors: Floats
    #: The margin to compile it with. That is 0 if the mesh already takes in the true wall and rounded points.
    margin: float | None


def can_coarsen(u: FEFunction | CellFunction) -> bool:
    """Whether the field has cells of full dimension, in 1D to 3D."""
    return u.mesh.dim <= AXES and (isinstance(u.mesh, Mesh) or u.mesh.mapped.cell_dim == u.mesh.dim)


class Sketch:
    """A coarse function that is about as near to the field as is allowed. Finishing it adds a few cells."""

    def __init__(self, target: Target, search: Search, approximation: Approximation, margin: float | None) -> None:
        self._target = target
        self._search = search
        nodes = approximation.nodes
        mesh = SortedMesh(approximation.points, approximation.cells)
        # A margin's ring of cells would be a third of a small network. A slightly larger mesh does the same for free.
        points = None
        if margin is None and not target.has_cracks:
            points = lifted_points(nodes, mesh, nodes.bulge + nodes.uncertainty)
        #: As in `CoarseFit`.
        self.margin = margin if points is None else 0
        if points is None:
            retreat = np.minimum(_RETREAT * target.flat, nodes.room)
            points = lifted_points(nodes, mesh, np.maximum(nodes.bulge, retreat))
        if points is None:
            points = lifted_points(nodes, mesh, nodes.bulge)
        #: The approximation with its walls moved out. None if curved cells cannot be covered.
        self._lifted: Approximation | None = None
        if points is not None:
            self._lifted = approximation._replace(nodes=nodes._replace(points=padded(points, AXES)))

    def function(self) -> FEFunction | CellFunction | None:
        """The function as it is, or None if it cannot be finished."""
        return None if self._lifted is None else _function_of(self._lifted, self._target)

    def finished(self) -> CoarseFit | None:
        """The fit with its error proved, or None if that fails."""
        stage("proving the bound")
        proved = None if self._lifted is None else self._search.proved(self._lifted)
        if proved is None:
            return None
        function = _function_of(proved.approximation, self._target)
        return None if function is None else CoarseFit(function, proved.errors, self.margin)


def coarse_fits(
    u: FEFunction | CellFunction, allowed: Floats, *, margin: float | None = None, reserve: float = 0.0
) -> Iterator[CoarseFit]:
    """Fits within `allowed`, (k,), by rising degree. There may be none, if the field is too rough for that.

    Above degree 1, they leave the share `reserve` of what is allowed unused. `margin` is as for `compile`.
    All components are fitted by one linear map, so a combination of fits is the fit of that combination.
    """
    return filter(None, (sketch.finished() for sketch in sketches(u, allowed, margin, reserve)))


def sketches(u: FEFunction | CellFunction, allowed: Floats, margin: float | None, reserve: float) -> Iterator[Sketch]:
    """The sketches of `coarse_fits`. Each degree goes on from the mesh of the one before."""
    if not can_coarsen(u):
        return
    try:
        target = Target(u, allowed)
    except MeshError:
        return
    is_folded = target.start.mesh.adjacency.clash[0] >= 0
    if is_folded or (2 * target.polynomials.errors.max(axis=0) > allowed).any():
        return
    approximation = None
    for degree in range(1, _HIGHEST_DEGREE[u.mesh.dim] + 1):
        stage(f"compressing at degree {degree}")
        search = Search(target, allowed if degree == 1 else (1 - reserve) * allowed)
        holds_field = degree >= target.polynomials.degree
        start = target.interpolant(degree) if approximation is None else approximation.elevated()
        if approximation is None and not holds_field and search.share_above(start) > _FAILING_SHARE:
            continue
        approximation = search.coarsened(start)
        yield Sketch(target, search, approximation, margin)
        if holds_field and len(approximation.cells) > _NO_GAIN * len(target.start.mesh.cells):
            return


def _function_of(approximation: Approximation, target: Target) -> FEFunction | CellFunction | None:
    """The approximation as users have their functions. None if two walls have grown into each other."""
    try:
        return _validated_function(approximation, target)
    except MeshError:
        return None


def _validated_function(approximation: Approximation, target: Target) -> FEFunction | CellFunction:
    u = target.u
    origin = Origin(axes=u.mesh.origin.axes, precision=u.mesh.origin.precision)
    shape = u.value_shape if isinstance(u, CellFunction) else u.values.shape[1:]
    corners = approximation.dim + 1
    exponents = bernstein.all_exponents(corners, approximation.degree)
    if target.has_cracks:
        nodes = simplex_nodes(corners, approximation.degree) / approximation.degree
        values = bernstein.basis(exponents, nodes).T @ approximation.coefficients
        return CellFunction(_joined(approximation, origin), [values.reshape(*values.shape[:2], *shape)], names=u.names)

    def sample(cells: Ints, barycentric: Floats) -> Floats:
        values = np.einsum("mn,nmk->nk", bernstein.basis(exponents, barycentric), approximation.coefficients[cells])
        return values.reshape(-1, *shape)

    mesh = Mesh(approximation.points, approximation.cells, origin=origin)
    _, first_corners = np.unique(approximation.cells, return_index=True)
    nodal_values = sample(first_corners // corners, np.eye(corners)[first_corners % corners])
    return fitted(Space(mesh, approximation.degree), nodal_values, sample, names=u.names)


def _joined(approximation: Approximation, origin: Origin) -> Mesh | CellMesh:
    """The mesh with one node for each place. The two sides of a crack were coarsened apart, and need not conform."""
    points, numbers = np.unique(approximation.points, axis=0, return_inverse=True)
    cells = numbers.ravel()[approximation.cells]
    try:
        return Mesh(points, cells, origin=origin)
    except MeshError:
        return CellMesh(points, [CellBlock(SIMPLICES[approximation.dim], cells, np.arange(len(cells)))], origin)
