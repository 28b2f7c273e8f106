"""Results of operations verify against formulas, functions and fields, and have extrema."""

from functools import cache

import numpy as np
import pytest
from cell_shapes import cell_arrays, cell_mesh, random_field
from scipy.optimize import linprog
from shapes import delaunay, grid

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.errors import InputError


@cache
def compiled(formula, cells=3, degree=1):
    return f2r.compile(f2r.interpolate(f2r.Mesh(*grid(cells)), formula, degree))


def test_a_product_verifies_against_each_kind_of_reference():
    net = compiled("x + y") * compiled("1 - y", 4) + [0, 1]
    formulas = ["(x + y) * (1 - y)", "(x + y) * (1 - y) + 1"]
    field = f2r.interpolate(f2r.Mesh(*delaunay(20)), formulas, 2)
    for reference in (
        formulas,
        f"[{', '.join(formulas)}]",
        field,
        lambda x: np.add.outer(x.sum(1) * (1 - x[:, 1]), [0, 1]),
    ):
        report = f2r.verify(net, reference)
        assert report.ok and report.allowed < 1e-11
        assert report.plain_points > 1000 and report.live_points > 1000
    wrong = f2r.verify(net, [formulas[0], formulas[1] + " + 1e-9 * x"], thorough=True)
    assert not wrong.ok and "component '1'" in wrong.failures[0] and wrong.worst_point[0] > 0.99


def test_a_fault_in_one_cell_of_a_large_mesh_is_found():
    mesh = f2r.Mesh(*grid(100))
    values = mesh.points[:, 0] + 1e-6 * (np.arange(len(mesh.points)) == 5000)
    net = f2r.compile(f2r.FEFunction(mesh, values)) ** 2
    report = f2r.verify(net, "x**2")
    assert not report.ok and np.allclose(report.worst_point, mesh.points[5000], atol=0.01)


def test_a_tolerance_stands_in_for_the_bound():
    net = compiled("sin(x)")
    assert not f2r.verify(net, "sin(x)")
    assert f2r.verify(net, "sin(x)", tol=0.02) and not f2r.verify(net, "sin(x)", tol=0.005)
    assert f2r.verify(calculus.square(4), "x**2") and not f2r.verify(calculus.square(4), "x**2", tol=1e-4)


def test_the_ramps_of_jumps_are_left_out():
    triangles = f2r.Mesh(*grid(8))
    step = f2r.FEFunction.from_cells(triangles, (triangles.points[triangles.cells].mean(1).min(1) > 0.75) * 1.0)
    for u in step, random_field(cell_mesh("quad", *cell_arrays("quad", 4, 2)), jumps=True):
        net = f2r.compile(u) * (1 - f2r.compile(u)) + compiled("x", 4)
        assert f2r.verify(net, lambda x, u=u: u(x) * (1 - u(x)) + x[:, 0])
        assert not f2r.verify(net, lambda x, u=u: u(x) * (1 - u(x)) + 1.001 * x[:, 0])


def test_refusals():
    net = 2 * compiled("x")
    far = f2r.interpolate(f2r.Mesh(grid(1)[0] + 5, grid(1)[1]), "x")
    for call, message in [
        (lambda: f2r.verify(net, ["x", "y"]), "1 outputs, but the function has 2"),
        (lambda: f2r.verify(net, "sqrt(x - 0.5)"), "not finite at"),
        (lambda: f2r.verify(net, "z"), "z"),
        (lambda: f2r.verify(net, far), "no part in common"),
        (lambda: f2r.verify(f2r.Network(net.layers), "2*x"), "tol="),
        (lambda: f2r.verify(calculus.max_of(2), "max(x, y)"), "Give it a domain"),
        (lambda: f2r.extrema(2 * calculus.max_of(2)), "Give a box"),
        (lambda: f2r.extrema(net * net, [(0, 2), (0, 1)]), "leaves the mesh"),
        (lambda: f2r.extrema(net * net, [(2, 3), (0, 1)], clip=True), "no point in common"),
        (lambda: f2r.extrema(2 * calculus.square(3), [(0, 2)]), "leaves the set"),
        (lambda: f2r.to_vnnlib(net * net, "never.vnnlib", [(0, 1), (0, 1)]), "Exact extremes"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def greatest_by_linear_programs(fields, box):
    """The maximum of the sum of two fields of degree 1, over the common part of each pair of their cells."""
    best = -np.inf
    pieces = []
    for u in fields:
        corners = u.mesh.points[u.mesh.cells]
        barycentric = np.linalg.inv(np.concatenate([corners, np.ones((*corners.shape[:2], 1))], axis=2)).mT
        pieces.append(list(zip(barycentric, np.einsum("ck,ckd->cd", u.values[u.mesh.cells], barycentric), strict=True)))
    for first, first_plane in pieces[0]:
        for second, second_plane in pieces[1]:
            sides, plane = np.vstack([first, second]), first_plane + second_plane
            found = linprog(-plane[:-1], -sides[:, :-1], sides[:, -1], bounds=box)
            best = max(best, plane[-1] - found.fun) if found.success else best
    return best


@pytest.mark.parametrize(("dim", "box"), [(2, None), (2, [(0.2, 0.7), (0.1, 0.6)]), (3, None)])
def test_the_extrema_of_a_sum_on_two_meshes_are_exact(dim, box):
    rng = np.random.default_rng(1)
    points, cells = grid(1, dim)
    turn, _ = np.linalg.qr(rng.normal(size=(dim, dim)))
    meshes = f2r.Mesh(*grid(4 - dim, dim)), f2r.Mesh((points - 0.5) @ turn * 1.1 + 0.5, cells)
    u, v = (f2r.FEFunction(mesh, rng.uniform(-1, 1, len(mesh.points))) for mesh in meshes)
    net = f2r.compile(u) + f2r.compile(v)
    found = f2r.extrema(net, box, clip=True)
    negated = [f2r.FEFunction(each.mesh, -each.values) for each in (u, v)]
    assert found.exact and net(found.argmax) == found.max
    assert found.max == pytest.approx(greatest_by_linear_programs([u, v], box or (None, None)), abs=1e-9)
    assert found.min == pytest.approx(-greatest_by_linear_programs(negated, box or (None, None)), abs=1e-9)


def test_the_extrema_of_other_results_are_searched():
    x, y = compiled("x"), compiled("y", 4)
    assert f2r.extrema(2 * x - 1).exact and f2r.extrema(2 * x - 1).min == pytest.approx(-1)
    found = f2r.extrema(1 - (x - 0.3) ** 2 - (y - 0.41) ** 2)
    assert not found.exact and np.allclose(found.argmax, [0.3, 0.41], atol=1e-4)
    assert (found.min, found.max) == pytest.approx((1 - 0.7**2 - 0.59**2, 1), abs=1e-9)
    found = f2r.extrema(calculus.maximum(x - y, 0.4 - x), [(0.1, 0.9), (0.0, 0.5)])
    assert (found.min, found.max) == pytest.approx((-0.05, 0.9), abs=1e-4)
