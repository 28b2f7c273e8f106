"""Problem files state what the keywords of `solve` do, and mistakes in them are named."""

import json
import shutil

import numpy as np
import pytest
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
def test_refusals(problem_file, text, message):
    with pytest.raises(f2r.Fem2ReluError, match=message):
        problem_file(text).solve()
