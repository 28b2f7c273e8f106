"""Problem files state what the keywords of `solve` do, and mistakes in them are named."""

import json
import shutil

import numpy as np
import pytest
from mutations import check_mutants
from shapes import MESHES

import fem2relu as f2r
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
def problem_file(tmp_path):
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
def test_a_file_states_the_problem(problem_file, more):
    assert problem_file(HEAT + more).solve().error("x^2", "max") < 1e-8


def test_a_file_from_windows(problem_file):
    text = HEAT.replace("= 2", '= "2"').replace('"grid', r'".\\grid').replace("\n", "\r\n")
    assert problem_file(text, "utf-8-sig").solve().error("x^2") < 1e-12


def test_the_results_have_public_types(problem_file):
    heat = problem_file(HEAT)
    assert type(heat) is f2r.ProblemFile
    assert type(heat.solve()) is f2r.Solution


def test_the_record_states_the_problem_again(problem_file):
    first = problem_file(HEAT.replace("degree = 2", "") + "[refine]\nhp = 2\n[network]\ntol = 1e-6")
    again = problem_file_from(json.loads(json.dumps(first.record())), MESHES)
    assert np.array_equal(again.solve().coefficients, first.solve().coefficients)
    assert again.network == {"tol": 1e-6}


def test_elasticity_with_free_components(problem_file):
    text = """mesh = "grid.msh"
    young = 10
    poisson = 0.25
    plane = "stress"
    displacement = { left = [0, "free"], bottom = "[free, 0]" }
    traction.right = [10, 0]
    """
    assert problem_file(text).solve().error("[x, -y/4]", "max") < 1e-12


@pytest.mark.parametrize(
    "sources",
    [
        'point_sources = [[[0.25, 0.5], "2*q"], ["[1/2, 1/3]", -1]]',
        'point_sources = [{ at = [0.25, 0.5], value = "2*q" }, { value = -1, at = ["1/2", "1/3"] }]',
        '[[point_sources]]\nat = [0.25, 0.5]\nvalue = "2*q"\n[[point_sources]]\nat = "[1/2, 1/3]"\nvalue = -1',
    ],
)
def test_point_sources(problem_file, sources):
    problem = problem_file(f'mesh = "grid.msh"\ndirichlet = 0\n{sources}\n[constants]\nq = 3')
    again = problem_file_from(json.loads(json.dumps(problem.record())), MESHES).solve()
    expected = f2r.solve(again.mesh, dirichlet=0, point_sources=[((0.25, 0.5), 6), ((1 / 2, 1 / 3), -1)])
    assert np.array_equal(problem.solve().values, expected.values) and np.array_equal(again.values, expected.values)


ELASTIC = """mesh = "interval.msh"
young = "where(x < 0.5, 2, stiff)"
poisson = 0.25
body_force = ["exp(-100 * (x - 0.3)^2)"]
point_loads = [{ at = [0.3], value = [1] }]
displacement.left = [0]
[constants]
stiff = 7
[refine]
graded = 2
ratio = 0.5
[solver]
method = "multigrid"
rtol = 1e-8
max_iterations = 50
"""


@pytest.mark.parametrize("text", [HEAT, ELASTIC], ids=["heat", "elasticity"])
def test_mutated_files_are_solved_or_refused(tmp_path, text):
    for name in ("grid.msh", "interval.msh"):
        shutil.copy(MESHES / name, tmp_path)
    outcomes = check_mutants(lambda path: read_problem(path).solve(), text.encode(), tmp_path / "problem.toml")
    assert outcomes["read"] and outcomes["refused"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAT.replace("source", "sorce"), "problem.toml: There is no key 'sorce'. Did you mean 'source'"),
        (HEAT.replace("[dirichlet]", "[Dirichlet]"), "Did you mean 'dirichlet'"),
        (HEAT + "[refine]\nunifrom = 1", "Did you mean 'uniform'"),
        (HEAT + "[refine]\ndegree = 1", "belongs above the first"),
        (HEAT.replace("half = 1.5", "half = 1.5\nreaction = 1"), "'reaction' stands under .constants.. Move it"),
        (HEAT.replace("half = 1.5", "half = 1.5\nSource = 5"), "no formula uses the constant 'Source'. Did you mean"),
        (HEAT.replace("half = 1.5", 'half = 1.5\na = 1\nb = "a"'), "uses the constant 'b'. Use it, or remove it"),
        (HEAT + "[[point_sources]]\nat = [0, 0]", "needs a point and a value"),
        (HEAT + "[[point_sources]]\nat = [0, 0]\nvalu = 1", "Did you mean 'value'"),
        (HEAT + "reaction = 1", "no boundary 'reaction'"),
        ("tol = 1e-3\n" + HEAT, r"belongs under \[refine\] or under \[network\]"),
        (HEAT.replace("left", "lfet"), "Did you mean 'left'"),
        (HEAT.replace("degree = 2", "degree = true"), "whole number"),
        (HEAT.replace("left = 0", "left = nan"), "dirichlet.left must be a finite number"),
        (HEAT.replace("left = 0", "left = 2027-01-01"), "dirichlet.left must be a finite number"),
        (HEAT.replace("1.5", "1,5"), "line 7.*half = 1,5"),
        (HEAT.replace("half = 1.5", 'x = 1\nhalf = "x"'), "named like a coordinate"),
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
def test_refusals(problem_file, text, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        problem_file(text).solve()


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path):
    assert problem_file_from({"mesh": "~old plate.msh"}, tmp_path).mesh == tmp_path / "~old plate.msh"
