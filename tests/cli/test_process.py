"""What only a real process shows: signals, full disks, pipes and imports."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import fem2relu as f2r
from fem2relu.cli import progress

DEMO = "solve meshes/lshape.msh --source 1 --dirichlet 0 -o out/u.safetensors"
# A shell starts background jobs with SIGINT ignored.
FOREGROUND = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
MAIN = "from fem2relu.cli import main; main()"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX signals, limits and /dev/full")


def process(line, before="", **settings):
    settings = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | settings
    return subprocess.run([sys.executable, "-c", f"{FOREGROUND}\n{before}\n{MAIN}", *line.split()], **settings)


def signalled(name, stage):
    """Code that sends the signal when a stage begins, or else when the new file is written but not yet in place."""
    send = f"import os, signal, logging; send = lambda *_: signal.raise_signal(signal.{name}) or True\n"
    if stage:
        return send + f"logging.getLogger('fem2relu').addFilter(lambda record: record.msg != {stage!r} or send())"
    return send + "os.fsync = send"


@pytest.mark.parametrize(
    ("before", "status", "message"),
    [
        (signalled("SIGINT", "compiling"), 130, "Interrupted"),
        (signalled("SIGINT", None), 130, "Interrupted"),
        (signalled("SIGTERM", None), 128 + signal.SIGTERM, ""),
        ("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))", 2, "free space"),
    ],
    ids=["interrupted compile", "interrupted save", "terminated save", "full disk"],
)
def test_the_earlier_output_survives(run, before, status, message):
    run(DEMO.replace("--source 1", "--source 2"))
    earlier = Path("out/u.safetensors").read_bytes()
    result = process(DEMO, before)
    assert result.returncode == status and message in result.stderr and "Traceback" not in result.stderr
    assert os.listdir("out") == ["u.safetensors"] and Path("out/u.safetensors").read_bytes() == earlier


def test_an_interrupt_is_not_lost_while_numba_compiles():
    before = """
import itertools
from numba.core.codegen import CPUCodeLibrary as Library
hook, calls = Library._object_compiled_hook.__func__, itertools.count()
def interrupted(*arguments):
    if next(calls) == 0:
        signal.raise_signal(signal.SIGINT)
    hook(*arguments)
Library._object_compiled_hook = classmethod(interrupted)
"""
    result = process(DEMO, before, env=os.environ | {"NUMBA_CACHE_DIR": "cache"})
    assert result.returncode == 130 and "Traceback" not in result.stderr


def test_equal_input_gives_equal_bytes(run):
    line = DEMO + " --refine 2 --degree 2"
    run(line)
    first = Path("out/u.safetensors").read_bytes()
    line = line.replace("meshes/", f"{Path.cwd()}/meshes/")
    threads = dict.fromkeys(["NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "3")
    assert process(line, env=os.environ | threads | {"PYTHONHASHSEED": "7"}).returncode == 0
    assert Path("out/u.safetensors").read_bytes() == first


def test_standard_output_may_be_full_or_closed():
    f2r.save(f2r.Network([([[2.0]], 0.0)]), "u.safetensors")
    np.save("p.npy", np.ones(3))
    with open("/dev/full", "w") as full:
        result = process("eval u.safetensors p.npy", stdout=full)
    assert result.returncode == 2 and result.stderr.endswith("(No space left on device).\n")
    reader, writer = os.pipe()
    os.close(reader)
    result = process("info u.safetensors", stdout=writer)
    os.close(writer)
    assert result.returncode == 141 and "Error" not in result.stderr


def modules_imported_by(line):
    list_modules = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    result = process(line, list_modules)
    assert result.returncode == 0, result.stderr
    return set(result.stderr.split())


@pytest.mark.parametrize("line", ["--help", "solve --help"])
def test_help_imports_nothing_heavy(line):
    imported = modules_imported_by(line)
    assert "typer" in imported and not imported & {"numpy", "numba", "scipy", "meshio"}


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("info u.safetensors", {"fem2relu.compiler.driver", "fem2relu.verification", "meshio"}),
        ("compile meshes/result.vtu --field T", set()),
    ],
)
def test_a_command_imports_only_what_it_needs(affine_network, line, unneeded):
    imported = modules_imported_by(line)
    assert "numpy" in imported
    assert not imported & {"fem2relu.pde", "skfem", "pyamg", "matplotlib", "onnx", "torch", *unneeded}


def test_a_picture_needs_no_home():
    """Not even root can make a folder inside a file."""
    settings = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "MPL"))}
    result = process("plot meshes/grid.msh -o u.png", env=settings | {"HOME": os.path.abspath("meshes/grid.msh/home")})
    assert result.returncode == 0 and Path("u.png").exists()


def test_kernels_that_no_folder_takes_are_not_called_cached(capsys):
    with progress.show_progress():
        numba.njit(lambda: 0)()
    assert "Set NUMBA_CACHE_DIR" in capsys.readouterr().err


def test_long_work_names_its_stages(run, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    result = run(DEMO)
    assert "verifying ...\nsaving ...\n" in result.stderr and "..." not in result.stdout
