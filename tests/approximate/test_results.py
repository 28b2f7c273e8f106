"""Every kind of result exports and plots, and the theory page is true and names what exists."""

import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from shapes import grid

import fem2relu as f2r
from fem2relu import approximate, calculus

ROOT = Path(__file__).parents[2]
BOX = [(2, 3), (0, 1)]
RESULTS = {
    "Yarotsky": lambda: approximate.smooth("sin(x*y)", BOX, 3, 1e-2),
    "Mhaskar": lambda: approximate.smooth("sin(x*y)", BOX, 3, 1e-2, activation="sigmoidal2"),
    "B-spline": lambda: approximate.bspline(4, 1, [2, 0], activation="relu3"),
    "horizon": lambda: approximate.horizon("2 + y^2", BOX, 2, 0.1),
    "piecewise": lambda: approximate.piecewise("x", 1, "x - 2 - y^2", BOX, 2, 0.1),
    "sum": lambda: calculus.add(calculus.hat(2, 3, 4), calculus.approximate_identity(1, "tanh")),
}


@pytest.mark.parametrize("name", RESULTS)
def test_results_save_export_and_plot(name, tmp_path):
    torch, onnxruntime = pytest.importorskip("torch"), pytest.importorskip("onnxruntime")
    net = RESULTS[name]()
    x = np.random.default_rng(0).uniform(*np.transpose(net.info.box), (50, net.num_inputs))
    assert net.info.construction == name
    f2r.save(net, tmp_path / "net.safetensors")
    assert (f2r.load(tmp_path / "net.safetensors")(x) == net(x)).all()
    np.testing.assert_allclose(f2r.to_torch(net)(torch.tensor(x)).detach().numpy().ravel(), net(x), atol=1e-11)
    export = f2r.to_onnx(net, tmp_path / "net.onnx")
    (values,) = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, {export.input: x})
    np.testing.assert_allclose(values.ravel(), net(x), atol=1e-11)
    limits = f2r.plot(net, path=tmp_path / "net.png").axes[0].get_xlim()
    assert limits == pytest.approx(net.info.box[0], abs=0.15)


@pytest.mark.parametrize(
    ("points", "cells", "planes"),
    [
        ([[0, 0], [1, 0], [0, 1]], [[0, 1, 2]], 1 + 2),
        ([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]], [[0, 1, 2, 3]], 1 + 3),
        (*grid(4), 6),
    ],
)
def test_the_depth_of_courant_elements_counts_boundary_facets(points, cells, planes):
    """`planes` is the most cells and boundary facets at one node."""
    assert f2r.courant(f2r.Mesh(points, cells)).num_layers == np.ceil(np.log2(planes)) + 2


def test_the_theory_page_names_real_functions_and_tests():
    table = (ROOT / "docs" / "theory.md").read_text(encoding="utf-8").split("## ")[1]
    tests = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    names = re.findall(r"`([\w.]+)`", table)
    assert len(names) > 50
    for name in names:
        assert f"def {name}(" in tests if name.startswith("test_") else reduce(getattr, name.split("."), f2r)
