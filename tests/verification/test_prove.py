"""The bound of `prove` holds for any network, and comes near the error."""

import time
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import shapes
import torch
from cell_shapes import cell_arrays, cell_mesh, random_field
from spikes import exact_error, sampled_error, with_changed_weight, with_random_spike

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.errors import InputError


def random_function(dim, *components):
    points, cells = shapes.lshape({1: 8, 2: 2, 3: 1}[dim], dim)
    return f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, (len(points), *components)))


@cache
def compiled(dim, construction):
    u = random_function(dim)
    return f2r.compile(u, construction=construction), u


def random_network(dim, width, depth, seed=0):
    rng = np.random.default_rng(seed)
    sizes = pairwise([dim, *[width] * depth, 1])
    return f2r.Network([(rng.normal(size=(m, n)) * (2 / n) ** 0.5, 0.3 * rng.normal(size=m)) for n, m in sizes])


def largest_at_samples(net, u):
    x = np.random.default_rng(0).uniform(u.mesh.points.min(axis=0), u.mesh.points.max(axis=0), (5000, u.mesh.dim))
    return np.nanmax(abs(net.forward(x) - u(x)))


KINDS = [(1, "auto"), (2, "auto"), (3, "auto"), (1, "mlp"), (2, "mlp"), (2, "tent")]


@pytest.mark.parametrize(("dim", "construction"), KINDS)
def test_a_compiled_network_is_proved_exact(dim, construction):
    net, u = compiled(dim, construction)
    proof = f2r.prove(net, u)
    assert sampled_error(net, u, np.random.default_rng(0)) <= proof.bound < 1e-8
    assert not proof.loose and "on the whole mesh" in str(proof)


@pytest.mark.parametrize(("dim", "construction"), KINDS)
def test_no_sample_passes_the_bound_after_a_change_of_one_weight(dim, construction):
    net, u = compiled(dim, construction)
    rng = np.random.default_rng(1)
    for _ in range(8):
        changed = with_changed_weight(net, rng)
        assert sampled_error(changed, u, rng, 500) <= f2r.prove(changed, u, time_limit=0.05).bound


@pytest.mark.parametrize(("dim", "construction"), KINDS)
def test_a_spike_of_any_width_is_found(dim, construction):
    net, u = compiled(dim, construction)
    rng = np.random.default_rng(2)
    for _ in range(5):
        spiked, top = with_random_spike(net, u, rng)
        proof = f2r.prove(spiked, u)
        assert exact_error(spiked, u, *top) <= proof.bound <= 1.1 * proof.error


@pytest.mark.parametrize("dim", [1, 2, 3])
def test_a_dense_network_is_enclosed_within_a_tenth(dim):
    net, u = random_network(dim, 16, 3), random_function(dim)
    proof = f2r.prove(net, u)
    assert largest_at_samples(net, u) <= proof.bound <= 1.1 * proof.error
    assert abs(net.forward(proof.point) - u(proof.point)) == pytest.approx(proof.error)


def test_the_search_goes_on_until_tol_is_decided():
    net = random_network(2, 16, 3)
    u = f2r.interpolate(f2r.Mesh(*shapes.grid(1)), lambda x: net(x))
    found = f2r.extrema(net - f2r.compile(u))
    error = max(-found.min, found.max)
    assert f2r.prove(net, u, tol=1.0001 * error).bound <= 1.0001 * error
    assert f2r.prove(net, u, tol=0.9999 * error).error >= 0.9999 * error


def test_the_bound_holds_when_time_runs_out():
    net = random_network(3, 64, 6)
    u = f2r.interpolate(f2r.Mesh(*shapes.grid(3, 3)), lambda x: net(x))
    f2r.prove(*compiled(3, "auto"))
    start = time.process_time()
    proof = f2r.prove(net, u, time_limit=1e-3)
    assert time.process_time() - start < 2
    assert proof.loose and "loose" in str(proof) and largest_at_samples(net, u) <= proof.bound < np.inf


def test_each_component_has_its_own_bound():
    u = random_function(2, 2)
    values = u.values.copy()
    values[5, 1] += 0.25
    proof = f2r.prove(f2r.compile(u).with_values(values), u)
    assert proof.bounds[0] < 1e-8 and 0.25 <= proof.bounds[1] <= 0.275
    assert proof.point == pytest.approx(u.mesh.points[5])


@pytest.mark.parametrize("dim", [1, 2])
def test_degree_two(dim):
    mesh = random_function(dim).mesh
    u = f2r.interpolate(mesh, lambda x: np.random.default_rng(0).uniform(-1, 1, len(x)), 2)
    for net in f2r.compile(u, tol=1e-2), compiled(dim, "auto")[0]:
        proof = f2r.prove(net, u)
        assert largest_at_samples(net, u) <= proof.bound <= 1.1 * proof.error


def test_a_bilinear_field():
    u = random_field(cell_mesh("quad", *cell_arrays("quad", 4, 1)))
    net = f2r.compile(u, tol=1e-2)
    proof = f2r.prove(net, u)
    assert largest_at_samples(net, u) <= proof.bound <= 1.1 * proof.error


def test_the_bands_of_jumps_are_left_out():
    mesh = f2r.Mesh(*shapes.grid(2))
    u = f2r.FEFunction.from_cells(mesh, np.arange(8.0))
    net = f2r.compile(u)
    proof = f2r.prove(net, u)
    assert proof.bound < 1e-8 and proof.band == net.info.band and "outside bands" in str(proof)
    assert f2r.prove(net, u, band=0, time_limit=0.1).bound >= 1


def test_a_sequential_and_its_onnx_file(tmp_path):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
    u = random_function(2)
    proof = f2r.prove(model, u)
    value = model.double()(torch.tensor(proof.point[None])).item()
    assert abs(value - u(proof.point)) == pytest.approx(proof.error) and not proof.loose
    f2r.to_onnx(f2r.Network(model), tmp_path / "a.onnx", dense=True, dtype="float64")
    assert f2r.prove(tmp_path / "a.onnx", u).bound == proof.bound


def test_the_cuts_of_a_tetrahedron_come_to_an_end():
    """Two kinks of a tent, cut in turn, would make ever more pieces."""
    points, cells = shapes.delaunay(6, 3)
    u = f2r.FEFunction(f2r.Mesh(points, cells), np.random.default_rng(0).uniform(-1, 1, len(points)))
    assert f2r.prove(f2r.compile(u, construction="mlp"), u).bound < 1e-8


def test_a_bound_of_zero_can_be_printed():
    zero = f2r.interpolate(random_function(1).mesh, 0)
    assert "e-300" in str(f2r.prove(f2r.Network([([[0]], 0)]), zero))


def test_numbers_that_overflow_give_no_bound():
    proof = f2r.prove(f2r.Network([([[1e200]], 0), ([[1e100]], 0)]), random_function(1))
    assert proof.bound == np.inf and proof.loose and "inf" in str(proof)


def test_refusals():
    net, u = compiled(2, "auto")
    for call, message in [
        (lambda: f2r.prove(net, "x"), "field on a mesh"),
        (lambda: f2r.prove(net, random_function(1)), "2 inputs"),
        (lambda: f2r.prove(calculus.max_of(4), u), "up to 3 inputs"),
        (lambda: f2r.prove(f2r.Network([([[1, 1]], 0, "tanh"), ([[1]], 0)]), u), "ReLU networks"),
        (lambda: f2r.prove(net, u, tol=[1, 2]), "tol must"),
        (lambda: f2r.prove(net, u, band=0.4), "band must"),
        (lambda: f2r.prove(net, u, time_limit=0), "time_limit must"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(("dim", "construction"), KINDS)
def test_a_restricted_network_is_the_same_function_on_its_box(dim, construction):
    net, _ = compiled(dim, construction)
    low = np.full(dim, -0.6)
    part = f2r.restrict(net, np.column_stack([low, low + 0.05]))
    x = low + 0.05 * np.random.default_rng(0).random((500, dim)).round(2)
    assert part.num_neurons < 0.7 * net.num_neurons
    assert part(x) == pytest.approx(net.forward(x), abs=1e-12)


@pytest.mark.parametrize("dim", [1, 2, 3, 4])
def test_the_extrema_of_a_dense_network(dim):
    net = random_network(dim, 12, 2, seed=dim)
    found = f2r.extrema(net, [(-1, 1)] * dim)
    values = net(np.random.default_rng(0).uniform(-1, 1, (5000, dim)))
    assert found.lower_bound <= found.min <= values.min() and values.max() <= found.max <= found.upper_bound
    assert net([found.argmin, found.argmax]) == pytest.approx([found.min, found.max])
    assert found.exact == (dim < 4)
