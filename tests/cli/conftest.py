import json
import shutil

import meshio
import numpy as np
import pytest
from shapes import MESHES
from typer.testing import CliRunner

from fem2relu.cli.app import app


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test works in a folder of its own, with copies of the sample meshes."""
    shutil.copytree(MESHES, tmp_path / "meshes")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    def invoke(line, status=0):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return invoke


@pytest.fixture
def report(run):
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
