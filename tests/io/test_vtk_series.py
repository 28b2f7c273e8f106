"""Series in .pvd files: several writes at one time, parts, and the choice of a step."""

import shutil
from pathlib import Path

import meshio
import numpy as np
import pytest
from mutations import check_mutants
from shapes import grid

import fem2relu as f2r
from fem2relu.io.formats import vtk_series

FAULTS = Path(__file__).parent / "faults"


def series(folder, *writes):
    """Each write is a time, a part, and constant fields by name. `n` sets its grid, and `shift` moves that along x."""
    entries = []
    for i, (time, part, fields) in enumerate(writes):
        fields = dict(fields)
        points, cells = grid(fields.pop("n", 2))
        points = np.pad(points + np.array([fields.pop("shift", 0), 0]), ((0, 0), (0, 1)))
        arrays = {name: np.full(len(points), float(value)) for name, value in fields.items()}
        meshio.vtu.write(folder / f"{i}.vtu", meshio.Mesh(points, {"triangle": cells}, arrays))
        entries.append(f'<DataSet timestep="{time}" part="{part}" file="{i}.vtu"/>')
    (folder / "a.pvd").write_text(f"<VTKFile><Collection>{''.join(entries)}</Collection></VTKFile>")
    return f2r.MeshFile(folder / "a.pvd")


def value(file, name, step=None):
    return file.function(name, step=step).values[0].tolist()


def test_each_field_has_the_steps_at_which_it_was_written(tmp_path):
    writes = [(0, {}), (0, {"u": 1}), (0.5, {"p": 7, "n": 3}), (1, {"u": 2}), (1, {}), (2, {"n": 4})]
    file = series(tmp_path, *((time, 0, fields) for time, fields in writes))
    assert (file.fields, file.times) == ((("p", 1, True, 1, "nodes"), ("u", 1, True, 2, "nodes")), (0, 1))
    assert (value(file, "u", "all"), value(file, "u", 1.0), value(file, "p")) == ([1, 2], 2, 7)
    assert len(file.mesh().cells) == 8


def test_a_time_that_several_steps_have_is_refused(tmp_path):
    file = series(tmp_path, *((time, 0, {"u": i}) for i, time in enumerate((0, 1, 2, 1, 2, 3))))
    assert value(file, "u", "all") == [0, 1, 3, 2, 4, 5]
    assert (value(file, "u", 3.0), value(file, "u", 2)) == (5, 3)
    with pytest.raises(f2r.Fem2ReluError, match=r"2 steps at time 1\.0: those from 1 to 2"):
        file.function(step=1.0)


def test_times_that_agree_in_six_digits(tmp_path):
    times = (1e-17, np.float32(0.1).item(), 1000000.1, 1000000.2)
    file = series(tmp_path, *((time, 0, {"u": i}) for i, time in enumerate(times)))
    assert [value(file, "u", time) for time in (0.0, 0.1, 1000000.1, 1000000.2)] == [0, 1, 2, 3]
    assert file.function().notes == ("Took the last of 4 steps: step 3, at time 1000000.2.",)
    for time in (1000000.0, 1000000.14, np.nan, np.inf):
        with pytest.raises(f2r.Fem2ReluError, match="has no step"):
            file.function(step=time)


def test_fields_that_end_at_different_times_say_so(tmp_path):
    file = series(tmp_path, (0, 0, {"u": 0, "p": 5}), (1, 0, {"u": 1}))
    assert file.function(["u", "p"]).notes == (
        "For 'u', took the last of 2 steps: step 1, at time 1.",
        "For 'p', took the only step, at time 0.",
    )


def test_refined_meshes_at_one_time_are_steps_and_meshes_side_by_side_are_pieces(tmp_path):
    file = series(tmp_path, (0, 0, {"u": 1}), (0, 0, {"u": 2, "n": 4}))
    assert (value(file, "u", 0), value(file, "u"), len(file.mesh().cells)) == (1, 2, 32)
    file = series(tmp_path, (0, 0, {"u": 1}), (0, 0, {"u": 1, "shift": 1}))
    assert (file.times, file.function().mesh.volumes.sum()) == ((0,), pytest.approx(2))


def test_parts_with_fields_of_their_own(tmp_path):
    file = series(tmp_path, (0, 0, {"u": 1, "f": 2}), (0, 1, {"f": 3}), (0, 2, {"d": 4, "shift": 3}))
    assert [value(file, name) for name in ("u", "f#1", "f#2", "d")] == [1, 2, 3, 4]
    assert (file.mesh().volumes.sum(), file.function("d").mesh.points.min(axis=0)[0]) == (pytest.approx(2), 3)


@pytest.mark.parametrize("most_searched", [0, vtk_series._MOST_SEARCHED])
def test_a_step_that_is_lost_or_damaged_keeps_its_place(most_searched, tmp_path, monkeypatch):
    monkeypatch.setattr(vtk_series, "_MOST_SEARCHED", most_searched)
    series(tmp_path, *((time, 0, {"u": time}) for time in range(5)))
    (tmp_path / "1.vtu").unlink()
    (tmp_path / "2.vtu").write_bytes((tmp_path / "2.vtu").read_bytes()[:200])
    file = f2r.MeshFile(tmp_path / "a.pvd")
    assert [value(file, "u", step) for step in (0, 3, 4)] == [0, 3, 4]
    for step, cause in ((1, r"1\.vtu: .*not found"), (2, r"2\.vtu: .*truncated")):
        with pytest.raises(f2r.Fem2ReluError, match=cause):
            file.function(step=step)


@pytest.mark.parametrize("name", ["p3_mpi2/p3_mpi2.pvd", "p3_mpi2/p3_mpi2000000.pvtu", "p3_mpi2/p3_mpi2_p0_000000.vtu",
                                  "same_time/same_time.pvd"])  # fmt: skip
def test_mutants(name, tmp_path):
    source = FAULTS / name
    shutil.copytree(source.parent, tmp_path, dirs_exist_ok=True)
    index = tmp_path / f"{source.parent.name}.pvd"
    check_mutants(lambda _: f2r.read_function(index, step="all"), source.read_bytes(), tmp_path / source.name)


def test_parts_that_are_in_pieces_themselves_have_no_seam(tmp_path):
    series(tmp_path, *((0, part, {"shift": part}) for part in range(4)))
    for part in range(2):
        pieces = f'<Piece Source="{2 * part}.vtu"/><Piece Source="{2 * part + 1}.vtu"/>'
        (tmp_path / f"{part}.pvtu").write_text(f"<VTKFile><PUnstructuredGrid>{pieces}</PUnstructuredGrid></VTKFile>")
    parts = '<DataSet part="0" file="0.pvtu"/><DataSet part="1" file="1.pvtu"/>'
    (tmp_path / "b.pvd").write_text(f"<VTKFile><Collection>{parts}</Collection></VTKFile>")
    assert np.array_equal(f2r.read_mesh(tmp_path / "b.pvd").cells, f2r.read_mesh(tmp_path / "a.pvd").cells)
