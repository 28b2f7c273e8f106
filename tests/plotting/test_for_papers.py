"""Convergence in a chosen norm, the degrees of cells, and names that stay text."""

from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
import shapes
from cell_shapes import cell_arrays, cell_mesh, random_field
from matplotlib import pyplot
from numpy.testing import assert_allclose
from plotting.test_plot import compiled, pixels

import fem2relu as f2r
from fem2relu.plotting import slice_view


@pytest.fixture(autouse=True)
def small_pictures(monkeypatch):
    monkeypatch.setattr(slice_view, "PIXELS", {1: 100, 2: 40})
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    ("norm", "label", "error"),
    [
        ("l2", "error in L²", lambda h: h**2 / 30**0.5),
        ("h1-semi", "error in the H¹ seminorm", lambda h: h / 3**0.5),
        ("H1", "error in H¹", lambda h: np.hypot(h**2 / 30**0.5, h / 3**0.5)),
    ],
)
def test_the_error_of_a_parabola_in_each_norm(norm, label, error):
    cells = np.array([2, 4, 8])
    ax = f2r.plot([compiled(shapes.grid(n, 1), "x*x") for n in cells], reference="x*x", norm=norm).axes[0]
    assert_allclose(ax.lines[0].get_ydata(), error(1 / cells), rtol=1e-5)
    assert ax.get_ylabel() == label


def test_a_norm_is_taken_on_the_cells_and_not_on_their_box():
    u = random_field(cell_mesh("quad", *cell_arrays("quad", 4, 3, jitter=0.1)), jumps=True)
    (line,) = f2r.plot([f2r.compile(u, tol=1e-4)], reference="5", norm="l2").axes[0].lines
    assert line.get_ydata()[0] == pytest.approx(u.error("5"), rel=1e-3)


def test_each_reference_slope_runs_below_the_curve_that_is_like_it():
    sizes = np.array([10.0, 100, 1000])
    curves = {"slow": (sizes, sizes**-0.7), "fast": (10 * sizes, sizes**-2)}
    ax = f2r.plot(curves, slopes=[-2, -2 / 3], norm="l2").axes[0]
    slow, fast, steep, gentle = (np.log(line.get_xydata()) for line in ax.lines)
    for line, curve, slope in (steep, fast, -2), (gentle, slow, -2 / 3):
        assert np.polyfit(*line.T, 1)[0] == pytest.approx(slope)
        assert_allclose(line[:, 0], curve[1:, 0])
        assert (line[:, 1] < curve[1:, 1]).all() and (line[:, 1] > curve[1:, 1] - 2).all()
    assert [text.get_text() for text in ax.texts] == ["−2", "−2/3"]
    assert len(ax.get_legend().get_texts()) == 2 and ax.get_ylabel() == "error in L²"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm": "l2"}, "no bound in the l2 norm"),
        ({"norm": "l7"}, "Choose from"),
        ({"slopes": [1]}, "negative"),
        ({"slopes": -1}, "two different sizes"),
    ],
)
def test_refusals_of_convergence(options, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        f2r.plot([f2r.calculus.square(3)], **options)


def test_a_norm_needs_one_domain():
    points, cells = shapes.grid(1)
    net = compiled((points, cells), 1) + compiled((points + 0.5, cells), 2)
    with pytest.raises(f2r.Fem2ReluError, match="several meshes"):
        f2r.plot([net], reference="3", norm="l2")


def with_degrees(dim):
    """A function of degree 1 left of x = ½, and right of it of degree 3 below y = ½ and 4 above."""
    mesh = f2r.Mesh(*shapes.grid(4, dim))
    x, y = mesh.points[mesh.cells].mean(axis=1).T[:2]
    return f2r.interpolate(mesh, "x", degree_at(x, y))


def degree_at(x, y):
    return np.where(x < 0.5, 1, np.where(y < 0.5, 3, 4))


def test_each_triangle_has_the_colour_of_its_degree():
    (ax,) = f2r.plot(with_degrees(2), "degrees").axes
    (triangles,) = ax.collections
    degrees = degree_at(*np.array([path.vertices[:3].mean(axis=0) for path in triangles.get_paths()]).T)
    (bar,) = (child.collections[-1] for child in ax.child_axes)
    assert_allclose(triangles.get_facecolors(), bar.to_rgba(degrees))
    assert len(np.unique(triangles.get_facecolors(), axis=0)) == 3
    assert ax.get_title() == "32 cells of degrees 1 to 4"


@pytest.mark.parametrize("level", [0, 0.3, 0.5, 1])
def test_the_degrees_in_a_slice(level):
    x, y, degrees = pixels(f2r.plot(with_degrees(3), "degrees", slice={"z": level}).axes[0])
    assert (degrees == degree_at(x, y)).all()


def test_the_degree_of_other_cells():
    u = random_field(cell_mesh("quad", *cell_arrays("quad", 8, 2)))
    assert np.nanmin(pixels(f2r.plot(u, "degrees").axes[0])[2]) == 2


def test_the_smallest_cells_are_magnified():
    u = f2r.interpolate_hp(f2r.Mesh(*shapes.lshape(1)), "x", 8)
    smallest = np.ptp(u.mesh.points[u.mesh.cells], axis=1).max(axis=1).min()
    *_, last = panels = f2r.plot(u, "degrees").axes
    assert len(panels) == 3 and 1 / 40 <= smallest / np.ptp(last.get_xlim()) <= 1 / 4
    assert np.prod(last.get_xlim()) < 0 and np.prod(last.get_ylim()) < 0
    (ax,) = f2r.plot(u, "degrees", box=[(-0.5, 0.5), (0, 1)]).axes
    assert ax.get_xlim() == (-0.5, 0.5)


def test_degrees_in_1d_are_bars_in_the_order_of_the_cells():
    mesh = f2r.Mesh([1, 0, 1e-20, 1e-10], [[3, 0], [1, 2], [2, 3]])
    (ax,) = f2r.plot(f2r.interpolate(mesh, "x", [5, 1, 2]), "degrees").axes
    assert ax.patches[0].get_data().values.tolist() == [1, 2, 5]
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1e−20", "1e−10", "1"]


@pytest.mark.parametrize("dim", [1, 2])
def test_nothing_is_drawn_outside_the_box(dim):
    mesh = f2r.Mesh(*(shapes.grid(8, 1) if dim == 1 else shapes.lshape(4)))
    figure = f2r.plot(mesh, box=[(0.25, 0.3), (-0.3, -0.25)][:dim])
    figure.draw_without_rendering()
    assert (figure.get_tightbbox().size < 1.1 * figure.get_size_inches()).all()
    with pytest.raises(f2r.Fem2ReluError, match="none of the domain"):
        f2r.plot(f2r.interpolate(mesh, "x"), "degrees", box=[(5, 6)] * dim)


def test_a_network_has_no_degrees():
    with pytest.raises(f2r.Fem2ReluError, match="Draw the function"):
        f2r.plot(compiled(shapes.grid(1), "x"), "degrees")


NAMES = [r"$\nonsense$", r"_a\$b$", "<b>&\x07"]


@pytest.mark.parametrize(
    ("kind", "options"),
    [("field", {}), ("field", {"slice": {"y": 0.5}}), ("regions", {"slice": {"y": 0.5}}), ("convergence", {})],
)
def test_names_are_shown_as_they_are(kind, options, tmp_path):
    net = compiled(shapes.grid(1), "[x, y, x]", names=NAMES).with_info(input_names=("$^$", "y"))
    subject = dict.fromkeys(NAMES, ([1], [1])) if kind == "convergence" else net
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        f2r.plot(subject, kind, path=tmp_path / "u.svg", **options)
    shown = {text.strip() for text in ElementTree.parse(tmp_path / "u.svg").getroot().itertext()}
    assert shown >= {*NAMES[:2], "<b>&"}
    assert kind == "convergence" or "$^$" in shown


def test_names_never_reach_tex():
    with matplotlib.rc_context({"text.usetex": True}):
        ax = f2r.plot(compiled(shapes.grid(1, 1), "[x, x, x]", names=NAMES)).axes[0]
    assert not any(text.get_usetex() for text in [ax.title, ax.xaxis.label, *ax.get_legend().get_texts()])


def test_a_pdf_has_no_fonts_of_type_3(tmp_path):
    f2r.plot(([1, 10], [1, 0.1]), path=tmp_path / "u.pdf")
    assert b"/Type3" not in (tmp_path / "u.pdf").read_bytes()
