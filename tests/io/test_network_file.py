"""Saved networks: they come back the same, the manual describes them, and damaged ones are refused."""

import json
import pickle
import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from shapes import delaunay, grid, lshape, sample

import fem2relu as f2r
from fem2relu.errors import FileError
from fem2relu.geometry import sorted_mesh
from fem2relu.io.network_file import from_bytes, to_bytes
from fem2relu.network.error_budget import ErrorBudget, ErrorTerm

rng = np.random.default_rng(0)


def compiled(arrays, components=(), **options):
    values = np.random.default_rng(1).uniform(-1, 1, (len(arrays[0]), *components))
    return f2r.compile(f2r.FEFunction(f2r.Mesh(*arrays), values), **options)


def by_hand():
    first, second, last = rng.normal(size=(5, 2)), rng.normal(size=(4, 5)), rng.normal(size=(3, 4))
    return f2r.Network([(first, rng.normal(size=5)), (second * (second > 0), 0.5, "tanh"), (last, 0.0)])


def quadratic(**options):
    return f2r.compile(f2r.interpolate(f2r.Mesh(*lshape(2)), "sin(3*x)*y", 2), **options)


def combination():
    shifted = f2r.calculus.concatenate(compiled(lshape(2)), f2r.Network([([[0.0, 2.0], [1.0, 0.0]], [0.1, 0.0])]))
    return f2r.calculus.maximum(shifted, compiled(grid(3)))


NETWORKS = {
    "by hand": by_hand,
    "affine": lambda: f2r.Network([([[1.0, 0.0]], 2.0)]),
    "no weights": lambda: f2r.Network([(np.zeros((0, 2)), 0.0), (np.zeros((1, 0)), 2.0)]),
    "interval": lambda: compiled(delaunay(30, 1)),
    "min trees": lambda: compiled(grid(4)),
    "fans": lambda: compiled(lshape(3), (3,)),
    "fans in 3D": lambda: compiled(delaunay(30, 3)),
    "hats": lambda: f2r.courant(f2r.Mesh(*lshape(2)), nodes=[3, 7]),
    "degree 2": quadratic,
    "exact degree 2": lambda: quadratic(activation="relu2"),
    "combination": combination,
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "u.safetensors"
    f2r.save(compiled(lshape(1)), path)
    return path


def header_of(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["fem2relu"])


def rewrite(source, target, change):
    """A copy of a file with `change(header, tensors)` applied, and with checksums to match."""
    tensors = load_file(source)
    del tensors["checksums"]
    header = header_of(source)
    change(header, tensors)
    return write(target, header, tensors)


def write(target, header, tensors):
    """With the checksums that docs/file-format.md defines."""
    text = json.dumps(header)
    sums = [zlib.crc32(text.encode()), *(zlib.crc32(tensors[name].tobytes()) for name in sorted(tensors))]
    save_file(tensors | {"checksums": np.array(sums)}, target, {"fem2relu": text})
    return target


@pytest.mark.parametrize("name", NETWORKS)
def test_a_loaded_network_is_the_same_network(name, tmp_path):
    net = NETWORKS[name]()
    f2r.save(net, tmp_path / "a")
    loaded = f2r.load(tmp_path / "a")
    x = rng.uniform(-1.2, 1.2, (300, net.num_inputs))
    for method in ("__call__", "forward", "gradient", "contains"):
        np.testing.assert_array_equal(getattr(loaded, method)(x), getattr(net, method)(x), strict=True)
    assert (loaded.info, repr(loaded), loaded.index is None) == (net.info, repr(net), net.index is None)
    f2r.save(pickle.loads(pickle.dumps(loaded)), tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize("name", [name for name in NETWORKS if name != "by hand"])
def test_the_documented_lines_of_scipy_evaluate_a_file(name, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text(encoding="utf-8")
    (code,) = [block for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "def evaluate" in block]
    assert len([line for line in code.splitlines() if line]) <= 10 and "import fem2relu" not in code
    exec(code, namespace := {})
    net = NETWORKS[name]()
    f2r.save(net, tmp_path / "a")
    x = rng.uniform(-1, 1, (100, net.num_inputs))
    np.testing.assert_allclose(namespace["evaluate"](tmp_path / "a", x), net(x).reshape(100, -1), atol=1e-11)


def test_bytes_are_the_file(saved):
    data = saved.read_bytes()
    assert to_bytes(from_bytes(data)) == data
    with pytest.raises(FileError, match="cut off"):
        from_bytes(data[:-1])


def test_a_file_outlives_the_order_of_the_cells(tmp_path, monkeypatch):
    points, cells = lshape(4)
    f2r.save(compiled((points, cells)), tmp_path / "a")
    sort = sorted_mesh.sort_into_buckets
    monkeypatch.setattr(sorted_mesh, "sort_into_buckets", lambda centres: sort(-centres))
    values = rng.uniform(-1, 1, len(points))
    net = f2r.load(tmp_path / "a").with_values(values)
    x, hosts, weights = sample(points, cells, 500, rng)
    np.testing.assert_allclose(net(x), (weights * values[cells[hosts]]).sum(axis=1), atol=1e-12)
    f2r.save(f2r.load(tmp_path / "a"), tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_cut_or_a_flipped_bit_anywhere_is_refused(tmp_path):
    path = tmp_path / "a"
    f2r.save(compiled(delaunay(3, 1)), path)
    whole = path.read_bytes()
    for at in range(len(whole)):
        for broken in (whole[:at], whole[:at] + bytes([whole[at] ^ (1 << at % 8)]) + whole[at + 1 :]):
            path.unlink()
            path.write_bytes(broken)
            with pytest.raises(FileError):
                f2r.load(path)


def put(name, at, value):
    return lambda header, tensors: tensors[name].__setitem__(at, value)


def swap(name, function):
    return lambda header, tensors: tensors.update({name: np.ascontiguousarray(function(tensors[name]))})


def put_info(**entries):
    return lambda header, tensors: header["info"].update(entries)


def put_term(**entries):
    return lambda header, tensors: header["info"]["error_terms"][0].update(entries)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (put("layers.1.indices", -1, 10**6), "layers.1.indices is out of range"),
        (put("layers.0.indices", 0, -1), "layers.0.indices is out of range"),
        (put("layers.2.indices", slice(None), 0), "does not rise along each row"),
        (put("layers.1.indptr", 1, 10**6), "layers.1.indptr does not rise"),
        (put("layers.1.data", 0, np.nan), "not finite"),
        (put("layers.1.bias", 0, np.inf), "not finite"),
        (put("layers.1.data", 0, 0), "holds a zero"),
        (swap("layers.1.bias", lambda bias: bias[1:]), "does not fit"),
        (swap("layers.1.data", np.float32), "has type F32"),
        (put("index.blocks.indices", -1, 10**6), "out of range"),
        (swap("index.blocks.indices", np.flip), "does not rise along each row"),
        (swap("index.always", lambda _: np.int32([10**6])), "out of range"),
        (put("index.charts.0.regions.indices", 0, 10**6), "out of range"),
        (swap("index.charts.0.collars", lambda boxes: boxes[1:]), "one region a cell and a collar"),
        (put("index.charts.0.cells", (0, 0), 8), "out of range"),
        (put("index.charts.0.cells", 0, 1), "flat or folded"),
        (put("index.charts.0.points", 0, np.nan), "not finite"),
        (put("basis.indices", 0, 10**6), "out of range"),
        (lambda header, tensors: tensors.pop("layers.2.bias"), "no tensor layers.2.bias"),
        (lambda header, tensors: header.update(inputs=1), "out of range"),
        (lambda header, tensors: header.update(inputs=3), "does not fit"),
        (lambda header, tensors: header.update(inputs="2"), "wrong type"),
        (lambda header, tensors: header["activations"].pop(), "last layer"),
        (lambda header, tensors: header["activations"].__setitem__(0, "swish"), "no activation 'swish'"),
        (put_info(names=["a", "b"]), "one name for each output"),
        (put_info(dense="yes"), "'dense'.*wrong type"),
        (put_info(dense=True), "marked as dense, but has the index of a sparse network"),
        (put_info(dtype=32), "'dtype'.*wrong type"),
        (put_info(dense=True, dtype="float16"), "dtype is 'float16', not float64 or float32"),
        (put_info(dtype="float32"), "only a dense network"),
        (put_info(dense=True, dtype="float32"), "dtype is float32, but its weights are not"),
        (put_info(error_bound="small"), "wrong type"),
        (put_info(error_terms=None), "'error_terms'.*wrong type"),
        (put_info(error_terms=[1e-9]), "'error_terms'.*wrong type"),
        (put_info(error_terms=[{"name": "a", "sizes": [1e-9], "holds_on": "the mesh"}]), "'proved'.*missing"),
        (put_term(name=1), "'name'.*wrong type"),
        (put_term(proved="yes"), "'proved'.*wrong type"),
        (put_term(holds_on=None), "'holds_on'.*wrong type"),
        (put_term(sizes=1e-9), "'sizes'.*wrong type"),
        (put_term(sizes=["small"]), "'sizes'.*wrong type"),
        (put_term(sizes=[]), "too few or too many sizes"),
        (put_term(sizes=[1e-9, 1e-9]), "too few or too many sizes"),
        (put_term(sizes=[-1e-9]), "negative or not a number"),
        (put_term(sizes=[np.nan]), "negative or not a number"),
        (lambda header, tensors: header.update(version=3), "version 3.*Upgrade fem2relu"),
        (lambda header, tensors: header.pop("version"), "no format version"),
    ],
)
def test_an_inconsistent_file_is_refused_with_the_cause(saved, tmp_path, change, message):
    with pytest.raises(FileError, match=message):
        f2r.load(rewrite(saved, tmp_path / "a", change))


@given(st.randoms(use_true_random=False))
def test_what_load_accepts_is_safe_to_evaluate(saved, random):
    def change(header, tensors):
        entries = tensors[random.choice([name for name in sorted(tensors) if tensors[name].size])].reshape(-1)
        entries[random.randrange(len(entries))] = random.choice([-(2**31), -1, 0, 1, 2, 7, 2**31 - 1])

    try:
        net = f2r.load(rewrite(saved, saved.with_name("changed"), change))
    except FileError:
        return
    x = rng.uniform(-2, 2, (200, 2))
    assert np.isfinite([net(x), net.forward(x), *net.gradient(x).T]).all()


def test_version_1_stays_readable(tmp_path):
    """The hat on (0, 2), written from docs/file-format.md alone."""
    integers = {
        "layers.0.indptr": [0, 1, 2, 3], "layers.0.indices": [0, 0, 0],
        "layers.1.indptr": [0, 3], "layers.1.indices": [0, 1, 2],
        "index.blocks.indices": [0, 1, 2], "index.always": [], "index.charts.0.cells": [[1, 2], [0, 1]],
        "index.charts.0.regions.indices": [0, 1, 0],
    }  # fmt: skip
    numbers = {
        "layers.0.data": [1, 1, 1], "layers.0.bias": [0, -1, -2], "layers.1.data": [1, -2, 1], "layers.1.bias": [0],
        "index.charts.0.points": [[0], [1], [2]], "index.charts.0.margins": [1e-9] * 3,
        "index.charts.0.collars": np.empty((0, 2)),
    }  # fmt: skip
    tensors = {name: np.int32(entries) for name, entries in integers.items()}
    tensors |= {name: np.float64(entries) for name, entries in numbers.items()}
    tensors |= {"index.blocks.indptr": np.int64([0, 1, 2, 3]), "index.charts.0.regions.indptr": np.int64([0, 2, 3])}
    header = {"version": 1, "inputs": 1, "activations": ["relu", "identity"], "info": {"names": ["T"]}}
    write(tmp_path / "a", header | {"index": {"charts": [{"embedded": False}]}, "basis": False}, tensors)
    net, x = f2r.load(tmp_path / "a"), [-1, 0.25, 1, 1.25, 3]
    assert (net(x).tolist(), net.forward(x).tolist(), net.names) == (*[[0, 0.25, 1, 0.75, 0]] * 2, ("T",))


def test_the_error_budget_is_saved_as_its_terms_and_their_sum(tmp_path):
    products = ErrorTerm.of("products", [1.0, 2.0, 0.5], proved=True, holds_on="the box")
    rounding = ErrorTerm.of("rounding", 0.25, proved=False)
    budget = ErrorBudget.of(products, rounding)
    f2r.save(by_hand().with_info(error_budget=budget), tmp_path / "a")
    info = header_of(tmp_path / "a")["info"]
    assert info["error_terms"] == [
        {"name": "products", "sizes": [1, 2, 0.5], "proved": True, "holds_on": "the box"},
        {"name": "rounding", "sizes": [0.25], "proved": False, "holds_on": "the mesh"},
    ]
    assert (info["error_bound"], info["norm"], info["guaranteed"]) == (2.25, "max", False)
    assert f2r.load(tmp_path / "a").error_budget == budget


def test_the_terms_count_and_not_their_saved_sum(saved, tmp_path):
    changed = rewrite(saved, tmp_path / "a", put_info(error_bound=0.0, guaranteed=True))
    assert f2r.load(changed).info == f2r.load(saved).info


@pytest.mark.parametrize(
    ("info", "proved", "holds_on"),
    [
        ({"degree": 1, "guaranteed": True}, False, "the mesh"),
        ({"guaranteed": True, "norm": "h1"}, True, "the box"),
        ({"guaranteed": False, "norm": "l2"}, False, "the box"),
        ({}, True, "the box"),
    ],
)
def test_a_bound_without_terms_becomes_one_term(saved, tmp_path, info, proved, holds_on):
    def change(header, tensors):
        header["info"] = info | {"error_bound": 0.5}

    budget = f2r.load(rewrite(saved, tmp_path / "a", change)).error_budget
    assert budget == ErrorBudget((ErrorTerm("all causes", (0.5,), proved, holds_on),), info.get("norm", "max"))


def test_no_budget_differs_from_a_budget_of_zero(tmp_path):
    f2r.save(by_hand(), tmp_path / "a")
    assert "error_terms" not in header_of(tmp_path / "a")["info"]
    assert f2r.load(tmp_path / "a").error_budget is None
    f2r.save(by_hand().with_info(error_budget=ErrorBudget.of()), tmp_path / "b")
    exact = f2r.load(tmp_path / "b")
    assert exact.error_bound == 0 and exact.info.guaranteed


def test_later_versions_may_add_entries(saved, tmp_path):
    def change(header, tensors):
        header["author"] = header["info"]["units"] = header["info"]["error_terms"][0]["units"] = "K"
        tensors["extra"] = np.ones(3, np.float32)

    assert f2r.load(rewrite(saved, tmp_path / "a", change)).info == f2r.load(saved).info


def test_other_files_are_refused(tmp_path):
    save_file({"weight": np.ones(3)}, tmp_path / "foreign")
    (tmp_path / "text").write_text("x,y\n0.5,0.25\n")
    cases = {
        "foreign": "no fem2relu network",
        "text": "no network file",
        "gone": "cannot be read",
        "": "cannot be read",
    }
    for name, message in cases.items():
        with pytest.raises(FileError, match=message):
            f2r.load(tmp_path / name)
    with pytest.raises(f2r.Fem2ReluError, match="takes a Network"):
        f2r.save(tmp_path / "a", by_hand())


def test_others_can_read_the_file_as_they_can_any_other(tmp_path):
    f2r.save(by_hand(), tmp_path / "a")
    (tmp_path / "b").touch()
    assert (tmp_path / "a").stat().st_mode == (tmp_path / "b").stat().st_mode
