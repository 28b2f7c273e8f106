"""Abaqus and CalculiX input: its syntax, its scopes, and the numbering of faces as the two manuals give it."""

import numpy as np
import pytest
from mutations import check_mutants
from scipy.spatial.transform import Rotation

import fem2relu as f2r

NODES = "*Node, nset=All\n1, 0., 0.\n2, 2., 0.\n3, 2., 1.\n4, 0., 1.\n"
ELEMENTS = "*Element, type=CPS3, elset=All\n1, 1, 2, 3\n2, 1, 3, 4\n"
PLATE = NODES + ELEMENTS
CORNERS = [[0, 0], [2, 0], [2, 1], [0, 1]]


@pytest.fixture
def read(tmp_path):
    def mesh_of(text, **included):
        for name, other in (included | {"a": text}).items():
            (tmp_path / f"{name}.inp").write_text(other, encoding="utf-8")
        return f2r.read_mesh(tmp_path / "a.inp", split=True)

    return mesh_of


def facets(mesh, name):
    """The facets of a boundary, each as the file's node numbers in one word, such as "14"."""
    return sorted("".join(map(str, sorted(row))) for row in np.asarray(mesh.origin.node_numbers)[mesh.boundary(name)])


def assembly(part, instance="", after=""):
    return (
        f"*Part, name=P\n{part}*End Part\n*Assembly, name=A\n*Instance, name=P-1, part=P\n{instance}*End Instance\n"
        f"{after}*End Assembly\n"
    )


@pytest.mark.parametrize(
    "text",
    [
        PLATE.rstrip(),
        PLATE.lower().replace("\n", " \r\n\r\n"),
        PLATE.replace("\n", ",\n"),
        PLATE.replace("\n", "\n** *Node, a remark\n"),
        PLATE.replace("*", "  * ").replace("=", " = ").replace(", ", ",\t"),
        PLATE.replace("*Node, nset", "*NOD, NS").replace("*Element, type=CPS3, elset", "*elem, ty=cps3, el"),
        PLATE.replace("CPS3, ", "CPS3,\n** a remark\n ").replace("*Element, ", "*Element,\n"),
        PLATE.replace("1, 1, 2, 3", "1, 1,\n2,\n3"),
        ELEMENTS + NODES,
        "*Node\n1\n2, 2.D0\n3, .2+1, 10.-1, , 0., 0., 1.\n4, , 1d0,\n" + ELEMENTS,
        "*Node\n3, 9., 9.\n" + PLATE.replace("3, 2., 1.\n4, 0., 1.", "3, 2., 1.\n4, 0., 1.\n4, 0., 1."),
        "*Parameter\nt = 2 * 3\n" + PLATE + "*Node Output\nU\n*Element Output\nS\n*Surface Interaction, name=i\n",
        PLATE + "*Element, type=SPRINGA, elset=S\n9, 1, 3\n*Elset, elset=Both\nS, All\n",
        PLATE.replace("1, 1, 2, 3\n2, 1, 3, 4", "1, 1, 2, 3, 7, 8, 9\n2, 1, 3, 4, 9, 10, 11"),
        "*System\n2., 0., 0., 2., 5., 7.\n*Node\n2\n3, 1.\n*System\n0., 1.\n*Node\n4\n*System\n*Node\n1\n" + ELEMENTS,
        "*System\n2, 1, 0, 0, 1, 0\n5, -3, 0\n*Node\n1, 2, 1\n2, 0, 1\n3, 0, 0\n4, 2, 0\n" + ELEMENTS,
        "*Node, system=C\n1\n2, 2., 360.\n4, 1., 90.\n*System\n2., 0.\n*Node, sys=cyl\n3, 1., -270.\n" + ELEMENTS,
    ],
)
def test_ways_to_write_one_plate(text, read):
    mesh = read(text)
    assert mesh.points[np.argsort(mesh.origin.node_numbers)].tolist() == CORNERS
    assert mesh.volumes.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ("*Nset, nset=B, gen\n1, 999999999, 3\n", "14"),
        ("*Nset, nset=B,\ngenerate\n1, 2, ,\n3, 3\n", "12 23"),
        ("*Nset, nset=B,\n1, 4,\n", "14"),
        ('*Nset, nset="a, b"\n1\n*Nset, nset=c d\n2\n*Nset, nset=B\n"A, B", CD\n*Nset, nset=b\n3, 77\n', "12 23"),
        ("*Nset, nset=a\n1, 2\n*Nset, nset=B\na\n*Nset, nset=a\n3\n", "12"),
        ("*Nset, nset=B, elset=Bar\n*Element, type=B21, elset=Bar\n7, 1, 4, 3\n", "14"),
        ("*Surface, name=B, type=NODE\n1, 0.5\n4, 0.5\n", "14"),
        ("*Surface, name=B\n2\n", "14 34"),
        ("*Surface, name=B\n,\n", "12 14 23 34"),
        ("*Surface, name=B\nAll, INTERIOR\n", "13"),
        ("*Surface, name=B, ty=el\nall, s2\n", "23 34"),
        ("*Surface, name=F\nAll\n*Surface, name=G\nAll, S3\n*Surface, name=B, combine=INT\nF, G\n", "14"),
        ("*Surface, name=F\n2\n*Surface, name=G\nAll, S3\n*Surface, name=B, combine=DIFFERENCE\nF, G\n", "34"),
        ("*Surface, name=F, type=node\n1\n*Surface, name=G, type=node\n2\n*Surface, name=B, combine=U\nF\nG\n", "12"),
        ("*Element, type=R2D2, elset=R\n7, 2, 3\n*Surface, name=B\nR, SPOS\n", "23"),
    ],
)
def test_ways_to_name_a_boundary(cards, expected, read):
    assert facets(read(PLATE + cards), "B") == expected.split()


CUBE = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (1, 1, 1), (0, 1, 1)]
ELEMENT_FACES = [
    ("C3D4 DC3D4 C3D4H", [0, 1, 3, 4], "S1:123 S2:124 S3:234 S4:134"),
    ("C3D5", [0, 1, 2, 3, 4], "S1:1234 S2:125 S3:235 S4:345 S5:145"),
    ("C3D6 SC6R COH3D6", [0, 1, 3, 4, 5, 7], "S1:123 S2:456 S3:1245 S4:2356 S5:1346"),
    ("C3D8R EC3D8R Q3D8 GK3D8", range(8), "S1:1234 S2:5678 S3:1256 S4:2367 S5:3478 S6:1458"),
    ("CPE3 CAX3T DC2D3", [0, 1, 3], "S1:12 S2:23 S3:13"),
    ("CPS4R CGAX4 COH2D4", range(4), "S1:12 S2:23 S3:34 S4:14"),
    ("S3 S3R STRI3 M3D3 DS3", [0, 1, 3], "E1:12 E2:23 E3:13 S3:12 S4:23 S5:13 EDGE:123"),
    ("S4 S4R5 R3D4", range(4), "E1:12 E2:23 E3:34 E4:14 S3:12 S4:23 S5:34 S6:14"),
    ("T2D2 B21 B33 SAX1", range(2), "END1:1 END2:2"),
    ("DC1D2", range(2), "S1:1 S2:2"),
]


@pytest.mark.parametrize(("types", "corners", "faces"), ELEMENT_FACES)
def test_faces_have_the_nodes_that_the_manuals_list(types, corners, faces, read):
    nodes = "".join(f"{number}, {str(CUBE[corner])[1:-1]}\n" for number, corner in enumerate(corners, 1))
    row = ", ".join(map(str, [1, *range(1, len(corners) + 1)]))
    expected = dict(face.split(":") for face in faces.split())
    surfaces = "".join(f"*Surface, name={label}\n1, {label}\n" for label in expected)
    for name in types.split():
        mesh = read(f"*Node\n{nodes}*Element, type={name}\n{row}\n{surfaces}")
        assert {label: "".join(sorted(set("".join(facets(mesh, label))))) for label in expected} == expected


def test_the_faces_of_a_shell_are_the_shell_itself(read):
    mesh = read(
        PLATE.replace("CPS3", "S3") + "*Surface, name=a\n1, SPOS\n*Surface, name=b\n2, S1\n*Surface, name=c\n2\n"
    )
    assert [mesh.region(name).tolist() for name in "abc"] == [[0], [1], [1]]
    assert not mesh.boundaries.keys() & set("abc")


def test_a_collapsed_brick_and_a_wedge_share_a_face(read):
    points = [(x, y, z) for z in range(3) for x, y in [(0, 0), (1, 0), (0, 1)]]
    nodes = "".join(f"{number}, {str(point)[1:-1]}\n" for number, point in enumerate(points, 1))
    elements = "*Element, type=C3D8\n1, 1, 2, 3, 3, 4, 5, 6, 6\n*Element, type=C3D6\n2, 4, 5, 6, 7, 8, 9\n"
    mesh = read(f"*Node\n{nodes}{elements}*Surface, name=Skin\n1\n2\n")
    assert mesh.volumes.sum() == pytest.approx(1)
    assert len(mesh.boundary("Skin")) == len(mesh.boundary_facets)


def test_sets_of_one_name_in_the_part_and_the_assembly(read):
    part = PLATE + "*Nset, nset=Set-1\n2, 3\n*Surface, name=Surf-1\n1, S1\n*Nset, nset=Own\n3, 4\n"
    after = (
        "*Nset, nset=SET-1, instance=P-1\n1, 4\n*Surface, name=Surf-1\nP-1.2, S2\n*Nset, nset=C\nA.P-1.Set-1, Set-1\n"
    )
    mesh = read(assembly(part, after="*Node\n1, 9., 9.\n" + after + "*Nset, nset=D, instance=p-1\nSet-1\n"))
    expected = {"P-1.Set-1": "23", "SET-1": "14", "P-1.Surf-1": "12", "Surf-1": "34", "Own": "34", "D": "23"}
    assert {name: facets(mesh, name) for name in expected} == {name: [word] for name, word in expected.items()}
    assert len(mesh.boundary("C")) == 4


def test_a_surface_does_not_hide_the_nodes_of_its_name(read):
    mesh = read(PLATE + "*Surface, name=B\n1, S1\n*Nset, nset=B\n3, 4\n*Surface, name=C\n1, S1\n*Nset, nset=C\n1, 2\n")
    assert [facets(mesh, name) for name in ("B", "B.nodes", "C")] == [["12"], ["34"], ["12"]]
    assert "C.nodes" not in mesh.boundaries and "'B.nodes'" in mesh.notes[0]


def test_an_instance_is_moved_and_then_turned(read):
    points = np.random.default_rng(0).random((4, 3))
    nodes = "".join(f"{number}, {str(point)[1:-1]}\n" for number, point in enumerate(points.tolist(), 1))
    mesh_cards = f"*Node\n{nodes}*Element, type=C3D4\n1, 1, 2, 3, 4\n"
    placement = " , 5.,\n1., , 2., 2., 2., 4., 33.\n"
    turned = Rotation.from_rotvec(np.array([1, 2, 2]) * 11, degrees=True).apply(np.add(points, [-1, 5, -2]))
    # An independent instance has the mesh itself.
    for text in (assembly(mesh_cards, placement), assembly("", placement + mesh_cards)):
        assert np.allclose(read(text).points, np.add(turned, [1, 0, 2]), rtol=0, atol=1e-14)


def test_includes_continue_a_table_and_are_found_from_the_main_folder(read, tmp_path):
    (tmp_path / "sub").mkdir()
    files = {"sub/one": "1, 0., 0.\n*Include, input=sub\\two.inp", "sub/two": "2, 2., 0.\n*INC, INP=three.inp\n"}
    text = '*Node\n*Include,\n input="sub/one.inp"\n4, 0., 1.\n*Element, input=cells.inp, type=CPS3\n'
    mesh = read(text, **files, **{"sub/three": "3, 2., 1.", "cells": "1, 1, 2, 3\n2, 1, 3, 4"})
    assert mesh.points.tolist() == CORNERS
    with pytest.raises(f2r.Fem2ReluError, match=r"\*NGEN in line 2 of three\.inp"):
        read(text, **{"sub/three": "3, 2., 1.\n*Ngen"})


@pytest.mark.parametrize(
    ("cards", "reason"),
    [
        ("*Surface, name=B, crop\nF\n0, 0, 0, 1, 1, 1\n", "CROP"),
        ("*Surface, name=B, type=CUTTING SURFACE\n0, 0, 0, 1, 0, 0\nAll\n", "TYPE=CUTTINGSURFACE"),
        ("*Surface, name=B\n1, S1\n2, S4\n", "CPS3 have no face 'S4'"),
        ("*Nset, nset=B\n1, 2\n*Nset, nset=B\nMissing\n", "'Missing'"),
        ("*Nset, nset=B, instance=Q\n1, 2\n", "no instance 'Q'"),
        ("*Nset, nset=a, internal, generate\n4, 1\n*Nset, nset=B\n1, 2, a\n", "made from 'a'"),
    ],
)
def test_a_set_that_cannot_be_found_is_left_out_with_the_reason(cards, reason, read):
    mesh = read(PLATE + cards)
    assert "B" not in mesh.boundaries
    assert reason in mesh.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *(
            (f"{PLATE}*{word}\n1, 4\n", f"{word}.*line 9")
            for word in ("NGEN", "NFILL", "NCOPY", "NMAP", "ELGEN", "ELCOPY")
        ),
        (PLATE + "*Imperfection, file=a\n", "IMPERFECTION"),
        (PLATE + "*Parameter Shape Variation, parameter=a\n", "SHAPEVARIATION"),
        (PLATE + "*Elg\n1, 4\n", "ELGEN"),
        (PLATE + "*Elemnt, type=CPS3\n", r"Did you mean \*ELEMENT"),
        (PLATE + "*Element type=CPS3\n", r"Did you mean \*ELEMENT"),
        (PLATE + "*Nset, nset=a, genrate\n", "Did you mean GENERATE"),
        (PLATE + "*Element, type=COH2D4, offset=9\n", "OFFSET"),
        (PLATE + "*Element, type=CINPE4\n", "type CINPE4"),
        (PLATE + "*Element, type=COH2D4P\n", "type COH2D4P"),
        (PLATE + "*Element\n", "TYPE is missing"),
        (PLATE + "2, 1, 2, 4\n", "element 2 is defined twice"),
        (PLATE + "3, 1, 2\n4, 1, 2, 3, 4\n", "element 3 does not have the 3 nodes"),
        (PLATE + "3, 1, 2, 9\n", "element 3 refers to node 9"),
        (PLATE.replace("2, 2.,", "2, <width>,"), r"<width> is a \*PARAMETER"),
        (PLATE.replace("2, 2.,", "2, 2.O,"), "row '2, 2.O, 0.', '2.O'"),
        (PLATE.replace("nset=All", "system=S"), "SYSTEM=S"),
        (assembly(PLATE).replace("part=P", "part=Q"), "no part 'Q'"),
        (assembly(PLATE).replace("part=P", "library=old"), "LIBRARY"),
        (assembly(PLATE).removesuffix("*End Assembly\n"), "truncated"),
    ],
)
def test_refusals_name_the_cause(text, cause, read):
    with pytest.raises(f2r.Fem2ReluError, match=cause) as error:
        read(text)
    assert "damaged" not in str(error.value)


def test_mutants(tmp_path):
    part = f"*System\n1, 0, 0, 2, 1, 0\n{PLATE}*Elset, elset=E, generate\n1, 2, 1\n*Surface, name=F\nE\n1, S3\n"
    after = "*Nset, nset=N, instance=P-1\n1, 4\n*Surface, name=G, combine=UNION\nP-1.F\n*Nset, nset=M, elset=P-1.E\n"
    text = assembly(part, "1., 2., 0.\n0., 0., 0., 0., 0., 1., 30.\n", after)
    check_mutants(f2r.read_mesh, text.encode(), tmp_path / "a.inp")


@pytest.mark.parametrize(("bulge", "is_straight"), [(0, True), (1e-4, False)])
def test_turning_an_instance_does_not_make_straight_cells_curved(bulge, is_straight, read):
    corners = np.random.default_rng(0).random((4, 3)) + 5
    points = np.vstack([corners, corners[[(0, 1), (1, 2), (2, 0), (0, 3), (1, 3), (2, 3)]].mean(axis=1) + bulge])
    nodes = "".join(f"{number}, {x:.7g}, {y:.7g}, {z:.7g}\n" for number, (x, y, z) in enumerate(points, 1))
    part = f"*Node\n{nodes}*Element, type=C3D10\n1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10\n"
    assert (len(read(assembly(part, "0.1\n0, 0, 0, 1, 2, 3, 40.\n")).cells) == 1) == is_straight


def test_a_surface_does_not_add_to_a_set_of_its_name(read):
    sets = "*Nset, nset=Load\n1, 2\n*Nset, nset=Top\n3, 4\n*Elset, elset=Skin\n1\n"
    surfaces = "*Surface, type=NODE, name=Load\nTop\n*Surface, type=NODE, name=Top\nTop\n*Surface, name=Skin\n2, SPOS\n"
    mesh = read(PLATE.replace("CPS3", "S3") + sets + surfaces)
    assert [facets(mesh, name) for name in ("Load", "Load.surface", "Top")] == [["12"], ["34"], ["34"]]
    assert [mesh.region(name).tolist() for name in ("Skin", "Skin.surface")] == [[0], [1]]
    assert sum(".surface" in note for note in mesh.notes) == 2


def test_a_note_names_the_edge_of_a_shell_by_its_element(read):
    solid = "*Node\n1,0,0,0\n2,1,0,0\n3,0,1,0\n4,0,0,1\n5,2,0,0\n*Element,type=C3D4\n1,1,2,3,4\n"
    mesh = read(solid + "*Element,type=S3\n17,2,5,3\n*Surface,name=rim\n17,E1\n")
    assert len(mesh.cells) == 1
    assert any("lower dimension" in note and "cell 17" in note for note in mesh.notes)
