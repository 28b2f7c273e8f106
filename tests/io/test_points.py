"""Points as people save them give the same points, or an error that names the line."""

import csv

import numpy as np
import pytest
from shapes import MESHES

import fem2relu as f2r
from fem2relu.io.points import read_points
from fem2relu.io.result_table import write_table

POINTS = [[0.5, 0.25], [-1.5, 2], [0.001, 3]]


def read(folder, text, dim=2, axes=""):
    (folder / "points.csv").write_bytes(text.encode())
    return read_points(folder / "points.csv", dim, axes).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "0.5,0.25\n-1.5,2\n1e-3,3",
        "\ufeffx,y\r\n0.5,0.25\r\n\r\n-1.5,2\r\n,\r\n0.001,3\r\n\r\n",
        "X [m];Y [m]\n0,5;0,25\n-1,5;2\n1,0E-03;3\n",
        "0,5\t0,25\r-1,5\t2\r0,001\t3\r",
        "0,5 0,25\n-1,5 2\n0,001 3\n",
        "  5.0D-1   .25\n  −1.5   +2.\n  1.0d-3   3\n",
        "0.5, 0.25, 7\n-1.5, 2, 7\n0.001, 3, 7\n",
        "0.5,0.25,\n-1.5,2,\n0.001,3,\n",
        'id,label,z,y,x\n1,"a; b, c",0,0.25,0.5\n2,b\tc,0,2,-1.5\n3,,0,3,0.001\n',
        ",y,x\n0,0.25,0.5\n1,2,-1.5\n2,3,0.001\n",
        '"T","Points:0","Points:1","Points:2"\n9,0.5,0.25,0\n9,-1.5,2,0\n9,0.001,3,0\n',
        "# y x\n0.25 0.5\n2 -1.5\n# a remark\n3 0.001\n",
        "# y x\n0.25,0.5\n2,-1.5\n3,0.001\n",
        "Sensors of 2024\nsep=;\n\npos_y;pos_x\n0.25;0.5\n2;-1.5\n3;0.001\n",
        "east,north\n0.5,0.25\n-1.5,2\n0.001,3\n",
        "y (mm)  x (mm)\n0.25  0.5\n2  -1.5\n3  0.001\n",
    ],
)
def test_the_same_points_however_they_are_saved(text, tmp_path):
    assert read(tmp_path, text) == POINTS


def test_other_dimensions_and_planes(tmp_path):
    assert read(tmp_path, "z,x\n1,2\n", axes="xz") == read(tmp_path, "2 0.5 1\n", axes="xz") == [[2, 1]]
    assert read(tmp_path, "x,y,z\n2,7,1\n", axes="xz") == read(tmp_path, "2,1\n", axes="xz") == [[2, 1]]
    assert read(tmp_path, "x\n0,5\n2\n", 1) == read(tmp_path, "0.5\n2\n", 1) == [[0.5], [2]]
    assert read(tmp_path, "z y x\n1 2 3\n", 3) == read(tmp_path, "3,2,1\n", 3) == [[3, 2, 1]]
    assert read(tmp_path, "0,0,0\n1,2,0\n") == [[0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n\n3,\n", "line 4 has an empty cell"),
        (",0.25,0\n1,2,0\n", "line 1 has an empty cell"),
        ("0.5,abc\n1,2\n", "line 1 has 'abc'"),
        ("x,y\nn/a,n/a\n1,2\n", "line 2 has 'n/a'"),
        ("x,y\n#DIV/0!,2\n1,2\n", "line 2 has '#DIV/0!'"),
        ("1 2\n3\n", "line 2 has 1 column"),
        ("1,2\n3,4,5\n", "line 2 has 3 columns"),
        ("x,y\n0,5,0,25\n", "line 2 has 4 columns.*decimal marks"),
        ("x;y\n1,234;0.5\n", "line 2 has '1,234', whose comma is ambiguous"),
        ("1,234\t5\n", "ambiguous"),
        ("x,z\n1,2\n", "names y nowhere"),
        ("x,y,X\n1,2,3\n", "names x twice"),
        ("1 0.5 0.25\n2 0.5 0.75\n", "coordinate 3 of the points, varies"),
        ("1 2 3 4\n", "4 columns, but the network has 2 inputs"),
        ("x,y\n", "no points"),
        ("", "empty"),
    ],
)
def test_no_row_is_dropped_or_guessed_at(text, message, tmp_path):
    with pytest.raises(f2r.Fem2ReluError, match=f"points.csv: .*{message}"):
        read(tmp_path, text)


def test_one_column_of_decimal_commas_is_not_two(tmp_path):
    with pytest.raises(f2r.Fem2ReluError, match="decimal marks"):
        read(tmp_path, "0,5\n1,5\n", 1)


def test_a_wide_row_of_decimal_commas_may_end_in_a_label(tmp_path):
    """A pattern that could match each number in several ways would never finish on this."""
    header = " ".join(["x", "y", *(f"T{n}" for n in range(38)), "label"])
    row = " ".join(["0,123456"] * 40 + ["left"])
    assert read(tmp_path, f"{header}\n{row.replace('left', '7')}\n{row}\n") == [[0.123456, 0.123456]] * 2
    with pytest.raises(f2r.Fem2ReluError, match="line 1"):
        read(tmp_path, row)


def test_arrays_and_mesh_files(tmp_path):
    np.save(tmp_path / "a.npy", np.pad(POINTS, ((0, 0), (0, 1))))
    assert read_points(tmp_path / "a.npy", 2).tolist() == POINTS
    assert read_points(MESHES / "grid.msh", 2).shape == (81, 2)
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(f2r.Fem2ReluError, match="no whole array of numbers"):
        read_points(tmp_path / "a.npy", 2)


def test_results_read_back_exactly_and_no_name_is_a_formula(tmp_path):
    rows = np.random.default_rng(0).normal(size=(5, 6)) * 1e-7
    rows[0, 2] = np.nan
    write_table(tmp_path / "a.csv", ["x", "y", "=1+1", " @a", 'a,"b"', "a;-1"], rows)
    with (tmp_path / "a.csv").open() as file:
        assert next(csv.reader(file)) == ["x", "y", "'=1+1", "' @a", 'a,"b"', "a;'-1"]
    assert np.array_equal(np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1), rows, equal_nan=True)
    assert np.array_equal(read_points(tmp_path / "a.csv", 2), rows[:, :2])
