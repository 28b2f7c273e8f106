"""Continuing a field from the mesh into its margin. A polynomial of the field's degree is continued as itself."""

import numpy as np
from scipy import sparse

from fem2relu.compiler.margin.extended_mesh import ExtendedMesh
from fem2relu.fem.function import FEFunction
from fem2relu.fem.interpolation import fit_coefficients
from fem2relu.fem.mesh import Mesh
from fem2relu.fem.space import Space
from fem2relu.support.arrays import Bools, Floats, Ints

# A cell's polynomial is continued only where that magnifies the errors in its coefficients by less than this.
_LARGEST_MAGNIFICATION = 1e4


def extrapolation_matrix(mesh: ExtendedMesh) -> sparse.csr_array | None:
    """(nodes of the margin, nodes of the mesh): the value at each foot, plus the step times the mean gradient there."""
    if mesh.margin is None:
        return None
    own = mesh.own.sorted
    count = len(mesh.feet)
    steps = mesh.whole.points[len(own.points) :] - mesh.own.points[mesh.feet]
    rows, cells, shares = _patch_shares(mesh.own, mesh.feet)
    weights = shares[:, None] * np.einsum("ckd,cd->ck", own.gradients[cells], steps[rows])
    corners = own.node_order[own.cells[cells]]
    places = np.append(np.arange(count), rows.repeat(own.dim + 1)), np.append(mesh.feet, corners)
    return sparse.csr_array((np.append(np.ones(count), weights), places), shape=(count, len(own.points)))


def extrapolated(u: FEFunction, mesh: ExtendedMesh) -> FEFunction:
    """A function of degree above 1, continued to the whole mesh. Each cell of the margin has the degree of its host."""
    if mesh.margin is None:
        return u
    own_nodes = len(mesh.own.points)
    space = Space(mesh.whole, np.append(u.space.degrees, u.space.degrees[mesh.hosts]))
    # The faces of the user's mesh keep their degrees and their order, and all others have a node of the margin.
    is_new = np.arange(space.size) >= own_nodes
    for modes in space.modes():
        is_new[modes.unknowns] = modes.nodes[:, -1:] >= own_nodes
    coefficients = np.zeros((space.size, u.components))
    coefficients[~is_new] = u.coefficients.reshape(-1, u.components)

    sample = _Continuation(u, mesh)
    cells, corners = np.nonzero(sample.corners >= own_nodes)
    at_corners = sample(len(mesh.own.cells) + cells, np.eye(mesh.own.dim + 1)[corners])
    coefficients[sample.corners[cells, corners]] = at_corners
    fitted = fit_coefficients(space, coefficients, sample, is_new)
    return FEFunction.from_coefficients(space, fitted.reshape(-1, *u.coefficients.shape[1:]))


class _Continuation:
    """The values in the cells of the margin: those of the host's polynomial.

    Far outside a sliver, or for rough data, those are wild. There the field goes on along its mean gradient instead.
    """

    def __init__(self, u: FEFunction, mesh: ExtendedMesh) -> None:
        own = mesh.own
        self._u = u
        self._hosts = mesh.hosts
        self._first_cell = len(own.cells)
        #: (cells, d + 1): the nodes of each cell of the margin.
        self.corners = mesh.whole.cells[self._first_cell :]
        feet = mesh.all_feet[self.corners]
        points = mesh.whole.points[self.corners]
        self._steps = points - own.points[feet]

        # (cells, d + 1, d + 1) each: the coordinates in the host of each corner's foot, and of the corner.
        self._feet_in_host = 1.0 * (feet[:, :, None] == own.cells[self._hosts][:, None])
        hosts = own.sorted.cell_rank[self._hosts]
        self._in_host = self._feet_in_host + np.einsum("cid,ckd->cik", self._steps, own.sorted.gradients[hosts])

        distinct, places = np.unique(feet, return_inverse=True)
        self._gradients = _mean_gradients(u, distinct)[places.reshape(feet.shape)]
        self._is_tame = self._tame_cells()

    def __call__(self, cells: Ints, barycentric: Floats) -> Floats:
        """(n, k): the values at these coordinates in cells of the margin, which are numbered as in the whole mesh."""
        cells = cells - self._first_cell
        tame = self._is_tame[cells]
        values = np.empty((len(cells), self._u.components))
        values[tame] = self._of_host(self._in_host, cells[tame], barycentric[tame])
        values[~tame] = self._along_gradient(cells[~tame], barycentric[~tame])
        return values

    def _of_host(self, in_host: Floats, cells: Ints, barycentric: Floats) -> Floats:
        coordinates = np.einsum("ni,nik->nk", barycentric, in_host[cells])
        return self._u.evaluate(self._hosts[cells], coordinates).reshape(len(cells), self._u.components)

    def _along_gradient(self, cells: Ints, barycentric: Floats) -> Floats:
        steps = np.einsum("ni,nid->nd", barycentric, self._steps[cells])
        gradients = np.einsum("ni,nikd->nkd", barycentric, self._gradients[cells])
        return self._of_host(self._feet_in_host, cells, barycentric) + np.einsum("nkd,nd->nk", gradients, steps)

    def _tame_cells(self) -> Bools:
        """(cells,): whether the host's polynomial is well determined there, and stays within the field's own range."""
        corners = self.corners.shape[1]
        distances = abs(self._in_host).sum(axis=2).max(axis=1)
        is_tame = self._u.space.degrees[self._hosts] * np.log(distances) < np.log(_LARGEST_MAGNIFICATION)
        cells = np.flatnonzero(is_tame).repeat(corners)
        at_corners = np.tile(np.eye(corners), (len(cells) // corners, 1))
        gaps = abs(self._of_host(self._in_host, cells, at_corners) - self._along_gradient(cells, at_corners))
        low, high = self._u.rough_range()
        is_tame[cells[(gaps > high - low).any(axis=1)]] = False
        return is_tame


def _mean_gradients(u: FEFunction, nodes: Ints) -> Floats:
    """(nodes, k, d): the gradient at each of these nodes, averaged over its cells."""
    own = u.mesh.sorted
    rows, cells, shares = _patch_shares(u.mesh, nodes)
    at_node = 1.0 * (own.node_order[own.cells[cells]] == nodes[rows, None])
    gradients = u.evaluate_gradient(own.cell_order[cells], at_node).reshape(len(cells), -1)
    means = sparse.csr_array((shares, (rows, np.arange(len(rows))))) @ gradients
    return means.reshape(len(nodes), u.components, own.dim)


def _patch_shares(mesh: Mesh, nodes: Ints) -> tuple[Ints, Ints, Floats]:
    """For each cell at each of `nodes`: the place in `nodes`, the cell's sorted number, and its share of the patch.

    Shares go by volume, so the wild gradient of a sliver hardly counts in a mean.
    """
    stars = mesh.sorted.stars.take(mesh.sorted.node_rank[nodes])
    volumes = mesh.sorted.volumes[stars.items]
    rows = stars.owners
    return rows, stars.items, volumes / np.add.reduceat(volumes, stars.starts[:-1])[rows]
