"""`verify --prove`."""

import meshio
import numpy as np
import pytest
from shapes import grid
from spikes import with_spike

import fem2relu as f2r


@pytest.fixture
def field(write_result):
    """A random field, as T in u.vtu."""
    write_result("u.vtu", grid(3), T=np.random.default_rng(0).uniform(-1, 1, 16))
    return f2r.read_function("u.vtu")


def test_a_compiled_network_is_proved(field, run, report):
    run("compile u.vtu -o u.safetensors")
    assert "Proved" in run("verify u.safetensors u.vtu --prove").stdout
    assert report("verify u.safetensors u.vtu")["proof"] is None
    found = report("verify u.safetensors u.vtu --prove")
    assert found["verification"]["ok"] and found["proof"]["verdict"] == "proved" and found["proof"]["bounds"][0] < 1e-8
    assert "UNDECIDED" in run("verify u.safetensors u.vtu --prove --max-error 1e-14", 1).stdout


def test_a_proof_against_a_split_field_says_so(run):
    corners = [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]]
    meshio.write_points_cells("xy.vtu", np.array(corners, float), {"quad": [range(4)]}, {"T": [0.0, 0.0, 1.0, 0.0]})
    run("compile xy.vtu --split -o xy.safetensors")
    assert "against the split function" in run("verify xy.safetensors xy.vtu --prove --max-error 1e-6").stdout


def test_a_spike_passes_the_samples_but_not_the_proof(field, run, report):
    net = f2r.compile(field)
    f2r.save(f2r.Network(with_spike(net, [0.4, 0.3], 1e-6, 1.0).layers, info=net.info), "spike.safetensors")
    run("verify spike.safetensors u.vtu")
    proof = report("verify spike.safetensors u.vtu --prove", 1)["proof"]
    assert proof["verdict"] == "refuted" and proof["points"][0] == pytest.approx([0.4, 0.3], abs=1e-6)


def test_a_dense_onnx_file_is_held_to_the_error_that_is_given(field, run, report):
    f2r.to_onnx(f2r.compile(field, construction="mlp") + 0.01, "u.onnx", dense=True, dtype="float64")
    found = report("verify u.onnx u.vtu --prove")
    assert found["verification"] is None and found["proof"]["allowed"] == [None]
    assert found["proof"]["errors"] == pytest.approx([0.01])
    run("verify u.onnx u.vtu --prove --max-error 0.0101")
    assert "REFUTED" in run("verify u.onnx u.vtu --prove --max-error 0.0099", 1).stdout


def test_refusals(field, refusal):
    f2r.to_onnx(f2r.compile(field), "sparse.onnx")
    f2r.save(f2r.compile(field), "u.safetensors")
    assert "--dense" in refusal("verify sparse.onnx u.vtu --prove")
    assert "Add --prove" in refusal("verify sparse.onnx u.vtu")
    assert "Add --prove" in refusal("verify u.safetensors u.vtu --time-limit 1")
    assert "cannot be read" in refusal("verify missing.onnx u.vtu --prove")
    for option in "--max-error 0", "--time-limit -1", "--band 0.5":
        assert "must be" in refusal(f"verify u.safetensors u.vtu --prove {option}")
