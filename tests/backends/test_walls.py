"""The margin in every export: points on the true wall of a round body, and which points count as inside."""

from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import shapes
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import Delaunay

import fem2relu as f2r

SLOPES = np.array([2.0, 3.0, 4.0])


def on_sphere(count, dim):
    """Points that are spread evenly over the unit circle, or along a spiral over the unit sphere."""
    steps = np.arange(count)
    if dim == 2:
        return np.column_stack([np.cos(2 * np.pi * steps / count), np.sin(2 * np.pi * steps / count)])
    heights = 1 - (2 * steps + 1) / count
    angles = np.pi * (3 - np.sqrt(5)) * steps
    return np.column_stack(
        [np.sqrt(1 - heights**2) * np.cos(angles), np.sqrt(1 - heights**2) * np.sin(angles), heights]
    )


@cache
def round_body(dim, degree=1):
    """The network of 301 + 2x + 3y (+ 4z) on a disc of 16 sides, or on a ball with 60 nodes on its wall."""
    wall, inner = (16, 7) if dim == 2 else (60, 12)
    points = np.vstack([on_sphere(wall, dim), on_sphere(inner, dim) / 2, np.zeros((1, dim))])
    mesh = f2r.Mesh(points, Delaunay(points).simplices)
    formula = " + ".join(["301", "2*x", "3*y", "4*z"][: dim + 1])
    return f2r.compile(f2r.interpolate(mesh, formula, degree))


def small_plate():
    """The same field on a square with sides of 0.1, which float32 rounds up."""
    points, cells = shapes.grid(4)
    return f2r.compile(f2r.interpolate(f2r.Mesh(0.1 * points, cells), "301 + 2*x + 3*y"))


def session_of(net, folder, **options):
    """Points to the list of the outputs of the network's ONNX file."""
    export = f2r.to_onnx(net, folder / "u.onnx", **options)
    onnx.checker.check_model(export.path, full_check=True)
    session = onnxruntime.InferenceSession(export.path)
    return lambda x: session.run(export.outputs, {export.input: x.astype(export.input_dtype)})


def around_the_boundary(mesh, count, rng):
    """Points on the boundary, and off it by anything from their rounding to the size of the mesh."""
    on_boundary = shapes.sample(mesh.points, mesh.boundary.nodes, count, rng)[0]
    distances = np.ptp(mesh.points) * 10 ** rng.uniform(-11, 0, (count, 1))
    return np.vstack([on_boundary, on_boundary + distances * rng.normal(size=on_boundary.shape)])


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize(("dtype", "tol"), [(torch.float64, 1e-11), (torch.float32, 2e-5)])
def test_torch_on_the_true_wall(form, dim, dtype, tol):
    x = torch.tensor(on_sphere(200, dim), dtype=dtype, requires_grad=True)
    values = f2r.to_torch(round_body(dim), **form)(x)
    values.sum().backward()
    assert_allclose(values.detach().ravel(), 301 + x.detach().numpy() @ SLOPES[:dim], rtol=0, atol=tol)
    assert abs(x.grad.numpy() - SLOPES[:dim]).max() < 1e-10


def test_torch_on_the_true_wall_at_degree_2(general_form):
    x = torch.tensor(on_sphere(100, 2), requires_grad=True)
    values = f2r.to_torch(round_body(2, 2), **general_form)(x)
    values.sum().backward()
    assert_allclose(values.detach().ravel(), 301 + x.detach().numpy() @ SLOPES[:2], rtol=0, atol=1e-9)
    assert abs(x.grad.numpy() - SLOPES[:2]).max() < 1e-8


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-11), ("float32", 3e-4)])
def test_onnx_on_the_true_wall(dim, dense, dtype, tol, tmp_path):
    run = session_of(round_body(dim), tmp_path, dense=dense, dtype=dtype)
    # The values a little further out show the gradient.
    x = np.vstack([on_sphere(200, dim), 1.002 * on_sphere(200, dim)])
    assert_allclose(run(x)[0].ravel(), 301 + x @ SLOPES[:dim], rtol=0, atol=tol)


def test_torch_at_a_wall_point_that_float32_puts_outside(form):
    module = f2r.to_torch(small_plate(), **form)
    x = torch.tensor([[0.1, 0.053], [0.1001, 0.053]], requires_grad=True)
    module(x).sum().backward()
    assert_allclose(x.grad, [[2, 3], [2, 3]])
    assert module.contains(x).tolist() == [True, False]
    assert module.contains(x.double()).tolist() == [False, False]
    for dtype in torch.float16, torch.bfloat16:
        assert module.contains(torch.tensor([[0.10003, 0.053], [0.104, 0.053]], dtype=dtype)).tolist() == [True, False]


@pytest.mark.parametrize(("input_dtype", "expected"), [("float32", [True, False]), ("float64", [False, False])])
def test_onnx_at_a_wall_point_that_float32_puts_outside(input_dtype, expected, tmp_path):
    run = session_of(small_plate(), tmp_path, inside=True, dtype="float32", input_dtype=input_dtype)
    values, inside = run(np.array([[0.1, 0.053], [0.1001, 0.053]], np.float32))
    assert_allclose(values.ravel(), [301.359, 301.3592], rtol=0, atol=1e-4)
    assert inside.tolist() == expected


@pytest.mark.filterwarnings("ignore:invalid value")
def test_modules_contain_what_the_network_does(case, general_form):
    module = f2r.to_torch(case.net, **general_form)
    points = np.vstack([case.points[:-2], np.full((2, case.net.num_inputs), [[np.nan], [np.inf]])])
    for x in points, points.astype(np.float32):
        expected = case.net.contains(x).reshape(2, -1)
        batches = torch.tensor(x).reshape(2, -1, x.shape[1])
        assert_array_equal(module.contains(batches), expected, strict=True)
        assert_array_equal(torch.func.vmap(module.contains, 1, 1)(batches), expected)


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.filterwarnings("ignore:invalid value")
def test_onnx_contains_what_the_network_does(case, dense, tmp_path):
    run = session_of(case.net, tmp_path, dense=dense, inside=True)
    not_finite = np.full((3, case.net.num_inputs), [[np.nan], [-np.inf], [1e308]])
    for x in case.points, case.points[:0], not_finite:
        assert_array_equal(run(x)[-1], case.net.contains(x), strict=True)


@settings(max_examples=8)
@given(st.sampled_from([1, 2, 3]), st.sampled_from(["float32", "float64"]), st.integers(0, 100))
def test_onnx_and_the_network_agree_around_the_boundary(tmp_path_factory, dim, dtype, seed):
    rng = np.random.default_rng(seed)
    points, cells = shapes.two_bodies(d=1) if dim == 1 else shapes.lshape(4 - dim, dim, seed)
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    mesh = f2r.Mesh(points @ rotation + rng.normal(size=dim), cells)
    net = f2r.compile(f2r.interpolate(mesh, "x"))
    x = around_the_boundary(mesh.sorted, 500, rng).astype(dtype)
    inside = session_of(net, tmp_path_factory.mktemp("onnx"), inside=True, dtype=dtype)(x)[-1]
    assert_array_equal(inside, net.contains(x))
    assert inside[:500].all() and not inside.all()


def test_a_field_that_is_called_inside_gives_way(tmp_path):
    net = f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(2)), ["x", "y"], names=["inside", "T"]))
    assert f2r.to_onnx(net, tmp_path / "u.onnx", inside=True).outputs == ("inside_", "T", "inside")
