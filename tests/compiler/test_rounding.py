"""At degree 1 the error is within 1e-8 of the field's size, or the mesh is refused. An offset costs no digits."""

import re

import numpy as np
import pytest
import shapes
from oracles import barycentric

import fem2relu as f2r
from fem2relu.errors import ToleranceError

EPS = np.finfo(float).eps


def plain_error(net, u, count=3000):
    """On faces and in cells, most of them the thinnest, against barycentric coordinates from numpy."""
    points, cells = u.mesh.points, u.mesh.cells
    rng = np.random.default_rng(0)
    thinnest = np.argsort(-abs(u.mesh.gradients).max(axis=(1, 2)))[:200]
    x, held, _ = map(
        np.concatenate,
        zip(*(shapes.sample(points, cells, count, rng, among) for among in (None, thinnest)), strict=True),
    )
    weights = barycentric(points, cells[held], x)
    corners = u.values[cells[held]]
    exact = corners[:, 0] + (weights[:, 1:] * (corners[:, 1:] - corners[:, :1])).sum(1)
    return abs(net.forward(x) - exact)[weights.min(1) >= 0].max()


def sector(cells, angle=np.pi / 2):
    angles = np.linspace(0, angle, cells + 1)
    ring = 1 + np.arange(cells)
    points = np.vstack([[0, 0], np.column_stack([np.cos(angles), np.sin(angles)])])
    return points, np.column_stack([0 * ring, ring, ring + 1])


def side_by_side(gap):
    points, cells = shapes.grid(8)
    return np.vstack([points, points + np.array([1 + gap, 0])]), np.vstack([cells, cells + len(points)])


def graded_at_all_corners(dim, levels):
    mesh = f2r.Mesh(*shapes.grid(2, dim)).graded(levels, shapes.grid(1, dim)[0])
    return mesh.points, mesh.cells


HARD_TO_ROUND = {
    "a sector of 256 cells": lambda: sector(256),
    "a sector of 7,500 cells": lambda: sector(7500),
    "a wide sector": lambda: sector(3000, 5),
    "a gap of 1e-12": lambda: side_by_side(1e-12),
    "a gap of 1e-7": lambda: side_by_side(1e-7),
    "random 1D": lambda: shapes.delaunay(50_000, 1),
    "four graded corners": lambda: graded_at_all_corners(2, 40),
    "eight graded corners": lambda: graded_at_all_corners(3, 35),
    "boundary layer": shapes.boundary_layer,
    "bent sheet": shapes.bent_sheet,
}


@pytest.mark.parametrize("name", HARD_TO_ROUND)
@pytest.mark.parametrize(("formula", "margin"), [("1", None), ("1 + x", None), ("x", 0)])
def test_smooth_fields_are_within_1e_8(name, formula, margin):
    u = f2r.interpolate(f2r.Mesh(*HARD_TO_ROUND[name]()), formula)
    net = f2r.compile(u, margin=margin)
    assert plain_error(net, u, 300) <= min(1e-8 * abs(u.values).max(), net.error_bound)
    report = f2r.verify(net, u)
    assert report.ok and report.max_error <= 1e-8 * abs(u.values).max()


@pytest.mark.parametrize("cells", [256, 7500])
@pytest.mark.parametrize("construction", ["min-tree", "fan"])
def test_the_estimate_holds_at_a_node_with_many_cells(cells, construction):
    points, table = sector(cells)
    net = f2r.compile(f2r.interpolate(f2r.Mesh(points, table), "x"), construction=construction, margin=0)
    assert abs(net.forward([[0, 0]])) <= min(net.error_bound, 1e-8)
    assert not net.forward([[-3, -3], [5, 5]]).any()


def test_many_tetrahedra_around_an_edge():
    angles = np.arange(1000) * 2 * np.pi / 1000
    ring = 2 + np.arange(1000)
    points = np.vstack([[[0, 0, -1], [0, 0, 1]], np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])])
    u = f2r.interpolate(f2r.Mesh(points, np.column_stack([0 * ring, 0 * ring + 1, ring, np.roll(ring, 1)])), "1 + x")
    net = f2r.compile(u)
    axis = np.outer(np.linspace(-1, 1, 21), [0, 0, 1])
    assert abs(net.forward(axis) - 1).max() <= min(net.error_bound, 2e-8)


@pytest.mark.parametrize("offset", [300, 101325, -1.5e7, 1e12])
@pytest.mark.parametrize("arrays", [shapes.lshape(8), shapes.grid(5, 3), shapes.grid(30, 1)], ids=["2D", "3D", "1D"])
def test_an_offset_costs_no_digits(offset, arrays):
    mesh = f2r.Mesh(*arrays)
    u = f2r.FEFunction(mesh, offset + np.random.default_rng(0).uniform(-1, 1, len(mesh.points)))
    small = f2r.FEFunction(mesh, u.values - offset)
    x = shapes.sample(*arrays, 500, np.random.default_rng(1))[0]
    without = f2r.compile(small)
    for net in f2r.compile(u), without.with_values(u.values):
        assert plain_error(net, u) <= 3 * plain_error(without, small) + 8 * EPS * abs(offset)
        assert abs(net.gradient(x) - without.gradient(x)).max() < 1e-9
        assert f2r.verify(net, u).ok


def test_an_offset_in_map_coordinates():
    points, cells = shapes.lshape(4)
    u = f2r.FEFunction(f2r.Mesh(2 * points + [512_350, 5_412_350], cells), -1.5e7 + 10 * points @ [2, -3])
    net = f2r.compile(u)
    rounding_per_point = EPS / 2 * np.abs([10, -15]) @ [512_350, 5_412_350]
    assert plain_error(net, u) < 100 * rounding_per_point and net.error_bound < 1e-5


@pytest.mark.parametrize("options", [{}, {"activation": "relu2"}, {"norm": "h1"}])
def test_an_offset_costs_no_digits_of_the_gradient_at_degree_2(options):
    points, cells = shapes.lshape(6)
    x = shapes.sample(points, cells, 1000, np.random.default_rng(0))[0]
    errors = []
    for formula in "[sin(3*x)*y, x*y]", "[101325 + sin(3*x)*y, x*y]":
        u = f2r.interpolate(f2r.Mesh(points, cells), formula, 2)
        net = f2r.compile(u, **options)
        inner = x + 1e-3 * (points[cells[u.mesh.locate(x)[0]]].mean(1) - x)
        errors.append(abs(net.gradient(inner) - u.gradient(inner)).max())
        assert abs(net.forward(x) - u(x)).max() < 1e-7
        assert f2r.verify(net, u).ok
    assert errors[1] < 3 * errors[0] + 1e-9


def test_what_no_plan_can_hold_is_refused_with_the_place_and_a_tolerance():
    points, cells = shapes.boundary_layer(first=1e-13)
    u = f2r.interpolate(f2r.Mesh(points, cells), "sin(3*x)")
    with pytest.raises(ToleranceError, match=r"near \((\S+), (\S+)\) passes 1e-06") as caught:
        f2r.compile(u)
    x, y, tol = map(float, re.search(r"\((\S+), (\S+)\).*tol=(\S+)\.", str(caught.value)).groups())
    assert np.hypot(x, y) == pytest.approx(1, abs=0.01)
    net = f2r.compile(u, tol=tol)
    assert plain_error(net, u) <= net.error_bound <= tol
    assert f2r.verify(net, u).ok


def test_new_values_that_the_hats_cannot_hold_are_refused():
    mesh = f2r.Mesh(*graded_at_all_corners(2, 40))
    vanishing = f2r.compile(f2r.interpolate(mesh, "x*(1 - x)*y*(1 - y)"))
    with pytest.raises(ToleranceError, match="Compile these values"):
        vanishing.with_values(mesh.points @ [1, 2])


@pytest.mark.parametrize("degree", [1, 2])
def test_each_component_is_held_to_its_own_size(degree):
    mesh = f2r.Mesh(*shapes.lshape(3))
    u = f2r.interpolate(mesh, "[1e8*sin(3*x), 1e-3*sin(3*y)]", degree, names=["p", "c"])
    net = f2r.compile(u)
    assert f2r.verify(net, u).component_allowed[1] <= 1e-11
    report = f2r.verify(net, f2r.interpolate(mesh, "[1e8*sin(3*x), 0]", degree))
    assert not report.ok and "component 'c'" in report.failures[0]


def test_verify_lets_no_more_pass_than_compile_does():
    u = f2r.interpolate(f2r.Mesh(*shapes.lshape(2)), "1 + x")
    net = f2r.compile(u).with_values(u.values + 1e-4)
    generous = f2r.ErrorBudget.of(f2r.ErrorTerm.of("rounding", 1e-2, proved=False))
    assert not f2r.verify(net.with_info(error_budget=generous), u).ok


def test_hp_at_many_corners_reaches_the_default_tolerance():
    u = f2r.solve_hp(f2r.read_mesh(shapes.MESHES / "plate.msh"), 12, source=1, robin=(1, "x"))
    net = f2r.compile(u)
    assert net.info.tol == 1e-8 and f2r.verify(net, u).ok


@pytest.mark.parametrize(("degree", "tol"), [(1, None), (1, 0.05), (2, 0.05)])
def test_a_hat_that_breaks_down_in_a_curved_layer_is_refused(degree, tol):
    """To first order its rounding is 5e-3, but a neuron that should be off wakes, and the hat is off by 0.8."""
    points, cells = shapes.boundary_layer(first=1e-11)
    mesh = f2r.Mesh(points, cells)
    rough = f2r.FEFunction(mesh, np.random.default_rng(0).uniform(-1, 1, len(points)))
    with pytest.raises(ToleranceError):
        f2r.compile(f2r.interpolate(mesh, rough, degree), tol=tol)
