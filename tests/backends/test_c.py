"""Exported C files, compiled with the system's compiler, against the plain pass."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import meshio
import numpy as np
import pytest
import shapes
from c_library import COMPILER, STRICT, CLibrary

import fem2relu as f2r
from fem2relu.backends.c import export as c_export
from fem2relu.errors import FileError, InputError, LimitError

needs_compiler = pytest.mark.skipif(not COMPILER, reason="needs a C compiler")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def built(net, *flags, stem="u"):
    return CLibrary(net, f2r.to_c(net, f"{stem}.c"), *STRICT, *flags)


def plane():
    return f2r.compile(f2r.interpolate(f2r.Mesh(*shapes.grid(3)), "1 + 2*x - y"))


@needs_compiler
def test_it_equals_the_plain_pass_inside_and_outside(case):
    net, x = case
    library = built(net)
    values = net.forward(x).reshape(len(x), -1)
    np.testing.assert_allclose(library.evaluate(x), values, rtol=0, atol=1e-11 * max(1, abs(values).max()))
    gradients = net.gradient(x).reshape(len(x), -1, net.num_inputs)
    # Where a point is on a face, each may take another cell.
    nearby = [net.gradient(x + 1e-9 * way) for way in np.random.default_rng(0).normal(size=(24, x.shape[1]))]
    is_smooth = np.ptp(nearby, axis=0).reshape(len(x), -1).max(axis=1) < 1e-3
    assert is_smooth.mean() > 0.3
    np.testing.assert_allclose(
        library.gradient(x)[is_smooth], gradients[is_smooth], rtol=1e-6, atol=1e-3 if net.info.tol else 1e-8
    )
    assert (library.inside(x) == net.contains(x)).all()

    odd = np.array([[np.nan], [np.inf], [-np.inf]]) * np.ones(net.num_inputs)
    assert np.isnan(library.evaluate(odd)).all() and np.isnan(library.gradient(odd)).all()
    assert not library.inside(odd).any()
    assert library.evaluate(odd[:0]).size == 0


@needs_compiler
@pytest.mark.parametrize(("degree", "options"), [(1, {"margin": 0}), (3, {"activation": "relu2"}), (2, {"tol": 1e-10})])
def test_gradients_at_nodes_and_on_walls_are_those_of_the_field(degree, options):
    mesh = f2r.Mesh(*shapes.lshape(4))
    bend = float(degree > 1)
    net = f2r.compile(f2r.interpolate(mesh, f"1 + 2*x - 3*y + {bend}*x*y", degree=degree), **options)
    x = np.vstack([mesh.points, mesh.points[mesh.cells[:, :2]].mean(axis=1)])
    np.testing.assert_allclose(built(net).gradient(x)[:, 0], [2, -3] + bend * x[:, ::-1], atol=1e-4)


@needs_compiler
def test_gradients_on_faces_that_two_meshes_share_are_those_of_one_cell():
    coarse = f2r.Mesh(*shapes.lshape(4))
    fine = coarse.refined(1)
    rng = np.random.default_rng(0)
    u, v = (f2r.FEFunction(mesh, rng.random(len(mesh.points))) for mesh in (coarse, fine))
    centres = fine.points[fine.cells].mean(axis=1)
    in_cells = u.gradient(centres) + v.gradient(centres)
    found = built(f2r.compile(u) + f2r.compile(v)).gradient(fine.refined(1).points)
    assert abs(found - in_cells).max(axis=2).min(axis=1).max() < 1e-9


@needs_compiler
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_an_mlp_gets_loops_over_its_matrices(dtype, random_function):
    u = random_function(shapes.lshape(3), components=(2,))
    net = f2r.compile(u, construction="mlp", dtype=dtype)
    library = built(net, "-O2")
    assert "DenseLayer" in Path("u.c").read_text() and "run_stages" not in Path("u.c").read_text()
    x = np.random.default_rng(0).dirichlet([3, 3, 3], len(u.mesh.cells))[:, None] @ u.mesh.points[u.mesh.cells]
    x = x[:, 0].astype(dtype).astype(float)
    assert abs(library.evaluate(x) - u(x)).max() <= net.error_bound
    np.testing.assert_allclose(library.gradient(x), net.gradient(x), atol=1e-3 if dtype == "float32" else 1e-9)
    assert library.inside(x).all() and not library.inside(x + 5).any() and not library.evaluate(x + 5).any()


@needs_compiler
def test_more_inputs_than_lanes_and_a_workspace_too_large_for_the_stack():
    rng = np.random.default_rng(0)
    net = f2r.Network([(rng.normal(size=(1500, 9)), rng.normal(size=1500)), (rng.normal(size=(2, 1500)), [1, 2])])
    export = f2r.to_c(net, "u.c")
    assert export.workspace > 1 << 16
    library = CLibrary(net, export, *STRICT)
    x = rng.normal(size=(4, 300, 9))
    with ThreadPoolExecutor(4) as pool:
        values = list(pool.map(library.evaluate, x))
    np.testing.assert_allclose(values, [net.forward(part) for part in x], atol=1e-10)
    np.testing.assert_allclose(library.gradient(x[0]), net.gradient(x[0]), atol=1e-10)


@needs_compiler
def test_walls_of_a_float32_file_are_inside():
    points, cells = shapes.lshape(3)
    points = points @ np.array([[0.6, 0.8], [-0.8, 0.6]]) / 3
    u = f2r.read_function(meshio.Mesh(points.astype("float32"), [("triangle", cells)], {"T": points[:, 0]}))
    net = f2r.compile(u)
    assert built(net).inside(points).all() and net.contains(points).all()


@needs_compiler
@pytest.mark.skipif(not Path("/proc").exists(), reason="reads the symbols of an ELF object")
def test_two_files_link_into_one_program_with_no_library(random_function):
    f2r.to_c(plane(), "first.c")
    f2r.to_c(f2r.compile(random_function(shapes.grid(2), 2)), "other.c", name="second")
    Path("main.c").write_text(
        '#include "first.h"\n#include "other.h"\n'
        "int main(void) { double x[FIRST_INPUTS] = {0.5, 0.25}, y[SECOND_OUTPUTS];\n"
        "second_evaluate(1, x, y); first_evaluate(1, x, y); return (int)(4 * y[0] + 0.5); }\n"
    )
    subprocess.run([COMPILER, *STRICT, "-O2", "-fno-stack-protector", "-c", "first.c", "other.c", "main.c"], check=True)
    subprocess.run([COMPILER, "first.o", "other.o", "main.o", "-o", "main"], check=True)
    assert subprocess.run(["./main"]).returncode == 7
    needed = subprocess.run(["nm", "-u", "other.o"], capture_output=True, text=True, check=True).stdout.split()
    # A compiler may call these by itself, and every freestanding system must have them.
    assert set(needed) <= {"U", "memset", "memcpy", "memmove", "_GLOBAL_OFFSET_TABLE_"}


@needs_compiler
def test_names_from_a_file_stay_text():
    names = ['*/ #error "\\', "??/\n%s $name σ"]
    net = plane().with_values(np.ones((16, 2)), names)
    library = built(net, stem="2nd run; int")
    assert library.name == "u_2nd_run_int" and library.names() == names
    assert '#error "\\' not in Path("2nd run; int.c").read_text()


def test_bad_arguments_are_refused_and_nothing_is_lost(monkeypatch):
    net = plane()
    with pytest.raises(InputError, match="cannot start a C function"):
        f2r.to_c(net, "u.c", name="u(); void v")
    with pytest.raises(FileError, match=r"ends in \.c"):
        f2r.to_c(net, "u.h")
    with pytest.raises(InputError, match="takes a Network"):
        f2r.to_c("u.safetensors", "u.c")
    Path("solver.h").write_text("int solve(void);\n")
    with pytest.raises(FileError, match="fem2relu did not write it"):
        f2r.to_c(net, "solver.c")
    assert Path("solver.h").read_text() == "int solve(void);\n" and not Path("solver.c").exists()

    earlier = Path(f2r.to_c(net, "u.c").path).read_bytes()
    monkeypatch.setattr(c_export, "MAX_NUMBERS", 100)
    with pytest.raises(LimitError, match="the limit is 100"):
        f2r.to_c(net, "u.c")
    assert Path("u.c").read_bytes() == earlier
