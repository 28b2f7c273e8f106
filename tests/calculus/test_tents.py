"""Operations on networks of tents: the index stays right, and the range check sees both sides of a jump."""

import numpy as np
import pytest
from backends.conftest import _case
from cell_shapes import cell_arrays
from numpy.testing import assert_allclose, assert_array_equal

import fem2relu as f2r
from fem2relu import calculus
from fem2relu.errors import InputError


@pytest.mark.parametrize("name", ["curved quads", "cell data", "tents on hats", "hanging node", "surface"])
def test_combinations_keep_the_index_right(name, tmp_path):
    net, x = _case(name)
    net = net.output(0)
    dim = net.num_inputs
    other = _case("fans" if dim == 2 else "fans in 3D").net
    # Weights that are merged round differently, which decides the side on a jump.
    x = x + 1e-7 * np.random.default_rng(0).normal(size=x.shape)
    u, v = net.forward(x), other.forward(x)
    shear = np.eye(dim) + 0.25 * np.eye(dim, k=1)
    combinations = [
        (calculus.add(net, other, weights=[2, -1]), x, 2 * u - v),
        (calculus.minimum(net, other), x, np.minimum(u, v)),
        (calculus.parallel(other, net, net), x, np.column_stack([v, u, u])),
        (calculus.full_parallel(net, other), np.hstack([x, x[::-1]]), np.column_stack([u, v[::-1]])),
        (calculus.concatenate(net, calculus.affine(shear)), x @ np.linalg.inv(shear).T, u),
        (calculus.sparse_concatenate(calculus.max_of(2), calculus.parallel(net, other)), x, np.maximum(u, v)),
        (calculus.pad(net, net.num_layers + 2), x, u),
    ]
    for combined, points, expected in combinations:
        f2r.save(combined, tmp_path / "u.safetensors")
        for result in combined, calculus.prune(combined), f2r.load(tmp_path / "u.safetensors"):
            assert result.index is not None and result.info.band == net.info.band
            assert_allclose(result.forward(points), expected, rtol=0, atol=1e-9)
            assert_allclose(result(points), expected, rtol=0, atol=1e-9)
    assert_array_equal(calculus.prune(calculus.scale(net, 2)).contains(x), net.contains(x))


@pytest.mark.parametrize("construction", ["tent", "fan"])
def test_the_range_check_sees_the_lower_side_of_a_jump(construction):
    """One corner of one cell is negative. At that node the network gives the larger side."""
    points, cells = cell_arrays("triangle", 3, 30, notch=False)
    values = np.full(cells.shape, 0.5)
    values[777, 1] = 0.001
    mesh = f2r.Mesh(points, cells)
    square = calculus.square(6)
    inside = calculus.concatenate(square, f2r.compile(f2r.CellFunction(mesh, [values]), construction=construction))
    assert inside([0.01, 0.02]) == pytest.approx(0.25, abs=1e-3)
    values[777, 1] = -0.01
    with pytest.raises(InputError, match=r"from -0\.0099"):
        calculus.concatenate(square, f2r.compile(f2r.CellFunction(mesh, [values]), construction=construction))
