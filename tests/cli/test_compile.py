import os
import re
from pathlib import Path

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapes import grid, lshape

import fem2relu as f2r
from fem2relu.cli.output_paths import network_paths
from fem2relu.compiler.constructions import CONSTRUCTIONS

rng = np.random.default_rng(0)


def test_fields_keep_their_values_and_names(run, report):
    assert "'T', 'flux'" in run("compile meshes/result.vtu", 2).stderr
    run("compile meshes/result.vtu --field T --field flux -o u.safetensors")
    net, file = f2r.load("u.safetensors"), meshio.read("meshes/result.vtu")
    assert net.names == ("T", "flux[0]", "flux[1]", "flux[2]")
    expected = np.column_stack([file.point_data["T"], file.point_data["flux"]])
    np.testing.assert_allclose(net.forward(file.points[:, :2]), expected, atol=1e-9)
    assert report("verify u.safetensors meshes/result.vtu --thorough")["verification"]["max_error"] < 1e-9


def test_formulas(run, report):
    run("compile meshes/grid.msh --formula x*y^2 --formula 1 --degree 3 --tol 1e-7 -o u.safetensors")
    x = rng.random((50, 2))
    expected = np.column_stack([x[:, 0] * x[:, 1] ** 2, np.ones(50)])
    np.testing.assert_allclose(f2r.load("u.safetensors").forward(x), expected, atol=1e-7)
    run("verify u.safetensors meshes/grid.msh")
    wrong = report("verify u.safetensors meshes/grid.msh --formula x*y^2+0.001 --formula 1", 1)
    assert wrong["verification"]["max_error"] == pytest.approx(0.001, rel=1e-3)


def test_steps(run):
    points, cells = grid(2)
    with meshio.xdmf.TimeSeriesWriter("u.xdmf") as writer:
        writer.write_points_cells(points, [("triangle", cells)])
        for time in (1.0, 2.0, 3.0):
            writer.write_data(time, point_data={"u": time * points[:, 0]})
    for option, expected in {"": 3, "--step 1": 2, "--step 1.0": 1, "--step -2": 2, "--step all": [1, 2, 3]}.items():
        assert "step" in run(f"compile u.xdmf {option} -o u.safetensors").stdout
        np.testing.assert_allclose(f2r.load("u.safetensors")([[1, 0.5]])[0], expected)
        run("verify u.safetensors u.xdmf")
    before = Path("u.h5").read_bytes()
    for line in ("compile u.xdmf -o u.h5", "solve u.xdmf --dirichlet 0 -o u.h5", "eval u.safetensors u.xdmf -o u.h5"):
        assert "replace the input u.h5" in run(line, 2).stderr
    assert Path("u.h5").read_bytes() == before


def test_a_network_that_fails_verification_is_not_saved(affine_network, run, report, monkeypatch):
    compile = f2r.compile
    monkeypatch.setattr(f2r, "compile", lambda u: compile(u).with_values(u.values + 1e-6))
    earlier = Path("u.safetensors").read_bytes()
    assert "FAILED" in run("compile meshes/grid.msh --formula x -o u.safetensors", 1).stdout
    assert Path("u.safetensors").read_bytes() == earlier
    assert report("compile meshes/grid.msh meshes/lshape.msh --formula x -o nets", 1)["failed"] == 2
    assert not Path("nets").exists()


def test_a_batch_reuses_meshes_and_goes_on_past_a_bad_file(run, report, write_result, monkeypatch):
    meshes = {"a": lshape(2), "b": grid(3), "c": lshape(2), "e": grid(3), "f": lshape(2, seed=1)}
    values = {name: rng.uniform(-1, 1, len(arrays[0])) for name, arrays in meshes.items()}
    for name, arrays in meshes.items():
        write_result(f"{name}.vtu", arrays, u=values[name])
    Path("d.vtu").write_text("<VTKFile")
    compiled = []
    compile = f2r.compile
    monkeypatch.setattr(f2r, "compile", lambda u: compiled.append(u) or compile(u))

    batch = report("compile a.vtu b.vtu c.vtu d.vtu e.vtu f.vtu -o nets", 2)
    assert (batch["verified"], batch["refused"], len(compiled)) == (5, 1, 3)
    assert [result.get("reused") for result in batch["results"]] == [False, False, True, None, True, False]
    for name, (points, _) in meshes.items():
        np.testing.assert_allclose(f2r.load(f"nets/{name}.safetensors").forward(points), values[name], atol=1e-12)
        run(f"compile {name}.vtu -o alone.safetensors")
        assert Path("alone.safetensors").read_bytes() == Path(f"nets/{name}.safetensors").read_bytes()
    text = run("compile a.vtu d.vtu -o nets", 2).stdout
    assert "[1/2] ok" in text and "1 of 2 files verified" in text


def test_a_reused_mesh_is_held_to_the_tolerance_too(report, write_result):
    points, cells = grid(4)
    points[:, 0] = 1 + points[:, 0] ** 12  # thin cells on the left, where rounding is large
    write_result("a.vtu", (points, cells), u=1.0 * (points[:, 0] == 2))
    write_result("b.vtu", (points, cells), u=np.ones(len(points)))
    bounds = [report(f"compile {name}.vtu")["network"]["error_bound"] for name in "ab"]
    tol = np.sqrt(np.prod(bounds))
    first, second = report(f"compile a.vtu b.vtu --tol {tol}")["results"]
    assert first["ok"] and not second["reused"] and second["network"]["error_bound"] <= tol

    write_result("zero.vtu", (points, cells), u=np.zeros(len(points)))
    first, second = report("compile zero.vtu b.vtu --tol 1e-17", 2)["results"]
    assert first["ok"] and "best reachable" in second["error"] and "Compile these values" not in second["error"]


@pytest.mark.parametrize("gap", [1e-12, 1])
def test_a_batch_gives_the_networks_that_single_runs_give(run, report, write_result, gap):
    """Across a narrow gap the margin costs digits, unless the field is zero there. An offset adds a layer."""
    points, cells = grid(4)
    arrays = np.vstack([points, points + np.array([1 + gap, 0])]), np.vstack([cells, cells + len(points)])
    x, y = arrays[0].T
    fields = {"a": 1e5 + x * y, "b": (x < 0.1) * y, "c": 5 * y - x, "d": 300 + y, "e": (x > 1.9) * y}
    for name, values in fields.items():
        write_result(f"{name}.vtu", arrays, u=values)
    for order in ("abcde", "bcdae", "cb"):
        batch = report(f"compile {' '.join(name + '.vtu' for name in order)} --seams crack -o nets")
        assert batch["results"][-1]["reused"]
        for name, result in zip(order, batch["results"], strict=True):
            alone = report(f"compile {name}.vtu --seams crack")
            assert (result["network"], result["verification"]) == (alone["network"], alone["verification"])


def test_each_component_is_shown_beside_its_own_allowance(run):
    run("compile meshes/grid.msh --formula 1e8*x^2 --formula 1e-3*y^2 --degree 2 -o u.safetensors")
    text = run("verify u.safetensors meshes/grid.msh --formula 1e8*x^2 --formula 0", 1).stdout
    (first, first_allowed), (second, second_allowed) = np.array(re.findall(r"error (\S+), allowed (\S+)", text), float)
    assert second_allowed < second == pytest.approx(1e-3, rel=0.1) and second < first <= first_allowed
    assert "bound" not in text


def test_files_of_one_name_get_networks_of_their_own(run, write_result):
    files = {"1/u.vtu": "1-u", "2/u.vtu": "2-u.vtu", "2/u.vtk": "2-u.vtk", "u.0.vtu": "u.0", "u.1.vtu": "u.1"}
    for level, path in enumerate(files):
        Path(path).parent.mkdir(exist_ok=True)
        write_result(path, grid(1), u=np.full(4, float(level)))
    run(f"compile {' '.join(files)} 1/u.vtu -o nets/")
    assert [f2r.load(f"nets/{name}.safetensors")([[0, 0]])[0] for name in files.values()] == pytest.approx(range(5))


@given(st.lists(st.lists(st.sampled_from(["a", "A", "a-a", "a.b", "a-1", "a.b.b"]), min_size=1, max_size=3)))
def test_outputs_never_clash(paths):
    outputs = network_paths([Path(*parts) for parts in paths], Path("nets"))
    assert len({str(path).lower() for path in outputs}) == len(paths)
    assert all(path.parent == Path("nets") for path in outputs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("-o meshes/../meshes/result.vtu", "replace the input"),
        ("-o soft.safetensors", "replace the input"),
        ("-o hard.safetensors", "replace the input"),
        ("-o meshes/grid.msh", "is no network"),
        ("-o new.msh", "name of a mesh file"),
        ("-o meshes/README.md", "is no network"),
        ("meshes/grid.msh -o u.onnx", "Give -o a folder"),
        ("-o meshes/README.md/u.safetensors", "cannot be written"),
        ("meshes/grid.msh -o u.safetensors", "Give -o a folder"),
        ("result.safetensors -o .", "replace the input"),
    ],
)
def test_no_output_replaces_what_it_should_not(run, arguments, message):
    os.symlink("meshes/result.vtu", "soft.safetensors")
    os.link("meshes/result.vtu", "hard.safetensors")
    Path("result.safetensors").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    run_line = f"compile meshes/result.vtu --field T {arguments}"
    assert message in run(run_line, 2).output
    assert {path: path.read_bytes() for path in before} == before


def test_verify_refuses_a_mesh_of_another_dimension(affine_network, refusal):
    assert "3D" in refusal("verify u.safetensors meshes/cube.msh --formula x")


@pytest.mark.parametrize("tol", ["0", "-1e-8", "inf", "nan"])
def test_a_bad_tolerance_is_refused_before_any_file_is_read(refusal, tol):
    for command in ("compile gone.vtu lost.vtu", "solve gone.msh"):
        assert "--tol must be a positive, finite number" in refusal(f"{command} --tol {tol}")


def test_the_constructions_are_those_of_the_table(run, report):
    help_text = run("compile --help").stdout
    for name in CONSTRUCTIONS:
        assert name in help_text
        assert (
            report(f"compile meshes/interval.msh --formula x --construction {name}")["network"]["construction"] == name
        )
    assert "is not one of" in run("compile meshes/interval.msh --formula x --construction other", 2).stderr
