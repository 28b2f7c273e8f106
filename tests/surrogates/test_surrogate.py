"""Surrogates against the linear interpolant of their snapshots."""

import tracemalloc
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import shapes
from cell_shapes import cell_arrays, cell_mesh, random_field, vtk_samples
from hypothesis import given, settings
from hypothesis import strategies as st
from interpolants import errors_at, interpolation_weights

import fem2relu as f2r
from fem2relu.errors import FileError, InputError, LimitError, ToleranceError
from fem2relu.fem.space import Space
from fem2relu.surrogates import store

TIMES = np.linspace(0, 1, 13)
POINTS, CELLS = shapes.lshape(4)
MESH = f2r.Mesh(POINTS, CELLS)
X, X_CELLS, X_WEIGHTS = shapes.sample(POINTS, CELLS, 400, np.random.default_rng(1))


def wave(t, degree=1, mesh=MESH):
    return f2r.interpolate(mesh, lambda x: np.sin(3 * t * x[:, 0] + 1) * np.exp(-t * x[:, -1] ** 2), degree)


def waves(degree=1):
    return [wave(t, degree) for t in TIMES]


def fading_noise(count, shape, rng):
    """(count, *shape): rough snapshots whose singular values fall by a factor of 5 each."""
    amplitudes = rng.normal(size=(count, 9)) * 0.2 ** np.arange(9)
    return np.tensordot(amplitudes, rng.uniform(-1, 1, (9, *shape)), 1)


def table(samples):
    return dict(zip("abcd", np.transpose(samples), strict=False))


def assert_within_bound(net, x, values, inputs, tol):
    bounds = net.error_budget.by_output
    assert (errors_at(net, x, values, inputs) <= bounds).all()
    assert (errors_at(net, x[:60], np.array(values)[:, :60], inputs, net.forward) <= bounds).all()
    assert net.info.tol == tol


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.integers(1, 4), st.booleans(), st.sampled_from([1e-1, 1e-3, 1e-6]), st.integers(1, 3), st.integers(0, 2**32 - 1)
)
def test_rough_fields_stay_within_the_bound(parameters, on_grid, tol, components, seed):
    rng = np.random.default_rng(seed)
    samples = rng.random((14, parameters))
    if on_grid:
        samples = rng.permutation(list(product(*rng.random((parameters, 3 if parameters < 4 else 2)))))
    samples = (samples + rng.choice([0, 100], parameters)) * 10.0 ** rng.integers(-9, 12, parameters)
    nodal = fading_noise(len(samples), (len(POINTS), components), rng)
    nodal = (nodal + rng.choice([0, 300], components)) * 10.0 ** rng.integers(-6, 7, components)

    net = f2r.surrogate((f2r.FEFunction(MESH, values) for values in nodal), table(samples), tol=tol)
    values = np.einsum("pc,npck->npk", X_WEIGHTS, nodal[:, CELLS[X_CELLS]])
    assert_within_bound(net, X, values, table(samples), tol)
    assert (net.error_budget.by_output <= tol * abs(nodal).max(axis=(0, 1))).all()
    assert net.contains(np.hstack([X[: len(samples)], samples])).all()


@pytest.mark.parametrize(
    ("degree", "options"),
    [
        (2, {}),
        (np.arange(len(CELLS)) % 3 + 1, {}),
        (3, {"activation": "relu2"}),
        (1, {"activation": "relu2"}),
        (1, {"construction": "mlp"}),
        (2, {"construction": "mlp"}),
        (1, {"construction": "tent", "margin": 0}),
    ],
)
def test_degrees_and_constructions(degree, options):
    space = Space(MESH, degree)
    coefficients = fading_noise(len(TIMES), (space.size, 2), np.random.default_rng(0))
    snapshots = [f2r.FEFunction.from_coefficients(space, each, names=["p", "q"]) for each in coefficients]
    net = f2r.surrogate(snapshots, {"t": TIMES}, tol=1e-3, **options)
    assert_within_bound(net, X, [u(X) for u in snapshots], {"t": TIMES}, 1e-3)
    assert f2r.verify(net, snapshots)
    assert net.names == ("p", "q") and net.input_names == ("x", "y", "t")
    assert net.info.dense == (options.get("construction") == "mlp")


@pytest.mark.parametrize(
    ("shape", "size", "jumps", "jitter"), [("quad", 4, False, 0.1), ("quad", 9, True, 0), ("hexahedron", 8, False, 0)]
)
def test_other_cells(shape, size, jumps, jitter):
    mesh = cell_mesh(shape, *cell_arrays(shape, size, 2, jitter=jitter))
    parts = np.array([random_field(mesh, jumps=jumps, seed=seed).cell_values[0][..., 0] for seed in range(6)])
    amplitudes = np.cos(np.outer(TIMES, np.arange(6))) * 0.2 ** np.arange(6)
    snapshots = [f2r.CellFunction(mesh, [values]) for values in np.tensordot(amplitudes, parts, 1)]
    net = f2r.surrogate(snapshots, {"t": TIMES}, tol=1e-2)
    by_vtk = [vtk_samples(u, 200) for u in snapshots]
    assert_within_bound(net, by_vtk[0][0], [each[1] for each in by_vtk], {"t": TIMES}, 1e-2)
    assert f2r.verify(net, snapshots)
    assert (net.info.band is not None) == jumps


@pytest.mark.parametrize("construction", ["auto", "fan", "mlp"])
def test_a_node_on_a_jump_takes_the_value_of_one_side(construction):
    on_cells = fading_noise(len(TIMES), (len(CELLS),), np.random.default_rng(0))
    snapshots = [f2r.FEFunction.from_cells(MESH, values) for values in on_cells]
    net = f2r.surrogate(snapshots, {"t": TIMES}, construction=construction)
    at_nodes = net(np.column_stack([POINTS, np.full(len(POINTS), TIMES[5])]))
    from_nearest_side = np.full(len(POINTS), np.inf)
    np.minimum.at(from_nearest_side, CELLS, abs(at_nodes[CELLS] - on_cells[5][:, None]))
    assert from_nearest_side.max() <= net.error_bound


def test_a_series_may_start_continuous_and_then_jump():
    jumping = f2r.CellFunction(MESH, [np.random.default_rng(0).random(CELLS.shape)])
    snapshots = [wave(0), f2r.FEFunction.from_cells(MESH, np.arange(len(CELLS)) / 99), jumping]
    net = f2r.surrogate(iter(snapshots), {"t": [0, 1, 2]})
    assert f2r.verify(net, snapshots)
    assert not net.error_budget.of_cause("transfer").terms


@pytest.mark.parametrize("samples", [TIMES[:, None], np.random.default_rng(0).random((9, 4))])
def test_an_mlp_in_float32(samples):
    snapshots = [wave(sample.mean()) for sample in samples]
    net = f2r.surrogate(snapshots, table(samples), tol=1e-2, construction="mlp", dtype="float32")

    def in_float32(x):
        x = x.astype(np.float32)
        for weight, bias, activation in net.layers:
            x = x @ weight.toarray().astype(np.float32).T + bias.astype(np.float32)
            x = x if activation == "identity" else np.maximum(x, 0)
        return x

    assert errors_at(net, X, [u(X) for u in snapshots], table(samples), in_float32) <= net.error_bound
    assert f2r.verify(net, snapshots)


def test_max_layers_counts_the_products():
    assert f2r.surrogate(waves(), {"t": TIMES}, tol=1e-2, construction="mlp", max_layers=24).num_layers <= 24
    with pytest.raises(LimitError, match="products take"):
        f2r.surrogate(waves(), {"t": TIMES}, construction="mlp", max_layers=12)


@pytest.mark.parametrize("construction", ["auto", "mlp"])
def test_gradients_where_the_field_is_zero(construction):
    """u = t · x vanishes on a wall and at the start, where the neurons of a product are at their kinks."""
    mesh = f2r.Mesh(*shapes.grid(3))
    snapshots = [f2r.FEFunction(mesh, t * mesh.points[:, 0]) for t in (0, 1, 3)]
    net = f2r.surrogate(snapshots, {"t": [0, 1, 3]}, tol=1e-8, construction=construction)
    x = np.array([[0, 0.4, 2], [0.7, 0.4, 0], [0, 0.4, 0], [1, 1, 3]])
    np.testing.assert_allclose(net.gradient(x), np.column_stack([x[:, 2], 0 * x[:, 0], x[:, 0]]), atol=1e-3)


def test_a_further_mode_costs_one_weight_a_node():
    mesh = f2r.Mesh(*shapes.delaunay(3000))
    rng = np.random.default_rng(0)
    nodal = rng.normal(size=(9, 4)) @ rng.normal(size=(4, len(mesh.points)))
    net = f2r.surrogate([f2r.FEFunction(mesh, values) for values in nodal], {"t": range(9)}, margin=0)
    one_step = f2r.compile(f2r.FEFunction(mesh, nodal[0]), margin=0)
    assert net.info.reason == "4 modes of 9 snapshots"
    assert net.num_weights - one_step.num_weights < 3 * len(mesh.points) + 2000


def test_zero_and_constant_fields():
    values = np.column_stack([np.zeros(len(POINTS)), np.full(len(POINTS), 7.0)])
    net = f2r.surrogate([f2r.FEFunction(MESH, values)] * 3, {"t": [0, 1, 2]})
    found = net(np.column_stack([X, np.full(len(X), 0.3)]))
    assert not found[:, 0].any() and abs(found[:, 1] - 7).max() <= net.error_bound
    zero = f2r.surrogate([f2r.interpolate(MESH, 0)] * 2, {"t": [0, 1]})
    assert zero.error_bound == 0 and zero([*X[0], 0.5]) == 0


@pytest.mark.slow
def test_memory_holds_few_snapshots(monkeypatch):
    monkeypatch.setattr(store, "_BYTES_IN_MEMORY", 1 << 16)
    monkeypatch.setattr(store, "_NUMBERS_PER_STRETCH", 1 << 15)
    mesh = f2r.Mesh(*shapes.grid(20_000, 1))
    times = np.linspace(0, 1, 300)

    def made(times):
        return f2r.surrogate((wave(t / 9, mesh=mesh) for t in times), {"t": times}, tol=1e-3)

    peaks = []
    for some in times[::99], times[::99], times:
        tracemalloc.start()
        net = made(some)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 8 * len(times) * len(mesh.points) / 10
    assert f2r.verify(net, (wave(t / 9, mesh=mesh) for t in times))


def test_a_full_disk_is_explained(monkeypatch):
    monkeypatch.setattr(store, "SpooledTemporaryFile", lambda _: open("/dev/full", "r+b", buffering=0))  # noqa: SIM115
    with pytest.raises(FileError, match="TMPDIR"):
        f2r.surrogate(waves(), {"t": TIMES})


def test_an_offset_does_not_loosen_the_tolerance():
    warm = [f2r.FEFunction(MESH, 300 + u.values) for u in waves()]
    net = f2r.surrogate(warm, {"t": TIMES}, tol=1e-3)
    assert net.error_bound <= 1e-3 * np.ptp([u.values for u in warm])
    assert net.info.leave_one_out > 1e-3


def test_leave_one_out_in_time():
    snapshots = [f2r.FEFunction(MESH, np.full(len(POINTS), t**2)) for t in (0, 4, 1, 2)]
    net = f2r.surrogate(snapshots, {"t": [0, 4, 1, 2]})
    # The chord from 1 to 4 passes 2 above the parabola at t = 2, and the field's size is 16.
    assert net.info.leave_one_out == pytest.approx(2 / 16)
    # That from 2 to 4 passes 1 above it.
    assert "Beside t = 2, the true field may be about 6.2e-02" in net.info.notes[-1]
    ends_alone = f2r.surrogate(snapshots[:2], {"t": [0, 4]})
    assert ends_alone.info.leave_one_out is None and "No snapshot lies between" in ends_alone.info.notes[-1]


@pytest.mark.parametrize("on_grid", [True, False])
def test_leave_one_out_sees_a_product_of_parameters_and_no_affine_field(on_grid):
    samples = np.array(list(product([0, 0.5, 1], repeat=2))) if on_grid else np.random.default_rng(0).random((20, 2))

    def error_of(field):
        snapshots = [f2r.FEFunction(MESH, np.full(len(POINTS), field(*sample))) for sample in samples]
        return f2r.surrogate(snapshots, table(samples)).info.leave_one_out

    assert error_of(lambda a, b: 1 + a - 2 * b) < 1e-14
    if on_grid:
        assert error_of(lambda a, b: a * b) == pytest.approx(1 / 4)
    else:
        values = samples.prod(axis=1)
        predicted = [
            interpolation_weights(np.delete(samples, j, 0), samples[[j]]) @ np.delete(values, j) for j in range(20)
        ]
        assert error_of(lambda a, b: a * b) == pytest.approx(
            np.nanmax(abs(np.ravel(predicted) - values)) / np.ptp(values)
        )


def test_a_parameter_outside_its_range_is_flagged():
    times = 300 + TIMES * 0.1
    net = f2r.surrogate(waves(), {"t": times})
    x = np.column_stack([np.tile(X[0], (5, 1)), [300, times[-1], 300.1001, 299.9999, 1e9]])
    assert net.contains(x).tolist() == [True, True, False, False, False]
    assert net.contains(x[:2].astype(np.float32)).all()
    triangle = f2r.surrogate(waves()[:3], {"a": [0, 1, 0], "b": [0, 0, 1]})
    assert triangle.contains([[*X[0], 0.5, 0.5], [*X[0], 0.6, 0.6]]).tolist() == [True, False]


def test_the_file_keeps_the_inputs(tmp_path):
    inputs = {"k": [1, 2, 1, 2], "T in": [5, 5, 7, 7]}
    snapshots = waves()[:4]
    net = f2r.surrogate(snapshots, inputs)
    f2r.save(net, tmp_path / "net.safetensors")
    loaded = f2r.load(tmp_path / "net.safetensors")
    assert loaded.info == net.info and loaded.info.samples == inputs
    assert loaded.input_names == ("x", "y", "k", "T in") and loaded.parameter_names == ("k", "T in")
    assert f2r.verify(loaded, snapshots)

    f2r.save(f2r.compile(snapshots[0]), tmp_path / "plain.safetensors")
    assert b"input_names" not in (tmp_path / "plain.safetensors").read_bytes()


@pytest.mark.parametrize(
    "changes", [{"input_names": ("x", "t")}, {"samples": {"s": [0, 1]}}, {"samples": {"t": "ab"}}, {"samples": {}}]
)
def test_a_file_with_wrong_inputs_is_refused(changes, tmp_path):
    net = f2r.surrogate(waves()[:2], {"t": [0, 1]})
    unchecked = f2r.Network.assemble(net.hidden, net.last, net.index, replace(net.info, **changes), net.basis)
    f2r.save(unchecked, tmp_path / "net.safetensors")
    with pytest.raises(FileError, match="input"):
        f2r.load(tmp_path / "net.safetensors")


def test_verify_finds_other_snapshots_and_changed_weights():
    net = f2r.surrogate(waves(), {"t": TIMES})
    changed = waves()
    changed[7] = f2r.FEFunction(MESH, changed[7].values + 1e-3 * (np.arange(len(POINTS)) == 5))
    found = f2r.verify(net, changed)
    assert not found and found.worst_point == (*POINTS[5], TIMES[7])
    weight, bias, _ = net.layers[-1]
    assert not f2r.verify(net.with_output(weight * 1.001, bias), waves())


def test_a_tolerance_out_of_reach_offers_one_in_reach():
    with pytest.raises(ToleranceError, match="rounding") as refusal:
        f2r.surrogate(waves(), {"t": TIMES}, tol=1e-15)
    offered = float(str(refusal.value).rpartition("tol=")[2].rstrip("."))
    assert offered < 1e-10
    assert f2r.verify(f2r.surrogate(waves(), {"t": TIMES}, tol=offered), waves())


def test_splitting_counts_in_the_bound(tmp_path):
    mesh = cell_mesh("quad", *cell_arrays("quad", 4, 3))
    f2r.write_solution(random_field(mesh), tmp_path / "u.vtu")
    u = f2r.read_function(tmp_path / "u.vtu", split=True)
    net = f2r.surrogate([u, u], {"t": [0, 1]})
    assert (
        net.error_budget.of_cause("splitting").total == f2r.compile(u).error_budget.of_cause("splitting").total > 0.01
    )
    assert f2r.verify(net, [u, u]).allowed < 1e-4


@pytest.mark.parametrize(
    ("snapshots", "inputs", "message"),
    [
        (lambda: waves()[:2], {"t": [0, 1, 2]}, "3 values each, but there came 2 snapshots"),
        (lambda: waves(), {"t": [0, 1, 2]}, "more snapshots"),
        (lambda: iter([]), {"t": [0, 1]}, "used up"),
        (lambda: wave(0), {"t": [0, 1]}, "list or a generator"),
        (lambda: [wave(0), POINTS], {"t": [0, 1]}, "at t = 1 is a ndarray"),
        (lambda: [wave(0), f2r.FEFunction(MESH, POINTS)], {"t": [0, 1]}, "has 2 components, but the first has 1"),
        (lambda: [wave(0), wave(0, mesh=f2r.Mesh(*shapes.grid(3, 1)))], {"t": [0, 1]}, "is 1D, but the first is 2D"),
        (lambda: [f2r.interpolate(MESH, 1, names=[name]) for name in "pT"], {"t": [0, 1]}, "is the field 'T'"),
        (waves, {"t": [0, 1, 1]}, "Snapshots 1 and 2 both have t = 1"),
        (waves, {"t": [0, 1], "k": [0, 1, 2]}, "'t' has 2, 'k' has 3"),
        (waves, {"t": [0, 1, 2], "k": [5, 5, 5]}, "'k' needs at least two"),
        (waves, {"t": [0, 1, 2], "k": [0, 2, 4]}, "on one line or plane"),
        (waves, {"t": [0, 1], "k": [0, 2]}, "on one line or plane"),
        (waves, {"t": [0, np.nan]}, "finite"),
        (waves, {"y": [0, 1]}, "names a coordinate"),
        (waves, {"a=b": [0, 1]}, "cannot name an input"),
        (waves, [0, 1], "dict of names"),
        (waves, dict.fromkeys("abcde", (0, 1)), "limit of 4"),
    ],
)
def test_snapshots_and_inputs_that_do_not_match(snapshots, inputs, message):
    with pytest.raises((InputError, LimitError), match=message):
        f2r.surrogate(snapshots(), inputs)


@pytest.mark.parametrize("parameters", [2, 3, 4])
def test_a_grid_with_points_missing(parameters):
    """Its samples lie on common spheres and planes, where a plain Delaunay mesh has flat cells."""
    rng = np.random.default_rng(parameters)
    samples = rng.permutation(list(product([0.1, 0.2, 0.3], repeat=parameters)))[3:]
    slopes = rng.normal(size=parameters)
    net = f2r.surrogate([f2r.interpolate(MESH, 1 + sample @ slopes) for sample in samples], table(samples), tol=1e-6)
    at = rng.dirichlet(np.full(len(samples), 0.05), len(X)) @ samples
    assert abs(net(np.hstack([X, at])) - 1 - at @ slopes).max() <= net.error_bound


@pytest.mark.parametrize(("parameters", "missing"), [(2, 0), (3, 0), (3, 2), (4, 0)])
def test_a_grid_whose_values_agree_only_to_rounding(parameters, missing):
    rng = np.random.default_rng(0)
    exact = np.array(list(product([0.1, 0.3, 0.5, 0.7][: 7 - parameters], repeat=parameters)))
    exact = np.delete(exact, range(20, 20 + missing), axis=0)
    samples = exact * (1 + 1e-7 * rng.normal(size=exact.shape))
    values = rng.random(len(samples))
    net = f2r.surrogate([f2r.interpolate(MESH, value) for value in values], table(samples))
    assert abs(net(np.hstack([X[: len(samples)], samples])) - values).max() <= net.error_bound
    if not missing:
        at = rng.uniform(0.1001, 0.4999, (len(X), parameters))
        assert abs(net(np.hstack([X, at])) - interpolation_weights(exact, at) @ values).max() < 1e-4
