"""The MLP on the command line, from a solver's file to onnxruntime."""

import shutil
from pathlib import Path

import meshio
import numpy as np
import onnx
import onnxruntime
import pytest

import fem2relu as f2r

COMPILE = "compile meshes/result.vtu --field T"


def error_at_nodes(path, dtype):
    """Over the size of the field."""
    file = meshio.read("meshes/result.vtu")
    (values,) = onnxruntime.InferenceSession(path).run(None, {"x": file.points[:, :2].astype(dtype)})
    return abs(values[:, 0] - file.point_data["T"]).max() / abs(file.point_data["T"]).max()


def operators(path):
    return {node.op_type for node in onnx.load(path).graph.node}


@pytest.mark.parametrize(("dtype", "tol"), [("float64", 1e-13), ("float32", 2e-6)])
def test_one_command_gives_a_dense_model(run, report, dtype, tol):
    command = f"{COMPILE} --construction mlp --dtype {dtype} --max-layers 16 -o u.onnx"
    result = report(command)
    network = result["network"]
    assert (network["dense"], network["dtype"], result["onnx"]["dtype"]) == (True, dtype, dtype)
    assert network["num_layers"] <= 16
    assert network["num_parameters"] == sum(np.prod(array.dims) for array in onnx.load("u.onnx").graph.initializer)
    assert operators("u.onnx") == {"Gemm", "Relu"} and error_at_nodes("u.onnx", dtype) < tol

    text = run(command).stdout
    assert f"{network['num_parameters']:,} parameters in {dtype}" in text
    assert ("use_tf32=0" in text) == ("onnxruntime" in result["onnx"]["settings"]) == (dtype == "float32")


def test_any_construction_can_go_straight_to_onnx(report, refusal):
    assert not report(f"{COMPILE} -o u.onnx")["onnx"]["dense"]
    assert error_at_nodes("u.onnx", "float64") < 1e-13
    assert "does not read it" in refusal("info u.onnx")


def test_a_saved_mlp_is_exported_in_its_own_form(run, report, refusal):
    run(f"{COMPILE} --construction mlp --dtype float32 -o u.safetensors")
    assert f"{f2r.load('u.safetensors').num_parameters:,} parameters" in run("info u.safetensors").stdout
    run("verify u.safetensors meshes/result.vtu")
    for options, dense, dtype in [("", True, "float32"), ("--sparse --dtype float64", False, "float64")]:
        written = report(f"export u.safetensors -o u.onnx {options}")["onnx"]
        assert (written["dense"], written["dtype"]) == (dense, dtype)
        assert ("Scan" in operators("u.onnx")) != dense and error_at_nodes("u.onnx", dtype) < 2e-6
    assert "either --dense or --sparse" in refusal("export u.safetensors -o u.onnx --dense --sparse")


def test_solve_takes_the_options_and_so_does_a_problem_file(run, report):
    command = "solve meshes/lshape.msh --source 1 --dirichlet 0 --construction mlp --dtype float32 --max-layers 18"
    assert report(f"{command} -o u.onnx")["network"]["num_layers"] <= 18
    run(f"{command} -o u.safetensors")
    run("verify u.safetensors meshes/lshape.msh")

    Path("p.toml").write_text('mesh = "meshes/lshape.msh"\nsource = 1\ndirichlet = 0\n[network]\nconstruction = "mlp"')
    assert report("solve p.toml --dtype float32 -o u.onnx")["onnx"]["dtype"] == "float32"


def test_a_batch_reuses_no_layers(run, report):
    shutil.copy("meshes/result.vtu", "again.vtu")
    command = f"{COMPILE} again.vtu --construction mlp -o nets/"
    results = report(command)["results"]
    assert [(result["ok"], result["reused"], result["network"]["dense"]) for result in results] == [(1, 0, 1)] * 2
    assert run(command).stdout.count(" parameters, error") == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{COMPILE} --dtype float32", "belong to --construction mlp"),
        ("solve meshes/lshape.msh --max-layers 9", "belong to --construction mlp"),
        (f"{COMPILE} --construction mlp --norm h1", "Leave out --norm h1"),
        ("solve meshes/lshape.msh --max-weights 900 --norm h1", "Leave out --norm h1"),
        (f"{COMPILE} --construction mlp --max-layers 3", "The least for this field is"),
    ],
)
def test_a_refusal_writes_nothing(refusal, command, message):
    assert message in refusal(f"{command} -o u.onnx")
    assert not Path("u.onnx").exists()


@pytest.mark.parametrize("command", [COMPILE, "solve meshes/lshape.msh --source 1 --dirichlet 0"])
@pytest.mark.parametrize("name", ["u.c", "u.H", "u.vnnlib"])
def test_a_network_file_does_not_get_the_name_of_an_export(refusal, command, name):
    assert "only `fem2relu export` writes" in refusal(f"{command} -o {name}")
    assert not Path(name).exists()


def test_a_model_of_another_program_is_not_replaced(refusal):
    Path("u.onnx").write_bytes(b"mine")
    assert "is not replaced" in refusal(f"{COMPILE} --construction mlp -o u.onnx")
    assert Path("u.onnx").read_bytes() == b"mine"
