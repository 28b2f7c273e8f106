"""Each private name of meshio that the adapter uses exists and behaves as assumed. Run these on a new meshio."""

import re
from pathlib import Path

import meshio
import numpy as np
import pytest

import fem2relu as f2r
from fem2relu.io.formats import MINOR_FORMATS
from fem2relu.io.formats import meshio_adapter as adapter

AWKWARD = Path(__file__).parent / "awkward"
POINTS = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0]])


def test_no_other_module_touches_meshio():
    sources = Path(f2r.__file__).parent.rglob("*.py")
    pattern = re.compile(r"^\s*(import|from) meshio\b|\b_meshio\(", re.MULTILINE)
    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == ["meshio_adapter.py"]


@pytest.mark.parametrize("name", MINOR_FORMATS)
def test_each_minor_format_has_the_suffixes_that_meshio_gives_it(name):
    for suffix in MINOR_FORMATS[name].split():
        assert meshio.extension_to_filetypes[suffix][0].startswith(name)
    assert callable(adapter._meshio(name).read)


def test_warnings_are_collected_and_not_printed(tmp_path, capfd):
    def write_points_in_the_plane():
        adapter.write_with_meshio("vtu", tmp_path / "a.vtu", POINTS[:, :2], [("triangle", [[0, 1, 2]])], {}, {})

    with adapter.meshio_complaints() as complaints:
        write_points_in_the_plane()
    write_points_in_the_plane()
    assert len(complaints) == 1 and "3D points" in complaints[0]
    assert capfd.readouterr() == ("", "")
    assert np.array_equal(adapter.read_with_meshio("vtu", tmp_path / "a.vtu").points, POINTS)
