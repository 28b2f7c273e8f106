import json
import shutil

import meshio
import numpy as np
import pytest
from shapes import MESHES, grid
from typer.testing import CliRunner

import fem2relu as f2r
from fem2relu.cli.app import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, with copies of the sample meshes."""
    shutil.copytree(MESHES, tmp_path / "meshes")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Run a command line in this process, and require its exit status."""

    def invoke(line, status=0):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def report(run):
    """The same with --json, giving the parsed report."""

    def strict(name):
        raise AssertionError(f"{name} is not JSON")

    return lambda line, status=0: json.loads(run(f"{line} --json", status).stdout, parse_constant=strict)


@pytest.fixture
def write_result():
    """Write a flat mesh with nodal fields, as a solver would."""

    def write(path, arrays, **fields):
        points, cells = arrays
        kind = "triangle" if cells.shape[1] == 3 else "quad"
        meshio.write(path, meshio.Mesh(np.pad(points, ((0, 0), (0, 1))), [(kind, cells)], fields))

    return write


@pytest.fixture
def refusal(run):
    """The message for bad input, which must leave standard output empty."""

    def invoke(line):
        result = run(line, 2)
        assert not result.stdout
        return result.stderr

    return invoke


@pytest.fixture
def affine_network(folder):
    """Save T = 1 + 2x − 3y on the unit square as u.safetensors."""
    u = f2r.interpolate(f2r.Mesh(*grid(3)), "1 + 2*x - 3*y", names=["T"])
    f2r.save(f2r.compile(u), "u.safetensors")
