"""Reading leaves the rest of the process alone, and is silent and safe in several threads at once."""

import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import meshio
import numpy as np
import pytest

import fem2relu as f2r
from fem2relu.io.formats.meshio_adapter import meshio_complaints
from fem2relu.io.reading import explained

AWKWARD = Path(__file__).parent / "awkward"
FILES = [
    AWKWARD / name
    for name in (
        *("binary41.msh", "twice22.msh", "vtk_raw.vtu", "vtk_legacy51.vtk", "parallel.pvtu", "steady.xdmf", "steps.e"),
        *("tetra4.e", "heat.inp", "gmsh_export.med", "gmsh_export.mesh", "gmsh_export.bdf"),
    )
]

# It runs in a fresh process, so that it sees meshio before the first read, and the threads make the first imports.
UNCHANGED_MESHIO = """
import sys
from concurrent.futures import ThreadPoolExecutor
import meshio

def state():
    modules = {name: module for name, module in sys.modules.items() if name.partition(".")[0] == "meshio"}
    return {
        (name, key): (id(value), repr(value))
        for name, module in modules.items()
        for key, value in vars(module).items()
        if not key.startswith("__")
    }

before = state()
import fem2relu as f2r
with ThreadPoolExecutor(8) as pool:
    files = list(pool.map(f2r.MeshFile, sys.argv[2:]))
files[0].write_copy(sys.argv[1], {})
after = state()
assert after == before, [key for key in after if after[key] != before.get(key)]
meshio._common.warn("aloud")
"""


def test_meshio_is_as_before_and_still_speaks_to_its_other_users(tmp_path):
    command = [sys.executable, "-c", UNCHANGED_MESHIO, tmp_path / "copy.vtk", *FILES]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr.strip()) == (0, "", "Warning: aloud")


def test_another_thread_is_heard_in_the_middle_of_a_read(tmp_path, capfd):
    def use_meshio_and_warn():
        meshio.vtu.write(tmp_path / "a.vtu", meshio.Mesh(np.eye(2), {"line": [[0, 1]]}))
        warnings.warn("the user's", stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as heard:
        filters = list(warnings.filters)
        with explained(tmp_path), meshio_complaints() as complaints:
            warnings.warn("a parser's", stacklevel=1)
            thread = threading.Thread(target=use_meshio_and_warn)
            thread.start()
            thread.join()
        assert warnings.filters == filters
    assert [str(warning.message) for warning in heard] == ["the user's"]
    assert "3D points" in capfd.readouterr().err
    assert complaints == []


def outcome(path):
    """What reading a file gives, in a form that can be compared."""
    try:
        file = f2r.MeshFile(path)
        mesh = file.mesh(split=True)
        values = [file.function(field.name, step="all").values.tolist() for field in file.fields if field.nodal]
    except f2r.Fem2ReluError as error:
        return str(error)
    return mesh.points.tolist(), mesh.cells.tolist(), list(mesh.boundaries), values


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_switches")
def test_threads_read_what_one_thread_reads_and_print_nothing(tmp_path, capfd):
    # Only a warning of meshio shows that the second file is cut off. It must not be laid to the first.
    whole, cut = tmp_path / "whole.meshb", tmp_path / "cut.meshb"
    meshio.medit.write(whole, meshio.Mesh(np.eye(3, 2), {"triangle": np.array([[0, 1, 2]], "i4")}))
    cut.write_bytes(whole.read_bytes()[:-12])
    # NumPy warns of the blank line.
    blank = tmp_path / "blank.msh"
    blank.write_text((AWKWARD / "groups41.msh").read_text().replace("\n9 ", "\n\n9 "))
    paths = [whole, cut, blank, *FILES]
    expected = [outcome(path) for path in paths]
    assert [isinstance(result, str) for result in expected] == [path == cut for path in paths]
    capfd.readouterr()

    with warnings.catch_warnings(record=True, action="always") as heard:
        filters = list(warnings.filters)
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(outcome, paths * 10)) == expected * 10
        assert warnings.filters == filters
    assert heard == []
    assert capfd.readouterr() == ("", "")
