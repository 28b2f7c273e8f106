"""What readers may hand over besides plain arrays: values at the nodes of each cell, and unusable fields."""

import numpy as np
import pytest

import fem2relu as f2r
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.io.contents.cell_node_values import from_cell_nodes
from fem2relu.io.contents.fields import FieldSeries, FileContents
from fem2relu.io.contents.raw_mesh import RawMesh

POINTS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1], [5, 5]])
CELLS = np.array([[0, 1, 2], [0, 2, 3]])
MESH = RawMesh(POINTS, numbered_blocks([("triangle", CELLS)]), node_numbers=np.arange(11, 16))
VALUES = np.random.default_rng(0).random((5, 2))


def file_with(monkeypatch, **fields):
    monkeypatch.setattr("fem2relu.io.meshes.meshfile.read_contents", lambda _: FileContents(MESH, fields))
    return f2r.MeshFile("a.msh")


def at_cell_nodes(name, change=0.0):
    values = VALUES[CELLS.ravel()]
    values[0, 1] += change
    return FieldSeries(values.shape[1], False, (), lambda _: from_cell_nodes(MESH, name, CELLS.ravel(), values))


def test_values_at_the_nodes_of_each_cell_convert_unless_they_jump(monkeypatch):
    changes = {"u": 1e-16, "jump": 1e-6, "hole": np.nan}
    file = file_with(monkeypatch, **{name: at_cell_nodes(name, change) for name, change in changes.items()})
    assert file.function("u")(POINTS[:4]) == pytest.approx(VALUES[:4], abs=1e-15)
    with pytest.raises(f2r.Fem2ReluError, match=r"a\.msh: 'jump' is discontinuous.* node 11 at \(0, 0\)"):
        file.function("jump")
    with pytest.raises(f2r.Fem2ReluError, match="no cell has all the values of 'hole'"):
        file.function("hole")


def test_an_unusable_field_gives_its_reason_and_blocks_no_other(monkeypatch, tmp_path):
    file = file_with(monkeypatch, u=at_cell_nodes("u"), v=FieldSeries.unusable("'v' is text. Write numbers."))
    assert file.function("u").components == 2
    for step in (None, 3, 0.5, "all"):
        with pytest.raises(f2r.Fem2ReluError, match=r"a\.msh: 'v' is text"):
            file.function("v", step=step)
    with pytest.raises(f2r.Fem2ReluError, match="several fields"):
        file.function()
    file.write_copy(tmp_path / "a.vtu", {})
    monkeypatch.undo()
    assert [field.name for field in f2r.MeshFile(tmp_path / "a.vtu").fields] == ["u"]
