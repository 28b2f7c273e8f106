"""The affine function that a network is on each simplex, read from inside the simplex, since the field may jump."""

from typing import NamedTuple

import numpy as np

from fem2relu.errors import InputError
from fem2relu.geometry.barycentric import coordinates
from fem2relu.geometry.cell_blocks import CellBlock
from fem2relu.geometry.sampling import random_barycentric
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.splitting import split_cells, with_centres
from fem2relu.geometry.unit_box import face_points
from fem2relu.network.chart import Chart
from fem2relu.network.index import AnyChart
from fem2relu.network.network import Network
from fem2relu.support.arrays import EPS, Floats, Ints
from fem2relu.support.text import place

# A plane is read halfway from the centre to the corners. At the corners, that magnifies rounding less than this.
_MAGNIFICATION = 8
# A polynomial that is not affine misses its plane at all but a null set, so a few random points show it.
_TEST_POINTS = 3
# An extreme is approached from these shares of the band inside its cell. The ramp is mostly far thinner than the band.
_DEPTHS = np.array([0, 1e-4, 1e-2, 1, 8])
# A whole material may tie for an extreme, and one vertex will do. So only this many are tried at a time.
_TIES_AT_ONCE = 256
# The four corners of a face lie in a plane if they span less than this share of the volume that its edges could.
_FLAT = 1e-10
_USE_SPLIT = "For a network that has them, read the file with split=True."


class NotAffineError(InputError):
    """The network is not known to be affine on the simplices of one mesh."""


def simplices_of(chart: AnyChart) -> SortedMesh:
    """Simplices that fill the cells of a chart exactly. They need not conform."""
    if isinstance(chart, Chart):
        return chart.mesh
    mapped = chart.mesh
    if mapped.cell_dim < mapped.dim:
        raise NotAffineError("Exact extremes are not known for a surface or a line in space, since a box leaves it.")
    if any(element.degree > 1 for element in mapped.elements) or _has_warped_face(mapped.points[mapped.box_corners]):
        raise NotAffineError(
            f"Exact extremes are known only on cells with flat sides and no nodes but corners. {_USE_SPLIT}"
        )
    cell_blocks = [CellBlock(shape, nodes, np.arange(len(nodes))) for shape, nodes, _ in mapped.cell_blocks]
    (simplices,), centres = split_cells(mapped.points, cell_blocks)
    return SortedMesh(with_centres(mapped.points, centres), simplices.nodes)


def rounding_of(net: Network) -> float:
    """How far rounding may move the network. Its other errors are distances from a field, and do not move it."""
    return float(net.error_budget.of_cause("rounding").by_output.max()) if net.error_budget else 0.0


class AffinePieces(NamedTuple):
    """A scalar network on some simplices of a mesh."""

    net: Network
    mesh: SortedMesh
    #: (c,): the simplices, and (c, d + 1): the values that each has at its corners.
    cells: Ints
    values: Floats
    #: How far these may be off.
    rounding: float

    @classmethod
    def of(cls, net: Network, mesh: SortedMesh, cells: Ints, *, check: bool = True) -> "AffinePieces":
        """Refuses a network that is not affine on one of the simplices. Without `check`, its degree is trusted."""
        corners = mesh.points[mesh.cells[cells]]

        def at(barycentric: Floats) -> Floats:
            x = corners[:, :1] + barycentric @ (corners - corners[:, :1])
            return net(x.reshape(-1, mesh.dim)).reshape(len(cells), -1)

        halfway = (np.eye(mesh.dim + 1) + 1 / (mesh.dim + 1)) / 2
        if net.info.degree == 0 and not check:
            values = at(halfway.mean(axis=0, keepdims=True)).repeat(mesh.dim + 1, axis=1)
        else:
            values = at(halfway) @ np.linalg.inv(halfway).T
        rounding = _MAGNIFICATION * (rounding_of(net) + EPS * abs(values).max())
        if not check:
            return cls(net, mesh, cells, values, rounding)
        tests = random_barycentric(_TEST_POINTS, mesh.dim, np.random.default_rng(0)) @ halfway
        misses = abs(at(tests) - values @ tests.T).max(axis=1)
        if misses.max() > rounding:
            raise NotAffineError(
                f"Exact extremes are known only for a field that is affine on each cell, and near "
                f"{place(corners[misses.argmax()].mean(axis=0))} this one is not. {_USE_SPLIT}"
            )
        return cls(net, mesh, cells, values, rounding)

    def extremes_from_inside(self, rows: Ints, vertices: Floats) -> Floats:
        """(n, d): points at which the network attains the least and the greatest value that any piece has at a vertex.

        Vertex i, of `vertices` (v, d), is one of the part in a box of the simplex rows[i]. An extreme that is not
        attained belongs to the far side of a jump on which the box ends, and is refused.
        """
        own = (coordinates(self.mesh.maps, self.cells[rows], vertices) * self.values[rows]).sum(axis=1)
        counts = np.bincount(rows)[rows]
        to_centres = np.column_stack([np.bincount(rows, column)[rows] / counts - column for column in vertices.T])
        depths = (_DEPTHS * (self.net.info.band or 0.0)).clip(max=1)
        points = []
        for sign in (-1, 1):
            extreme = (sign * own).max()
            tied = np.flatnonzero(sign * own >= extreme - self.rounding)
            tied = tied[np.argsort(-sign * own[tied], kind="stable")]
            enough = extreme - 2 * self.rounding - depths[-1] * np.ptp(self.values[rows[tied]], axis=1).max()
            for some in np.split(tied, range(_TIES_AT_ONCE, len(tied), _TIES_AT_ONCE)):
                tried = (vertices[some] + depths[:, None, None] * to_centres[some]).reshape(-1, self.mesh.dim)
                reached = sign * self.net(tried)
                if reached.max() >= enough:
                    points.append(tried[reached.argmax()])
                    break
            else:
                raise InputError(
                    f"The box ends on a jump of the field at {place(vertices[tied[0]])}, so rounding decides whether "
                    "the other side counts. Move that side of the box a little."
                )
        return np.array(points)


def _has_warped_face(box_corners: Floats) -> bool:
    """Whether some cell has a face that is not flat, given the corners (cells, 2^d, d) of their unit boxes."""
    if box_corners.shape[2] < 3:
        return False
    for face in face_points(2, 3):
        edges = box_corners[:, face[1:]] - box_corners[:, face[:1]]
        if (abs(np.linalg.det(edges)) > _FLAT * np.linalg.norm(edges, axis=2).prod(axis=1)).any():
            return True
    return False
