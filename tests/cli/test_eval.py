import io
from pathlib import Path

import meshio
import numpy as np
import pytest

import fem2relu as f2r

POINTS = np.array([[0.25, 0.5], [3.0, 0.0], [1.0, 1.0], [np.nan, 0.0]])
VALUES = np.array([0, np.nan, 0, np.nan]) + [1 + 2 * x - 3 * y for x, y in POINTS]


@pytest.fixture(autouse=True)
def table(affine_network):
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


def test_a_network_built_by_hand_gets_the_default_names(run):
    f2r.save(f2r.Network([([[1.0, 0, 2, 0]], 1.0), ([[3.0], [4.0]], 0.0)]), "four.safetensors")
    Path("p.txt").write_text("1 1 1 1\n")
    assert run("eval four.safetensors p.txt").stdout == "x,y,z,w,u[0],u[1]\n1.0,1.0,1.0,1.0,12.0,16.0\n"
    f2r.save(f2r.Network([(np.ones((1, 5)), 0.0)]), "five.safetensors")
    Path("p.txt").write_text("1 1 1 1 1\n")
    assert run("eval five.safetensors p.txt").stdout.startswith("x0,x1,x2,x3,x4,u\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval p.csv u.safetensors", "no network file"),
        ("eval u.safetensors gone.csv", "gone.csv"),
        ("eval u.safetensors p.csv -o p.csv", "replace the input"),
        ("eval u.safetensors p.csv -o v.vtu", "End the name in"),
        ("eval u.safetensors meshes/cube.msh", "takes only x and y"),
    ],
)
def test_bad_input(refusal, line, message):
    assert message in refusal(line)
