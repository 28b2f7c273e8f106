"""gmsh files as people edit them and as other programs write them."""

import struct
from itertools import product
from pathlib import Path

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mutations import check_mutants
from shapes import lshape

import fem2relu as f2r
from fem2relu.geometry.reference_cells import reference_nodes
from fem2relu.io.formats.gmsh_cells import shape_and_size

AWKWARD = Path(__file__).parent / "awkward"
FORMAT = "$MeshFormat\n2.2 0 8\n$EndMeshFormat\n"
NODES = "$Nodes\n4\n1 0 0 0\n2 2 0 0\n3 2 1 0\n4 0 1 0\n$EndNodes\n"
ELEMENTS = "$Elements\n2\n1 2 2 7 1 1 2 3\n2 2 2 7 1 1 3 4\n$EndElements\n"
PLATE = FORMAT + NODES + ELEMENTS
CORNERS = [[0, 0], [2, 0], [2, 1], [0, 1]]


def view(name="u", rows=("1 5", "2 6", "3 7", "4 8"), section="NodeData", step=0, partition=0):
    header = f'1\n"{name}"\n1\n{step}\n4\n{step}\n1\n{len(rows)}\n{partition}\n'
    return f"${section}\n{header}" + "".join(f"{row}\n" for row in rows) + f"$End{section}\n"


@pytest.fixture
def opened(tmp_path):
    def file_of(content):
        (tmp_path / "a.msh").write_bytes(content.encode() if isinstance(content, str) else content)
        return f2r.MeshFile(tmp_path / "a.msh")

    return file_of


@pytest.mark.parametrize(
    "text",
    [
        (PLATE + view()).rstrip(),
        (PLATE + view()).replace("\n", " \r\n\r\n"),
        "A title\n" + FORMAT + "a remark\n" + ELEMENTS + view() + "$Comments\n$Nodes\n$EndComments\n" + NODES + "\x1a",
        PLATE.replace("2 2 2 7 1 1", "2 2 0 1").replace("2 7 1 1 2", "5 7 1 2 1 -2 1 2") + view(),
        (PLATE + view()).replace("\n4 0", "\n7000000000 0").replace("3 4\n", "3 7000000000\n").replace("4 8", "7e9 8"),
        PLATE + view("other") + FORMAT + view(),
        PLATE + PLATE.replace("2 2 0 0", "2 2.0 0 0") + view(),
        PLATE + view(rows=("1 5", "2 6", "3 7"), partition=1) + view(rows=("1 5", "3 7", "4 8", "9 0"), partition=2),
        PLATE + view(rows=("2 3 5 7 8", "1 3 5 6 7"), section="ElementNodeData"),
    ],
)
def test_ways_to_write_one_field(text, opened):
    assert opened(text).function("u")(CORNERS).tolist() == [5, 6, 7, 8]


def test_big_endian_with_several_elements_under_one_header(opened):
    nodes = b"".join(struct.pack(">i3d", 10 * tag, *x, 0) for tag, x in enumerate(CORNERS, 1))
    elements = struct.pack(">13i", 2, 2, 1, 1, 7, 10, 20, 30, 2, 8, 10, 30, 40)
    mesh = opened(
        b"$MeshFormat\n2.2 1 8\n\0\0\0\1\n$EndMeshFormat\n$Nodes\n4\n%b\n$EndNodes\n$Elements\n2\n%b\n$EndElements"
        % (nodes, elements)
    ).mesh()
    assert (mesh.points.tolist(), mesh.region(8).tolist()) == (CORNERS, [1])


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("version", ["2.2", "4.0", "4.1"])
def test_what_meshio_writes(version, binary, tmp_path):
    points, cells = lshape(2, 3)
    meshio.gmsh.write(tmp_path / "a.msh", meshio.Mesh(points, {"tetra": cells}), version, binary=binary)
    mesh = f2r.read_mesh(tmp_path / "a.msh")
    assert np.array_equal(mesh.points[mesh.cells], points[cells])


def test_appended_steps_have_their_own_meshes(opened):
    file = opened(PLATE + view() + PLATE.replace("3 2 1 0", "3 2 3 0") + view(step=1))
    assert [file.function(step=step).mesh.volumes.sum() for step in (0, 1)] == [2, 4]
    assert "last of the 2 meshes" in file.mesh().notes[0]


def test_element_data_of_all_partitions_marks_the_regions(opened):
    pieces = [view("material", (f"{tag} {tag + 4}",), "ElementData", partition=tag) for tag in (1, 2)]
    mesh = opened(PLATE.replace("2 7 1", "0") + "".join(pieces)).mesh()
    assert {name: cells.tolist() for name, cells in mesh.regions.items()} == {"5": [0], "6": [1]}


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        (view("v").replace("\n4\n0\n1\n", "\n4\n0\nx\n"), "header of the view 'v'"),
        (view("v").replace("3 7\n", ""), "fewer numbers"),
        (view("v").replace("3 7\n", "3 7\n3 7\n"), "more numbers"),
        (view("v").replace("3 7", "3 7,5"), "line 28: '7,5'"),
        (view("v", ("1 5", "2 6", "3 7", "4 8", "4 9")), "two values at node 4"),
        (view("v", ("1 2 5 5", "2 2 6 6"), "ElementNodeData"), "no interpolation scheme that fits"),
        (view("v", ("1 x",), "ElementData"), "'x' stands where a number belongs"),
    ],
)
def test_a_view_that_cannot_be_used_blocks_no_other(faulty, cause, opened):
    file = opened(PLATE + faulty + view())
    assert file.function("u")(CORNERS).tolist() == [5, 6, 7, 8]
    with pytest.raises(f2r.Fem2ReluError, match=cause):
        file.function("v")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PLATE.replace("$Elements\n2", "$Elements\n1"), "more numbers"),
        (PLATE.replace("$Nodes\n4", "$Nodes\n45000000"), "fewer numbers"),
        (PLATE.replace("3 4\n", "3 5\n"), "element 2 refers to node 5"),
        (PLATE.replace("4\n1 0", "5\n3 9 9 9\n1 0"), "node 3 is defined twice"),
        (PLATE.replace("2 2 2 7", "2 24 2 7"), r"incomplete triangle elements of order 5 \(type 24\)"),
        (PLATE.replace("2 2 2 7", "2 34 2 7"), "type 34"),
        (PLATE.replace("2.2", "4.1"), "version 4.1"),
        (PLATE.replace("2.2", "3"), "version 3"),
        (PLATE.replace("Nodes", "ParametricNodes"), "SaveParametric"),
        (PLATE + PLATE.replace("3 2 1 0", "3 2 3 0"), "2 different meshes"),
        (PLATE.replace("\n", "\r"), "carriage return"),
        (FORMAT + view(), "holds no mesh"),
    ],
)
def test_refusals_name_the_cause(text, cause, opened):
    with pytest.raises(f2r.Fem2ReluError, match=cause):
        opened(text)


@pytest.mark.parametrize(
    ("element_type", "shape", "size"),
    [(25, "triangle", 21), (51, "quad", 121), (71, "tetra", 84), (90, "wedge", 40), (119, "pyramid", 55)],
)
def test_sizes_of_elements_as_the_manual_lists_them(element_type, shape, size):
    assert shape_and_size(element_type) == (shape, size)
    assert len(reference_nodes(shape, size)) == size


@pytest.mark.parametrize("name", ["steps.msh", "binary41.msh", "twice22.msh"])
def test_mutants(name, tmp_path):
    check_mutants(f2r.read_function, (AWKWARD / name).read_bytes(), tmp_path / name)


WRITTEN = Path(__file__).parent / "written" / "fields"


@pytest.mark.parametrize("name", ["script.pos", "element_nodes.msh", "elements.msh"])
def test_fields_that_jump_are_gmshs_own(name, tmp_path):
    points, values = np.hsplit(np.loadtxt(WRITTEN / f"{name}.txt"), [2])
    data = (WRITTEN / name).read_bytes()
    (tmp_path / "a.pos").write_bytes(data)
    for path in (WRITTEN / name, tmp_path / "a.pos"):
        assert np.allclose(
            f2r.read_function(path, step="all")(points).reshape(values.shape), values, rtol=0, atol=1e-12
        )
    check_mutants(f2r.read_function, data, tmp_path / name)


def test_steps_of_element_data_on_some_elements_beside_a_nodal_view_of_its_name(opened):
    file = opened(
        PLATE + view() + "".join(view(rows=(f"2 {step + 3}",), section="ElementData", step=step) for step in (0, 1))
    )
    u = file.function("u#cells", step="all")
    assert (u([[0.5, 0.8]]).tolist(), u.mesh.volumes.sum()) == ([[3, 4]], 1)
    assert file.function("u")(CORNERS).tolist() == [5, 6, 7, 8]


@given(degree=st.integers(0, 4), seed=st.integers(0, 99), is_quadratic=st.booleans())
def test_coefficients_in_any_scheme(degree, seed, is_quadratic, tmp_path_factory):
    """Each basis function is a random polynomial of gmsh's u and v. The mesh may have a higher degree, or a lower."""
    rng = np.random.default_rng(seed)
    exponents = np.array([(i, j) for i, j in product(range(degree + 1), repeat=2) if i + j <= degree])
    basis, numbers = rng.uniform(-1, 1, (4, len(exponents))), rng.uniform(-1, 1, (2, 4))
    matrices = "".join(f"{' '.join(map(str, [*table.shape, *table.ravel()]))}\n" for table in (basis, exponents))
    scheme = f'$InterpolationScheme\n"s"\n1\n3\n2\n{matrices}$EndInterpolationScheme\n'
    rows = [f"{tag} 4 {' '.join(map(str, row))}" for tag, row in enumerate(numbers, 1)]
    mesh = PLATE
    if is_quadratic:
        mesh = mesh.replace("$Nodes\n4\n", "$Nodes\n9\n5 1 0 0\n6 2 .5 0\n7 1 .5 0\n8 1 1 0\n9 0 .5 0\n")
        mesh = mesh.replace("2 2 7 1 1 2 3", "9 2 7 1 1 2 3 5 6 7").replace("2 2 7 1 1 3 4", "9 2 7 1 1 3 4 7 8 9")
    path = tmp_path_factory.mktemp("scheme") / "a.msh"
    path.write_text(mesh + scheme + view(rows=rows, section="ElementNodeData").replace('1\n"u"', '2\n"u"\n"s"'))
    weights = rng.dirichlet(np.ones(3), 10)
    exact = (weights[:, None, 1:] ** exponents).prod(axis=2) @ basis.T @ numbers.T
    u = f2r.read_function(path)
    for corners, values in zip(np.array(CORNERS)[[[0, 1, 2], [0, 2, 3]]], exact.T, strict=True):
        assert np.allclose(u(weights @ corners), values, rtol=0, atol=1e-12)


SCRIPT = """// Two views
View "a // b" { T2(1, 1, 0){"x; }"}; SQ(0,0,0, 2,0,0, 2,1,0,
  0,1,0){1, 2, 3, 4, 5, 6, 7, 8}; /* SP(0,0,0){1}; */ TIME{0.5, 2}; };
View "p" {SL2(0,0,0, 2,0,0, 1,0,0){0, 4, 1};};
"""


def test_a_script_of_views(tmp_path):
    (tmp_path / "a.pos").write_text(SCRIPT)
    file = f2r.MeshFile(tmp_path / "a.pos")
    assert (file.times, file.mesh().dim) == ((0.5, 2), 2)
    assert np.allclose(file.function("a // b", step="all")([[0.5, 0.5]]), [[2.5, 6.5]])
    assert file.function("p")([[0.5]]) == pytest.approx([0.25])
    check_mutants(lambda path: f2r.read_function(path, "p"), SCRIPT.encode(), tmp_path / "a.pos")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SCRIPT[:-8], "truncated"),
        (SCRIPT.replace("TIME{0.5, 2}", "INTERPOLATION_SCHEME {{1}} {{0, 0}}"), "INTERPOLATION_SCHEME"),
        ("$PostFormat\n1.4 0 8\n$EndPostFormat\n", "old .PostFormat"),
        ("Point(1) = {0, 0, 0};", "no View"),
    ],
    ids=range(4),
)
def test_scripts_that_are_refused(text, cause, tmp_path):
    (tmp_path / "a.pos").write_text(text)
    with pytest.raises(f2r.Fem2ReluError, match=cause):
        f2r.read_mesh(tmp_path / "a.pos")
