"""Point location in stretched meshes, where walks start from a tree of planes."""

import numpy as np
import pytest

from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.geometry.start_tree import StartTree
from tests import shapes


def stretched_and_turned(nodes, dim):
    points, cells = shapes.delaunay(nodes, dim)
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(dim, dim))).Q
    return points * [1e-4, 1, 1][:dim] @ turn, cells


STRETCHED = {
    "2D": lambda: stretched_and_turned(5000, 2),
    "3D": lambda: stretched_and_turned(5000, 3),
    "boundary layer": lambda: shapes.boundary_layer(1e-6, 100, 60),
}


@pytest.mark.parametrize("name", STRETCHED)
def test_a_point_is_found_in_the_cell_that_it_was_drawn_from(name):
    rng = np.random.default_rng(0)
    mesh = SortedMesh(*STRETCHED[name]())
    cells = rng.integers(len(mesh.cells), size=3000)
    x = np.einsum("nk,nkd->nd", rng.dirichlet(np.full(mesh.dim + 1, 3), len(cells)), mesh.points[mesh.cells[cells]])
    assert isinstance(mesh._starts, StartTree)
    assert np.array_equal(mesh.locate(x), cells)
    assert (mesh.locate(np.vstack([x + 100, np.full((1, mesh.dim), np.nan)])) == -1).all()
