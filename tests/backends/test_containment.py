"""`contains` in array operations, against the charts' own."""

import numpy as np
import pytest
import shapes
from array_operations import CheckedOperations, OnAllRows
from cell_shapes import cell_arrays, cell_mesh, random_field

import fem2relu as f2r
from fem2relu.backends.containment import contains, outline_of
from fem2relu.network.plan.location import locator_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

EPS = {dtype: float(np.finfo(dtype).eps) for dtype in ("float64", "float32", "float16")}


def test_it_agrees_with_the_chart(case):
    x = np.vstack([case.points, np.array([[1e300], [-1e300]]) * np.ones(case.net.num_inputs)])
    for chart in case.net.index.charts if case.net.index else ():
        outline = outline_of(chart, locator_of(chart))
        for dtype in "float64", "float32":
            expected = np.append(chart.contains(x[:-2], EPS[dtype]), [False, False])
            assert 0 < expected.sum() < len(x) - 2
            for ops in CheckedOperations(), OnAllRows():
                assert (contains(ops, outline, x, EPS[dtype]) == expected).all()


@pytest.mark.parametrize("dtype", EPS)
@pytest.mark.parametrize("dim", [2, 3])
def test_points_that_were_rounded_off_a_wall_are_inside(dim, dtype):
    points, cells = shapes.lshape(2, dim)
    rng = np.random.default_rng(0)
    points = points @ np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    (chart,) = f2r.compile(f2r.FEFunction(f2r.Mesh(points, cells), rng.random(len(points)))).index.charts
    outline = outline_of(chart, locator_of(chart), EPS[dtype])
    wall = shapes.sample(chart.mesh.points, chart.mesh.boundary.nodes, 500, rng)[0]
    assert contains(CheckedOperations(), outline, wall.astype(dtype).astype(float), EPS[dtype]).all()
    if dtype != "float64":
        x = wall + 8 * EPS[dtype] * rng.normal(size=wall.shape)
        assert (contains(CheckedOperations(), outline, x, EPS[dtype]) == chart.contains(x, EPS[dtype])).all()
    with pytest.raises(ValueError, match="serve precisions up to"):
        contains(CheckedOperations(), outline, wall, 0.1)


def test_points_that_were_rounded_off_a_surface_are_inside():
    points, cells = cell_arrays("triangle", 3, 3)
    points = np.column_stack([points, np.sin(points.sum(axis=1))])
    (chart,) = f2r.compile(random_field(cell_mesh("triangle", points, cells), jumps=True)).index.charts
    outline = outline_of(chart, locator_of(chart))
    on = shapes.sample(points, cells, 500, np.random.default_rng(0))[0]
    rounded = on.astype(np.float32).astype(float)
    assert contains(CheckedOperations(), outline, on, EPS["float64"]).all()
    assert contains(CheckedOperations(), outline, rounded, EPS["float32"]).all()
    assert contains(CheckedOperations(), outline, rounded, EPS["float64"]).mean() < 0.5
    assert not contains(CheckedOperations(), outline, on + np.array([0, 0, 1e-5]), EPS["float32"]).any()
