import re

import numpy as np
import pytest
import shapes
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag
from scipy.optimize import linprog

import fem2relu as f2r
from fem2relu.errors import InputError


def range_by_linear_programs(u, box):
    """One program for each cell that may meet the box, in barycentric coordinates."""
    low, high = np.transpose(box)
    values = []
    for cell in u.mesh.cells:
        corners = u.mesh.points[cell].T
        if (corners.max(axis=1) >= low).all() and (corners.min(axis=1) <= high).all():
            within, ones = np.vstack([corners, -corners]), np.ones(len(cell))
            costs = np.concatenate([u.values[cell], -u.values[cell]])
            both = linprog(
                costs, block_diag(within, within), np.tile([*high, *-low], 2), block_diag(ones, ones), [1, 1]
            )
            values += [*both.x.reshape(2, -1) @ u.values[cell]] if both.success else []
    return min(values), max(values)


def random_network(arrays, seed=0):
    u = f2r.FEFunction(f2r.Mesh(*arrays), np.random.default_rng(seed).uniform(-1, 1, len(arrays[0])))
    return u, f2r.compile(u)


@given(st.integers(1, 3), st.integers(0, 10**6), st.booleans(), st.booleans())
def test_extremes_match_linear_programs(dim, seed, on_mesh_lines, clip):
    rng = np.random.default_rng(seed)
    u, net = random_network(shapes.lshape({1: 6, 2: 3, 3: 1}[dim], dim, seed), seed)
    box = np.sort(np.column_stack([rng.uniform(-1, 0, dim), rng.uniform(-1, 1.3 if clip else 0, dim)]))
    box = np.round(box * 3) / 3 if on_mesh_lines else box
    found = f2r.extrema(net, box, clip=clip)
    assert (found.min, found.max) == pytest.approx(range_by_linear_programs(u, box), abs=1e-9)
    points = np.array([found.argmin, found.argmax])
    assert ((box[:, 0] <= points) & (points <= box[:, 1])).all()
    assert net.forward(points) == pytest.approx([found.min, found.max], abs=1e-12)


def test_the_whole_mesh_a_point_and_a_named_output():
    mesh = f2r.Mesh(*shapes.lshape(3))
    values = np.random.default_rng(0).normal(size=(len(mesh.points), 2))
    u = f2r.FEFunction(mesh, values, names=["a", "b"])
    net = f2r.compile(u)
    found = f2r.extrema(net, output="b")
    assert (found.min, found.max) == pytest.approx((values[:, 1].min(), values[:, 1].max()))
    assert found.argmax.tolist() == mesh.points[values[:, 1].argmax()].tolist()
    assert f2r.extrema(net, [(-0.3, -0.3), (0.2, 0.2)]).max == pytest.approx(u([-0.3, 0.2])[0, 0])


def test_map_coordinates():
    points, cells = shapes.lshape(3)
    (u, _), (_, far) = random_network((points, cells)), random_network((100 * points + 5e6, cells))
    box = np.array([(-1, -0.21), (-0.37, 1)])
    found = f2r.extrema(far, 100 * box + 5e6)
    assert (found.min, found.max) == pytest.approx(range_by_linear_programs(u, box), abs=1e-8)


def _with_hole(dim):
    mask = np.ones((3,) * dim, bool)
    mask[(1,) * dim] = False
    return shapes.voxels(mask)


@pytest.mark.parametrize(
    ("arrays", "inside", "leaving"),
    [
        (shapes.lshape(2), [(-1, 0), (-1, 1)], [(-1, 1e-9), (-1, 1)]),
        (_with_hole(1), [(0, 1)], [(0.5, 2.5)]),
        (_with_hole(2), [(0, 3), (1, 1)], [(0.5, 2.5)] * 2),
        (_with_hole(2), [(2, 3), (0, 3)], [(1, 2)] * 2),
        (_with_hole(3), [(0, 3), (0, 3), (0, 1)], [(0, 3)] * 3),
        (_with_hole(3), [(0, 3), (1, 1), (1.5, 1.5)], [(0, 3), (1.1, 1.1), (1.5, 1.5)]),
        (shapes.thin_slot(1e-6), [(0.5, 5.3), (0, 2)], [(0.5, 5.3), (3, 4)]),
    ],
)
def test_a_box_may_touch_the_boundary_but_not_pass_it(arrays, inside, leaving):
    u, net = random_network(arrays)
    assert f2r.extrema(net, inside).max == pytest.approx(range_by_linear_programs(u, inside)[1])
    with pytest.raises(InputError, match="leaves the mesh"):
        f2r.extrema(net, leaving)


@pytest.mark.parametrize("bound", ["max", "min"])
@pytest.mark.parametrize("holds", [True, False])
def test_properties_lie_on_either_side(bound, holds, tmp_path):
    (u, net), box = random_network(shapes.lshape(2)), [(-0.9, -1e-7), (-0.6, 0.7)]
    made = f2r.to_vnnlib(net, tmp_path / "p.vnnlib", box, bound=bound, holds=holds)
    asserts = re.findall(r"^\(assert \(([<>])= (\w+) (-?\d+\.\d+)\)\)$", (tmp_path / "p.vnnlib").read_text(), re.M)
    *sides, (relation, name, threshold) = asserts
    assert [(r, n, float(v)) for r, n, v in sides] == [
        (r, f"X_{j}", v) for j, pair in enumerate(box) for r, v in zip("><", pair, strict=True)
    ]
    least, most = range_by_linear_programs(u, box)
    reachable = most >= float(threshold) if relation == ">" else least <= float(threshold)
    assert (name, reachable, made.expected) == ("Y_0", not holds, "unsat" if holds else "sat")
    assert float(threshold) == pytest.approx(most if bound == "max" else least, abs=1e-3)


def test_refusals(tmp_path):
    u, net = random_network(shapes.grid(2))
    for box, message in [
        ([(1, 0), (0, 1)], "low at or below its high"),
        ([(0, 1)], "2 pairs"),
        ([(2, 3), (2, 3)], "does not meet"),
    ]:
        with pytest.raises(InputError, match=message):
            f2r.extrema(net, box, clip=True)
    for other in f2r.compile(f2r.interpolate(u.mesh, "x*y", 2)), f2r.calculus.maximum(net, net.with_values(-u.values)):
        with pytest.raises(InputError, match="degree 1"):
            f2r.extrema(other)
    with pytest.raises(InputError, match="rounding"):
        f2r.to_vnnlib(net, tmp_path / "p.vnnlib", [(0, 1)] * 2, margin=1e-17)
    with pytest.raises(InputError, match="no component 'T'"):
        f2r.extrema(net, output="T")
