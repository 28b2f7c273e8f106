"""What users saved with a released version opens, whole. `save_fixtures.py` wrote the files."""

import copy
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import shapes
import torch
from safetensors import safe_open
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

import fem2relu as f2r

FOLDER = Path(__file__).parent / "version_1"


def plane(x):
    return 1 + x @ [2, 3, 4][: x.shape[1]]


def points_in(arrays):
    return shapes.sample(*arrays, 50, np.random.default_rng(0))[0]


#: For each file, a mesh of its domain and the function that it holds.
SAVED = {
    "one_layer": (shapes.grid(4, 1), plane),
    "min_trees": (shapes.grid(2), plane),
    "fans": (shapes.lshape(2), plane),
    "split_input": (shapes.graded(60, 1e-9), plane),
    "maxima": (shapes.HARD["crossed bricks"](), plane),
    "degree_2": (shapes.grid(1), lambda x: x[:, :1] * x[:, ::-1]),
    "degree_2_exact": (shapes.grid(1), lambda x: x[:, 0] * x[:, 1]),
    "embedded": (shapes.grid(1, 3), lambda x: np.column_stack([plane(x[:, :1]), plane(x[:, 1:])])),
    "square": (shapes.grid(1, 1), lambda x: x[:, 0] ** 2),
}

#: For each torch module, the file of its network and the options of `to_torch`.
MODULES = {
    "fixed": ("fans", {}),
    "values": ("fans", {"trainable": "values"}),
    "all": ("fans", {"trainable": "all"}),
    "dense": ("degree_2_exact", {"dense": True}),
}


def contents(path):
    with safe_open(path, "numpy") as file:
        names = set(file.keys()) - {"checksums"}
        return json.loads(file.metadata()["fem2relu"]), {name: file.get_tensor(name).tolist() for name in names}


def assert_computes(module, name):
    arrays, exact = SAVED[name]
    x = points_in(arrays)
    assert np.allclose(module(torch.from_numpy(x)).detach().ravel(), exact(x), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", SAVED)
def test_a_network_file_gives_its_function(name):
    arrays, exact = SAVED[name]
    net = f2r.load(FOLDER / f"{name}.safetensors")
    x = points_in(arrays)
    allowed = net.error_bound or 1e-12
    assert abs(net.forward(x) - exact(x)).max() <= allowed
    assert abs(net(x) - exact(x)).max() <= allowed
    assert net.contains(x).all()


@pytest.mark.parametrize("name", SAVED)
def test_saving_it_again_loses_nothing(name, tmp_path):
    f2r.save(f2r.load(FOLDER / f"{name}.safetensors"), tmp_path / "again.safetensors")
    old_header, old_tensors = contents(FOLDER / f"{name}.safetensors")
    header, tensors = contents(tmp_path / "again.safetensors")
    assert {key: tensors[key] for key in old_tensors} == old_tensors
    # Version 1 called a bound guaranteed that holds an estimate of rounding.
    kept = set(old_header["info"]) - {"guaranteed"}
    assert {key: header["info"][key] for key in kept} == {key: old_header["info"][key] for key in kept}


@pytest.mark.parametrize("name", ["one_layer", "min_trees", "fans", "maxima"])
def test_it_takes_new_values(name):
    (points, cells), _ = SAVED[name]
    values = np.random.default_rng(0).uniform(-1, 1, len(points))
    x, held, weights = shapes.sample(points, cells, 50, np.random.default_rng(0))
    net = f2r.load(FOLDER / f"{name}.safetensors").with_values(values)
    assert abs(net.forward(x) - (weights * values[cells[held]]).sum(axis=1)).max() < 1e-12
    assert f2r.verify(net, f2r.FEFunction(f2r.Mesh(points, cells), values))


@pytest.mark.parametrize(("name", "tol"), [("degree_2", 1e-6), ("degree_2_exact", 1e-13)])
def test_it_takes_new_values_at_degree_2(name, tol):
    net = f2r.load(FOLDER / f"{name}.safetensors")
    nodes, x = net.nodal_points(), points_in(shapes.grid(1))
    assert abs(net.nodal_values() - SAVED[name][1](nodes)).max() < 1e-13
    other = net.with_values(nodes[:, 1] ** 2)
    assert abs(other.forward(x) - x[:, 1] ** 2).max() <= other.error_bound <= tol
    assert other.info.tol == net.info.tol


@pytest.mark.parametrize("kind", MODULES)
def test_a_pickled_module(kind):
    assert_computes(torch.load(FOLDER / f"module_{kind}.pt", weights_only=False), MODULES[kind][0])


@pytest.mark.parametrize("kind", ["fixed", "values", "all"])
def test_a_pickled_module_gives_its_network_back(kind):
    net = torch.load(FOLDER / f"module_{kind}.pt", weights_only=False).to_network()
    x = points_in(shapes.lshape(2))
    assert net.names == ("T",)
    assert abs(net.forward(x) - plane(x)).max() < 1e-12


@pytest.mark.parametrize("kind", MODULES)
def test_a_state_dict(kind):
    name, options = MODULES[kind]
    module = f2r.to_torch(f2r.load(FOLDER / f"{name}.safetensors"), **options)
    with torch.no_grad():
        for parameter in module.parameters():
            parameter.zero_()
    module.load_state_dict(torch.load(FOLDER / f"state_{kind}.pt"))
    assert_computes(module, name)


@pytest.mark.parametrize("kind", ["fixed", "values", "all"])
def test_a_pickled_module_survives_averaging_and_casts(kind):
    module = torch.load(FOLDER / f"module_{kind}.pt", weights_only=False)
    averaged = AveragedModel(module, multi_avg_fn=get_ema_multi_avg_fn(0.9), use_buffers=True)
    for _ in range(3):
        averaged.update_parameters(module)
    assert_computes(averaged.half(), "fans")


def test_a_state_that_was_cast_gets_its_digits_back():
    state = torch.load(FOLDER / "state_fixed.pt")
    module = f2r.to_torch(f2r.load(FOLDER / "min_trees.safetensors"))
    module.load_state_dict(
        {name: value.half() if value.is_floating_point() else value for name, value in state.items()}
    )
    assert_computes(module, "fans")


@pytest.mark.parametrize("kind", MODULES)
def test_the_keys_of_a_state_dict_stay(kind):
    name, options = MODULES[kind]
    module = f2r.to_torch(f2r.load(FOLDER / f"{name}.safetensors"), **options)
    # The layer derives these from its network.
    gone = ["weight", "bias", "output_weight"] if kind == "values" else []
    assert [*module.state_dict(), *gone] == list(torch.load(FOLDER / f"state_{kind}.pt"))


@pytest.mark.parametrize("kind", ["fixed", "values"])
def test_a_state_dict_loads_into_a_module_that_is_compiled_anew(kind):
    mesh = f2r.Mesh(*shapes.lshape(2))
    module = f2r.to_torch(f2r.compile(f2r.interpolate(mesh, "x")), **MODULES[kind][1])
    module.load_state_dict(torch.load(FOLDER / f"state_{kind}.pt"))
    assert_computes(module, "fans")


def test_a_state_of_all_weights_needs_the_network_with_no_margin():
    u = f2r.interpolate(f2r.Mesh(*shapes.lshape(2)), "x")
    state = torch.load(FOLDER / "state_all.pt")
    with pytest.raises(RuntimeError, match="margin=0"):
        copy.deepcopy(f2r.to_torch(f2r.compile(u), trainable="all")).load_state_dict(state)
    module = f2r.to_torch(f2r.compile(f2r.interpolate(u.mesh, "1 + 2*x + 3*y"), margin=0), trainable="all")
    module.load_state_dict(state)
    assert_computes(module, "fans")


def test_the_changelog_gets_the_network_out_of_an_exported_program(tmp_path, monkeypatch):
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
    (step,) = re.findall(r"^```python\n(.*?)^```", changelog, re.MULTILINE | re.DOTALL)
    shutil.copy(FOLDER / "program.pt2", tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(step, names := {})
    assert_computes(f2r.to_torch(names["net"]), "fans")
