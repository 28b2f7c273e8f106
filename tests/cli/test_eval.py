import io
from pathlib import Path

import meshio
import numpy as np
import pytest
from shapes import grid

import fem2relu as f2r

FAULTS = Path(__file__).parents[1] / "io" / "faults"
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


def test_points_on_the_true_wall_get_the_field_and_are_counted(run, report):
    """The file has u = 301 + 2x + 3y on a polygon inside the unit circle."""
    Path("wall.csv").write_text("x,y\n0.97154912,0.23683815\n0,0\n2,0\n")
    run(f"compile {FAULTS}/disk42.vtu -o disc.safetensors")
    result = report("eval disc.safetensors wall.csv --gradient")
    assert (result["count"], result["in_margin"], result["outside"]) == (3, 1, 1)
    assert result["values"] == [pytest.approx(301 + 2 * 0.97154912 + 3 * 0.23683815), pytest.approx(301), None]
    assert result["gradients"][0] == pytest.approx([2, 3])
    assert "1 point just outside" in run("eval disc.safetensors wall.csv").stderr
    assert report("info disc.safetensors")["network"]["has_margin"]

    run(f"compile {FAULTS}/disk42.vtu --margin 0 -o disc.safetensors")
    result = report("eval disc.safetensors wall.csv")
    assert (result["in_margin"], result["outside"], result["values"][0]) == (0, 2, None)
    assert "none, so the network falls to zero" in run("info disc.safetensors").stdout


def test_a_margin_has_the_width_that_is_asked_for(run, report, refusal):
    Path("near.csv").write_text("x,y\n1.009,0.5\n1.02,0.5\n")
    for command in ("compile meshes/grid.msh --formula x", "solve meshes/grid.msh --dirichlet x"):
        run(f"{command} --margin 0.01 -o u.safetensors")
        assert report("eval u.safetensors near.csv")["values"] == [pytest.approx(1.009), None]
        assert not report(f"{command} --margin 0")["network"]["has_margin"]
    for width in ("-1", "nan", "inf"):
        assert "--margin" in refusal(f"compile gone.msh --margin {width}")


def test_a_wall_that_was_stored_in_float32_holds_its_points(run, report):
    Path("wall.csv").write_text("0.7,0.351\n")
    run(f"compile {FAULTS}/float32_wall_0.7.vtu -o wall.safetensors")
    result = report("eval wall.safetensors wall.csv")
    assert (result["in_margin"], result["outside"], result["values"]) == (0, 0, [pytest.approx(303.453)])


def test_points_are_in_the_mesh_if_only_their_own_rounding_puts_them_outside(report):
    points, cells = grid(3)
    f2r.save(f2r.compile(f2r.interpolate(f2r.Mesh(points * 2 / 3, cells), "x")), "u.safetensors")
    wall = np.column_stack([np.full(5, 2 / 3), np.arange(5) / 7])
    np.save("float32.npy", wall.astype(np.float32))
    np.save("float16.npy", np.nextafter(wall.astype(np.float16), np.float16(1)))
    meshio.write_points_cells("float32.vtu", np.pad(wall, ((0, 0), (0, 1))).astype("f4"), {"line": [[0, 1]]})
    np.savetxt("digits.txt", wall, "%g")
    np.save("beyond.npy", wall + np.array([1e-7, 0]))
    for name in ("float32.npy", "float16.npy", "float32.vtu", "digits.txt", "beyond.npy"):
        result = report(f"eval u.safetensors {name}")
        assert (result["in_margin"], result["outside"]) == (5 if name == "beyond.npy" else 0, 0)
        np.testing.assert_allclose(result["values"], np.array(result["points"])[:, 0], atol=1e-12)
        assert min(result["values"]) > 2 / 3


def test_eval_tells_what_it_passed_over(run, report):
    Path("p.csv").write_text("name,x,y\n#1,0.25,0.5\n#2,0.5,0.5\nTotal,0.75,1\n")
    assert "Passed over 1 row of totals" in run("eval u.safetensors p.csv").stderr
    result = report("eval u.safetensors p.csv")
    assert result["count"] == 2 and "line 4" in result["notes"][0]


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
    has_value = np.isfinite(copy.point_data["T"])
    assert has_value[x <= 1].all() and not has_value[x > 1.2].any()
    np.testing.assert_allclose(copy.point_data["T"][has_value], (1 + 2 * x - 3 * y)[has_value], atol=1e-12)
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


def test_an_approximation_gives_no_value_outside_its_box(report):
    f2r.save(f2r.approximate.smooth("sin(x)", [(0, 0.7)], tol=1e-6, activation="relu2"), "sine.safetensors")
    Path("x.csv").write_text("x\n0\n0.7\n2\n-1\n")
    result = report("eval sine.safetensors x.csv")
    assert result["outside"] == 2
    assert result["values"] == [pytest.approx(0, abs=1e-6), pytest.approx(np.sin(0.7), abs=1e-6), None, None]
