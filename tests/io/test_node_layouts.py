"""Cells of high degree whose nodes are not evenly spaced, or lie inside them, keep the solver's own polynomial."""

import meshio
import numpy as np
import pytest
from cell_shapes import cell_arrays
from numpy.polynomial import Legendre, legendre

import fem2relu as f2r
from fem2relu.geometry.reference_cells import reference_corners, reference_nodes

KINDS = {
    "line": "VTK_LAGRANGE_CURVE",
    "triangle": "VTK_LAGRANGE_TRIANGLE",
    "tetra": "VTK_LAGRANGE_TETRAHEDRON",
    "quad": "VTK_LAGRANGE_QUADRILATERAL",
    "hexahedron": "VTK_LAGRANGE_HEXAHEDRON",
}
#: The places along an edge of the nodes of each degree.
SPACINGS = {
    "Lobatto": lambda degree: (1 + np.r_[-1, Legendre.basis(degree).deriv().roots(), 1]) / 2,
    "Chebyshev": lambda degree: (1 - np.cos(np.linspace(0, np.pi, degree + 1))) / 2,
    "Gauss": lambda degree: (1 + legendre.leggauss(degree + 1)[0]) / 2,
}


def boxes(shape, degree, spacing, bend=0.0):
    """Distorted boxes, each with its own nodes and a random polynomial, and then points and values to compare."""
    rng = np.random.default_rng(0)
    unit = reference_corners(shape, 0)
    dim = unit.shape[1]
    points, cells = cell_arrays(shape, len(unit), 3, jitter=0.15)
    coefficients = rng.uniform(-1, 1, (len(cells), (degree + 1) ** dim))
    powers = np.indices((degree + 1,) * dim).reshape(dim, -1).T

    def at(reference):
        x = np.where(unit, reference[:, None], 1 - reference[:, None]).prod(axis=2) @ points[cells]
        values = coefficients @ ((2 * reference[:, None] - 1) ** powers).prod(axis=2).T
        return (x + bend * x[..., ::-1] ** 2).reshape(-1, dim), values.ravel()

    steps = np.rint(degree * reference_nodes(shape, len(powers)) @ unit).astype(int)
    x, values = at(SPACINGS[spacing](degree)[steps])
    data = meshio.Mesh(x, [(KINDS[shape], np.arange(len(x)).reshape(len(cells), -1))], {"u": values})
    return data, *at(rng.uniform(0.001, 0.999, (10, dim)))


@pytest.mark.parametrize(("shape", "degree"), [("quad", 3), ("quad", 8), ("hexahedron", 3)])
@pytest.mark.parametrize(("spacing", "bend"), [("Lobatto", 0), ("Chebyshev", 0), ("Lobatto", 0.1), ("Chebyshev", 0.1)])
def test_uneven_nodes_of_boxes(shape, degree, spacing, bend):
    data, x, expected = boxes(shape, degree, spacing, bend)
    u = f2r.read_function(data)
    assert u.degree == degree
    assert u(x) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("shape", ["line", "quad", "hexahedron"])
@pytest.mark.parametrize("degree", [1, 2, 3])
def test_boxes_with_gauss_nodes_are_grown_until_they_meet(shape, degree):
    data, x, expected = boxes(shape, degree, "Gauss")
    u = f2r.read_function(data)
    assert u(x) == pytest.approx(expected, abs=1e-9)
    assert "Grew the cells" in u.mesh.notes[-1]


@pytest.mark.parametrize(("shape", "size"), [("triangle", 3), ("triangle", 10), ("tetra", 10)])
def test_simplices_with_interior_nodes_in_any_order(shape, size):
    rng = np.random.default_rng(0)
    weights = reference_nodes(shape, size)
    points, cells = cell_arrays(shape, weights.shape[1], 2, jitter=0.15)
    x = ((0.6 * weights + 0.4 / weights.shape[1])[rng.permutation(size)] @ points[cells]).reshape(-1, points.shape[1])
    levels = rng.random(len(cells))
    values = x[:, 0] ** (1 + (size > 3)) + levels.repeat(size)
    u = f2r.read_function(meshio.Mesh(x, [(KINDS[shape], np.arange(len(x)).reshape(-1, size))], {"u": values}))
    near_corners = 0.99 * points[cells[:, 0]] + 0.01 * points[cells].mean(axis=1)
    assert u(near_corners) == pytest.approx(near_corners[:, 0] ** (1 + (size > 3)) + levels)
    assert len(u.mesh.points) == len(points)


def test_a_note_tells_if_curved_cells_do_not_show_their_spacing():
    shown, _, _ = boxes("quad", 3, "Lobatto", bend=0.1)
    assert not any("spacing" in note for note in f2r.read_function(shown).mesh.notes)
    shown.points += 0.05 * np.sin(3 * shown.points[:, ::-1])
    assert "to have Gauss-Lobatto spacing" in f2r.read_function(shown).mesh.notes[-1]


@pytest.mark.parametrize("bend", [0.3, 0.001])
def test_curved_cells_with_gauss_nodes_are_refused(bend):
    data, _, _ = boxes("quad", 2, "Gauss", bend)
    with pytest.raises(f2r.Fem2ReluError, match=r"shrunken, and curved.*Gauss points"):
        f2r.read_function(data)


def test_separate_cells_keep_their_gaps():
    square, (cell,) = cell_arrays("quad", 4, 1)
    x = np.vstack([square[cell] + [2 * i, 0] for i in range(6)])
    u = f2r.read_function(meshio.Mesh(x, [("quad", np.arange(24).reshape(6, 4))], {"u": x[:, 0]}))
    assert u([[2.5, 0.5], [1.2, 0.5]]) == pytest.approx([2.5, np.nan], nan_ok=True)
    assert "No two of the 6 cells" in u.mesh.notes[0]


TRIANGLE = [(0, 0), (1, 0), (0, 1)]
MIDDLES = [(0.5, 0), (0.5, 0.5), (0, 0.5)]
WEDGE_12 = [(*place, z) for places in (TRIANGLE, MIDDLES) for z in (0, 1) for place in places]
QUAD_3_BY_1 = [(0, 0), (1, 0), (1, 1), (0, 1), (1 / 3, 0), (2 / 3, 0), (1 / 3, 1), (2 / 3, 1)]


@pytest.mark.parametrize(
    ("kind", "places", "degrees", "power"),
    [
        ("wedge", WEDGE_12, None, 2),
        ("VTK_LAGRANGE_WEDGE", WEDGE_12, [2, 2, 1], 2),
        ("VTK_LAGRANGE_QUADRILATERAL", QUAD_3_BY_1, [3, 1, 0], 3),
    ],
)
def test_cells_of_meshio_with_a_degree_for_each_axis(kind, places, degrees, power):
    def field(x):
        return x[:, 0] ** power * (1 + x[:, -1]) + x[:, 1]

    points = np.array(places, float)
    cell_data = {"HigherOrderDegrees": [[degrees]]} if degrees else {}
    u = f2r.read_function(meshio.Mesh(points, [(kind, [np.arange(len(points))])], {"u": field(points)}, cell_data))
    x = np.random.default_rng(0).uniform(0, 0.5, (10, points.shape[1]))
    assert u(x) == pytest.approx(field(x), abs=1e-12)
