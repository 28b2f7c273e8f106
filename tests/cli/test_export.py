from pathlib import Path

import numpy as np
import onnxruntime
import pytest

pytestmark = pytest.mark.usefixtures("affine_network")


@pytest.mark.parametrize(("options", "dtype"), [("", np.float64), ("--dense --dtype float32", np.float32)])
def test_export_runs_in_onnxruntime(run, options, dtype):
    assert "onnxruntime" in run(f"export u.safetensors -o u.onnx {options}").stdout
    points = np.array([[0.25, 0.5], [1.0, 1.0]])
    (values,) = onnxruntime.InferenceSession("u.onnx").run(["T"], {"x": points.astype(dtype)})
    np.testing.assert_allclose(values.ravel(), 1 + points @ [2, -3], atol=1000 * np.finfo(dtype).eps)


def test_export_adds_the_output_inside(run):
    assert "T, inside" in run("export u.safetensors -o u.onnx --inside").stdout
    (inside,) = onnxruntime.InferenceSession("u.onnx").run(["inside"], {"x": np.array([[0.25, 0.5], [1.5, 0.5]])})
    assert inside.tolist() == [True, False]


def test_export_writes_c_and_replaces_only_its_own_files(run, report, refusal):
    assert "u_evaluate, u_gradient, u_inside" in run("export u.safetensors -o u.c").stdout
    assert report("export u.safetensors -o u.c --name heat")["c"]["header"] == "u.h"
    assert "void heat_evaluate(size_t n, const double *x, double *y);" in Path("u.h").read_text()
    for own in ("main.c", "solver.h"):
        Path(own).write_text("int solve(void);\n")
        assert own in refusal(f"export u.safetensors -o {Path(own).stem}.c")
        assert [path.read_text() for path in Path().glob(f"{Path(own).stem}.*")] == ["int solve(void);\n"]


def test_a_property_may_have_either_version(run):
    for version in ("2.0", "1.0"):
        run(f"export u.safetensors -o u.vnnlib --box 0:1,0:1 --version {version}")
        assert ("declare-network" in Path("u.vnnlib").read_text()) == (version == "2.0")


def test_export_states_a_property_on_either_side_of_the_extremum(run, report):
    line = "export u.safetensors -o u.vnnlib --box 0.1:0.5,0.2:1"
    holds, fails = report(line)["property"], report(f"{line} --violated")["property"]
    assert fails["threshold"] < holds["extremum"] == pytest.approx(1.4)
    assert holds["threshold"] > 1.4 and (holds["expected"], fails["expected"]) == ("unsat", "sat")
    assert "-1.8 at (0.1, 1)" in run(f"{line} --bound min --component T").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export u.safetensors -o u.safetensors", "replace the input"),
        ("export u.safetensors -o u.pt", ".onnx, .c or .vnnlib"),
        ("export u.safetensors -o u.c --dense", "does not apply"),
        ("export u.safetensors -o u.c --name 1st", "cannot start a C function"),
        ("export u.safetensors -o u.onnx --violated", "does not apply"),
        ("export u.safetensors -o u.vnnlib", "--box"),
        ("export u.safetensors -o u.vnnlib --box 0,1", "LOW:HIGH"),
        ("export u.safetensors -o u.onnx --tol 0", "must be a positive, finite number"),
    ],
)
def test_bad_input(refusal, line, message):
    assert message in refusal(line)
