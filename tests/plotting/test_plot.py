"""Pictures show the right values at their pixels, and bad options are refused."""

import numpy as np
import pytest
import shapes
from backends.conftest import NETWORKS
from matplotlib import pyplot
from numpy.testing import assert_allclose

import fem2relu as f2r
from fem2relu.errors import InputError
from fem2relu.plotting import slice_view


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr(slice_view, "PIXELS", {1: 100, 2: 40})
    yield
    pyplot.close("all")


def pixels(ax):
    """The centre of each pixel, and its value: NaN where it is blank."""
    (image,) = ax.images
    values, (left, right, bottom, top) = image.get_array().astype(float).filled(np.nan), image.get_extent()
    rows, columns = (np.indices(values.shape).reshape(2, -1) + 0.5) / np.array(values.shape)[:, None]
    return left + columns * (right - left), bottom + rows * (top - bottom), values.ravel()


def compiled(arrays, formula, **options):
    return f2r.compile(f2r.interpolate(f2r.Mesh(*arrays), formula, **options))


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_has_a_field_and_layers_to_draw(name):
    net = NETWORKS[name]()
    ax = f2r.plot(net, component=0).axes[0]
    if ax.name == "3d":
        assert ax.collections
    else:
        assert np.isfinite(pixels(ax)[2] if ax.images else ax.lines[0].get_ydata()).any()
    titles = [ax.get_title() for ax in f2r.plot(net, "sparsity").axes]
    assert len(titles) == min(net.num_layers, 12)
    assert titles[-1].startswith(f"layer {net.num_layers} of")


def test_the_field_is_the_networks_and_blank_outside():
    x, y, values = pixels(f2r.plot(compiled(shapes.lshape(2), "x + 3*y")).axes[0])
    assert_allclose(values, np.where((x > 0) & (y > 0), np.nan, x + 3 * y), atol=1e-12)


def test_slices_and_components():
    u = f2r.interpolate(f2r.Mesh(*shapes.lshape(1, 3)), "[x + 2*y + 4*z, 1]", names=["a", "b"])
    for subject in u, f2r.compile(u):
        first, second = f2r.plot(subject, slice="y = 0.25").axes
        x, z, values = pixels(first)
        assert_allclose(values, np.where((x > 0) & (z > 0), np.nan, x + 0.5 + 4 * z), atol=1e-12)
        assert (first.get_ylabel(), second.get_title()) == ("z", "b at y = 0.25")
        (line,) = f2r.plot(subject, component="a", slice={"x": -1, "z": 0.5}).axes[0].lines
        assert_allclose(line.get_ydata(), 1 + 2 * line.get_xdata(), atol=1e-12)


@pytest.mark.parametrize("reference", ["x*x", ["x*x"], lambda x: x[:, 0] ** 2])
def test_the_error_of_an_interpolant(reference):
    ax = f2r.plot(compiled(shapes.grid(1, 1), "x*x"), reference=reference).axes[0]
    x, error = ax.lines[0].get_data()
    assert_allclose(error, x - x * x, atol=1e-12)
    assert ax.get_title() == "error of u, up to 0.25"


def test_the_patches_that_are_not_convex_are_marked():
    ax = f2r.plot(f2r.Mesh(*shapes.HARD["structured L"]())).axes[0]
    x, y, shaded = pixels(ax)
    assert ax.lines[-1].get_xydata().tolist() == [[3, 3]]
    assert (shaded == 1).any() and np.maximum(abs(x - 3), abs(y - 3))[shaded == 1].max() < 1


@pytest.mark.parametrize("level", [0, 0.3, 0.5, 1])
def test_the_outline_of_a_slice_is_the_whole_boundary(level):
    outline = f2r.plot(f2r.Mesh(*shapes.grid(2, 3)), slice=f"z={level}").axes[0].lines[-1]
    assert np.nansum(np.linalg.norm(np.diff(outline.get_xydata(), axis=0), axis=1)) == pytest.approx(4)


def test_the_hat_is_the_courant_element():
    mesh = f2r.Mesh(*shapes.grid(4))
    for subject in mesh, f2r.compile(f2r.interpolate(mesh, 7)):
        x, y, values = pixels(f2r.plot(subject, "hat").axes[0])
        a, b = 4 * x - 2, 4 * y - 2
        assert_allclose(values, np.clip(1 - np.max(np.abs([a, b, a - b]), axis=0), 0, None), atol=1e-12)


def test_sparsity_shows_each_weight():
    weight = np.random.default_rng(0).random((5, 7)) > 0.6
    image = f2r.plot(f2r.Network([(weight, 0)]), "sparsity").axes[0].images[0]
    assert (image.get_array() == weight).all()


def test_convergence_curves():
    nets = [compiled(shapes.grid(n, 1), "x*x") for n in (16, 4, 8)]
    ax = f2r.plot({"P1": nets, "given": ([10, 1000], [1, 1e-6])}, reference="x*x").axes[0]
    assert_allclose(ax.lines[0].get_ydata(), 0.25 / np.array([4, 8, 16]) ** 2, rtol=1e-3)
    assert ax.get_legend().get_texts()[1].get_text() == "given, slope −3.00"


@pytest.mark.parametrize(("suffix", "start"), [(".png", b"\x89PNG"), (".SVG", b"<?xml"), (".pdf", b"%PDF")])
def test_files_are_written_without_pyplot_and_names_stay_text(suffix, start, tmp_path):
    f2r.plot(compiled(shapes.grid(1), "x", names=[r"$\nonsense$"]), path=tmp_path / f"u{suffix}")
    assert (tmp_path / f"u{suffix}").read_bytes().startswith(start)
    assert not pyplot.get_fignums()


def test_drawing_into_given_axes():
    figure, (left, right) = pyplot.subplots(1, 2)
    net = compiled(shapes.grid(1), "x")
    assert f2r.plot(net, ax=left) is f2r.plot(net, "sparsity", ax=right) is figure
    assert left.images and len(figure.axes) == 1 + net.num_layers


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "surface"}, "Choose from"),
        ({"kind": "error"}, "needs a reference"),
        ({"kind": "mesh", "node": 3}, "takes no node"),
        ({"kind": "convergence"}, "list of networks"),
        ({"node": 27}, "0 to 26"),
        ({"component": "T"}, "no component"),
        ({"slice": "t=1"}, "axes are x, y, z"),
        ({"slice": "z=2"}, "from 0 to 1"),
        ({"slice": "x=0,y=0,z=0"}, "every axis"),
        ({"reference": "[x, y]"}, "shape"),
        ({"path": "u.txt"}, "must end in"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        f2r.plot(compiled(shapes.grid(2, 3), "x"), **options)


def legend(*arguments, **options):
    return [text.get_text() for text in f2r.plot(*arguments, **options).axes[0].get_legend().get_texts()]


def test_networks_of_a_jump_are_measured_in_their_own_norm():
    nets = [f2r.approximate.piecewise("x", 1, "x - 0.3", [(0, 1)], tol=tol) for tol in (1e-2, 1e-4)]
    ax = f2r.plot(nets, reference="x + (x < 0.3)").axes[0]
    # The trapezoidal rule on points that crowd toward the jump from both sides.
    x = np.unique(np.r_[np.linspace(0, 1, 1001), 0.3 + np.outer([-1, 1], np.geomspace(1e-15, 0.2, 20_000)).ravel()])
    expected = [np.sqrt(np.trapezoid((net(x) - x - (x < 0.3)) ** 2, x)) for net in nets]
    assert_allclose(ax.lines[0].get_ydata(), expected, rtol=0.05)
    assert ax.get_ylabel() == "error in L²"
    assert f2r.plot(nets[0], reference="x + (x < 0.3)").axes[0].get_title().endswith(" in L²")
    with pytest.raises(InputError, match="own label"):
        f2r.plot([nets[0], f2r.calculus.square(3)])
    assert legend({"a": nets[:1], "b": [f2r.calculus.square(3)]}) == ["a, error bound in L²", "b, error bound"]


def test_networks_for_h1_are_measured_in_h1():
    u = f2r.interpolate(f2r.Mesh(*shapes.grid(2)), "x^3", 2)
    (line,) = f2r.plot([f2r.compile(u, norm="h1")], reference="x^3").axes[0].lines
    assert line.get_ydata()[0] == pytest.approx(u.error("x^3", "h1"), rel=1e-4)


@pytest.mark.parametrize(
    "curve",
    [([100, 101, 103], [1, 0.4, 0.1]), ([10, 20], [1, 1e-16]), ([10, 100, 1000], [1, 1e-6, 0.1]), ([5, 5], [1, 2])],
)
def test_a_curve_that_follows_no_power_has_no_slope(curve):
    assert legend({"errors": curve}) == ["errors"]


def test_rounding_has_no_slope():
    assert legend({"P1": [compiled(shapes.grid(n), "0.3 + x") for n in (3, 6, 12)]}, reference="0.3 + x") == ["P1"]


def test_every_mesh_of_a_combination_is_drawn_whole():
    points, cells = shapes.grid(2)
    left, right = compiled((points, cells), 1), compiled((points + 0.5, cells), 2, degree=2)
    ax = f2r.plot(f2r.calculus.add(left, right)).axes[0]
    x, y, values = pixels(ax)
    assert ax.get_xlim() == ax.get_ylim() == (0, 1.5)
    assert (np.isfinite(values) == ((np.maximum(x, y) < 1) | (np.minimum(x, y) > 0.5))).all()

    line = compiled(shapes.grid(3, 1), "x")
    moved = f2r.calculus.concatenate(line, f2r.calculus.affine(0.5, -2))
    ax = f2r.plot(f2r.calculus.full_parallel(line, moved), component=1).axes[0]
    assert_allclose([ax.get_xlim(), ax.get_ylim()], [(0, 1), (4, 6)])
    assert np.isfinite(pixels(ax)[2]).all()


def test_the_margin_is_not_drawn():
    mesh = f2r.Mesh(*shapes.lshape(2))
    net = f2r.compile(f2r.interpolate(mesh, "x + 3*y"), margin=0.1)
    ax = f2r.plot(net).axes[0]
    x, y, values = pixels(ax)
    assert ax.get_xlim() == ax.get_ylim() == (-1, 1)
    assert (np.isnan(values) == ((x > 0) & (y > 0))).all()
    hats = [pixels(f2r.plot(subject, "hat", node=1).axes[0])[2] for subject in (net, mesh)]
    assert_allclose(*hats, atol=1e-12)


def test_an_mlp_shows_its_field_its_error_and_its_layers(monkeypatch):
    u = f2r.interpolate(f2r.Mesh(*shapes.lshape(2)), "x + 3*y")
    net = f2r.compile(u, construction="mlp")
    x, y, values = pixels(f2r.plot(net).axes[0])
    assert_allclose(values, np.where((x > 0) & (y > 0), np.nan, x + 3 * y), atol=1e-12)
    assert np.nanmax(abs(pixels(f2r.plot(net, reference=u).axes[0])[2])) <= net.error_bound
    assert len(f2r.plot(net, "sparsity").axes) == min(net.num_layers, 12)

    monkeypatch.setattr(slice_view, "PIXELS", {2: 600})
    monkeypatch.setattr(slice_view, "_MAX_DENSE_PRODUCTS", 70**2 * net.num_parameters)
    assert len(pixels(f2r.plot(net).axes[0])[2]) == 70**2
