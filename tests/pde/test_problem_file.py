import json
import shutil

import numpy as np
import pytest
from shapes import MESHES, delaunay, sample

import fem2relu as f2r
from fem2relu.fem.space import Space
from fem2relu.io.vtu import write_solution
from fem2relu.pde.problem_file import problem_file_from, read_problem

HEAT = """mesh = "grid.msh"
degree = 2
source = "-2*k"
diffusion = "k"

[constants]
half = 1.5
k = "2*half"

[dirichlet]
left = 0

[robin]
right = [1, "2*k + 1"]
"""


@pytest.fixture
def study(tmp_path):
    shutil.copy(MESHES / "grid.msh", tmp_path)

    def read(text, encoding="utf-8"):
        (tmp_path / "problem.toml").write_bytes(text.encode(encoding))
        return read_problem(tmp_path / "problem.toml")

    return read


@pytest.mark.parametrize(
    "more",
    [
        "",
        "[refine]\nuniform = 1\ngraded = 2\ncorners = [[0, 0]]",
        "[refine]\nmax_nodes = 1e3",
        "[solver]\nmethod = 'multigrid'",
    ],
)
def test_a_file_states_the_problem(study, more):
    assert study(HEAT + more).solve().error("x^2", "max") < 1e-8


def test_a_file_from_windows(study):
    assert (
        study(HEAT.replace("= 2", '= "2"').replace('"grid', r'".\\grid').replace("\n", "\r\n"), "utf-8-sig")
        .solve()
        .error("x^2")
        < 1e-12
    )


def test_the_record_states_the_study_again(study):
    first = study(HEAT.replace("degree = 2", "") + "[refine]\nhp = 2\n[network]\ntol = 1e-6")
    again = problem_file_from(json.loads(json.dumps(first.record())), MESHES)
    assert np.array_equal(again.solve().coefficients, first.solve().coefficients)
    assert again.network == {"tol": 1e-6}


def test_elasticity_with_free_components(study):
    text = """mesh = "grid.msh"
    young = 10
    poisson = 0.25
    plane = "stress"
    displacement = { left = [0, "free"], bottom = "[free, 0]" }
    traction.right = [10, 0]
    """
    assert study(text).solve().error("[x, -y/4]", "max") < 1e-12


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAT.replace("source", "sorce"), "problem.toml: There is no key 'sorce'. Did you mean 'source'"),
        (HEAT.replace("[dirichlet]", "[Dirichlet]"), "Did you mean 'dirichlet'"),
        (HEAT + "[refine]\nunifrom = 1", "Did you mean 'uniform'"),
        (HEAT + "[refine]\ndegree = 1", "belongs above the first"),
        (HEAT.replace("half = 1.5", "half = 1.5\nreaction = 1"), "'reaction' stands under .constants.. Move it"),
        (HEAT + "reaction = 1", "no boundary 'reaction'"),
        ("tol = 1e-3\n" + HEAT, r"belongs under \[refine\] or under \[network\]"),
        (HEAT.replace("left", "lfet"), "Did you mean 'left'"),
        (HEAT.replace("degree = 2", "degree = true"), "whole number"),
        (HEAT.replace("left = 0", "left = nan"), "dirichlet.left must be a finite number"),
        (HEAT.replace("left = 0", "left = 2027-01-01"), "dirichlet.left must be a finite number"),
        (HEAT.replace("1.5", "1,5"), "line 7.*half = 1,5"),
        (HEAT.replace("half = 1.5", "half = 1.5\nx = 1"), "named like a coordinate"),
        (HEAT.replace("-2*k", "-2*q"), "source: .* unknown name 'q'"),
        (HEAT.replace('mesh = "grid.msh"', ""), "names no mesh"),
        (HEAT + "[refine]\nhp = 3", "cannot go with a degree"),
        (HEAT + "[refine]\nratio = 0.3", "graded or hp"),
        ("young = 1\n" + HEAT, "no part of elasticity"),
        ("source = " + "[" * 5000 + "]" * 5000, "not valid TOML"),
        ("#" * 2_000_000, "at most 1,000,000 characters"),
    ],
    ids=lambda text: text[-24:],
)
def test_refusals(study, text, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        study(text).solve()


@pytest.mark.parametrize(("dim", "degree"), [(1, 1), (1, 4), (2, 1), (2, 2), (2, 7), (3, 2), (3, 5), (3, 8)])
def test_vtk_reads_the_written_solution_as_the_same_polynomials(tmp_path, dim, degree):
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkCommonCore import reference

    rng = np.random.default_rng(0)
    points, cells = delaunay(8, dim)
    space = Space(f2r.Mesh(points, cells), np.maximum(degree - np.arange(len(cells)) % 2, 1))
    u = f2r.FEFunction.from_coefficients(space, rng.uniform(-1, 1, space.size))
    write_solution(u, tmp_path / "u.vtu")
    reader = xml.vtkXMLUnstructuredGridReader()
    reader.SetFileName(str(tmp_path / "u.vtu"))
    reader.Update()
    values = vtk_to_numpy(reader.GetOutput().GetPointData().GetArray("u"))
    for x, held, weights in zip(*sample(points, cells, 20, rng), strict=True):
        cell = reader.GetOutput().GetCell(held)
        place, shapes = [0.0] * 3, [0.0] * cell.GetNumberOfPoints()
        cell.EvaluateLocation(reference(0), [*weights[1:], 0, 0][:3], place, shapes)
        np.testing.assert_allclose(place[:dim], x, atol=1e-12)
        nodal = values[[cell.GetPointId(i) for i in range(len(shapes))]]
        assert nodal @ shapes == pytest.approx(u.evaluate([held], [weights])[0], abs=1e-11)
