"""A network that is right only on a set knows that set, and no concatenation leaves it."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from shapes import grid, lshape

import fem2relu as f2r
from fem2relu import approximate
from fem2relu.calculus import (
    add,
    affine,
    approximate_identity,
    bit_product,
    composability,
    concatenate,
    full_parallel,
    hat,
    identity,
    max_of,
    maximum,
    min_of,
    pad,
    parallel,
    product,
    prune,
    sawtooth,
    scale,
    sparse_concatenate,
    square,
)
from fem2relu.errors import InputError, LimitError

MESH = f2r.Mesh(*lshape(3))
INSIDE = MESH.points[MESH.cells].mean(axis=1)


def field(formula, degree=1, mesh=MESH, **options):
    return f2r.compile(f2r.interpolate(mesh, formula, degree), **options)


def twice(net):
    return parallel(net, net)


def test_the_refusal_gives_the_range_and_a_remedy_that_works():
    b = field("20 + x")
    for join in concatenate, sparse_concatenate:
        with pytest.raises(InputError, match=r"product in network 1 .* \[-1, 1\].* from 19 to 21\..*bound=22"):
            join(product(2), twice(b))
    for outer in product(2, bound=22), product(2, activation="relu2"):
        assert concatenate(outer, twice(b))([-0.5, -0.5]) == pytest.approx(380.25, abs=1e-6)


#: Networks of one input that are right on [0, 1] and wrong somewhere in [−3, 3].
LIMITED = {
    "square": lambda: square(8),
    "wide square": lambda: square(8, bound=2),
    "product": lambda: concatenate(product(3), affine([[1], [1], [1]])),
    "bit product": lambda: concatenate(bit_product(8), twice(identity(1))),
    "approximate identity": lambda: approximate_identity(1, "tanh"),
    "spline": lambda: approximate.smooth("exp(x)", [(0, 1)]),
    "sigmoidal spline": lambda: approximate.smooth("exp(x)", [(0, 1)], activation="sigmoidal2"),
    "jump": lambda: approximate.piecewise("x", 1, "x - 0.5", [(0, 1)]),
    "parallel": lambda: parallel(hat(), square(8), approximate_identity(1, "relu2", bound=9, tol=1e-3)),
    "full parallel": lambda: concatenate(full_parallel(affine(1), square(8)), affine([[50], [1]])),
    "sum": lambda: add(affine(1), scale(square(8), 2)),
    "maximum": lambda: maximum(square(8), hat()),
    "padded": lambda: pad(square(8), 20),
    "pruned": lambda: prune(twice(square(8))),
    "inner": lambda: concatenate(hat(), square(8)),
    "squared twice": lambda: concatenate(square(8), square(8)),
    "behind an identity": lambda: sparse_concatenate(square(8), identity(1, 3)),
    "behind a kink": lambda: concatenate(square(8), max_of(2), affine([[1], [-1]])),
    "behind a kink, in two calls": lambda: concatenate(concatenate(square(8), max_of(2)), affine([[1], [-1]])),
    "pickled": lambda: pickle.loads(pickle.dumps(square(8))),
}


@pytest.mark.parametrize("name", LIMITED)
def test_every_combination_keeps_its_set_in_a_file(name, tmp_path):
    f2r.save(LIMITED[name](), tmp_path / "outer.safetensors")
    outer = f2r.load(tmp_path / "outer.safetensors")
    inner = field("(1 + x) / 2")
    assert_allclose(concatenate(outer, inner)(INSIDE), outer(inner(INSIDE)), atol=1e-7)
    with pytest.raises(InputError, match="right only while"):
        concatenate(outer, field("3 * x"))


def spike(height):
    values = np.full(len(MESH.points), 0.5)
    values[7] = height
    return f2r.compile(f2r.FEFunction(MESH, values))


#: For a height h, networks whose greatest value is h, and whose least is not negative.
INNER = {
    "one node": spike,
    "between nodes": lambda h: field(f"{h} * (1 - ((x + 0.43)^2 + (y + 0.27)^2) / 4)", 2),
    "inside one cell": lambda h: field(f"{h} * 27 * x * y * (1 - x - y)", 3, f2r.Mesh(np.eye(3, 2), [[0, 1, 2]])),
    "on another mesh": lambda h: add(spike(h / 2), field(f"{h} / 2", mesh=f2r.Mesh(3 * grid(2)[0] - 1, grid(2)[1]))),
    "separate bodies": lambda h: add(field(0.5), field(f"{h}", mesh=f2r.Mesh(grid(1)[0] + 5, grid(1)[1]))),
    "many meshes": lambda h: add([field(f"{h} * x / 70", mesh=f2r.Mesh(grid(1)[0], grid(1)[1]))] * 70),
    "turned": lambda h: concatenate(spike(h), affine([[0.6, -0.8], [0.8, 0.6]], [50, -20])),
    "extruded": lambda h: concatenate(spike(h), affine([[1, 0, 1], [0, 1, 0]])),
    "beside a free input": lambda h: concatenate(affine([1, 0]), full_parallel(spike(h), affine(1))),
    "hat": lambda h: scale(hat(100, 101, 103), h),
    "shifted sawtooth": lambda h: concatenate(affine(h), sawtooth(3), affine(1, -2)),
    "square": lambda h: scale(square(8, bound=2), h / 4),
    "shifted square": lambda h: concatenate(affine(h), square(8), affine(1, -1e5)),
    "square of a sum": lambda h: concatenate(affine(h), square(8), affine([1, 1], -7)),
    "product of many": lambda h: concatenate(affine(h / 2, h / 2), product(12)),
    "spline": lambda h: approximate.smooth(f"{h} * (1 + sin(5*x*y)) / 2", [(0, 1), (0, 1)], tol=1e-5),
    "constant": lambda h: affine(0, h),
    "tanh": lambda h: f2r.Network([([[1]], 0, "tanh"), ([[h / 2]], h / 2)]),
    "given box": lambda h: affine(h).with_info(box=((0, 1),)),
}


@pytest.mark.parametrize("name", INNER)
def test_a_range_that_fits_passes_and_one_that_leaves_is_refused(name):
    concatenate(square(12), INNER[name](1.0))
    with pytest.raises(InputError, match=r" to 1\.00[12]"):
        concatenate(square(12), INNER[name](1.002))


def test_only_the_values_that_arrive_count():
    small = field("x / 2")
    assert concatenate(square(10), product(2), twice(small))([-1, -1]) == pytest.approx(1 / 16, abs=1e-5)
    # The two cancel, which no interval arithmetic would show.
    concatenate(square(10), affine([1, -1]), parallel(field("20 + x"), field("19.5 + x")))
    with pytest.raises(InputError, match=r"square in network 1 .* from -1 to 1\."):
        concatenate(square(10), product(2))
    with pytest.raises(InputError, match=r"in network 2 .* input 2 "):
        concatenate(hat(), product(2), full_parallel(affine(1), field("2 * x")))


def test_a_long_row_is_checked():
    assert concatenate([square(3), hat()] * 100)([0.5]).shape == (1,)
    with pytest.raises(InputError, match="network 1 "):
        concatenate([square(3), affine(2), *[square(3)] * 200])


@given(st.integers(0, 2**32), st.floats(0.5, 2))
def test_the_range_at_degree_1_is_exact(seed, size):
    values = size * np.random.default_rng(seed).uniform(-1, 1, (len(MESH.points), 2))
    inner = f2r.compile(f2r.FEFunction(MESH, values))
    concatenate(product(2, bound=abs(values).max()), inner)
    with pytest.raises(InputError, match="bound="):
        concatenate(product(2, bound=0.999 * abs(values).max()), inner)


def test_a_large_network_with_no_domain_needs_a_box(monkeypatch):
    monkeypatch.setattr(composability, "MAX_CONDITION_WEIGHTS", 3)
    with pytest.raises(LimitError, match="with_info"):
        concatenate(square(8), max_of(2))
    net = concatenate(square(8), max_of(2).with_info(box=((0, 1), (0, 1))))
    with pytest.raises(InputError, match="right only while"):
        concatenate(net, twice(field("2 * x")))


@pytest.mark.parametrize("change", [{"inputs": [5]}, {"box": "wide"}, {"layers": [{}]}, {"slack": None}])
def test_conditions_that_were_edited_are_refused(change):
    (data,) = square(2).info.conditions
    with pytest.raises(InputError, match="not valid"):
        concatenate(square(2).with_info(conditions=({**data, **change},)), hat())


@pytest.mark.parametrize("bits", [3, 20, 48])
def test_no_float_lies_in_the_default_gap_of_a_bit_product(bits):
    multiples = np.unique(np.r_[0.5 ** np.arange(bits + 1), np.arange(1, 8) / 8, 3 * 0.5**bits])
    x = np.column_stack([np.nextafter(multiples, 0), np.full(len(multiples), 0.6)])
    net = bit_product(bits)
    assert abs(net(x) - x.prod(axis=1)).max() <= net.error_bound


@pytest.mark.parametrize("activation", ["relu4", "sigmoidal3", "tanh"])
def test_large_values_on_any_domain_pass_through_other_activations(activation):
    deep = f2r.Network([([[1e-6]], 0, activation), *[([[1]], 0, activation)] * 3, ([[1]], 0)])
    line = f2r.Mesh(*grid(4, 1))
    x = 1e6 + np.linspace(0, 1, 9)
    moved = concatenate(field("1e20 * x", mesh=line), affine(1, -1e6))
    parts = moved, scale(hat(1e6, 1e6 + 0.5, 1e6 + 1), 1e9), affine(3)
    values = parallel(deep, *parts)(x)
    for column, part in enumerate(parts, 1):
        assert_allclose(values[:, column], part(x), atol=1e-7 * abs(part(x)).max())


def narrow_hat(peak, half_width):
    return hat(peak - half_width, peak, peak + half_width)


def narrow_peaks(height):
    """Networks that are 0 but for a peak that no random point meets."""
    spike = scale(narrow_hat(0.3123, 1e-7), height)
    pyramid = concatenate(min_of(2), full_parallel(spike, scale(narrow_hat(0.6171, 1e-7), height)))
    field = f2r.compile(f2r.interpolate(MESH, "x + y/3"))
    return spike.with_info(box=((0, 1),)), pyramid.with_info(box=((0, 1), (0, 1))), concatenate(spike, field)


@pytest.mark.parametrize("kind", range(3))
def test_a_narrow_peak_that_leaves_the_set_is_found(kind):
    outer = square(8, bound=2)
    concatenate(outer, narrow_peaks(1.9)[kind])
    with pytest.raises(InputError, match=r"values from .* to (2\.1|2\.09\d*)\. Build the square with bound="):
        concatenate(outer, narrow_peaks(2.1)[kind])
