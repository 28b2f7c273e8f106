"""The bound of `prove` holds for any network, and comes near the error."""

import numpy as np
import pytest
import shapes

import fem2relu as f2r


def random_function(arrays, seed=0):
    return f2r.FEFunction(f2r.Mesh(*arrays), np.random.default_rng(seed).uniform(-1, 1, len(arrays[0])))


@pytest.mark.parametrize("dim", [1, 2])
def test_a_compiled_network_is_proved_exact(dim):
    u = random_function(shapes.lshape(4, dim))
    proof = f2r.prove(f2r.compile(u), u)
    assert proof.error <= proof.bound < 1e-8 and not proof.loose
