import io
from pathlib import Path

import meshio
import numpy as np
import onnxruntime
import pytest
from shapes import grid

import fem2relu as f2r

POINTS = np.array([[0.25, 0.5], [3.0, 0.0], [1.0, 1.0], [np.nan, 0.0]])
VALUES = np.array([0, np.nan, 0, np.nan]) + [1 + 2 * x - 3 * y for x, y in POINTS]


@pytest.fixture(autouse=True)
def network(folder):
    f2r.save(f2r.compile(f2r.interpolate(f2r.Mesh(*grid(3)), "1 + 2*x - 3*y", names=["T"])), "u.safetensors")
    np.savetxt("p.csv", POINTS[:, ::-1], delimiter=";", header="y;x", comments="")


def test_eval_prints_only_the_table_and_counts_the_points_outside(run):
    result = run("eval u.safetensors p.csv --gradient")
    assert result.stdout.startswith("x,y,T,dT/dx,dT/dy\n")
    expected = np.column_stack([POINTS, VALUES, 0 * VALUES + 2, 0 * VALUES - 3])
    np.testing.assert_allclose(np.loadtxt(io.StringIO(result.stdout), delimiter=",", skiprows=1), expected, atol=1e-12)
    assert "1 point outside" in result.stderr


def test_eval_gives_the_networks_own_value_if_asked(report):
    masked, own = report("eval u.safetensors p.csv"), report("eval u.safetensors p.csv --outside network")
    assert (masked["count"], masked["outside"], masked["not_finite"]) == (4, 1, 1)
    assert (masked["values"][1], own["values"][1], own["values"][3]) == (None, 0, None)


def test_eval_writes_tables_and_arrays(run):
    np.save("p.npy", POINTS)
    run("eval u.safetensors p.npy -o v.npy")
    np.testing.assert_allclose(np.load("v.npy"), VALUES, atol=1e-12, strict=True)
    run("eval u.safetensors p.npy -o v.tsv")
    np.testing.assert_allclose(np.loadtxt("v.tsv", skiprows=1)[:, 2], VALUES, atol=1e-12)
    np.save("none.npy", np.empty((0, 2)))
    assert run("eval u.safetensors none.npy --gradient").stdout == "x,y,T,dT/dx,dT/dy\n"


def test_eval_writes_into_a_copy_of_a_mesh(run):
    run("eval u.safetensors meshes/result.vtu --gradient -o copy.vtu")
    copy, original = meshio.read("copy.vtu"), meshio.read("meshes/result.vtu")
    x, y, _ = original.points.T
    np.testing.assert_allclose(copy.point_data["T"], np.where(x <= 1 + 1e-15, 1 + 2 * x - 3 * y, np.nan), atol=1e-12)
    np.testing.assert_allclose(copy.point_data["grad(T)"][x < 1] - [2, -3], 0, atol=1e-12)
    np.testing.assert_array_equal(copy.point_data["T_original"], original.point_data["T"])


def test_info_of_a_network_built_by_hand(run, report):
    f2r.save(f2r.Network([([[1.0, 0, 2, 0]], 1.0), ([[3.0], [4.0]], 0.0)]), "hand.safetensors")
    network = report("info hand.safetensors")["network"]
    assert (network["num_layers"], network["num_neurons"], network["num_weights"]) == (2, 7, 5)
    assert "M = 5 weights" in run("info hand.safetensors").stdout
    Path("p.txt").write_text("1 1 1 1\n")
    assert run("eval hand.safetensors p.txt").stdout == "x0,x1,x2,x3,u[0],u[1]\n1.0,1.0,1.0,1.0,12.0,16.0\n"


@pytest.mark.parametrize(("options", "dtype"), [("", np.float64), ("--dense --dtype float32", np.float32)])
def test_export_runs_in_onnxruntime(run, options, dtype):
    assert "onnxruntime" in run(f"export u.safetensors -o u.onnx {options}").stdout
    (values,) = onnxruntime.InferenceSession("u.onnx").run(["T"], {"x": POINTS[::2].astype(dtype)})
    np.testing.assert_allclose(values.ravel(), VALUES[::2], atol=1000 * np.finfo(dtype).eps)


def test_export_states_a_property_on_either_side_of_the_extremum(run, report):
    line = "export u.safetensors -o u.vnnlib --box 0.1:0.5,0.2:1"
    holds, fails = report(line)["property"], report(f"{line} --violated")["property"]
    assert fails["threshold"] < holds["extremum"] == pytest.approx(1.4)
    assert holds["threshold"] > 1.4 and (holds["expected"], fails["expected"]) == ("unsat", "sat")
    assert "-1.8 at (0.1, 1)" in run(f"{line} --bound min --component T").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "u.safetensors",
        "u.safetensors --kind error --formula x",
        "u.safetensors --kind error --against meshes/grid.msh --formula x",
        "u.safetensors --kind hat --node 5",
        "u.safetensors u.safetensors --kind convergence --formula x^2",
        "meshes/cube.msh --formula z --slice z=0.5",
        "meshes/grid.msh",
    ],
)
def test_plot(run, arguments):
    run(f"plot {arguments} -o u.svg")
    assert "<svg" in Path("u.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info meshes/grid.msh", "no network file"),
        ("eval p.csv u.safetensors", "no network file"),
        ("eval u.safetensors gone.csv", "gone.csv"),
        ("eval u.safetensors p.csv -o p.csv", "replace the input"),
        ("eval u.safetensors p.csv -o v.vtu", "End the name in"),
        ("eval u.safetensors meshes/cube.msh", "takes only x and y"),
        ("verify u.safetensors meshes/cube.msh --formula x", "3D"),
        ("export u.safetensors -o u.safetensors", "replace the input"),
        ("export u.safetensors -o u.pt", ".onnx or .vnnlib"),
        ("export u.safetensors -o u.onnx --violated", "does not apply"),
        ("export u.safetensors -o u.vnnlib", "--box"),
        ("export u.safetensors -o u.vnnlib --box 0,1", "LOW:HIGH"),
        ("plot u.safetensors -o u.safetensors", "replace the input"),
        ("plot u.safetensors -o u.png --component p", "no component 'p'"),
    ],
)
def test_bad_input(run, line, message):
    result = run(line, 2)
    assert message in result.stderr and not result.stdout
