"""Nastran bulk data: its three forms of fields, its numbers, and its coordinate systems."""

import meshio
import numpy as np
import pytest
from mutations import check_mutants
from shapes import lshape

import fem2relu as f2r

GRIDS = "GRID,1,,0.,0.,0.\nGRID,2,,2.,0.,0.\nGRID,3,,2.,1.,0.\nGRID,4,,0.,1.,0.\n"
CELLS = "CTRIA3,1,7,1,2,3\nCTRIA3,2,8,1,3,4\n"
PLATE = GRIDS + CELLS
MIDSIDE = "GRID,5,,1.,0.\nGRID,6,,2.,.5\nGRID,7,,1.,.5\nGRID,8,,1.,1.\nGRID,9,,0.,.5\n"


@pytest.fixture
def read(tmp_path):
    def mesh_of(bulk, start="BEGIN BULK\n", end="ENDDATA\n", **included):
        for name, text in (included | {"a": start + bulk + end}).items():
            (tmp_path / f"{name}.bdf").write_text(text, encoding="utf-8")
        return f2r.read_mesh(tmp_path / "a.bdf", split=True)

    return mesh_of


def card(name, *fields, form="small", marked=False):
    """A card in one of the three forms, with or without markers that tie its lines together."""
    count, sign = (4, "*") if "large" in form else (8, "+")
    rows = [list(map(str, fields[start : start + count])) for start in range(0, len(fields), count)]
    heads = [name + "*" * (count == 4), *(f"{sign}M{i}" if marked else sign for i in range(1, len(rows))), ""]
    text = ""
    for head, row, marker in zip(heads, rows, heads[1:], strict=False):
        row = [*row, *[""] * (count - len(row))]
        if "free" in form:
            text += ",".join([head, *row, marker * marked]) + "\n"
        else:
            text += head.ljust(8) + "".join(field.rjust(64 // count) for field in row) + marker * marked + "\n"
    return text


@pytest.mark.parametrize(
    "bulk",
    [
        PLATE.lower().replace("\n", "\r\n\r\n"),
        PLATE.replace(",", "\t"),
        PLATE.replace(",", " , ").replace("\n", " $ a remark, ENDDATA é\n$GRID,9\n# more\n"),
        CELLS + GRIDS + GRIDS,
        "GRID,1\nGRID,2,0,.2+1\nGRID,3,,20.-1,1.D0,-0.\nGRID,4,,,+.1E1,,5,123\n" + CELLS,
        "GRID*,1\nGRID*,2,,2.\nGRID*,3,,2.,1.,0.\nGRID*,4,,0.,1.\n*,0.\n" + CELLS,
        GRIDS + "CTRIA3         1       7       1       2       3    45.0   0.001\n" + " " * 24 + "1.      1.      1.\n"
        "PSHELL,7,1,.1\nDEQATN  1       F(A,B)=\n        A+B\nCTRIA3,2,8,1,3,4,,,,+T\n+T,,,1.,1.,1.\n",
        GRIDS + MIDSIDE + "CTRIA6,1,7,1,2,3,5,6,7\nCTRIAX6,2,8,1,7,3,8,4,9\n",
        GRIDS + "CTRIA6,1,7,1,2,3\nCPLSTN3,2,8,1,3,4\nCONROD,3,1,4,1\nCELAS2,4,1.,1,1\nRBE2,5,1,123,2\n",
    ],
)
def test_ways_to_write_one_plate(bulk, read):
    mesh = read(bulk)
    assert mesh.points.tolist() == [[0, 0], [2, 0], [2, 1], [0, 1]]
    assert mesh.origin.cell_numbers.tolist() == [1, 2]
    assert {name: cells.tolist() for name, cells in mesh.regions.items()} == {"7": [0], "8": [1]}


@pytest.mark.parametrize("marked", [False, True])
@pytest.mark.parametrize("form", ["small", "large", "free", "large free"])
def test_a_brick_of_20_nodes_in_every_form(form, marked, read):
    corners = np.array([(x, y, z) for z in (0, 3) for x, y in [(0, 0), (2, 0), (2, 1), (0, 1)]], float)
    edges = [(0, 1), (1, 2), (2, 3), (3, 0), (0, 4), (1, 5), (2, 6), (3, 7), (4, 5), (5, 6), (6, 7), (7, 4)]
    points = np.vstack([corners, corners[edges].mean(axis=1)]) - 7
    numbers = np.random.default_rng(0).choice(99_999_999, 20, replace=False)
    grids = [card("GRID", number, "", *x, form=form, marked=marked) for number, x in zip(numbers, points, strict=True)]
    mesh = read("".join(grids) + card("CHEXA", 1, 1, *numbers, form=form, marked=marked))
    assert np.array_equal(mesh.points[:20], points)
    assert mesh.volumes.sum() == pytest.approx(6)
    one_line = read("".join(grids) + f"CHEXA,1,1,{','.join(map(str, numbers))}\n")
    assert np.array_equal(one_line.cells, mesh.cells)


@pytest.mark.parametrize("cell_format", ["fixed-small", "fixed-large"])
def test_what_meshio_writes(cell_format, tmp_path):
    points, cells = lshape(2, 3)
    points = points + 3  # meshio cannot write most negative numbers
    meshio.nastran.write(tmp_path / "a.nas", meshio.Mesh(points, {"tetra": cells}), cell_format=cell_format)
    mesh = f2r.read_mesh(tmp_path / "a.nas")
    assert np.allclose(mesh.points[mesh.cells], points[cells], rtol=0, atol=1e-10)
    assert not mesh.regions and not mesh.notes


def test_coordinate_systems_in_terms_of_each_other(read):
    systems = (
        # The x, y and z axes of system 1 are the basic y, z and x, from (1, 2, 3).
        "CORD2R,1,,1.,2.,3.,5.,2.,3.\n,4.,9.,3.\n"
        "CORD2S,2,1,0.,0.,1.,0.,0.,2.\n,1.,0.,1.\n"
        "CORD1C,3,11,12,13,4,11,13,12\nGRID,11,0\nGRID,12,0,0.,0.,-1.\nGRID,13,1,-2.,-3.,0.\n"
        "CORD2R,5,5\nGRDSET,,1\n"
    )
    grids = "GRID,1,,1.,2.,4.\nGRID,2,2,2.,60.,90.\nGRID,3,3,2.,90.,5.\nGRID,4,4,1.,0.,7.\n"
    mesh = read(systems + grids + "CTETRA,1,1,1,2,3,4\n")
    assert np.allclose(mesh.points, [[5, 3, 5], [3, 2, 3 + 3**0.5], [0, -2, -5], [7, 0, -1]], rtol=0, atol=1e-14)


def test_includes_and_the_sections_around_the_bulk_data(read, tmp_path):
    (tmp_path / "sub").mkdir()
    files = {"sub/grids": GRIDS + "include cells.bdf", "sub/cells": CELLS.rstrip()}
    control = "SOL 101\nCEND\nSET 1 = 1,\n2, 3\nTITLE = GRID 1\nbegin  bulk $ now\n"
    mesh = read("INCLUDE 'sub/\n   grids.bdf' $ the mesh\n", start=control, **files)
    assert (mesh.volumes.sum(), mesh.notes) == (2, ())
    assert len(f2r.MeshFile(tmp_path / "a.bdf").sources) == 3
    with pytest.raises(f2r.Fem2ReluError, match=r"'CTRIA3' in line 2 of cells\.bdf"):
        read("INCLUDE 'sub/grids.bdf'\n", **{"sub/cells": "$\nCTRIA3,1,1,1,2,x"})


@pytest.mark.parametrize(
    ("start", "end", "note"),
    [
        ("", "", "no ENDDATA"),
        ("$pyNastran: punch=False\nCEND\nBEGIN BULK\n", "", "no ENDDATA"),
        ("", "ENDDATA\nCTRIA3,3,1,2,3,4\n", "after ENDDATA"),
        ("INCLUDE 'missing.alt'\nBEGIN BULK\n", "ENDDATA", "before BEGIN BULK"),
        ("", "CTIRA3,3,1,2,3,4\nCBUSH,4,1,1,2\nENDDATA", "'CBUSH', 'CTIRA3'"),
    ],
)
def test_what_is_left_out_is_noted(start, end, note, read):
    mesh = read(PLATE, start, end)
    assert (len(mesh.cells), len(mesh.notes)) == (2, 1) and note in mesh.notes[0]


@pytest.mark.parametrize(
    ("cards", "cause"),
    [
        ("CTRIA3,3,1,1,2,9\n", "element 3 refers to node 9"),
        ("CTRIA3,3,1,1,2\n", "'CTRIA3' in line 8: it has fewer than 3 corners"),
        ("CTRIA6,3,1,1,2,3,,4\n", "only some of their midside nodes"),
        ("CTRIA3 3 1 1 2 4\n", "columns of 8"),
        ("CTRIA3  3 1     1       2       4\n", "a blank in it"),
        ("         CTRIA3,3,1,1,2,4\n", "CTRIA3 in line 8 is indented"),
        ("CTETRA,3,1,1,2,\n3,4\n", "this is no card"),
        ("CHEXA,3,1,1,2,3,4,1,2,+A\n+B,3,4\n", "continues another card"),
        ("CHEXA1,3,1\n", "'CHEXA1' in line 8: this card is not supported"),
        ("=,*1,=,*1,*1,*1\n", "'=' in line 8"),
        ("GRID,2,,3.\n", "grid point 2 is defined twice"),
        ("GRID,5,,1.O\n", "'1.O' stands where a number belongs"),
        ("GRID,5,6\n", "coordinate system 6"),
        ("GRID,5,6\nCORD2R,6,6\n", "in terms of itself"),
        ("GRID,5,6\nCORD2R,6\n", "in line, so they define no axes"),
        ("BEGIN SUPER=2\n", "Superelements"),
        ("INCLUDE 'a.bdf'\n", "includes itself"),
        ("INCLUDE 'b.bdf'\n", "b.bdf: the file was not found"),
    ],
)
def test_refusals_name_the_cause(cards, cause, read):
    with pytest.raises(f2r.Fem2ReluError, match=cause) as error:
        read(PLATE + cards)
    assert "damaged" not in str(error.value)


def test_a_deck_that_lacks_its_end(read):
    with pytest.raises(f2r.Fem2ReluError, match="ENDDATA is missing"):
        read(PLATE, end="")


def test_mutants(tmp_path):
    bulk = "CORD2R,1,,0.,0.,0.,0.,0.,1.\n,1.,0.,0.\nCORD1C,2,1,10,2\nGRID,10,1,0.,0.,1.\nGRDSET,,1\n" + GRIDS + MIDSIDE
    bulk += card("CTRIA6", 1, 7, 1, 2, 3, 5, 6, 7, form="large", marked=True) + card("CTRIA6", 2, 7, 1, 3, 4, 7, 8, 9)
    check_mutants(f2r.read_mesh, f"BEGIN BULK\n{bulk}GRID,11,2,1.,30.\nENDDATA\n".encode(), tmp_path / "a.bdf")


@pytest.mark.parametrize(("bulge", "is_straight"), [(0, True), (1e-3, False)])
def test_eight_columns_do_not_make_straight_cells_curved(bulge, is_straight, tmp_path):
    corners = np.random.default_rng(1).random((4, 3)) * 3 - [1, 12, 0]
    points = np.vstack([corners, corners[[(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)]].mean(axis=1) + bulge])
    grids = [card("GRID", number, "", *(f"{x:.8f}"[:8] for x in point)) for number, point in enumerate(points, 1)]
    (tmp_path / "a.bdf").write_text("".join(grids) + card("CTETRA", 1, 1, *range(1, 11)))
    assert (len(f2r.read_mesh(tmp_path / "a.bdf", split=True).cells) == 1) == is_straight
