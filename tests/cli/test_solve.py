from pathlib import Path

import numpy as np
import pytest

import fem2relu as f2r

SQUARE = np.random.default_rng(0).random((50, 2))


def test_the_demo_reports_what_it_saved(run):
    text = run("solve meshes/lshape.msh --source 1 --dirichlet 0 -o out/u.safetensors").stdout
    net = f2r.load("out/u.safetensors")
    for fact in ("fan, since", "not locally convex", "L = 4", f"N = {net.num_neurons:,}", f"M = {net.num_weights:,}"):
        assert fact in text
    assert f"allowed {net.error_bound:.1e}" in text
    assert f"estimated as {net.error_bound:.1e}" in text and "(estimated, on the mesh)" in text
    assert "at most" not in text
    assert len(text.splitlines()) < 10


@pytest.mark.parametrize(
    ("options", "exact", "within"),
    [
        ("--dirichlet left=1 --dirichlet right=-2", lambda x, y: 1 - 3 * x, 1e-12),
        ("--dirichlet 1=0 --neumann right=6 --diffusion square=3 --refine 1", lambda x, y: 2 * x, 1e-12),
        ("--dirichlet left=0 --robin right=[2,3]", lambda x, y: x, 1e-12),
        ("--dirichlet 'where(x >= 0, x, 0)' --convection [2,0] --reaction 3 --source 2+3*x", lambda x, y: x, 1e-12),
        ("--dirichlet x^2+y --source -2 --degree 2 --tol 1e-6", lambda x, y: x * x + y, 2e-6),
        ("--dirichlet x^3 --source -6*x --degree 3 --activation relu2", lambda x, y: x**3, 1e-11),
        ("--dirichlet x*y --diffusion [[1,0],[0,2]] --degree 2 --norm h1", lambda x, y: x * y, 1e-8),
    ],
)
def test_options_state_the_problem(run, options, exact, within):
    run(f"solve meshes/grid.msh {options} -o u.safetensors")
    np.testing.assert_allclose(f2r.load("u.safetensors").forward(SQUARE), exact(*SQUARE.T), atol=within)
    run("verify u.safetensors meshes/grid.msh")


def test_refinement_options(report):
    solve = "solve meshes/interval.msh --source 1 --dirichlet 0"
    nodes = report(solve)["mesh"]["nodes"]
    assert report(f"{solve} --refine 2")["mesh"]["nodes"] == 4 * nodes - 3
    assert nodes < report(f"{solve} --graded 3")["mesh"]["nodes"] < report(f"{solve} --graded 4")["mesh"]["nodes"]
    assert 2 * nodes < report(f"{solve} --max-nodes {4 * nodes}")["mesh"]["nodes"] <= 4 * nodes
    assert report(f"{solve} --max-error 1e-2")["mesh"]["nodes"] > nodes
    hp = report(f"{solve} --hp 4")["function"]
    assert hp["lowest_degree"] < hp["degree"]


def test_options_override_a_problem_file(run, report):
    Path("meshes/p.toml").write_text('mesh = "grid.msh"\n[dirichlet]\nleft = 1\nright = 2\n')
    run("solve meshes/p.toml --dirichlet right=5 --construction fan -o nets/ --save-solution u.vtu")
    for function in (f2r.load("nets/p.safetensors"), f2r.read_function("u.vtu")):
        np.testing.assert_allclose(function(SQUARE), 1 + 4 * SQUARE[:, 0], atol=1e-12)
    network = report("info nets/p.safetensors")["network"]
    assert (network["construction"], network["problem"]["dirichlet"]) == ("fan", {"left": 1, "right": "5"})
    assert report("verify nets/p.safetensors u.vtu")["ok"]
    assert not report("verify nets/p.safetensors meshes/p.toml", 1)["ok"]
    assert "Leave out --field" in report("verify nets/p.safetensors meshes/p.toml --field u", 2)["error"]


def test_point_sources_and_loads(run):
    run("solve meshes/interval.msh --dirichlet left=0 --point-source 0.25=2 --point-source [1/2]=-1 -o u.safetensors")
    np.testing.assert_allclose(f2r.load("u.safetensors")([0.25, 1]), [0.25, 0], atol=1e-12)
    run("verify u.safetensors meshes/interval.msh")

    Path("meshes/p.toml").write_text('mesh = "grid.msh"\nyoung = 1\npoisson = 0.3\ndisplacement.left = 0\n')
    run("solve meshes/p.toml --point-load 1,1=0,-2 --point-load '[1, 0.5] = [1, 0]' -o w.safetensors")
    loads = [((1, 1), (0, -2)), ((1, 0.5), (1, 0))]
    mesh = f2r.read_mesh("meshes/grid.msh")
    w = f2r.solve_elasticity(mesh, young=1, poisson=0.3, displacement={"left": 0}, point_loads=loads)
    np.testing.assert_allclose(f2r.load("w.safetensors")(SQUARE), w(SQUARE), atol=1e-5)


def test_a_constant_must_be_used_by_the_file_or_by_an_option(run, report):
    Path("meshes/p.toml").write_text('mesh = "grid.msh"\ndirichlet = "a"\n[constants]\na = 1\nq = 5\n')
    assert "no formula uses the constant 'q'" in report("solve meshes/p.toml", 2)["error"]
    run("solve meshes/p.toml --dirichlet q")


def test_solve_and_check_split_by_themselves(run, write_result):
    write_result("quad.vtu", (np.array([[0, 0], [1, 0], [1, 1], [0, 1.0]]), np.array([[0, 1, 2, 3]])), u=np.arange(4.0))
    assert "quad" in run("solve quad.vtu --dirichlet x").stdout.split("Note")[1]
    assert "quad" in run("check quad.vtu").stdout.split("Note")[1]
    run("compile quad.vtu --split -o u.safetensors")
    run("verify u.safetensors quad.vtu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--dirichlet lefft=0", "Did you mean 'left'"),
        ("--dirichlet left=0 --dirichlet left=1", "once for each name"),
        ("--dirichlet 0 --dirichlet left=1", "once for each name"),
        ("--dirichlet 0 --source \"open('made', 'w')\"", "open"),
        ("--dirichlet 0 --degree 2 --tol 1e-30 --source 1", "reach"),
        ("--dirichlet 0 --max-nodes 1000000000000", "Ask for fewer"),
        ("--dirichlet 0 --point-source 0.5,0.5", "POINT=VALUE"),
        ("--dirichlet 0 --point-source 2,0.5=1", "outside the mesh"),
        ("--dirichlet 0 --hp 2 --degree 2", "hp"),
        ("--dirichlet 0 --save-solution u.txt", ".vtu"),
    ],
)
def test_bad_input_writes_nothing(report, options, message):
    refusal = report(f"solve meshes/grid.msh {options} -o u.safetensors", 2)
    assert not refusal["ok"] and message in refusal["error"]
    assert [path.name for path in Path().iterdir()] == ["meshes"]


def test_an_elastic_network_of_version_0_1_verifies_at_its_own_degree(report):
    """That version solved elasticity at degree 1 by default, and recorded no degree with the problem."""
    problem = 'mesh = "grid.msh"\nyoung = 1\npoisson = 0.3\ndisplacement.left = 0\ntraction.right = [0, 1]\n'
    Path("meshes/p.toml").write_text(problem)
    assert report("solve meshes/p.toml")["function"]["degree"] == 2
    report("solve meshes/p.toml --degree 1 -o w.safetensors")
    net = f2r.load("w.safetensors")
    recorded = {key: value for key, value in net.info.problem.items() if key != "degree"}
    f2r.save(net.with_info(problem=recorded), "old.safetensors")

    for reference in "meshes/p.toml", "meshes/grid.msh":
        verified = report(f"verify old.safetensors {reference}")
        assert verified["ok"] and verified["function"]["degree"] == 1
    assert not report("verify old.safetensors meshes/p.toml --degree 2", 1)["ok"]
