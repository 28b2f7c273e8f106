"""Exact ranges over boxes, against linear programs."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapes
from cell_shapes import cell_arrays, cell_mesh, random_field
from hypothesis import given, settings
from hypothesis import strategies as st
from linear_programs import range_by_linear_programs

import fem2relu as f2r
from fem2relu.errors import InputError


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
    assert isinstance(found, f2r.Extrema)
    assert (found.min, found.max) == pytest.approx((values[:, 1].min(), values[:, 1].max()))
    assert found.argmax.tolist() == mesh.points[values[:, 1].argmax()].tolist()
    assert f2r.extrema(net, [(-0.3, -0.3), (0.2, 0.2)]).max == pytest.approx(u([-0.3, 0.2])[0, 0])


def test_map_coordinates():
    points, cells = shapes.lshape(3)
    u, _ = random_network((points, cells))
    _, far = random_network((100 * points + 5e6, cells))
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


def test_refusals():
    _, net = random_network(shapes.grid(2))
    for box, message in [
        ([(1, 0), (0, 1)], "low at or below its high"),
        ([(0, 1)], "pairs .* for 2 axes"),
        ([(2, 3), (2, 3)], "does not meet"),
    ]:
        with pytest.raises(InputError, match=message):
            f2r.extrema(net, box, clip=True)
    with pytest.raises(InputError, match="no component 'T'"):
        f2r.extrema(net, output="T")


def jumping(dim, degree, seed):
    """A field that jumps everywhere, and the same as a function on cells that share no nodes."""
    points, cells = shapes.lshape({1: 6, 2: 2, 3: 1}[dim], dim, seed)
    values = np.random.default_rng(seed).uniform(-1, 1, (len(cells), dim + 1 if degree else 1))
    apart = SimpleNamespace(points=points[cells].reshape(-1, dim), cells=np.arange(cells.size).reshape(cells.shape))
    unshared = SimpleNamespace(mesh=apart, values=np.broadcast_to(values, cells.shape).ravel())
    return f2r.CellFunction(f2r.Mesh(points, cells), [values]), unshared


@settings(max_examples=15)
@given(st.integers(1, 3), st.integers(0, 1), st.integers(0, 10**6), st.booleans())
def test_both_sides_of_a_jump_count(dim, degree, seed, on_hats):
    rng = np.random.default_rng(seed)
    u, unshared = jumping(dim, degree, seed)
    net = f2r.compile(u, construction="fan" if on_hats and dim > 1 else "tent")
    box = np.sort(rng.uniform(-1, 0, (dim, 2)))
    found = f2r.extrema(net, box)
    assert (found.min, found.max) == pytest.approx(range_by_linear_programs(unshared, box), abs=1e-8)
    points = np.array([found.argmin, found.argmax])
    assert ((box[:, 0] <= points) & (points <= box[:, 1])).all()
    assert net.forward(points) == pytest.approx([found.min, found.max], abs=1e-10)
    whole = f2r.extrema(net)
    assert (whole.min, whole.max) == pytest.approx((unshared.values.min(), unshared.values.max()), abs=1e-8)


def test_cell_data_on_quads_and_a_box_that_ends_on_a_jump():
    mesh = cell_mesh("quad", *cell_arrays("quad", 4, 2))
    net = f2r.compile(f2r.FEFunction.from_cells(mesh, [1, -2, 3]))
    found = f2r.extrema(net, [(0.1, 0.9), (0, 0.4)])
    assert (found.min, found.max) == pytest.approx((1, 3))
    with pytest.raises(InputError, match="ends on a jump"):
        f2r.extrema(net, [(0.1, 0.4), (0, 0.5)])
    with pytest.raises(InputError, match="leaves the mesh"):
        f2r.extrema(net, [(0.1, 0.6), (0, 0.6)])


@pytest.mark.parametrize(
    ("shape", "size", "jitter", "message"),
    [
        ("quad", 4, 0, "affine on each cell"),
        ("quad", 4, 0.1, "affine on each cell"),
        ("hexahedron", 8, 0.02, "flat sides"),
        ("quad", 9, 0, "degree 1"),
    ],
)
def test_a_field_that_is_not_affine_is_enclosed_but_has_no_property(shape, size, jitter, message, tmp_path):
    net = f2r.compile(random_field(cell_mesh(shape, *cell_arrays(shape, size, 1, jitter=jitter))), tol=1e-2)
    x = np.random.default_rng(0).uniform(0, 1, (2000, net.num_inputs))
    values = net.forward(x[net.contains(x)])
    found = f2r.extrema(net, time_limit=0.05)
    assert found.lower_bound <= found.min <= values.min() and values.max() <= found.max <= found.upper_bound
    assert np.isfinite(found.upper_bound) == (shape == "quad")
    with pytest.raises(InputError, match=message):
        f2r.to_vnnlib(net, tmp_path / "p.vnnlib", [(0.2, 0.3)] * net.num_inputs)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("dim", "degree", "jumps"), [(1, 1, 0), (2, 1, 0), (3, 1, 0), (2, 0, 1), (2, 1, 1), (3, 0, 1)])
def test_an_mlp_has_the_extremes_of_its_field(dim, degree, jumps, dtype, tmp_path):
    u, plain = jumping(dim, degree, seed=3)
    if not jumps:
        u = plain = random_network(shapes.lshape({1: 6, 2: 3, 3: 1}[dim], dim))[0]
    net = f2r.compile(u, construction="mlp", dtype=dtype)
    box = np.sort(np.random.default_rng(4).uniform(-1, 0, (dim, 2)))
    low, high = range_by_linear_programs(plain, box)
    found = f2r.extrema(net, box)
    assert (found.min, found.max) == pytest.approx((low, high), abs=1e-8 + 2 * net.error_bound)
    assert net.forward([found.argmin, found.argmax]) == pytest.approx([found.min, found.max], abs=1e-10)
    assert f2r.to_vnnlib(net, tmp_path / "p.vnnlib", box, margin=0.01).threshold > high


@pytest.mark.parametrize("on_cells", [False, True])
def test_an_mlp_is_run_at_few_points(on_cells, monkeypatch):
    mesh = f2r.Mesh(*shapes.grid(60))
    u = f2r.FEFunction.from_cells(mesh, np.arange(7200) // 3600) if on_cells else f2r.interpolate(mesh, "x")
    net = f2r.compile(u, construction="mlp")
    counts, call = [], f2r.Network.__call__
    monkeypatch.setattr(f2r.Network, "__call__", lambda net, x: counts.append(len(x)) or call(net, x))
    found = f2r.extrema(net)
    assert (found.min, found.max) == pytest.approx((0, 1), abs=1e-9)
    assert sum(counts) <= (1.5 * len(mesh.cells) if on_cells else len(mesh.points))


def test_an_mlp_of_a_bilinear_field_has_no_property(tmp_path):
    net = f2r.compile(random_field(cell_mesh("quad", *cell_arrays("quad", 4, 1))), construction="mlp", tol=1e-2)
    with pytest.raises(InputError, match="affine on each cell"):
        f2r.to_vnnlib(net, tmp_path / "p.vnnlib", [(0.2, 0.3)] * 2)
