"""Series, tables of parameters and sweeps on the command line, with workers of each kind."""

import os
import signal
import sys
import threading
import time
from itertools import product
from pathlib import Path

import meshio
import numpy as np
import onnx
import onnxruntime
import pytest
from shapes import grid

import fem2relu as f2r

POINTS, CELLS = grid(4)
X, Y = POINTS.T
SWEEP = """
mesh = "meshes/interval.msh"
source = "load"
diffusion = "k"
dirichlet = 0

[constants]
k = 1
load = "2 * k^2"

[sweep]
k = [1, 3]
"""


def field(x, y, k=1.0, t=1.0):
    """Affine in space, and in each parameter."""
    return x + k * y + 2 * t * x


@pytest.fixture
def write_series(write_result):
    def write(stem, times, k=1.0):
        entries = ""
        for step, t in enumerate(times):
            write_result(f"{stem}_{step}.vtu", (POINTS, CELLS), T=field(X, Y, k, t), p=t * Y)
            entries += f'<DataSet timestep="{t!r}" file="{Path(stem).name}_{step}.vtu"/>'
        Path(f"{stem}.pvd").write_text(f'<VTKFile type="Collection"><Collection>{entries}</Collection></VTKFile>')

    return write


@pytest.fixture
def series(write_series, run):
    write_series("run", [0.0, 0.1, 0.1 + 0.2, 0.7 + 0.1])
    run("compile run.pvd --field T --input time --tol 1e-6 -o run.safetensors")


@pytest.fixture
def cases(write_result):
    """cases/case1.vtu to case12.vtu, and their rows (name, k, t)."""
    os.mkdir("cases")
    rows = [(f"case{n}.vtu", k, t) for n, (k, t) in enumerate(product([1, 2.5, 4], [0, 0.25, 0.5, 1]), 1)]
    for name, k, t in rows:
        write_result(f"cases/{name}", (POINTS, CELLS), T=field(X, Y, k, t))
    Path("cases/table.csv").write_text("file,k,t\n" + "".join(f"{name},{k},{t}\n" for name, k, t in rows))
    return rows


def test_a_series_becomes_one_network(series, report, run):
    net = f2r.load("run.safetensors")
    x = np.random.default_rng(0).random((50, 3)) * [1, 1, 0.79]
    assert abs(net(x) - field(*x.T[:2], t=x[:, 2])).max() <= net.error_bound < 4e-6
    described = report("info run.safetensors")
    assert described["network"]["input_names"] == ["x", "y", "time"] and len(described["meshes"]) == 1
    assert described["network"]["parameters"] == [{"name": "time", "low": 0, "high": 0.7 + 0.1, "values": 4}]
    assert not [note for note in net.info.notes if "step" in note]
    assert "time from 0 to 0.8, at 4 values" in run("info run.safetensors").stdout


def test_verify_reads_the_series_again(series, write_series, report, refusal):
    assert report("verify run.safetensors run.pvd")["ok"]
    assert not report("verify run.safetensors run.pvd --field p", 1)["ok"]
    write_series("other", [0.0, 0.1, 0.2, 0.8])
    assert "no snapshot at time = 0.3" in refusal("verify run.safetensors other.pvd")


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("x,y,time\n0.5,0.25,0.2\n", ""),
        ("Time [s];T;y;z;x\n0,2;99;0,25;0;0,5\n", ""),
        ("id,t,east,north\nA,0.2,0.5,0.25\n", ""),
        ("0.5 0.25 0.2\n", ""),
        ("x,y\n0.5,0.25\n", "--at time=0.2"),
        ("0.5,0.25,0\n", "--at t=0.2"),
    ],
)
def test_eval_knows_the_inputs_by_name(series, report, table, options):
    Path("points.csv").write_text(table)
    found = report(f"eval run.safetensors points.csv --gradient {options}")
    assert found["axes"] == ["x", "y", "time"] and found["points"] == [[0.5, 0.25, 0.2]]
    assert found["values"] == pytest.approx([0.95], abs=1e-5)
    assert found["gradients"][0] == pytest.approx([1.4, 1, 1], abs=1e-4)


def test_eval_flags_a_parameter_out_of_range(series, report, run):
    np.save("points.npy", [[0.5, 0.5, 0.8], [0.5, 0.5, 0.801], [0.5, 0.5, -9], [7, 0.5, 0.4]])
    found = report("eval run.safetensors points.npy")
    assert found["values"] == [pytest.approx(1.8, abs=1e-5), None, None, None]
    assert (found["out_of_range"], found["outside"], found["in_margin"]) == (2, 1, 0)
    assert "2 points with parameters beyond the samples" in run("eval run.safetensors points.npy").stderr


def test_eval_on_a_mesh(series, run, refusal):
    run("eval run.safetensors run_0.vtu --at time=0.5 -o half.vtu")
    np.testing.assert_allclose(meshio.read("half.vtu").point_data["T"].ravel(), field(X, Y, t=0.5), atol=1e-5)
    assert "--at time=VALUE" in refusal("eval run.safetensors run_0.vtu")
    assert "Its parameters are 'time'" in refusal("eval run.safetensors run_0.vtu --at k=1")
    assert "decimal point" in refusal("eval run.safetensors run_0.vtu --at time=0,5")
    for table in "x,y,z\n0.5,0.5,0\n", "x,y,T\n0.5,0.5,0\n", "0.5,0.5\n":
        Path("points.csv").write_text(table)
        assert "--at time=VALUE" in refusal("eval run.safetensors points.csv")


def test_exports_name_the_inputs_and_flag_their_range(series, run):
    run("export run.safetensors -o run.onnx --inside")
    metadata = {entry.key: entry.value for entry in onnx.load("run.onnx").metadata_props}
    assert metadata["input_names"] == '["x", "y", "time"]'
    values, inside = onnxruntime.InferenceSession("run.onnx").run(None, {"x": np.array([[1, 0, 0.5], [1, 0, 0.81]])})
    assert values[0, 0] == pytest.approx(2, abs=1e-5) and inside.tolist() == [True, False]
    run("export run.safetensors -o run.c")
    assert 'run_input_names[INPUTS] = {"x", "y", "time"}' in Path("run.c").read_text()


def test_pictures_fix_the_parameters(series, run, refusal):
    run("plot run.safetensors -o field.svg")
    assert "T at time = 0.3" in Path("field.svg").read_text()
    for reference in "--formula 'x + y + 2*time*x'", "--against run.pvd":
        run(f"plot run.safetensors --kind error {reference} --slice time=0.3 -o error.svg")
        size = Path("error.svg").read_text().split("up to ")[1].split()[0]
        assert float(size) < 4e-6
    assert "--slice time=VALUE" in refusal("plot run.safetensors --kind error --against run.pvd -o error.svg")
    assert "Choose time from 0 to 0.8" in refusal("plot run.safetensors --slice time=2 -o field.svg")


def test_a_restarted_series(write_series, report):
    write_series("first", [0.0, 1.0])
    write_series("second", [1.0, 2.0, 3.0])
    network = report("compile first.pvd second.pvd --field T --field p --input t")["network"]
    assert network["parameters"][0]["values"] == 4 and network["names"] == ["T", "p"]
    assert "Passed over 1 step" in network["notes"][0]


def assert_is_of_the_cases(path):
    net = f2r.load(path)
    x = np.random.default_rng(0).random((50, 4)) * [1, 1, 3, 1] + [0, 0, 1, 0]
    assert net.input_names == ("x", "y", "k", "t")
    assert abs(net(x) - field(*x.T)).max() <= net.error_bound


def test_a_table_of_parameters(cases, run, report):
    run("compile --parameters cases/table.csv -o sweep.safetensors")
    assert_is_of_the_cases("sweep.safetensors")
    assert report("verify sweep.safetensors cases/table.csv")["reference"] == "12 snapshots of cases/table.csv"


@pytest.mark.parametrize(
    ("header", "row", "options"),
    [
        ("Sweep of May\n\nRun;k [W/mK];Re;t;Result file;remark", lambda n, name, k, t: f"{n};{k};5;{t};{name};ok", ""),
        ("id\tk\tt\toutput", lambda n, name, k, t: f"{n}\t{k}\t{t}\t.\\{name}", ""),
        ("# file k t peak", lambda n, name, k, t: f"{name} {k} {t} {k * t}", "--input k --input t"),
        (
            "case,k,t",
            lambda n, name, k, t: f"{name[:-4]},{k},{t}",
            " ".join(f"cases/case{n + 1}.vtu" for n in range(12)),
        ),
    ],
)
def test_tables_as_people_write_them(cases, run, header, row, options):
    lines = [row(n, *case) for n, case in enumerate(reversed(cases), 1)]
    text = "\n".join([header, *(line.replace(".5;", ",5;").replace(".25;", ",25;") for line in lines)])
    Path("cases/table.csv").write_text(text)
    run(f"compile --parameters cases/table.csv {options} -o sweep.safetensors")
    assert_is_of_the_cases("sweep.safetensors")


def test_a_row_of_totals_and_other_columns_are_noted(cases, report):
    Path("cases/table.csv").write_text("file,k,Re,who\ncase1.vtu,1,5,me\ncase5.vtu,2.5,5,me\nTotal,3.5,10,")
    network = report("compile --parameters cases/table.csv")["network"]
    assert network["parameters"] == [{"name": "k", "low": 1, "high": 2.5, "values": 2}]
    assert "totals" in network["notes"][0] and "left out 'Re', 'who'" in network["notes"][1]


def test_files_on_different_meshes_are_compressed(write_result, report):
    for boxes, k in (12, 1), (15, 4):
        points, cells = grid(boxes)
        write_result(f"k{k}.vtu", (points, cells), T=field(*points.T, k))
    Path("table.csv").write_text("file,k\nk1.vtu,1\nk4.vtu,4\n")
    network = report("compile --parameters table.csv --compress --tol 1e-3 -o sweep.safetensors")["network"]
    assert "one mesh of 256 nodes" in network["notes"][0] and "Compressed 450 cells to 2 cells" in network["notes"][1]
    assert f2r.load("sweep.safetensors")([0.3, 0.6, 2]) == pytest.approx(field(0.3, 0.6, 2), abs=network["error_bound"])
    assert report("verify sweep.safetensors table.csv")["ok"]


def test_a_table_of_series(write_series, run, report):
    for k in 1, 4:
        write_series(f"k{k}", [0.0, 0.5, 1.0], k)
    Path("table.csv").write_text("file,k\nk1.pvd,1\nk4.pvd,4\n")
    run("compile --parameters table.csv --input t --field T -o sweep.safetensors")
    assert_is_of_the_cases("sweep.safetensors")
    assert report("verify sweep.safetensors table.csv")["ok"]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("file,k\ncase1.vtu,1\ngone.vtu,2", "", "1 file that cannot be found (cases/gone.vtu)"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,fast", "", "line 3 has 'fast' where a number belongs"),
        ("file,k,t\ncase1.vtu,about 1,0\ncase2.vtu,2,1", "", "line 2 has 'about 1' where a number belongs"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,nan", "", "line 3 has a value that is not finite"),
        ("file,k\ncase1.vtu,1\n,2", "", "line 3 has no file"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,1", "", "both have k = 1"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,2", "--input K", "Did you mean 'k'"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,2", "cases/case3.vtu", "0 rows for cases/case3.vtu"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,2", "--input time", "no time series"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,2", "--norm h1", "maximum norm"),
        ("file,k\ncase1.vtu,1\ncase2.vtu,2", "--tol 1e-16", "Ask for tol="),
        ("file,k\ncase1.vtu,1\ncase2.vtu,2", "-o cases/table.csv", "would replace the input"),
        ("file,k\ncase1.vtu,1\n../meshes/result.vtu,2", "", "result.vtu: there are several fields"),
        ("k,t\n1,2\n3,4", "", "which column has the files"),
        ("case1.vtu,1\ncase2.vtu,2", "", "no header"),
    ],
)
def test_bad_tables(cases, refusal, table, options, message):
    Path("cases/table.csv").write_text(table)
    assert message in refusal(f"compile --parameters cases/table.csv {options}")


def test_bad_options(series, refusal):
    assert "--parameters" in refusal("compile run.pvd --field T --input k")
    assert "cannot go with --step" in refusal("compile run.pvd --field T --input time --step 0")
    assert "no FILE" in refusal("compile --input time") and "no FILE" in refusal("compile")
    assert "Give one of them" in refusal("compile run.pvd --field T --input time --jobs 2 --scheduler here")


def test_a_problem_file_with_a_sweep(report):
    Path("sweep.toml").write_text(SWEEP.replace("2 * k^2", "2 * k^3") + "leave_one_out = 2e-3")
    network = report("solve sweep.toml --tol 1e-5 -o sweep.safetensors")["network"]
    assert network["leave_one_out"] <= 2e-3 and 9 < network["parameters"][0]["values"] < 40
    net = f2r.load("sweep.safetensors")
    # −k u'' = 2k³ has the solution k² (x − a)(b − x), which the nodes take exactly.
    nodes = f2r.read_mesh("meshes/interval.msh").points[:, 0]
    k = np.random.default_rng(0).uniform(1, 3, len(nodes))
    shape = (nodes - nodes.min()) * (nodes.max() - nodes)
    assert abs(net(np.column_stack([nodes, k])) - k**2 * shape).max() < 1e-3 * 9 * shape.max()
    assert report("verify sweep.safetensors sweep.toml")["ok"]
    assert report("verify sweep.safetensors meshes/interval.msh")["ok"]


@pytest.mark.parametrize(
    ("old", "new", "options", "message"),
    [
        ("[1, 3]", "2", "", "sweep.k must be the range"),
        ("[1, 3]", "[1, 1]", "", "two different values"),
        ("[1, 3]", "[1, 3]\nh = [0, 1]", "", "no formula uses the constant 'h'"),
        ("[1, 3]", "[1, 3]\nmax_sample = 9", "", "Did you mean 'max_samples'"),
        ("k = [1, 3]", "max_samples = 9", "", "names no constant"),
        ("[1, 3]", "[-1, 3]", "", "At k = -1: "),
        ("", "", "--save-solution u.vtu", "many solutions"),
    ],
)
def test_bad_sweeps(refusal, old, new, options, message):
    Path("sweep.toml").write_text(SWEEP.replace(old, new))
    assert message in refusal(f"solve sweep.toml {options}")


#: Each takes the name of an output, and writes these files under it.
COMMANDS = {
    "solve sweep.toml -o {}/": ["sweep"],
    "compile --parameters cases/table.csv -o {}/": ["table"],
    "compile cases/case1.vtu cases/case2.vtu cases/case12.vtu -o {}/": ["case1", "case2", "case12"],
}


def assert_same_files(run, options):
    for command, stems in COMMANDS.items():
        run(f"{command.format('there')} {options}")
        run(command.format("here"))
        for stem in stems:
            assert Path(f"here/{stem}.safetensors").read_bytes() == Path(f"there/{stem}.safetensors").read_bytes()


def test_local_processes_give_the_same_files(cases, run, report):
    Path("sweep.toml").write_text(SWEEP.replace("2 * k^2", "k^3"))
    assert_same_files(run, "--jobs 2")
    Path("cases/case2.vtu").write_text("broken")
    batch = report("compile cases/case1.vtu cases/case2.vtu --jobs 2 -o nets/", 2)
    assert [(each["input"], each["ok"]) for each in batch["results"]] == [
        ("cases/case1.vtu", True),
        ("cases/case2.vtu", False),
    ]


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_same_files(cases, run):
    distributed = pytest.importorskip("distributed")
    Path("sweep.toml").write_text(SWEEP.replace("2 * k^2", "k^3"))
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, local_directory="dask", **settings) as cluster:
        nannies = list(cluster.workers.values())
        killed = []

        def kill_a_busy_worker():
            deadline = time.monotonic() + 120
            while not killed and time.monotonic() < deadline:
                for nanny in nannies:
                    if cluster.scheduler.workers[nanny.worker_address].processing and not killed:
                        killed.append(nanny.pid)
                        os.kill(nanny.pid, signal.SIGKILL)
                time.sleep(0.005)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        assert_same_files(run, f"--scheduler {cluster.scheduler_address}")
        killer.join()
        assert killed and killed[0] not in [nanny.pid for nanny in nannies]


def test_a_cluster_needs_its_extra(cases, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert '".[dask]"' in refusal("compile --parameters cases/table.csv --scheduler tcp://127.0.0.1:1")


def test_a_scheduler_that_has_gone(cases, refusal, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("fem2relu.cli.workers._CONNECT_SECONDS", 0.3)
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
    assert "No Dask scheduler answers" in refusal(f"compile --parameters cases/table.csv --scheduler {address}")
