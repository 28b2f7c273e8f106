"""XDMF as its specification allows it: grids side by side, includes, references and mixed cells."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from mutations import capped, check_mutants

import fem2relu as f2r

AWKWARD = Path(__file__).parent / "awkward"
POINTS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
VALUES = [1, 5, 2, 7]


def item(numbers, more=""):
    numbers = np.array(numbers)
    dimensions = " ".join(map(str, numbers.shape))
    return f'<DataItem Dimensions="{dimensions}" {more}>{" ".join(map(str, numbers.ravel()))}</DataItem>'


def geometry(shift=0):
    return f'<Geometry GeometryType="XY">{item(POINTS + np.array([shift, 0]))}</Geometry>'


def topology(cells=((0, 1, 2), (0, 2, 3)), kind="Triangle", more=""):
    return f'<Topology TopologyType="{kind}" {more}>{item(cells, """DataType="Int" """)}</Topology>'


def attribute(name="u", values=VALUES, center="Node"):
    return f'<Attribute Name="{name}" Center="{center}">{item(values)}</Attribute>'


def grid(*children, name="g", more=""):
    return f'<Grid Name="{name}" {more}>{"".join(children)}</Grid>'


def square(*children, shift=0, name="g"):
    return grid(geometry(shift), topology(), *children, name=name)


def time(value):
    return f'<Time Value="{value}"/>'


def temporal(*children):
    return grid(*children, more='GridType="Collection" CollectionType="Temporal"')


def spatial(*children):
    return grid(*children, more='GridType="Collection" CollectionType="Spatial"')


def include(pointer):
    return f'<xi:include xpointer="{pointer}"/>'


def saved(folder, *grids, name="a.xdmf"):
    namespace = 'xmlns:xi="http://www.w3.org/2001/XInclude"'
    (folder / name).write_text(f"<Xdmf {namespace}><Domain>{''.join(grids)}</Domain></Xdmf>".replace("><", ">\n<"))
    return folder / name


def constant(value, name="u"):
    return attribute(name, [value] * 4)


def test_sibling_grids_are_parts_of_one_mesh(tmp_path):
    for grids in ([square(), square(shift=1)], [square(constant(3)), square(constant(3), shift=1)]):
        assert f2r.read_mesh(saved(tmp_path, *grids)).volumes.sum() == pytest.approx(2)
    assert f2r.read_function(tmp_path / "a.xdmf")([[0.5, 0.5], [1.5, 0.5]]).tolist() == [3, 3]
    halves = [grid(geometry(), topology([cell]), attribute()) for cell in ((0, 1, 2), (0, 2, 3))]
    assert f2r.read_function(saved(tmp_path, *halves))(POINTS) == pytest.approx(VALUES)


@pytest.mark.parametrize("grids", [square(constant(1)) + square(constant(2)), square(constant(1), constant(2))])
def test_two_fields_of_one_name_on_one_mesh_are_numbered(grids, tmp_path):
    file = f2r.MeshFile(saved(tmp_path, grids))
    with pytest.raises(f2r.Fem2ReluError, match="'u#1', 'u#2'"):
        file.function("u")
    assert file.function(["u#1", "u#2"]).values[0].tolist() == [1, 2]


def steps(times, shift=0, name="u"):
    return [square(time(t), constant(t, name), shift=shift) for t in times]


@pytest.mark.parametrize(
    "grids",
    [
        temporal(*steps([1, 2])) + temporal(*steps([1, 2], shift=1)),
        spatial(temporal(*steps([1, 2])), temporal(*steps([1, 2], shift=1))),
        temporal(*(spatial(time(t), square(constant(t)), square(constant(t), shift=1)) for t in (1, 2))),
        temporal(*(spatial(*steps([t]), *steps([t], shift=1)) for t in (1, 2))),
        "".join(steps([1, 2]) + steps([1, 2], shift=1)),
    ],
    ids=range(5),
)
def test_every_nesting_of_parts_and_steps(grids, tmp_path):
    u = f2r.read_function(saved(tmp_path, grids), step="all")
    assert (u.names, u([1.5, 0.5]).ravel().tolist(), len(u.mesh.cells)) == (("u@1", "u@2"), [1, 2], 4)


def test_the_order_of_steps(tmp_path):
    file = f2r.MeshFile(saved(tmp_path, temporal(*steps([0, 1, 1])), temporal(*steps([0.5, 1], name="p"))))
    assert (file.times, file.function("p", step="all").names) == ((0, 1, 1), ("p@0.5", "p@1"))
    assert f2r.read_function(saved(tmp_path, temporal(*steps([2, 1, 0])))).values[0] == 0
    listed = f'<Time TimeType="List">{item([0.5, 4, 9])}</Time>'
    assert f2r.MeshFile(saved(tmp_path, temporal(listed, square(constant(1)), square(constant(2))))).times == (0.5, 4)


def test_a_mesh_beside_a_series_is_named(tmp_path):
    mesh = f2r.read_mesh(saved(tmp_path, square(shift=5, name="other"), square(), temporal(*steps([0]))))
    assert mesh.notes == ("Left out the grids that are no part of the last step: 'other'.",)


@pytest.mark.parametrize(
    "pointer",
    [
        "xpointer(//Grid[@Name='a/b'][1]/*[self::Topology or self::Geometry])",
        "xpointer(/Xdmf/Domain/Grid[2]/*[self::Geometry or self::Topology])",
        "xpointer(//Xdmf/Domain/Grid[@Name=&quot;a/b&quot;][last()]/*[self::Topology or self::Geometry])",
        'element(/1/1/2/1)"/><xi:include xpointer="element(/1/1/2/2)',
    ],
)
def test_pointers(pointer, tmp_path):
    grids = [square(shift=5), square(constant(9, "p"), name="a/b"), grid(include(pointer), attribute())]
    file = f2r.MeshFile(saved(tmp_path, *grids))
    assert [field.name for field in file.fields] == ["p", "u"]
    assert file.function("u")(POINTS) == pytest.approx(VALUES)


def test_steps_that_are_included_from_other_files(tmp_path):
    (tmp_path / "steps").mkdir()
    for t in (1, 2):
        np.array([t] * 4, ">f8").tofile(tmp_path / "steps" / f"{t}.bin")
        values = f'<DataItem Format="Binary" Endian="Big" Precision="8" Dimensions="1 4">{t}.bin</DataItem>'
        saved(tmp_path / "steps", square(time(t), f'<Attribute Name="u">{values}</Attribute>'), name=f"{t}.xmf")
    includes = [f'<xi:include href="steps/{t}.xmf" xpointer="xpointer(//Xdmf/Domain/Grid)"/>' for t in (1, 2)]
    file = f2r.MeshFile(saved(tmp_path, temporal(*includes)))
    assert (file.function(step="all").values[0].tolist(), len(file.sources)) == ([1, 2], 5)


def test_references_origins_and_any_letter_case(tmp_path):
    shared = item(VALUES, 'Name="shared"') + topology(kind="TRIANGLE").replace("Topology ", 'Topology Name="t" ')
    values = '<DataItem Reference="XML">/Xdmf/Domain/DataItem[@Name="shared"]</DataItem>'
    moved = geometry().replace('"XY">', '"xy" Origin="2 3"><Information Name="unit" Value="m"/>')
    children = ['<Topology Reference="/Xdmf/Domain/Topology[1]"/>', moved]
    path = saved(tmp_path, shared, grid(*children, f'<Attribute Name="u" Center="node">{values}</Attribute>'))
    assert f2r.read_function(path)(POINTS + np.array([2, 3])) == pytest.approx(VALUES)


MIXED = topology([1, 1, 4, 2, 3, 1, 2, 3, 3, 3, 1, 2, 3, 4, 1, 3, 4], "Mixed", 'BaseOffset="1"')


def test_mixed_cells_of_any_length(tmp_path):
    u = f2r.read_function(
        saved(tmp_path, grid(geometry(), MIXED, attribute(), attribute("tags", [9, 8, 1, 2], "Cell")))
    )
    assert u(POINTS) == pytest.approx(VALUES)
    assert (len(u.mesh.boundary(8)), u.mesh.region(1).tolist(), u.mesh.region(2).tolist()) == (2, [0], [1])


def test_mesh_tags_of_any_name_and_numbers_that_clash(tmp_path):
    def tags(name, edges, numbers):
        return grid(geometry(), topology(edges, "Polyline"), attribute(name, numbers, "Cell"), name=name)

    grids = [tags("part_ids", [(0, 1), (1, 2)], [1, 2]), square(), tags("loads", [(2, 3)], [1])]
    mesh = f2r.read_mesh(saved(tmp_path, *grids))
    found = {name: np.sort(facets).tolist() for name, facets in mesh.boundaries.items()}
    assert (found, mesh.notes) == ({"part_ids.1": [[0, 1]], "2": [[1, 2]], "loads.1": [[2, 3]]}, ())


def hdf(name, dataset):
    return f'<Attribute Name="{name}"><DataItem Format="HDF" Dimensions="4">a.h5:{dataset}</DataItem></Attribute>'


def test_fields_and_grids_that_are_not_read_block_no_others(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["a:b"] = VALUES
        file["complex"] = 1j * np.array(VALUES)
        file.create_dataset("hollow", (400_000_000,), float, chunks=True)
        file.create_dataset("packed", (4,), float, compression=32123, allow_unknown_filter=True)
    causes = {"complex": "no real numbers", "hollow": "never written", "packed": "filter 32123", "lost": "no dataset"}
    function = (
        f'<Attribute Name="sum"><DataItem ItemType="Function" Function="$0">{item(VALUES)}</DataItem></Attribute>'
    )
    box = grid('<Topology TopologyType="3DCoRectMesh"/><Geometry/>', attribute("box"), name="box")
    path = saved(
        tmp_path,
        square(hdf("u", "/a:b"), function, attribute("flux", center="Edge"), *(hdf(name, name) for name in causes)),
        box,
    )
    with capped():
        file = f2r.MeshFile(path)
    assert file.function("u").values.tolist() == VALUES
    assert "Left out the grid 'box'" in file.mesh().notes[0]
    for name, cause in (causes | {"sum": "Function", "flux": "Center 'edge'", "box": "Dimensions"}).items():
        with pytest.raises(f2r.Fem2ReluError, match=cause) as refusal:
            file.function(name)
        assert "damaged" not in str(refusal.value)


@pytest.mark.parametrize(
    ("grids", "cause"),
    [
        (grid(geometry(), topology(more='Order="0 2 1"')), "Order"),
        (grid(geometry(), topology([99, 0, 1, 2], "Mixed")), "number 99"),
        (grid(include("xpointer(//Grid[position() > 1])")), "XPath"),
        (spatial(include("xpointer(//Grid)")), "includes itself"),
        (grid(include("xpointer(//Grid/*)")), "includes itself"),
        (grid(geometry(), '<Topology Reference="//Topology"/>'), "refers to itself"),
    ],
    ids=range(6),
)
def test_refusals(grids, cause, tmp_path):
    with pytest.raises(f2r.Fem2ReluError, match=cause):
        f2r.read_mesh(saved(tmp_path, grids))


def test_cell_data_through_time_beside_mesh_tags(tmp_path):
    tags = grid(geometry(), topology([(0, 1)], "Polyline"), attribute("walls", [4], "Cell"))
    regions = square(attribute("parts", [1, 2], "Cell"))
    series = temporal(*(square(time(t), attribute("k", [t + 0.5, 3], "Cell")) for t in (0, 1)))
    file = f2r.MeshFile(saved(tmp_path, square(), tags, regions, series, temporal(square(time(7), attribute("k")))))
    k = file.function("k#cells", step="all")
    assert (k([[0.9, 0.1], [0.1, 0.9]]).tolist(), len(k.mesh.boundary(4))) == ([[0.5, 1.5], [3, 3]], 1)
    assert file.function("parts")([[0.9, 0.1], [0.1, 0.9]]).tolist() == [1, 2]
    assert f2r.read_function(saved(tmp_path, square(), tags, regions, series)).names == ("k",)


def test_polyhedra_among_mixed_cells(tmp_path):
    points = np.array([(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1)])
    cells = topology([16, 4, 3, 1, 2, 3, 3, 1, 2, 4, 3, 1, 3, 4, 3, 2, 3, 4, 6, 2, 3, 4, 5], "Mixed", 'BaseOffset="1"')
    path = saved(tmp_path, grid(f"<Geometry>{item(points)}</Geometry>", cells, attribute("k", [0.5, 2], "Cell")))
    assert f2r.read_function(path)([[0.1, 0.2, 0.3], [0.5, 0.5, 0.6]]).tolist() == [0.5, 2]
    check_mutants(read_all, path.read_bytes(), path)


AXES = [np.array([1, 1.5, 2, 2.5]), np.array([3.0, 5, 7]), np.array([-1, 0.0])]


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("kind", ["CoRect", "Rect", "S", "S by coordinate"])
def test_structured_grids(kind, dim, tmp_path):
    """The vector (x y, 2 x y) is joined from slices of one array, and the cells are numbered."""
    axes = AXES[:dim]
    points = np.stack(np.meshgrid(*axes[::-1], indexing="ij")[::-1], axis=-1)
    geometries = {
        "CoRect": ("ORIGIN_DXDYDZ"[: 7 + 2 * dim], [[x[0] for x in axes[::-1]], [x[1] - x[0] for x in axes[::-1]]]),
        "Rect": ("VXVYVZ"[: 2 * dim], axes),
        "S": ("XYZ"[:dim], [points]),
        "S by coordinate": ("X_Y_Z"[: 2 * dim - 1], np.moveaxis(points, -1, 0)),
    }
    name, arrays = geometries[kind]
    shape = points.shape[:-1]
    both = item(np.multiply.outer([1, 2], points[..., 0] * points[..., 1]))
    slabs = [item([[i] + [0] * dim, [1] * (dim + 1), [1, *shape]]) + both for i in (0, 1)]
    joined = "".join(f'<DataItem ItemType="HyperSlab">{slab}</DataItem>' for slab in slabs)
    children = [
        f'<Topology TopologyType="{dim}D{kind.split()[0]}Mesh" Dimensions="{" ".join(map(str, shape))}"/>',
        f'<Geometry GeometryType="{name}">{"".join(map(item, arrays))}</Geometry>',
        f'<Attribute Name="u"><DataItem ItemType="Function" Function="JOIN($0, $1)">{joined}</DataItem></Attribute>',
        attribute("k", np.arange(6.0).reshape(np.subtract(shape, 1)), "Cell"),
    ]
    path = saved(tmp_path, grid(*children))
    u = f2r.read_function(path, ["u", "k"])
    assert np.allclose(u(np.array([[1.2, 6, -0.3], [2.2, 4, -0.3]])[:, :dim]), [[7.2, 14.4, 3], [8.8, 17.6, 2]])
    check_mutants(lambda path: f2r.read_function(path, "u"), path.read_bytes(), path, count=10)


def read_all(path):
    file = f2r.MeshFile(path)
    file.mesh(split=True)
    file.function(step="all")


def test_mutants(tmp_path):
    tags = grid(include("element(/1/1/1/1)"), topology([(0, 1)], "Polyline"), attribute("tags", [1], "Cell"))
    series = temporal(*(grid(include("xpointer(/Xdmf/Domain/Grid[1]/*)"), time(t), attribute()) for t in (0, 1)))
    for grids in ([square(), tags, series], [grid(geometry(), MIXED, attribute()), square(constant(1), shift=2)]):
        path = saved(tmp_path, *grids)
        check_mutants(read_all, path.read_bytes(), path)
    shutil.copy(AWKWARD / "steady.h5", tmp_path)
    check_mutants(read_all, (AWKWARD / "steady.xdmf").read_bytes(), tmp_path / "steady.xdmf")


def test_steady_cell_data_is_no_step_of_a_series_of_its_name(tmp_path):
    steps = [square(time(t), attribute("k", [t, t], "Cell")) for t in (1.5, 2.5)]
    saved(tmp_path, square(attribute(), attribute("k", [0.5, 0.5], "Cell")), temporal(*steps))
    k = f2r.read_function(tmp_path / "a.xdmf", "k", step="all")
    assert (k.names, k.values[0].tolist()) == (("k@1.5", "k@2.5"), [1.5, 2.5])
