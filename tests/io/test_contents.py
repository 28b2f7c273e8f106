"""What readers may hand over besides plain arrays: steps in names, markers, and unusable fields."""

import meshio
import numpy as np
import pytest

import fem2relu as f2r
from fem2relu.geometry.cell_blocks import numbered_blocks
from fem2relu.io.contents.fields import FieldSeries, FileContents
from fem2relu.io.contents.named_steps import with_named_steps
from fem2relu.io.contents.partial_values import at_points
from fem2relu.io.contents.raw_mesh import RawMesh

POINTS = np.array([[0.0, 0], [1, 0], [1, 1], [0, 1], [5, 5]])
CELLS = np.array([[0, 1, 2], [0, 2, 3]])
MESH = RawMesh(POINTS, numbered_blocks([("triangle", CELLS)]), node_numbers=np.arange(11, 16))
VALUES = np.random.default_rng(0).random((5, 2))


def file_with(monkeypatch, **fields):
    contents = with_named_steps(FileContents(MESH, fields))
    monkeypatch.setattr("fem2relu.io.meshes.meshfile.read_contents", lambda _: contents)
    return f2r.MeshFile("a.msh")


def at_nodes(name, values):
    return FieldSeries.steady(MESH, name, values)


def test_a_piece_without_a_value_at_a_node_leaves_it_to_the_others():
    values = at_points(MESH, "u", np.array([0, 1, 1, 2, 2]), np.array([[1], [2], [np.nan], [3], [3 + 1e-15]]))
    assert values[:3, 0].tolist() == pytest.approx([1, 2, 3])
    assert values.mask[:, 0].tolist() == [False, False, False, True, True]


def test_steps_in_the_names_of_arrays(monkeypatch):
    names = ["T_@_t=10", "T_@_t=2.5E-1", "p @ t=1 s", "p", "q_@_freq=1"]
    fields = {name: at_nodes(name, VALUES[:, 0] + i) for i, name in enumerate(names)}
    file = file_with(monkeypatch, **fields)
    assert ({field.name for field in file.fields}, file.times) == ({"T", *names[2:]}, (0.25, 10))
    assert np.allclose(file.function("T", step="all").values, VALUES[:4, :1] + [1, 0])
    assert np.allclose(file.function("T_@_t=10").values, VALUES[:4, 0])


def test_arrays_that_mark_cells_are_no_default(monkeypatch):
    arrays = {"k": [0.5, 2], "subdomain": [1.0, 2], "count": [3, 4], "mpi rank": [0.0, 0], "vtkCellColors": [0.1, 0]}
    file = file_with(
        monkeypatch, **{name: FieldSeries.steady(MESH, name, np.array(own), "cells") for name, own in arrays.items()}
    )
    assert file.function().names == ("k",)
    assert file.function(list(arrays))([[0.9, 0.1]]).tolist() == [[own[0] for own in arrays.values()]]


def test_an_unusable_field_gives_its_reason_and_blocks_no_other(monkeypatch, tmp_path):
    file = file_with(monkeypatch, u=at_nodes("u", VALUES), v=FieldSeries.unusable("'v' is text. Write numbers."))
    assert file.function("u").components == 2
    for step in (None, 3, 0.5, "all"):
        with pytest.raises(f2r.Fem2ReluError, match=r"a\.msh: 'v' is text"):
            file.function("v", step=step)
    with pytest.raises(f2r.Fem2ReluError, match="several fields"):
        file.function()
    file.write_copy(tmp_path / "a.vtu", {})
    monkeypatch.undo()
    assert [field.name for field in f2r.MeshFile(tmp_path / "a.vtu").fields] == ["u"]


def test_cell_data_with_gaps_beside_the_boundaries_of_scikit_fem():
    cell_data = {"k": [[1.5, np.nan]], "skfem:b:rim": [[1, 4]]}
    k = f2r.read_function(meshio.Mesh(POINTS[:4], {"triangle": CELLS}, cell_data=cell_data))
    assert (k.values.tolist(), len(k.mesh.boundary("rim"))) == ([1.5], 1)


def test_a_copy_of_a_copy_keeps_every_older_field(monkeypatch, tmp_path):
    file = file_with(monkeypatch, u_original=at_nodes("u_original", VALUES[:, 0]), u=at_nodes("u", VALUES[:, 1]))
    file.write_copy(tmp_path / "a.vtu", {"u": np.zeros(5)})
    copied = {name: values.ravel().tolist() for name, values in meshio.read(tmp_path / "a.vtu").point_data.items()}
    assert copied == {"u_original": VALUES[:, 0].tolist(), "u_original_original": VALUES[:, 1].tolist(), "u": [0] * 5}
