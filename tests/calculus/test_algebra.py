"""The operators of networks: what they take, what they keep of their operands, and what they refuse."""

import pickle
from functools import cache

import numpy as np
import pytest
from shapes import grid, lshape, sample

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.errors import FileError, InputError, ToleranceError

POINTS, CELLS = lshape(4)
RNG = np.random.default_rng(0)
VALUES = RNG.uniform(-1, 1, (len(POINTS), 3)) * [1, 20, 0.01]
X, _HELD, _WEIGHTS = sample(POINTS, CELLS, 400, RNG)
#: The three fields at X, by barycentric coordinates.
UX, UY, T = AT_X = np.einsum("ni,nik->kn", _WEIGHTS, VALUES[CELLS[_HELD]])
NAMES = ("ux", "uy", "T")


@cache
def compiled(columns=(0, 1, 2), **options):
    values = VALUES[:, columns[0]] if len(columns) == 1 else VALUES[:, columns]
    return f2r.compile(f2r.FEFunction(f2r.Mesh(POINTS, CELLS), values, names=[NAMES[n] for n in columns]), **options)


@cache
def plane():
    """1 + x − 2y on another mesh."""
    points, cells = grid(3)
    return f2r.compile(f2r.interpolate(f2r.Mesh(3 * points - 1.5, cells), "1 + x - 2*y"))


PLANE = 1 + X @ [1, -2]
VECTOR = np.array([2.0, -0.3, 7.0])

CASES = {
    "net[0]": (lambda net: net[0], UX),
    "net[-1]": (lambda net: net[np.int64(-1)], T),
    "name": (lambda net: net["uy"], UY),
    "slice": (lambda net: net[::-2], AT_X.T[:, ::-2]),
    "list of one": (lambda net: net[["T"]], T[:, None]),
    "names and numbers": (lambda net: net["T", 0, 0], AT_X.T[:, [2, 0, 0]]),
    "array of numbers": (lambda net: net[np.array([1, 0])], AT_X.T[:, [1, 0]]),
    "signs": (lambda net: -net[1:] + (+net[0]), UX[:, None] - AT_X.T[:, 1:]),
    "numbers on the left": (lambda net: 1 - np.float32(2) * net[0] + True, 2 - 2 * UX),
    "vectors on the left": (lambda net: VECTOR - VECTOR * net, VECTOR - VECTOR * AT_X.T),
    "lists": (lambda net: (net + [1, 2, 3]) / [2, 4, 5], (AT_X.T + [1, 2, 3]) / [2, 4, 5]),  # noqa: RUF005
    "a field times a vector": (lambda net: net[0] * VECTOR, UX[:, None] * VECTOR),
    "a field times a vector field": (lambda net: plane() * net, PLANE[:, None] * AT_X.T),
    "vector fields": (lambda net: net * net[::-1], AT_X.T * AT_X.T[:, ::-1]),
    "sum": (lambda net: sum([net[0], plane(), net[1], net[2]]), AT_X.sum(axis=0) + PLANE),
    "powers": (lambda net: net[0] ** 5 - net[1] ** 2.0 + net[2] ** 1 + net[0] ** 0, UX**5 - UY**2 + T + 1),
    "a coordinate": (lambda net: calculus.affine([1, 0]) * net[1], X[:, 0] * UY),
    "limits": (lambda net: calculus.minimum(calculus.maximum(net, 0), VECTOR**2, 1), AT_X.T.clip(0, [1, 0.09, 1])),
    "maximum with a field": (lambda net: calculus.maximum([-0.5, net, plane()]), np.fmax(AT_X, PLANE).T.clip(-0.5)),
    "an affine map": (lambda net: calculus.concatenate(calculus.affine(VECTOR, 4), net), VECTOR @ AT_X + 4),
    "parallel": (lambda net: calculus.parallel(plane(), net[1] ** 2), np.column_stack([PLANE, UY**2])),
}


@pytest.mark.parametrize("name", CASES)
def test_an_expression_has_its_values_within_a_small_bound(name, tmp_path):
    build, expected = CASES[name]
    made = build(compiled())
    f2r.save(made, tmp_path / "made.safetensors")
    net = f2r.load(tmp_path / "made.safetensors")
    assert net.info == made.info == pickle.loads(pickle.dumps(made)).info
    for values in net(X), net.forward(X):
        assert values.shape == expected.shape
        assert (abs(values - expected).max(axis=0) <= net.error_budget.by_output).all()
    assert (net.error_budget.by_output < 1e-9 * abs(expected).max(axis=0)).all()
    low, high, _ = calculus.ranges(net)
    assert (low <= expected.min(axis=0)).all() and (expected.max(axis=0) <= high).all()


def test_names_follow_where_they_still_apply():
    net = compiled()
    assert net[["T", "ux"]].names == ("T", "ux") and net[0, 0].names is None
    assert (2 * net - net).names == (net["T"] * net).names == calculus.maximum(net, 0).names == NAMES
    assert (net["T"] - 273).names == ("T",)
    assert (net[0] + net[1]).names is (net[0] * net[0]).names is (net + net[::-1]).names is None


def test_fields_of_one_mesh_share_their_hats():
    a, b = compiled((0,)), compiled((1,))
    total = 2 * a - b + 1
    assert total.hidden is a.hidden
    np.testing.assert_allclose(total.nodal_values(), VALUES @ [2, -1, 0] + 1, atol=1e-13)
    assert f2r.verify(total.with_values(VALUES[:, 2]), f2r.FEFunction(f2r.Mesh(POINTS, CELLS), VALUES[:, 2]))
    assert total.with_values(VALUES[:, 2]).info.ranges is None

    speed = a * a + b * b - a * b
    assert len(speed.index.charts) == 1
    assert speed.num_weights < a.num_weights + 6 * len(POINTS) + 1000
    around = RNG.uniform(-1.5, 1.5, (2000, 2))
    np.testing.assert_allclose(speed(around), speed.forward(around), atol=1e-10)
    assert (speed(around + 10) == 0).all()


def test_the_gradient_of_a_product_is_right_where_a_factor_vanishes():
    mesh = f2r.Mesh(*grid(4))
    for options in {}, {"construction": "mlp"}:
        net = f2r.compile(f2r.interpolate(mesh, ["x - 0.375", "1 + y"]), **options)
        x = np.array([[0.375, 0.3], [0.1, 0.7]])
        expected = np.column_stack([1 + x[:, 1], x[:, 0] - 0.375])
        np.testing.assert_allclose((net[0] * net[1]).gradient(x), expected, atol=1e-5)


def test_an_mlp_stays_one():
    net = compiled(construction="mlp", dtype="float32")
    for result in 2 * net, net[1:] - 0.1, net[0] - 3 * net[1]:
        assert result.info.dense and result.info.construction == "mlp" and result.hidden is net.hidden
    assert (-2 * net).info.dtype == "float32"
    assert f2r.verify(-2 * net, f2r.FEFunction(f2r.Mesh(POINTS, CELLS), -2 * VALUES))
    for result in net[0] * net[1], calculus.maximum(net, 0):
        assert result.info.dense and result.num_parameters < net.num_parameters + 2000


def test_terms_keep_their_names_and_kinds():
    u = f2r.interpolate(f2r.Mesh(*grid(3)), ["3 * x * y", "x * x"], 2)
    net = f2r.compile(u, tol=1e-3)
    own = net.error_budget.of_cause("products").by_output
    scaled = (net * [2, -5]).error_budget
    assert {(term.name, term.proved) for term in scaled.terms} == {("products", True), ("rounding", False)}
    np.testing.assert_allclose(scaled.of_cause("products").by_output, own * [2, 5])
    assert calculus.maximum(net[0], net[1]).error_bound == pytest.approx(own.max())
    # The factors reach 3 and 1. Their ranges are a little wider, and the product adds at most an eighth.
    assert 1 <= (net[0] * net[1]).error_bound / (own @ [1, 3]) < 1.2


@pytest.mark.parametrize("tol", [1e-1, 1e-6, 1e-10])
def test_a_product_meets_its_tolerance_with_little_to_spare(tol):
    net = compiled()
    product = calculus.multiply(net[0], net[1], tol=tol)
    own = product.error_budget.of_cause("products").total
    assert tol / 5 < own <= tol
    assert own / 4 < abs(product(X) - UX * UY).max() <= product.error_bound


def test_a_bound_in_h1_goes_through_linear_operations_alone():
    u = f2r.interpolate(f2r.Mesh(*grid(3)), "sin(3*x) * y", 2)
    net = f2r.compile(u, tol=1e-3, norm="h1")
    tripled = 4 * net - net + 1
    assert tripled.info.norm == "h1" and tripled.error_bound == pytest.approx(5 * net.error_bound)
    assert f2r.verify(tripled, f2r.interpolate(u.mesh, lambda x: 3 * u(x) + 1, 2))
    assert calculus.maximum(net, 0).error_bound is (net + plane()).error_bound is None
    with pytest.raises(InputError, match="range of factor 2 is not known"):
        plane() * net
    x = RNG.random((50, 2))
    np.testing.assert_allclose(calculus.multiply(net, net, activation="relu2")(x), net(x) ** 2, atol=1e-14)


def test_a_part_with_no_bound_leaves_none():
    other = f2r.Network([(RNG.normal(size=(5, 2)), RNG.normal(size=5), "tanh"), (RNG.normal(size=(1, 5)), 0)])
    a = compiled((0,))
    assert (a + other).error_bound is calculus.parallel(a, other).error_bound is (a * other).error_bound is None
    np.testing.assert_allclose((a * other)(X), UX * other(X), atol=1e-12)


def test_ranges_that_were_found_on_a_box_do_not_serve_on_a_larger_one():
    ramp = (calculus.affine(1).with_info(box=((0, 1),)) ** 2 * 0 + calculus.affine(1)).with_info(conditions=())
    wide = f2r.compile(f2r.interpolate(f2r.Mesh(100 * grid(4, 1)[0], grid(4, 1)[1]), "x"))
    assert calculus.ranges(ramp).high[0] < 1.1
    np.testing.assert_allclose((ramp * wide)([90.0]), 8100, rtol=1e-6)


def test_a_product_that_was_scaled_on_a_box_knows_that_it_is_right_only_there():
    x = calculus.affine(1).with_info(box=(0, 1))
    with pytest.raises(InputError, match=r"multiplication .* from 0 to 10\. Give its factors a box"):
        calculus.concatenate(x * x, 10 * x)
    assert f2r.verify(calculus.concatenate(x * x, x / 2), "x**2 / 4")
    assert f2r.verify(x**3 + x.with_info(box=(0, 10)), "x**3 + x")
    exact = calculus.multiply(x, x, activation="relu2")
    np.testing.assert_allclose(calculus.concatenate(exact, 10 * x)([1.0]), 100)


def test_a_law_that_is_compiled_applies_to_a_field():
    interval = f2r.Mesh(2 * grid(5, 1)[0] - 1, grid(5, 1)[1])
    law = f2r.compile(f2r.interpolate(interval, "x**3 - 2*x", 3), tol=1e-6)
    u = f2r.interpolate(f2r.Mesh(*grid(2)), "0.9 * x * y", 2)
    inner = f2r.compile(u, tol=1e-3)
    net = calculus.concatenate(law, inner)
    report = f2r.verify(net, "(0.9*x*y)**3 - 1.8*x*y")
    assert report.ok and report.max_error > net.error_bound / 50
    # Outside its mesh the law is zero, and no bound holds.
    assert calculus.concatenate(law, 3 * inner).error_bound is None


def test_outer_networks_magnify_the_error_by_their_slopes():
    inner = f2r.compile(f2r.interpolate(f2r.Mesh(*grid(2)), ["x * y", "1 - x * x"], 2), tol=1e-3)
    by_hand = f2r.Network([([[30.0, 0.0]], -3.0, "tanh"), ([[2.0]], 0.0)])
    for outer, formula in [
        (by_hand, "2 * tanh(30*x*y - 3)"),
        (calculus.product(2, bound=2, tol=1e-8), "x * y * (1 - x*x)"),
        (calculus.max_of(2), "max(x*y, 1 - x*x)"),
    ]:
        for join in calculus.concatenate, calculus.sparse_concatenate:
            report = f2r.verify(join(outer, inner), formula)
            assert report.ok and report.max_error > report.allowed / 50


@pytest.mark.parametrize("shift", [0.0, 1e7])
def test_a_change_of_coordinates_keeps_the_bound(shift):
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    net = calculus.concatenate(compiled((0,)), calculus.affine(turn, -turn @ [shift, shift]))
    x = X @ turn + shift
    inside = net.contains(x)
    assert abs(net(x) - UX)[inside].max() <= net.error_bound < 1e-10 * (1 + shift)
    assert abs((net * net)(x) - UX**2)[inside].max() <= (net * net).error_bound


def test_fields_of_separate_inputs_multiply():
    of_time = f2r.compile(f2r.interpolate(f2r.Mesh(*grid(4, 1)), "2 - 3*x"))
    both = calculus.full_parallel(plane(), of_time)
    net = both[0] * both[1]
    assert len(net.index.charts) == 2
    report = f2r.verify(net, "(1 + x - 2*y) * (2 - 3*z)")
    assert report.ok and report.allowed < 1e-10


def test_a_file_with_impossible_ranges_is_refused(tmp_path):
    net = compiled((0,))
    f2r.save(net, tmp_path / "plain.safetensors")
    assert b'"ranges"' not in (tmp_path / "plain.safetensors").read_bytes()
    for ranges in ((1.0, 0.0, 1.0),), ((0.0, 2.0, 1.0),), (None, None):
        f2r.save(net.with_info(ranges=ranges), tmp_path / "wrong.safetensors")
        with pytest.raises(FileError, match="range"):
            f2r.load(tmp_path / "wrong.safetensors")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda net: net["p"], "no component 'p'.*ux"),
        (lambda net: net[3], "from 0 to 2"),
        (lambda net: net[-4], "no component -4"),
        (lambda net: net[1.0], "a number, a name"),
        (lambda net: net[[True, False, True]], "a number, a name"),
        (lambda net: net[2:2], "none of the 3"),
        (lambda net: net["ux":"T"], "whole numbers"),
        (lambda net: net + net[:2], "3 outputs, but part 2 has 2"),
        (lambda net: [1, 2] * net, "3 outputs, but part 1 has 2"),
        (lambda net: net - calculus.hat(), "2 inputs, but network 2 has 1"),
        (lambda net: net * np.nan, "is nan"),
        (lambda net: calculus.maximum(net, -np.inf), "is -inf"),
        (lambda net: calculus.maximum(1, 2), "at least one Network"),
        (lambda net: net * 1j, "real numbers"),
        (lambda net: net + "x", "Compile a function first"),
        (lambda net: net + f2r.interpolate(f2r.Mesh(*grid(1)), "x"), "not FEFunction"),
        (lambda net: np.eye(3) * net, "For a matrix"),
        (lambda net: net / 0, "divided by 0"),
        (lambda net: 1 / net, "only by numbers"),
        (lambda net: net**0.5, "whole number"),
        (lambda net: net**-1, "whole number"),
        (lambda net: net * 1e200 * 1e200, "range of float64"),
        (lambda net: (net * 1e200) ** 2, "range of float64"),
        (lambda net: calculus.affine([1, 0]) ** 2, "range of factor 1"),
        (lambda net: calculus.multiply(net, net, tol=0), "positive"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        call(compiled())


def test_a_tolerance_out_of_reach_names_one_in_reach():
    net = compiled()
    with pytest.raises(ToleranceError, match="best reachable") as refusal:
        calculus.multiply(net, net, tol=1e-20)
    best = float(str(refusal.value).split("tol=")[1].split(". ")[0])
    assert calculus.multiply(net, net, tol=best).error_budget.of_cause("products").total <= best


@pytest.mark.parametrize("activation", ["relu", "relu2"])
def test_an_approximation_is_a_factor_and_an_outer_network(activation):
    wave = f2r.approximate.smooth("sin(3*x)", [(-1, 1)], 4, tol=1e-3, activation=activation)
    assert 1 <= calculus.ranges(wave).size[0] < 1.2
    assert f2r.verify(wave**2, "sin(3*x)**2") and (wave**2).error_bound < 3 * wave.error_bound
    net = calculus.concatenate(wave, compiled((0,)))
    assert net.error_bound is None or abs(net(X) - np.sin(3 * UX)).max() <= net.error_bound
    assert (net.error_bound is None) == (activation == "relu2")


@pytest.mark.parametrize("options", [{}, {"construction": "mlp"}, {"activation": "relu2"}])
def test_a_surrogate_is_an_operand(options):
    mesh = f2r.Mesh(*grid(4))
    times = [0.0, 1.0, 3.0]
    snapshots = [f2r.interpolate(mesh, f"300 + x - {t} * y") for t in times]
    net = f2r.surrogate(snapshots, {"t": times}, tol=1e-8, **options)
    assert (2 * net).info.construction == "mlp" or not net.info.dense
    steady = calculus.concatenate(plane(), calculus.affine(np.eye(2, 3)))
    result = (net - 273) * net + steady
    assert result.input_names == ("x", "y", "t")
    report = f2r.verify(result, "(27 + x - t*y) * (300 + x - t*y) + 1 + x - 2*y")
    assert report.ok and report.allowed < 1e-7 + 1000 * net.error_bound
    assert f2r.extrema(net - 300).min == pytest.approx(-3, abs=1e-4)
    with pytest.raises(InputError, match="rename them"):
        net + net.with_info(input_names=("x", "y", "mu"))
