"""Each term of the error budget at degree p, against the error that it names."""

import numpy as np
import pytest
import shapes
from cell_polynomials import CellPolynomials

import fem2relu as f2r
from fem2relu.fem.space import Space

POINTS, CELLS = shapes.lshape(2)


def random_function(degree, scales):
    space = Space(f2r.Mesh(POINTS, CELLS), degree)
    coefficients = np.random.default_rng(0).uniform(-1, 1, (space.size, len(scales)))
    return f2r.FEFunction.from_coefficients(space, coefficients * scales)


def terms(net):
    return {term.name: np.array(term.sizes) for term in net.error_budget.terms}


def errors(net, u):
    """The largest error of each component."""
    x, cells, _ = shapes.sample(u.mesh.points, CELLS, 3000, np.random.default_rng(1))
    return abs(net.forward(x) - CellPolynomials(u).values(cells, x)).max(axis=0)


def test_at_a_loose_tolerance_the_products_are_the_error_of_each_component():
    u = random_function(3, [1, 1e-5, 1e7])
    net = f2r.compile(u, tol=1e-4)
    found = terms(net)
    assert [(term.name, term.proved) for term in net.error_budget.terms] == [("rounding", False), ("products", True)]
    assert (found["products"] / 30 < errors(net, u)).all()
    assert (errors(net, u) <= found["products"]).all()
    assert (found["rounding"] < 1e-7 * found["products"]).all()
    assert not net.info.guaranteed


@pytest.mark.parametrize(("norm", "combined"), [("max", max), ("h1", np.linalg.norm)])
def test_the_terms_add_up_to_the_bound(norm, combined):
    net = f2r.compile(random_function(4, [1, 3]), tol=1e-11, norm=norm)
    assert net.error_budget.norm == norm
    assert net.error_bound == pytest.approx(combined(sum(terms(net).values())), rel=1e-14, abs=0)


def test_exact_products_leave_only_rounding():
    u = random_function(3, [1, 1e-5])
    net = f2r.compile(u, activation="relu2")
    found = terms(net)
    assert list(found) == ["rounding"]
    assert (found["rounding"] / 1000 < errors(net, u)).all()
    assert (errors(net, u) <= found["rounding"]).all()


def test_dropped_terms_are_bounded_for_the_component_that_has_them():
    u = f2r.interpolate(f2r.Mesh(POINTS, CELLS), ["1 + x + 1e-10 * x * y", "1 - y"], 2)
    net = f2r.compile(u)
    found = terms(net)
    assert "really linear" in net.info.reason
    assert [(term.name, term.proved) for term in net.error_budget.terms][1:] == [("lower degrees", True)]
    # A bubble of degree 2 peaks at half of its coefficient.
    assert 2 * errors(net, u)[0] == pytest.approx(found["lower degrees"][0], rel=0.01, abs=0)
    assert found["lower degrees"][1] < 1e-15


def test_all_three_terms_are_saved(tmp_path):
    u = f2r.interpolate(f2r.Mesh(POINTS, CELLS), ["x * y + 1e-11 * x**5", "x * x"], 5)
    net = f2r.compile(u)
    assert list(terms(net)) == ["rounding", "lower degrees", "products"]
    assert (errors(net, u) <= net.error_budget.by_output).all()
    f2r.save(net, tmp_path / "u.safetensors")
    assert f2r.load(tmp_path / "u.safetensors").error_budget == net.error_budget
