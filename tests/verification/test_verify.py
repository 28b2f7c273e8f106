"""`verify` passes right networks, and catches weights that were changed."""

import json

import numpy as np
import pytest
import shapes
from oracles import scipy_pass
from shapes import HARD

import fem2relu as f2r


def compiled(points, cells):
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, len(points)))
    return f2r.compile(u), u


def changed(net, layer, place, change, *, keep_index=True):
    """The network with one entry of a weight, or past those of a bias, changed."""
    layers = [(weight.copy(), bias.copy()) for weight, bias, _ in net.layers]
    weight, bias = layers[layer]
    array, place = (weight.data, place) if place < weight.nnz else (bias, place - weight.nnz)
    array[place] = change(array[place])
    return f2r.Network(layers, index=net.index, info=net.info, basis=net.basis) if keep_index else f2r.Network(layers)


def test_report():
    net, u = compiled(*shapes.lshape(4))
    report = f2r.verify(net, u)
    assert report.ok
    assert 0 < report.max_error <= report.allowed == net.error_bound
    assert report.plain_points > report.live_points == len(u.mesh.cells)
    assert json.loads(json.dumps(report.as_dict()))["ok"] is True
    assert "passed" in repr(report)


@pytest.mark.parametrize("name", ["grid", "structured U", "two bodies", "crossed bricks", "interval"])
def test_any_change_that_matters_is_caught(name):
    points, cells = HARD[name]()
    net, u = compiled(points, cells)
    rng = np.random.default_rng(1)
    x = shapes.sample(points, cells, 6000, rng)[0]
    before = net.forward(x)
    mattered = 0
    changes = [lambda w: w + 30 * net.error_bound, lambda w: w * (1 - 1e-9), lambda w: -w, lambda w: 0, lambda w: w + 1]
    for trial in range(120):
        layer = rng.integers(net.num_layers)
        place = rng.integers(net.layers[layer].weight.nnz + len(net.layers[layer].bias))
        other = changed(net, layer, place, changes[trial % 5])
        if abs(other.forward(x) - before).max() > 10 * net.error_bound:
            mattered += 1
            assert not f2r.verify(other, u).ok, (layer, place, trial)
    assert mattered > 20


def test_a_change_that_shows_only_in_a_thin_strip_is_caught():
    net, u = compiled(*shapes.grid(1))
    strip = f2r.Network([(np.tile([1.0, -1], (3, 1)), [0, -1e-6, -2e-6]), ([[1, -2, 1]], [0])])
    report = f2r.verify(f2r.calculus.add(net, strip), u)
    assert not report.ok and 1e-7 < report.max_error <= 1.001e-6


def test_a_network_without_a_bound_is_held_to_the_compilers():
    net, u = compiled(*shapes.lshape(3))
    assert f2r.verify(f2r.Network(net.layers), u).ok
    assert not f2r.verify(changed(net, -1, 5, lambda w: w + 1e-9, keep_index=False), u).ok


def test_one_wrong_value_on_a_large_mesh_is_found_and_placed():
    net, u = compiled(*shapes.lshape(60))
    values = u.values.copy()
    values[4321] += 1e-6
    report = f2r.verify(net.with_values(values), u)
    assert not report.ok
    assert np.linalg.norm(report.worst_point - u.mesh.points[4321]) < 0.04


def test_a_leak_that_the_index_hides_is_found_on_a_large_mesh():
    """Two bodies, where a boundary hat of one is stretched to reach the other."""
    points, cells = shapes.grid(40)
    points, cells = np.vstack([points, points + np.array([1.01, 0])]), np.vstack([cells, cells + len(points)])
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.ones(len(points)))
    net = f2r.compile(u, construction="fan")
    hat = net.basis.matrix.indices[np.flatnonzero((points == [1, 0.5]).all(1))[0]]
    weight = net.layers[-2].weight
    inside = shapes.sample(
        points, cells, 20_000, np.random.default_rng(0), np.flatnonzero(points[cells, 0].max(1) <= 1)
    )
    near = inside[0][abs(inside[0] - [1, 0.5]).max(1) < 0.03]
    leaks = [changed(net, -2, place, lambda w: 0) for place in range(*weight.indptr[hat : hat + 2])]
    (leak,) = [other for other in leaks if abs(scipy_pass(other.layers, near) - 1).max() < 1e-12][:1]
    assert abs(leak.forward([[1.011, 0.5]]) - 1) > 0.1 > abs(leak([[1.011, 0.5]]) - 1)
    assert any("boundary hat" in failure for failure in f2r.verify(leak, u).failures)


def test_budget_and_thorough():
    net, u = compiled(*shapes.lshape(45))
    assert 200 <= f2r.verify(net, u).plain_points < len(u.mesh.cells) < f2r.verify(net, u, thorough=True).plain_points


def test_mismatched_function_is_refused():
    net, _ = compiled(*shapes.grid(2))
    with pytest.raises(f2r.Fem2ReluError, match="2 inputs"):
        f2r.verify(net, compiled(*shapes.grid(2, 3))[1])


@pytest.mark.parametrize("construction", ["fan", "tent", "mlp"])
def test_a_margin_far_wider_than_the_mesh_is_no_failure(construction):
    points, cells = shapes.grid(3)
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, len(points)))
    net = f2r.compile(u, construction=construction, margin=30)
    assert f2r.verify(net, u)
    weight, bias, _ = net.layers[-1]
    assert any("Away from" in failure for failure in f2r.verify(net.with_output(weight, bias + 1), u).failures)
