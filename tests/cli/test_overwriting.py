"""A command replaces its own outputs of the same kind, and no other file."""

import os
import shutil
import xml.etree.ElementTree
from pathlib import Path

import meshio
import numpy as np
import onnx
import pytest
import safetensors.numpy
from matplotlib.figure import Figure
from matplotlib.image import imread
from shapes import grid

import fem2relu as f2r

SOLVE = "solve meshes/grid.msh --source 1 --dirichlet 0"
# The suffix of each kind of output, and a command that writes it to the path that follows.
KINDS = {
    "compiled": (".safetensors", "compile a.vtu -o"),
    "solution": (".vtu", f"{SOLVE} --save-solution"),
    "csv": (".csv", "eval u.safetensors p.csv -o"),
    "tsv": (".tsv", "eval u.safetensors p.csv -o"),
    "npy": (".npy", "eval u.safetensors p.csv -o"),
    "vtu": (".vtu", "eval u.safetensors a.vtu --gradient -o"),
    "vtk": (".vtk", "eval u.safetensors a.vtu -o"),
    "onnx": (".onnx", "export u.safetensors -o"),
    "vnnlib": (".vnnlib", "export u.safetensors --box 0:1,0:1 -o"),
    **{suffix: (f".{suffix}", "plot meshes/interval.msh -o") for suffix in ("png", "jpg", "svg", "pdf")},
}
each_kind = pytest.mark.parametrize(("suffix", "command"), KINDS.values(), ids=KINDS)


@pytest.fixture(autouse=True)
def inputs(affine_network, write_result):
    Path("p.csv").write_text("x,y\n3,0\n0.25,0.5\n")
    write_result("a.vtu", grid(2), T=np.arange(9.0))


@pytest.fixture
def kept(run):
    """Require that a command line is refused and changes no file. Gives the message."""

    def files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    def invoke(line):
        before = files()
        message = run(line, 2).stderr
        assert files() == before
        return message

    return invoke


def write_users_file(path):
    """A valid file that is as like an output as another program would make it."""
    if path.suffix == ".safetensors":
        safetensors.numpy.save_file({"weight": np.ones(3)}, path, {"format": "pt"})
    elif path.suffix in (".csv", ".tsv"):
        path.write_text("x,y,T\n3.0,0.0,nan\n0.25,0.5,0.1234567890123456\n".replace(",", ",\t"[path.suffix == ".tsv"]))
    elif path.suffix == ".npy":
        np.save(path, [np.nan, 0.125])
    elif path.suffix in (".vtu", ".vtk"):
        mesh = meshio.read("a.vtu")
        meshio.write_points_cells(path, mesh.points, {"triangle": mesh.cells[0].data.astype("i4")}, {"u": np.ones(9)})
    elif path.suffix == ".onnx":
        onnx.save(onnx.helper.make_model(onnx.helper.make_graph([], "mine", [], []), producer_name="pytorch"), path)
    elif path.suffix == ".vnnlib":
        path.write_text("; my property\n(declare-const X_0 Real)\n")
    else:
        Figure(figsize=(1, 1)).savefig(path, dpi=150)


@each_kind
def test_a_users_file_is_kept_under_any_name(kept, suffix, command):
    mine = Path("mine" + suffix)
    write_users_file(mine)
    assert "is not replaced" in kept(f"{command} {mine}")
    Path("notes.md").write_text("precious")
    os.symlink("notes.md", "soft" + suffix)
    os.link("notes.md", "hard" + suffix)
    for link in ("soft", "hard"):
        assert "is not replaced" in kept(f"{command} {link}{suffix}")


@each_kind
def test_an_output_is_replaced_until_it_is_write_protected(run, kept, write_result, suffix, command):
    output = Path("out" + suffix)
    output.touch()
    run(f"{command} {output}")
    first = output.read_bytes()

    f2r.save(f2r.compile(f2r.interpolate(f2r.Mesh(*grid(2)), "x*y")), "u.safetensors")
    Path("p.csv").write_text("0.5,0.5\n")
    write_result("a.vtu", grid(1), p=np.ones(4))
    changed = command.replace("--source 1", "--source 2").replace("interval", "grid")
    run(f"{changed} {output}")
    assert output.read_bytes() != first

    output.chmod(0o444)
    assert "write-protected" in kept(f"{command} {output}")


def test_an_output_of_another_kind_is_kept(run, kept):
    run(f"{SOLVE} -o net.csv --save-solution solution.vtu")
    run("eval u.safetensors meshes/grid.msh -o copy.vtu")
    run("eval u.safetensors p.csv -o table")
    assert "no mesh that fem2relu eval wrote" in kept("eval u.safetensors meshes/grid.msh -o solution.vtu")
    assert "no solution" in kept(f"{SOLVE} --save-solution copy.vtu")
    assert "no table" in kept("eval u.safetensors p.csv -o net.csv")
    assert "no network" in kept("compile a.vtu -o table")


def test_a_glob_after_the_option_destroys_nothing(kept, write_result):
    write_result("b.vtu", grid(2), T=np.ones(9))
    shutil.copy("p.csv", "q.csv")
    np.save("p.npy", np.ones((2, 2)))
    np.save("q.npy", np.ones((2, 2)))
    for files in ("a.vtu b.vtu", "p.csv q.csv", "p.npy q.npy"):
        assert "is not replaced" in kept(f"eval u.safetensors -o {files}")
    assert "is not replaced" in kept("solve --dirichlet 0 -o new.safetensors --save-solution a.vtu b.vtu")
    assert "is not replaced" in kept("compile -o a.vtu b.vtu")


def test_the_result_that_a_network_came_from_is_kept_though_it_has_the_same_values(run, kept, write_result):
    write_result("bare.vtu", grid(2))
    run("compile a.vtu -o a.safetensors")
    assert "is not replaced" in kept("eval a.safetensors bare.vtu -o a.vtu")


def test_a_batch_passes_over_a_users_file_in_its_folder(report):
    shutil.copy("a.vtu", "b.vtu")
    Path("nets").mkdir()
    write_users_file(Path("nets/a.safetensors"))
    for _ in range(2):
        assert [result["ok"] for result in report("compile a.vtu b.vtu -o nets", 2)["results"]] == [False, True]
    assert list(safetensors.numpy.load_file("nets/a.safetensors")) == ["weight"]


def test_a_network_that_is_cut_off_can_be_compiled_again(run):
    os.truncate("u.safetensors", 100)
    run("compile a.vtu -o u.safetensors")
    assert f2r.load("u.safetensors").names == ("T",)


def test_a_file_that_appears_during_the_work_is_kept(run, monkeypatch):
    compile = f2r.compile
    monkeypatch.setattr(f2r, "compile", lambda u: Path("new.safetensors").write_text("mine") and compile(u))
    assert "is not replaced" in run("compile a.vtu -o new.safetensors", 2).stderr
    assert Path("new.safetensors").read_text() == "mine" and not list(Path().glob(".*"))


def test_the_same_command_replaces_what_version_0_1_wrote(run):
    """That version wrote no marks, just as the library's own writers and standard output do not."""
    net, file = f2r.load("u.safetensors"), f2r.MeshFile("a.vtu")
    f2r.write_solution(f2r.solve(f2r.read_mesh("meshes/grid.msh"), source=1, dirichlet=0), "solution.vtu")
    Path("csv.csv").write_text(run("eval u.safetensors p.csv").stdout)
    np.save("npy.npy", [np.nan, net([[0.25, 0.5]])[0]])
    values = {"T": net(file.points[:, :2])}
    file.write_copy("vtk.vtk", values)
    file.write_copy("vtu.vtu", values | {"grad(T)": np.zeros((9, 2))})
    for suffix in ("png", "jpg", "svg", "pdf"):
        f2r.plot(f2r.read_mesh("meshes/interval.msh"), path=f"{suffix}.{suffix}")

    for name in ("solution", "csv", "npy", "vtk", "vtu", "png", "jpg", "svg", "pdf"):
        suffix, command = KINDS[name]
        unmarked = Path(name + suffix).read_bytes()
        run(f"{command} {name}{suffix}")
        assert Path(name + suffix).read_bytes() != unmarked

    # The marks leave each file valid.
    assert np.loadtxt("csv.csv", delimiter=",", skiprows=1)[1] == pytest.approx([0.25, 0.5, 0])
    assert np.load("npy.npy", mmap_mode="r")[1] == pytest.approx(0)
    assert all(meshio.read(name).point_data for name in ("solution.vtu", "vtk.vtk", "vtu.vtu"))
    assert imread("png.png").shape[:2] == imread("jpg.jpg").shape[:2]
    assert xml.etree.ElementTree.parse("svg.svg").getroot().tag.endswith("svg")
    pdf = Path("pdf.pdf").read_bytes()
    assert pdf[int(pdf.split()[-2]) :].startswith(b"xref")


def test_the_librarys_writers_refuse_a_write_protected_file():
    net, u = f2r.load("u.safetensors"), f2r.read_function("a.vtu")
    writers = {
        "f.safetensors": lambda path: f2r.save(net, path),
        "f.onnx": lambda path: f2r.to_onnx(net, path),
        "f.vnnlib": lambda path: f2r.to_vnnlib(net, path, [[0, 1], [0, 1]]),
        "f.vtu": lambda path: f2r.write_solution(u, path),
        "f.svg": lambda path: f2r.plot(u.mesh, path=path),
    }
    for name, write in writers.items():
        path = Path(name)
        path.write_text("mine")
        path.chmod(0o444)
        with pytest.raises(f2r.Fem2ReluError, match="write-protected"):
            write(path)
        assert path.read_text() == "mine"
        path.chmod(0o644)
        write(path)
        assert path.read_bytes() != b"mine"
