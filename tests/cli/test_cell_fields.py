"""Every command on files of quads, cell data, hanging nodes and surfaces."""

from pathlib import Path

import meshio
import numpy as np
import pytest
from cell_shapes import cell_arrays
from numpy.testing import assert_allclose

import fem2relu as f2r

X = np.array([[0.11, 0.23], [0.83, 0.31], [0.27, 0.77]])


def write(path, shape, points, cells, nodal=None, on_cells=None):
    padded = np.pad(points, ((0, 0), (0, 3 - points.shape[1])))
    cell_data = {name: [values] for name, values in (on_cells or {}).items()}
    meshio.write(path, meshio.Mesh(padded, [(shape, cells)], nodal, cell_data))


@pytest.fixture(autouse=True)
def files(folder):
    points, cells = cell_arrays("quad", 4, 4, notch=False)
    x, y = points.T
    nodal = {"u": x * y, "v": np.column_stack([x, y, 0 * x])}
    write("quads.vtu", "quad", points, cells, nodal, {"k": 1.0 + (x[cells].mean(axis=1) > 0.5)})
    write("shell.vtu", "quad", np.column_stack([x, y, abs(x - 0.5)]), cells, {"u": x + 2 * y})
    points = np.array([[0, 0], [2, 0], [2, 2], [0, 2], [2, 1], [3, 0], [3, 1], [3, 2]]) / 2
    write("hanging.vtu", "quad", points, np.array([[0, 1, 2, 3], [1, 5, 6, 4], [4, 6, 7, 2]]))


def test_quads_need_no_option_and_splitting_counts(report, run):
    found = report("compile quads.vtu --field u -o u.safetensors")
    assert found["mesh"]["kinds"] == [{"shape": "quad", "nodes_per_cell": 4, "curved": False, "cells": 16}]
    assert (found["function"]["unknowns"], found["network"]["band"]) == (25, None)
    assert_allclose(f2r.load("u.safetensors").forward(X), X.prod(axis=1), atol=1e-8)
    assert "cells = 16 quads" in run("info u.safetensors").stdout

    Path("again.vtu").write_bytes(Path("quads.vtu").read_bytes())
    first, second = report("compile quads.vtu again.vtu --field u --split -o nets/")["results"]
    assert second["reused"] and second["split_from"]["cells"] == 16
    for result in first, second:
        assert 1 / 64 <= result["network"]["error_bound"] < 1.3 / 64
    assert report("verify nets/again.safetensors quads.vtu")["ok"]


def test_cell_data_has_bands_unless_it_is_averaged(report, run):
    text = run("compile quads.vtu --field k -o k.safetensors").stdout
    assert "a value on each cell, from 1 to 2, with jumps at 8 cells" in text and "outside bands of 1e-06" in text
    assert report("info k.safetensors")["network"]["band"] == 1e-6
    assert_allclose(f2r.load("k.safetensors").forward(X), [1, 2, 1])
    assert report("verify k.safetensors quads.vtu")["ok"]
    assert not report("verify k.safetensors quads.vtu --average", 1)["ok"]
    at_nodes = report("eval k.safetensors quads.vtu")
    assert_allclose(at_nodes["values"], 1 + (np.array(at_nodes["points"])[:, 0] >= 0.5))
    assert "jump" in at_nodes["notes"][0]
    assert report("export k.safetensors -o k.vnnlib --box 0.1:0.7,0:1")["property"]["extremum"] == pytest.approx(2)
    assert report("plot k.safetensors --against quads.vtu -o error.png")["ok"]

    for options in "--average", "--average --degree 2":
        found = report(f"compile quads.vtu --field k {options} -o k.safetensors")
        assert found["network"]["band"] is None and "50% of its range" in " ".join(found["network"]["notes"])
        assert_allclose(f2r.load("k.safetensors").forward([[0.5, 0.3], [0.375, 0.6]]), [1.5, 1.25], atol=1e-7)
        assert report("verify k.safetensors quads.vtu")["ok"]
    split = report("compile quads.vtu --field k --average --split")["network"]
    assert split["band"] is None and "splitting" in [term["name"] for term in split["error_terms"]]


def test_padding_is_dropped_on_request(report, refusal):
    assert report("compile quads.vtu --field v")["network"]["num_outputs"] == 3
    assert report("compile quads.vtu --field v --drop-padding -o v.safetensors")["network"]["num_outputs"] == 2
    assert report("verify v.safetensors quads.vtu")["ok"]
    assert "leave them out" in refusal("compile quads.vtu --formula x --drop-padding")


def test_a_surface_takes_formulas_and_every_command(report, run, refusal):
    on_shell = np.column_stack([X, abs(X[:, 0] - 0.5)])
    found = report("compile shell.vtu --formula x*z --formula y^2 --degree 2 -o s.safetensors")
    assert (found["mesh"]["dim"], found["mesh"]["cell_dim"], found["network"]["band"]) == (3, 2, None)
    assert_allclose(f2r.load("s.safetensors").forward(on_shell), on_shell[:, :2] * on_shell[:, [2, 1]], atol=1e-7)
    assert report("verify s.safetensors shell.vtu")["ok"]
    assert report("eval s.safetensors shell.vtu -o both.vtu")["outside"] == 0
    assert report("export s.safetensors -o s.onnx --inside")["ok"]
    assert "a surface in 3D, 25 nodes, 16 quads" in run("info s.safetensors").stdout
    checked = report("check shell.vtu")
    assert checked["quality"] is None and checked["no_simplices"] and checked["file_cells"]["cells"] == 16
    assert "shell.vtu" in refusal("solve shell.vtu --dirichlet 0")


def test_check_says_where_each_field_lives(run):
    text = run("check quads.vtu").stdout
    assert all(part in text for part in ("16 quads", "32 triangles", "u (scalar, at the nodes)", "k (scalar, on the"))


@pytest.mark.parametrize("path", ["quads.vtu", "hanging.vtu"])
def test_solve_takes_quads_and_hanging_nodes(path, report):
    assert report(f"solve {path} --dirichlet 1+2*x+3*y --refine 1 -o u.safetensors")["ok"]
    assert_allclose(f2r.load("u.safetensors").forward(X), 1 + X @ [2, 3])
    assert report(f"plot {path} -o mesh.png")["ok"]


def test_a_result_folder_takes_no_network(refusal):
    Path("run.bp").mkdir()
    assert "result file" in refusal("compile quads.vtu --field u -o run.bp")
    assert not list(Path("run.bp").iterdir())
