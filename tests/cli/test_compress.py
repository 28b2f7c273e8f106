"""--compress and --max-weights."""

from pathlib import Path

import fem2relu as f2r

SOLVE = "solve meshes/lshape.msh --source 1 --dirichlet 0"


def test_a_compressed_solution_verifies_again(run):
    run(f"{SOLVE} --tol 3e-2 --compress -o small.safetensors --save-solution u.vtu")
    assert f2r.load("small.safetensors").num_weights < 1500
    assert "Compressed 720 cells" in run("info small.safetensors").output
    run("verify small.safetensors u.vtu")


def test_the_degree_that_compression_chose_is_not_taken_for_that_of_the_field(run, report):
    formula = "--formula 'sin(3*x)*y^2'"
    compiled = report(f"compile meshes/lshape.msh {formula} --tol 1e-2 --compress -o u.safetensors")
    assert compiled["network"]["degree"] > 1
    assert report(f"verify u.safetensors meshes/lshape.msh {formula}")["function"]["degree"] == 1

    problem = 'mesh = "meshes/lshape.msh"\nyoung = 1\npoisson = 0.3\ndisplacement = 0\nbody_force = [0, -1]\n'
    Path("p.toml").write_text(problem)
    assert report("solve p.toml --tol 0.5 --compress -o w.safetensors")["network"]["degree"] == 1
    assert report("verify w.safetensors p.toml")["function"]["degree"] == 2


def test_a_problem_file_asks_for_a_size(run):
    Path("p.toml").write_text('mesh = "meshes/lshape.msh"\nsource = 1\ndirichlet = 0\n[network]\nmax_weights = 900\n')
    run("solve p.toml -o small.safetensors")
    assert 600 < f2r.load("small.safetensors").num_weights <= 900


def test_each_file_of_a_batch_gets_its_own_coarse_mesh(run):
    mesh = f2r.read_mesh("meshes/lshape.msh")
    fields = {name: f2r.interpolate(mesh, f"{name}^2") for name in "xy"}
    for name, u in fields.items():
        f2r.write_solution(u, f"{name}.vtu")
    run("compile x.vtu y.vtu --tol 5e-2 --compress -o nets/")
    for name, u in fields.items():
        net = f2r.load(f"nets/{name}.safetensors")
        assert abs(net(mesh.points) - u.values).max() <= net.error_bound <= 5e-2 and net.num_weights < 600


def test_a_missing_goal_is_refused_before_solving(refusal):
    assert "--compress needs a goal" in refusal(f"{SOLVE} --compress")
