"""Pictures of fields that are given cell by cell: true cells, sharp jumps, and surfaces and lines in space."""

import numpy as np
import pytest
from backends.conftest import NETWORKS
from cell_shapes import cell_arrays, cell_mesh, random_field
from matplotlib import colormaps, pyplot
from numpy.testing import assert_allclose
from plotting.test_plot import pixels, small_pictures  # noqa: F401, since the fixture applies here too

import fem2relu as f2r
from fem2relu.errors import InputError
from fem2relu.plotting import cell_outlines


@pytest.fixture(autouse=True)
def large_tiles(monkeypatch):
    monkeypatch.setattr(cell_outlines, "_PIECE_SHARE", 1 / 40)


def length(line):
    return np.nansum(np.linalg.norm(np.diff(line.get_xydata(), axis=0), axis=1))


def test_quads_have_no_diagonals_and_a_hanging_side_is_no_boundary():
    edges, outline = f2r.plot(cell_mesh("quad", *cell_arrays("quad", 4, 4, notch=False))).axes[0].lines
    assert (length(edges), length(outline)) == pytest.approx((10, 4))
    assert length(f2r.plot(NETWORKS["hanging node"](), "mesh").axes[0].lines[-1]) == pytest.approx(10 / 3)


def test_a_curved_side_is_drawn_curved_and_whole():
    points, cells = cell_arrays("quad", 9, 1)
    x, y = points.T
    ax = f2r.plot(cell_mesh("quad", np.column_stack([x, y * (1 + x * (1.5 - x))]), cells)).axes[0]
    x, y = ax.lines[-1].get_xydata().T
    on_top = (x > 1e-9) & (x < 1 - 1e-9) & (y > 0.5)
    assert on_top.sum() > 20 and ax.get_ylim()[1] >= 1 + 0.75**2
    assert_allclose(y[on_top], (1 + x * (1.5 - x))[on_top])


@pytest.mark.parametrize("level", [0, 0.3, 0.5, 1])
def test_a_slice_of_hexahedra_shows_quads(level):
    mesh = cell_mesh("hexahedron", *cell_arrays("hexahedron", 8, 2, notch=False))
    edges, outline = f2r.plot(mesh, slice=f"z={level}").axes[0].lines
    assert (length(edges), length(outline)) == pytest.approx((6, 4))


def test_a_slice_in_a_jump_shows_one_side_and_by_default_avoids_it():
    points, cells = cell_arrays("hexahedron", 8, 2, notch=False)
    u = f2r.FEFunction.from_cells(cell_mesh("hexahedron", points, cells), points[cells].mean(axis=1) @ [1, 0, 10])
    x, _, values = pixels(f2r.plot(u, slice="z=0.5").axes[0])
    assert_allclose(values, np.where(x < 0.5, 7.75, 8.25))
    assert f2r.plot(f2r.compile(u)).axes[0].get_title() == "u at z = 0.25"


@pytest.mark.parametrize("construction", ["tent", "fan"])
def test_pixels_on_a_jump_do_not_dominate_the_error(construction):
    """The diagonals of the cells run through the centres of pixels."""
    u = random_field(f2r.Mesh(*cell_arrays("triangle", 3, 4)), jumps=True)
    net = f2r.compile(u, construction=construction)
    assert np.nanmax(abs(pixels(f2r.plot(net, reference=u).axes[0])[2])) <= net.error_bound
    wrong = f2r.CellFunction(u.mesh, [u.cell_values[0][:, :, 0] + 1e-3 * (np.arange(len(u.mesh.cells)) == 5)[:, None]])
    assert np.nanmin(pixels(f2r.plot(net, reference=wrong).axes[0])[2]) == pytest.approx(-1e-3)


def test_a_line_in_the_plane_has_the_colours_of_its_field():
    t, cells = cell_arrays("line", 2, 8)
    points = np.column_stack([np.cos(3 * t), np.sin(3 * t)])
    u = f2r.CellFunction(cell_mesh("line", points, cells), [points[cells, 0]])
    for subject in u, f2r.compile(u):
        (segments,) = f2r.plot(subject).axes[0].collections
        x = np.mean(segments.get_segments(), axis=1)[:, 0]
        assert_allclose(segments.get_colors(), colormaps["viridis"]((x - x.min()) / np.ptp(x)), atol=0.02)


@pytest.mark.parametrize("name", ["surface", "line in space"])
def test_surfaces_and_lines_are_drawn_whole_in_space(name, tmp_path):
    net = NETWORKS[name]()
    figure, ax = pyplot.subplots()
    f2r.plot(f2r.calculus.add(net, net), reference=lambda x: 2 * net(x) + 0.5, ax=ax)
    assert (figure.axes[0].name, figure.axes[0].get_title()) == ("3d", "error of u, up to 0.5")
    assert f2r.plot(net, "mesh", path=tmp_path / "u.pdf").axes[0].get_title().endswith(" cells")
    with pytest.raises(InputError, match="drawn whole"):
        f2r.plot(net, slice="z=0.5")
    with pytest.raises(InputError, match="simplices"):
        f2r.plot(net, "hat")
