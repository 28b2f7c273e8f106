"""Point location in array operations, against the charts' own search and against brute force."""

from functools import cache

import numpy as np
import pytest
import shapes
from array_operations import CheckedOperations, OnAllRows
from backends.conftest import NETWORKS, _case
from cell_shapes import cell_mesh

import fem2relu as f2r
from fem2relu.geometry.sorted_mesh import SortedMesh
from fem2relu.network.chart import Chart
from fem2relu.network.plan import location
from fem2relu.network.tent_chart import SUPPORT
from fem2relu.support.ragged import Ragged

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


OPS = CheckedOperations()


def _moved(arrays, scale, shift):
    return arrays[0] * scale + shift, arrays[1]


MESHES = shapes.HARD | {
    "random": lambda: shapes.delaunay(3000),
    "random in 3D": lambda: shapes.delaunay(500, 3),
    "random in 4D": lambda: shapes.delaunay(40, 4),
    "6D": lambda: shapes.delaunay(12, 6),
    "boundary layer": shapes.boundary_layer,
    "bent sheet": shapes.bent_sheet,
    "graded to 1e-30": lambda: shapes.graded(3000, 1e-30),
    "map coordinates": lambda: _moved(shapes.lshape(6), 0.1, [5e5, 6e6]),
    "tiny": lambda: _moved(shapes.lshape(4), 1e-30, 0),
}


@cache
def bare_chart(name):
    mesh = SortedMesh(*MESHES[name]())
    chart = Chart(mesh, np.empty((0, 2 * mesh.dim)), Ragged.empty(len(mesh.cells)), np.full(len(mesh.points), 1e-9))
    return chart, location.locator_of(chart)


def around(mesh, rng, count=300):
    """Points in the box around a mesh, just beside its boundary, and as far away as floats go."""
    low, high = mesh.bounds
    wall = shapes.sample(mesh.points, mesh.boundary.nodes, count, rng)[0]
    beside = wall + rng.normal(size=wall.shape) * (high - low) * 10 ** rng.uniform(-6, -1, (count, 1))
    return np.vstack([rng.uniform(1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low, wall.shape), beside, far(mesh.dim)])


def far(dim):
    rng = np.random.default_rng(0)
    return rng.choice([-1e308, -1e300, 0.3, 1e20, 1e300], (20, dim)) * rng.uniform(1, 1.7, (20, dim))


def coordinates(corners, x):
    """(n, d + 1): the barycentric coordinates of x[i] among corners[i]."""
    edges = (corners[:, 1:] - corners[:, :1]).transpose(0, 2, 1)
    rest = np.linalg.solve(edges, (x - corners[:, 0])[:, :, None])[:, :, 0]
    return np.column_stack([1 - rest.sum(axis=1), rest])


@pytest.mark.parametrize("name", MESHES)
def test_every_point_of_a_mesh_gets_a_cell_that_holds_it(name):
    (chart, locator), rng = bare_chart(name), np.random.default_rng(0)
    mesh = chart.mesh
    samples = [shapes.sample(mesh.points, cells, 1000, rng)[0] for cells in (mesh.cells, mesh.boundary.nodes)]
    x = np.vstack([mesh.points, *samples])
    cells = location.find_cells(OPS, locator, x)
    assert cells.min() >= 0
    corners = mesh.points[mesh.cells[cells]]
    rounding = 1e-14 * mesh.steepness[cells] * abs(corners).max(axis=(1, 2))
    expected = coordinates(corners, x)
    assert (expected.min(axis=1) >= -rounding).all()
    assert (abs(np.transpose(location.barycentric(OPS, locator, x, cells)) - expected).max(axis=1) <= rounding).all()

    moved = location.moved_inward(OPS, locator, x, cells)
    assert coordinates(corners, moved).min() > 0.9e-9
    assert (abs(coordinates(corners, moved) - expected).max(axis=1) <= 1e-8 + 10 * rounding).all()
    is_deep = expected.min(axis=1) > 1e-4
    assert (moved[is_deep] == x[is_deep]).all()


@pytest.mark.parametrize("ops", [OPS, OnAllRows()], ids=["some rows", "all rows"])
@pytest.mark.parametrize("name", MESHES)
def test_points_around_a_mesh_get_the_cells_of_the_chart(name, ops):
    chart, locator = bare_chart(name)
    x = around(chart.mesh, np.random.default_rng(1), 100)
    cells = location.find_cells(ops, locator, x)
    is_far = abs(x).max(axis=1) >= 1e20
    assert (cells[is_far] == -1).all()
    assert (cells[~is_far] == chart.mesh.locate(x[~is_far])).all()
    assert (location.moved_inward(ops, locator, x, cells) == x)[cells < 0].all()
    assert np.isfinite(location.barycentric(ops, locator, x, cells)).all()
    assert (location.overlapping(ops, locator, x, cells) == -1).all()


@pytest.mark.parametrize("ops", [OPS, OnAllRows()], ids=["some rows", "all rows"])
@pytest.mark.parametrize("name", [name for name in NETWORKS if name not in ("by hand", "affine")])
def test_the_index_regions_are_those_of_the_chart(name, ops):
    net, points = _case(name)
    rng = np.random.default_rng(2)
    # Off the faces, where only one cell is right.
    shifts = (1e-7 * abs(points).max(axis=1, keepdims=True) + 1e-13) * rng.normal(size=points.shape)
    x = np.vstack([points + shifts, far(net.num_inputs) / 1e8])
    for chart in net.index.charts:
        locator = location.locator_of(chart)
        cells = location.find_cells(ops, locator, x)
        others = location.overlapping(ops, locator, x, cells)
        assert others.shape == (len(x), locator.most_overlaps)

        regions, rows, lists = chart.find(x)
        expected = [[region] if region >= 0 else [] for region in regions]
        for number, row in enumerate(rows):
            expected[row] = sorted(lists.row(number))
        found = np.column_stack([cells, np.where(others < 0, -1, others + locator.num_cells)])
        assert [sorted(row[row >= 0]) for row in found] == expected
        moved = location.moved_inward(ops, locator, x, cells)
        assert np.allclose(moved, chart.moved_inward(x), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("name", ["fans", "fans in 3D", "graded", "no margin", "tents on hats"])
def test_points_on_the_boundary_get_cells_of_the_mesh(name):
    (chart,), rng = _case(name).net.index.charts, np.random.default_rng(3)
    mesh, locator = chart.mesh, location.locator_of(chart)
    x = shapes.sample(mesh.points, mesh.boundary.nodes, 2000, rng)[0]
    x *= 1 + np.finfo(float).eps * rng.integers(-1, 2, x.shape)
    cells = location.find_cells(OPS, locator, x)
    assert ((cells >= 0) & (cells < len(mesh.cells))).all()
    assert coordinates(mesh.points[mesh.cells[cells]], location.moved_inward(OPS, locator, x, cells)).min() > 0


def _on_a_surface():
    points, cells = shapes.delaunay(150)
    return np.column_stack([points, np.sin(3 * points.sum(axis=1))]), cells


TENT_MESHES = {
    "slivers": lambda: shapes.delaunay(300),
    "slivers in 3D": lambda: shapes.delaunay(60, 3),
    "boundary layer": shapes.boundary_layer,
    "graded": lambda: shapes.graded(300, 1e-12),
    "map coordinates": MESHES["map coordinates"],
    "intervals": MESHES["interval"],
    "surface": _on_a_surface,
}


@pytest.mark.parametrize("name", TENT_MESHES)
def test_all_tents_at_a_point_are_found_in_short_lists(name):
    (points, cells), rng = TENT_MESHES[name](), np.random.default_rng(4)
    mesh = cell_mesh({2: "line", 3: "triangle", 4: "tetra"}[cells.shape[1]], points, cells)
    (chart,) = f2r.compile(f2r.FEFunction.from_cells(mesh, rng.random(len(cells)))).index.charts
    on_faces, own, _ = shapes.sample(points, cells, 1500, rng)
    # Along the line to a corner, and past it, where the tips of the supports are.
    shifts = (points[cells[own, 0]] - on_faces) * (1 + 10 ** rng.uniform(-4, 0, (len(own), 1)))
    x = np.vstack([points, on_faces, on_faces + shifts])
    locator = location.locator_of(chart)
    found = location.overlapping(OPS, locator, x, location.find_cells(OPS, locator, x))

    tents = chart.tents
    distances = np.zeros((len(x), len(tents)))
    for planes in tents.hulls.swapaxes(0, 1):
        distances += (((x[:, None] - tents.anchors) * planes[:, :-1]).sum(axis=2) + planes[:, -1]).clip(min=0)
    counts = np.zeros((len(x), len(tents) + 1), int)
    np.add.at(counts, (np.arange(len(x))[:, None], found), 1)
    assert (counts[:, :-1] == (distances <= SUPPORT))[abs(distances - SUPPORT) > 1e-4].all()
    assert locator.most_overlaps <= 4 * (distances <= SUPPORT).sum(axis=1).max()


@pytest.mark.parametrize("name", ["random", "random in 3D", "graded to 1e-30", "boundary layer"])
def test_few_points_need_a_list_of_cells(name):
    chart, locator = bare_chart(name)
    rng, searched = np.random.default_rng(5), []
    corners = chart.mesh.points[chart.mesh.cells[rng.integers(len(chart.mesh.cells), size=5000)]]
    x = np.einsum("nk,nkd->nd", rng.dirichlet(np.ones(corners.shape[1]), len(corners)), corners)

    class Counting(CheckedOperations):
        def take_columns(self, table, rows):
            if table is locator.cells.allowances:
                searched.append(len(rows))
            return super().take_columns(table, rows)

    assert location.find_cells(Counting(), locator, np.vstack([x, x + 10])).clip(max=0).sum() == -len(x)
    assert sum(searched) < 0.03 * len(x)


@pytest.mark.parametrize("name", ["fans in 3D", "graded", "embedded", "tents on hats", "surface"])
def test_the_tables_hold_only_what_every_backend_takes(name):
    def leaves(tree):
        return [leaf for part in tree for leaf in leaves(part)] if hasattr(tree, "_fields") else [tree]

    for chart in _case(name).net.index.charts:
        for leaf in leaves(location.locator_of(chart)):
            if isinstance(leaf, np.ndarray):
                assert leaf.dtype in (np.float64, np.int64) and leaf.flags.c_contiguous and leaf.size
            else:
                assert type(leaf) in (int, float, bool, type(None))
