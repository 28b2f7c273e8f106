"""Points as people save them give the same points, or an error that names the line."""

import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mutations import check_mutants
from shapes import MESHES

import fem2relu as f2r
from fem2relu.io.points import points_in
from fem2relu.io.result_table import write_table
from fem2relu.io.text_table import table_coordinates

POINTS = [[0.5, 0.25], [-1.5, 2], [0.001, 3]]


def read(folder, text, dim=2, axes=""):
    (folder / "points.csv").write_bytes(text.encode())
    return points_in(folder / "points.csv", dim, axes).points.tolist()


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


def table(header, *rows, delimiter=","):
    """The text of a table with a template for each of `POINTS`. A template without {x} is a line of its own."""
    points = iter(POINTS)
    lines = [row.format(**dict(zip("xy", next(points), strict=True))) if "{x}" in row else row for row in rows]
    return "\n".join([header, *lines, ""]).replace(",", delimiter)


def named(*names):
    return [name + ",{x},{y}" for name in names]


XY = ["{x},{y}"] * 3
YX = ["{y},{x}"] * 3
ABC = named(*"ABC")
NUMBERED = named(*"123")


@pytest.mark.parametrize("delimiter", ",;\t ")
@pytest.mark.parametrize(
    "lines",
    [
        # Names that look like comments.
        ["name,x,y", *named("#1", "#2", "#3")],
        ["name,x,y", *named("#1", "B", "#c")],
        ["name,x,y", *named("A", "%B", "//C")],
        ["name,x,y", "# a remark of 2024", *named('"#1"', "#2a", "##3"), "# end"],
        ["name,px,py", *named("#1", "#2", "#3")],
        ["name,a,b", *named("#1", "B", "C")],
        ["x,y,name", "{x},{y},#1", "{x},{y},#2", "{x},{y},5%"],
        # Comments that look like rows.
        ["x,y", "#9,9", *XY, "# 9,9"],
        ["name,x,y", *ABC, "# D,9,9"],
        # Other names of the coordinates.
        ["Y1,X1", *YX],
        ["id,px,py", *NUMBERED],
        ["# id,px,py", *NUMBERED],
        ["T,PY,PX", *["7,{y},{x}"] * 3],
        ["y_probe,x_probe", *YX],
        ["sensorY,sensorX", *YX],
        ["pos[y],pos[x]", *YX],
        ["Y-Koordinate,X-Koordinate", *YX],
        ["NodeID,a,b", *NUMBERED],
        ["time,u,v", *NUMBERED],
        ["site,lon,lat", *ABC],
        ['"",V1,V2', *named('"1"', '"2"', '"3"')],
        ["x1,x2,x3", *["{x},{y},7"] * 3],
        ["east,north,height", *["{x},{y},7"] * 3],
        ["x,y,ux,uy", *["{x},{y},8,9"] * 3],
        # Titles and remarks.
        ["Boundary points", *XY],
        ["# x and y", *["{x},{y},0"] * 3],
        ["# my sensor positions", *["{x},{y},0"] * 3],
        ["# columns: y x", *YX],
        ["Run A\nY1,X1", *YX],
        ["\n".join(["# a remark"] * 300), "y,x", *YX],
        # Units, rules, and a header that comes again.
        ["x,y", "m,m", *XY],
        ["name,y,x", "-,in,in", *["A,{y},{x}"] * 3],
        ["x,y,p", "[mm],[mm],1", *["{x},{y},3"] * 3],
        ["x,y", "(-),(-)", *XY],
        ["name,x,y", "-,-,-", *ABC],
        ["```csv", "x,y", *XY, "```"],
        ["px,py", "Meters,Meters", *XY],
        ["x,y", "---,---", *XY],
        ["x,y", "mm,mm", XY[0], "x,y", "mm,mm", *XY[1:]],
        # Line breaks in quotes, and stray quotes.
        ["name,x,y", *named('"A\nnear the wall"', '"B\n\n""2""\n# 3"', "C")],
        ["x,y,note", '{x},{y},"moved from\n7,8"', "{x},{y},b", '{x},{y},"c\n"'],
        ['"probe\nname","x\n[m]","y\n[m]"', *ABC],
        ["name,x,y", *named('5"', '6"', "C")],
        ["x,y", '# the "old', *XY, '# ones"'],
        # Totals and other statistics, and probes that are called so.
        ["name,x,y", *ABC, "Total,-0.999,5.25"],
        ["name,x,y", *ABC, "SUM:,-1.0,5.25", "Average,-0.33,1.75", "max,0.5,3", "count,3,3"],
        ["name,x,y", "Total,-0.999,5.25", *ABC],
        ["name,x,y", *ABC[:2], "Subtotal,-1,2.25", ABC[2], "Subtotal,0.001,3", "Summe,-0.999,5.25"],
        ["name,x,y", *ABC, '"",-0.999,5.25'],
        ["name,x,y", *ABC, "Total,,"],
        ["x,y", *XY, "Total,5.25"],
        ["x,y", *XY, "Total: 3 probes"],
        ["name,x,y", *named("total", "min", "max")],
        ["name,x,y", *named("x", "mean", "total_pressure")],
    ],
    ids=repr,
)
def test_each_row_gives_its_point_and_nothing_else_does(lines, delimiter):
    points, _ = table_coordinates(table(*lines, delimiter=delimiter), "xy")
    assert points[:, :2].tolist() == POINTS


def test_tables_of_other_programs(tmp_path):
    markdown = table("| x | y |\n|---|--:|", *["| {x} | {y} |"] * 3)
    comsol = table("% Nodes: 3\n% x   y   T (K) @ t=0", *["{x}  {y}  300"] * 3)
    assert read(tmp_path, table("#,x,y", *NUMBERED)) == POINTS
    assert read(tmp_path, markdown) == read(tmp_path, comsol) == POINTS
    assert read(tmp_path, "w,z,y,x\n1,2,3,4\n", 4) == read(tmp_path, "x,y,z,t\n4,3,2,1\n", 4) == [[4, 3, 2, 1]]


def test_what_is_assumed_or_passed_over_is_noted(tmp_path):
    (tmp_path / "p.csv").write_text(table("name,Y1,X1", "# a remark", *ABC, "# D,9,9", "Total,-0.999,5.25"))
    assert points_in(tmp_path / "p.csv", 2).notes == (
        "Took 'X1' as x, 'Y1' as y.",
        "Passed over 1 comment with a point (line 6).",
        "Passed over 1 row of totals or other statistics (line 7).",
    )


LABELS = st.text(st.sampled_from(list('ab1 #%/,;|"\n-.')), min_size=1, max_size=6)


@given(
    st.lists(st.tuples(LABELS, st.floats(-9, 9), st.floats(-9, 9)), min_size=1, max_size=5),
    st.permutations(range(3)),
    st.sampled_from(",;\t"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, order, delimiter, quoting):
    """A name that begins with the mark of a comment and a space is the one thing that is taken for a comment."""
    rows = [(re.sub(r"^\s*([#%/]+)\s+", r"\1", name), x, y) for name, x, y in rows]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerows([[row[column] for column in order] for row in [("name", "x", "y"), *rows]])
    points, _ = table_coordinates(text.getvalue(), "xy")
    assert points.tolist() == [[x, y] for _, x, y in rows]


@pytest.mark.parametrize(
    "text",
    [
        table("x,y", *XY),
        table("Sensors\nname,Y1,X1\n-,mm,mm", '"A\nB",{y},{x}', "#2,{y},{x}", "C,{y},{x}", "Total,5.25,-0.999"),
        table("# y x", *YX, delimiter=" "),
        "0,5;0,25\r\n-1,5;2\r\n1,0E-03;3\r\n",
    ],
)
def test_a_damaged_table_is_read_or_refused_and_never_called_damaged(text, tmp_path):
    def read_table(path):
        # Without `explained`, which would turn any fault of the reader into a refusal.
        table_coordinates(path.read_text("utf-8", "replace"), "xy")

    assert check_mutants(read_table, text.encode(), tmp_path / "points.csv")["read"]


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
        ("1,0.5,0.25\n2,0.75,0.25\n", "may number the rows"),
        ("1 0.5 0\n2 0.75 0\n3 1 0\n", "may number the rows"),
        *((f"{header}\n1,2\n", "does not show which") for header in ("lat,lon", "x2,x1", "b,a", "id,a", "r,theta")),
        ("# north east\n1 2\n", "does not show which"),
        ("weight,a,c\n1,2,3\n", "does not show which"),
        ("x1,y1,x2,y2\n1,2,3,4\n", "does not show which"),
        ("a,c,ux,uy\n1,2,3,4\n", "does not show which"),
        ("# y and then x\n1 2\n", "line 1 may name the coordinates"),
        ("Y1,X1\n0.5,2,0\n", "line 1 may name the coordinates"),
        ("north,east,note\n1,2\n", "line 1 may name the coordinates"),
        ("y,x\n# x,y\n1,2\n", "line 2 names the columns in another order"),
        ("# x y\n1 2\n# y x\n3 4\n", "line 3 names the columns in another order"),
        ("x,y\n1,2\ny,x\n3,4\n", "line 3 has 'y'"),
        ("A,1,2\nname,x,y\nB,3,4\n", "line 1 looks like a point"),
        ("NA,NA\n1,2\n", "line 1 has 'NA'"),
        ("x,y\n#####,#####\n1,2\n", "line 2 has '#####'"),
        ("x;y\n1;2\n#¡REF!;#¡REF!\n", "line 3 has '#¡REF!'"),
        ("name,x,y\nA,1,2\n#2,,\n", "line 3 has an empty cell"),
        ("name,x,y\nwall (a),n/a,n/a\nB,1,2\n", "line 2 has 'n/a'"),
        ("x,y\n(0.5),(0.25)\n1,2\n", r"line 2 has '\(0.5\)'"),
        ("name,x,y\nA,-,-\nB,1,2\n", "line 2 has '-'"),
        ("x,y\n1,2\nm,m\n", "line 3 has 'm'"),
        ("#1,1,2\n#2,3,4\n", "no points.*names such as #1"),
        ('x,y,note\n1,2,"\n3,4,a\n5,6,"\n', "line 2 opens a quote that takes in the points up to line 4"),
        ('name,x,y\n"a\nb",1,2\nc,3,\n', "line 4 has an empty cell"),
        ("name,x,y\nA,1,2\nB,3,4\nTotal,9,9\n", "line 4 is called a total"),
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
    assert points_in(tmp_path / "a.npy", 2).points.tolist() == POINTS
    assert points_in(f2r.MeshFile(MESHES / "grid.msh"), 2).points.shape == (81, 2)
    np.save(tmp_path / "a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(f2r.Fem2ReluError, match="no whole array of numbers"):
        points_in(tmp_path / "a.npy", 2)


def test_results_read_back_exactly_and_no_name_is_a_formula(tmp_path):
    rows = np.random.default_rng(0).normal(size=(5, 6)) * 1e-7
    rows[0, 2] = np.nan
    write_table(tmp_path / "a.csv", ["x", "y", "=1+1", " @a", 'a,"b"', "a;-1"], rows)
    with (tmp_path / "a.csv").open() as file:
        assert next(csv.reader(file)) == ["x", "y", "'=1+1", "' @a", 'a,"b"', "a;'-1"]
    assert np.array_equal(np.loadtxt(tmp_path / "a.csv", delimiter=",", skiprows=1), rows, equal_nan=True)
    assert np.array_equal(points_in(tmp_path / "a.csv", 2).points, rows[:, :2])
