"""Exports of fields that jump or lie on curved cells: on the jumps, in float32, and along the walls."""

import numpy as np
import pytest
import torch
from backends.conftest import NETWORKS
from backends.test_walls import session_of
from cell_shapes import cell_arrays, cell_mesh, random_field, vtk_samples
from numpy.testing import assert_allclose, assert_array_equal

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.backends.onnx import model
from fem2relu.errors import ToleranceError
from fem2relu.fem.cell_mesh import CellMesh

CONSTRUCTIONS = pytest.mark.parametrize("construction", ["tent", "fan"])


def steps(construction, shift=0.0):
    """The network of 2x + 3y plus a random number on each cell; points on sides; the least and greatest value there."""
    points, cells = cell_arrays("triangle", 3, 4, jitter=0.2)
    heights = np.random.default_rng(0).uniform(-1, 1, len(cells))
    u = f2r.CellFunction(f2r.Mesh(points + shift, cells), [(points @ [2, 3])[cells] + heights[:, None]])
    faces = [*np.arange(len(points))[:, None], *cells[:, :2], *cells[:, 1:]]
    x = np.array([points[nodes].mean(axis=0) for nodes in faces])
    around = [heights[np.isin(cells, nodes).sum(axis=1) == len(nodes)] for nodes in faces]
    low, high = (x @ [2, 3] + [pick(values) for values in around] for pick in (min, max))
    return f2r.compile(u, construction=construction), x + shift, low, high


@CONSTRUCTIONS
def test_on_a_jump_torch_gives_a_value_and_the_gradient_of_the_sides(construction, general_form):
    net, points, low, high = steps(construction)
    x = torch.tensor(points, requires_grad=True)
    values = f2r.to_torch(net, **general_form)(x).ravel()
    values.sum().backward()
    assert_allclose(values.detach(), values.detach().numpy().clip(low, high), rtol=0, atol=1e-10)
    assert abs(x.grad.numpy() - [2, 3]).max() < 1e-8


@CONSTRUCTIONS
@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-10), ("float32", 2e-4)])
@pytest.mark.parametrize("dense", [False, True])
def test_on_a_jump_onnx_stays_between_the_sides(construction, dtype, tol, dense, tmp_path):
    net, points, low, high = steps(construction)
    values, inside = session_of(net, tmp_path, dtype=dtype, dense=dense, inside=True)(points)
    assert_allclose(values[:, 0], values[:, 0].clip(low, high), rtol=0, atol=tol)
    assert inside.all()


@CONSTRUCTIONS
def test_the_trial_run_passes_on_a_jump(construction, tmp_path):
    net, points, _, _ = steps(construction)
    box = points[-5][:, None] + [-1e-7, 1e-7]
    doubled = calculus.concatenate(net, calculus.affine(2 * np.eye(2)))
    assert f2r.to_onnx(net, tmp_path / "u.onnx", dtype="float32", box=box).relative_error < 1e-4
    assert f2r.to_onnx(doubled, tmp_path / "u.onnx", dtype="float32", box=box / 2).relative_error < 1e-4


@CONSTRUCTIONS
def test_the_trial_run_still_refuses_a_wrong_file(construction, tmp_path, monkeypatch):
    with pytest.raises(ToleranceError, match="input_dtype"):
        f2r.to_onnx(steps(construction, shift=1e4)[0], tmp_path / "u.onnx", dtype="float32")

    net, _, _, _ = steps(construction)
    build = model.build_model
    shifted = calculus.concatenate(net, calculus.affine(np.eye(2), [1e-3, 0]))
    monkeypatch.setattr(model, "build_model", lambda _, *others, **options: build(shifted, *others, **options))
    for dtype in "float32", "float64":
        with pytest.raises(ToleranceError):
            f2r.to_onnx(net, tmp_path / "u.onnx", dtype=dtype)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["curved quads", "warped hexahedron", "hanging node", "line in space"])
def test_float32_leaves_no_gap_between_tents(name, tmp_path):
    net = NETWORKS[name]()
    mapped = net.index.charts[0].mesh
    u = random_field(CellMesh(mapped.points, mapped.cell_blocks))
    x, _ = vtk_samples(u, 500, on_sides=0.5)
    values, inside = session_of(net, tmp_path, dtype="float32", inside=True)(x)
    assert_allclose(values[:, 0], net.forward(x), rtol=0, atol=2e-3)
    assert inside.all()


@pytest.mark.parametrize(("shape", "size"), [("quad", 9), ("triangle", 6), ("hexahedron", 8), ("tetra", 10)])
def test_inside_follows_a_curved_wall(shape, size, tmp_path):
    u = random_field(cell_mesh(shape, *cell_arrays(shape, size, 1, jitter=0.05, bend=0.01)))
    net = f2r.compile(u, tol=0.05)
    rng = np.random.default_rng(0)
    x = vtk_samples(u, 500, on_sides=0.5)[0]
    x = np.vstack([x, x + rng.normal(size=x.shape) * 10 ** rng.uniform(-3.5, -1, (500, 1))])
    inside = session_of(net, tmp_path, inside=True)(x)[-1]
    assert_array_equal(inside, net.contains(x))
    assert inside[:500].all() and not inside.all()
