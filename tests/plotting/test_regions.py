"""Linear regions against counts in closed form, the cells of meshes, and the plain pass."""

from itertools import combinations, pairwise

import numpy as np
import pytest
import shapes
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.plotting import polygons
from fem2relu.plotting.slice_view import SliceView
from fem2relu.plotting.subject import Subject


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    pyplot.close("all")


def regions(net, **options):
    """The count in the title, and the panel."""
    ax = f2r.plot(net, "regions", **options).axes[0]
    return int(ax.get_title().split()[0].replace(",", "")), ax


def length_of_kinks(ax):
    return np.nansum(np.linalg.norm(np.diff(ax.lines[0].get_xydata(), axis=0), axis=1))


def random_field(mesh, **options):
    return f2r.compile(f2r.FEFunction(mesh, np.random.default_rng(0).normal(size=len(mesh.points))), **options)


@pytest.mark.parametrize("seed", range(4))
def test_one_layer_gives_an_arrangement_of_lines(seed):
    """Lines that all cross a square leave one region, and one more for each line and for each crossing inside."""
    rng = np.random.default_rng(seed)
    normals = rng.normal(size=(12, 2))
    levels = (normals * rng.random((12, 2))).sum(axis=1)
    crossings = np.array([np.linalg.solve(normals[pair, :], levels[pair,]) for pair in combinations(range(12), 2)])
    net = f2r.Network([(normals, -levels), (rng.normal(size=(1, 12)), 0)])
    assert regions(net)[0] == 1 + 12 + ((crossings > 0) & (crossings < 1)).all(axis=1).sum()


@settings(max_examples=15)
@given(st.integers(0, 2**32), st.lists(st.integers(1, 9), max_size=5))
def test_the_polygons_tile_the_view_and_hold_the_networks_values(seed, hidden):
    rng = np.random.default_rng(seed)
    # Small whole numbers make kinks coincide, and pass through corners.
    layers = [(rng.integers(-2, 3, (m, n)), rng.integers(-1, 2, m)) for n, m in pairwise([3, *hidden, 2])]
    net = f2r.Network(layers)
    found = polygons.affine_polygons(net, SliceView.of(Subject.of(net).within([(-1, 1)] * 3), "y=0.5"))
    assert found.areas.min() > 0 and found.areas.sum() == pytest.approx(1)
    s, t = found.corners.T
    values = np.einsum("mkc,cm->mk", found.forms[found.owners], [np.ones(len(s)), s, t])
    assert_allclose(values, net(np.column_stack([2 * s - 1, np.full(len(s), 0.5), 2 * t - 1])), atol=1e-8)


@pytest.mark.parametrize("construction", ["min-tree", "fan", "cell-max", "mlp"])
def test_a_compiled_network_has_its_cells(construction):
    count, ax = regions(random_field(f2r.Mesh(*shapes.grid(4)), construction=construction))
    assert count == 32
    assert length_of_kinks(ax) == pytest.approx(6 + 4 * np.sqrt(2))


def test_cells_join_where_the_field_is_affine():
    mesh = f2r.Mesh(*shapes.grid(4))
    net = f2r.compile(f2r.interpolate(mesh, "[1e4 + abs(x - 0.5), 1e-6 * abs(x - y)]", names=["a", "b"]))
    count, ax = regions(net, component="b")
    assert (count, ax.get_title()) == (2, "2 linear regions of b")
    assert length_of_kinks(ax) == pytest.approx(np.sqrt(2))
    assert regions(net)[0] == 4


def test_a_jump_parts_regions_of_equal_slope():
    mesh = f2r.Mesh(*shapes.grid(3))
    assert regions(f2r.compile(f2r.FEFunction.from_cells(mesh, np.arange(18.0) + 1)))[0] == 18


def test_a_box_shows_the_zero_around_a_hat_in_white():
    count, ax = regions(f2r.courant(f2r.Mesh(*shapes.grid(2)), [4]), box=[(-1, 2)] * 2)
    (filled,) = ax.collections
    centres = np.array([path.vertices[:-1].mean(axis=0) for path in filled.get_paths()])
    in_patch = np.max(np.abs([*(centres.T - 0.5), centres[:, 0] - centres[:, 1]]), axis=0) < 0.5
    assert count == 7 and ((filled.get_facecolors() == 1).all(axis=1) != in_patch).all()


def test_the_sawtooth_along_a_line():
    count, ax = regions(calculus.sawtooth(6))
    x, y = ax.lines[0].get_data()
    assert count == 64
    assert_allclose(np.unique(x), np.arange(65) / 64, atol=1e-15)
    assert_allclose(y, np.round(64 * x) % 2, atol=1e-12)


def test_refusals(monkeypatch):
    mesh = f2r.Mesh(*shapes.grid(2))
    for subject, options, message in [
        (mesh, {}, "Compile"),
        (f2r.Network([([[1.0]], 0, "gelu"), ([[1.0]], 0)]), {}, '"gelu" layers'),
        (random_field(mesh), {"box": [(0, 1), (1, 1)]}, "flat"),
        (random_field(mesh), {"box": [(0, 1)]}, "2 axes"),
    ]:
        with pytest.raises(f2r.Fem2ReluError, match=message):
            f2r.plot(subject, "regions", **options)
    monkeypatch.setattr(polygons, "MAX_POLYGONS", 500)
    with pytest.raises(f2r.Fem2ReluError, match="smaller box"):
        f2r.plot(calculus.sawtooth(20), "regions")
    assert regions(calculus.sawtooth(20), box=[(0, 2**-14)])[0] == 64
