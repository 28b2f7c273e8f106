"""Compiled kernels on disk are never stale, and never in the way."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "fem2relu"

PLAIN_PASS = """
import fem2relu as f2r
from numba.core import event

with event.install_recorder("numba:compile") as compiled:
    values = f2r.Network([([[1.0]], [0.0]), ([[1.0]], [0.0])]).forward([-2.0, 3.0])
print(values.tolist(), "compiled" if compiled.buffer else "cached")
"""


class Copy:
    """A copy of the package with a kernel cache of its own."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(PACKAGE, folder / "fem2relu", ignore=shutil.ignore_patterns("__pycache__"))

    def run(self, **environment):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(self.folder / "cache")} | environment
        command = [sys.executable, "-c", PLAIN_PASS]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def replace(self, name, old, new):
        path = self.folder / "fem2relu" / name
        source = path.read_text(encoding="utf-8")
        assert old in source
        path.write_text(source.replace(old, new), encoding="utf-8")


@pytest.fixture
def copy(tmp_path):
    return Copy(tmp_path)


def test_the_cache_notices_a_change_in_a_file_that_a_kernel_imports(copy):
    assert copy.run() == "[0.0, 3.0] compiled"
    assert copy.run() == "[0.0, 3.0] cached"
    copy.replace("support/vectors.py", "zeros), zeros, args[0])", "zeros), args[0], args[0])")
    assert copy.run() == "[-2.0, 3.0] compiled"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_cache_file_that_is_cut_off_is_written_again(copy, suffix):
    copy.run()
    for path in (copy.folder / "cache").rglob(f"*.{suffix}"):
        path.write_bytes(path.read_bytes()[:100])
    assert copy.run() == "[0.0, 3.0] compiled"
    assert copy.run() == "[0.0, 3.0] cached"


def test_kernels_run_where_no_folder_can_take_a_cache(copy):
    """Files stand where the folders would go, which stops even the superuser."""
    for package in (copy.folder / "fem2relu").rglob("__init__.py"):
        (package.parent / "__pycache__").touch()
    blocked = copy.folder / "blocked"
    blocked.touch()
    nowhere = dict.fromkeys(["NUMBA_CACHE_DIR", "HOME", "XDG_CACHE_HOME"], str(blocked / "cache"))
    assert copy.run(**nowhere) == "[0.0, 3.0] compiled"
