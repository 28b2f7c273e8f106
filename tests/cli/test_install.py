"""The package works away from its checkout. Dependencies come from this environment, so no network is needed."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest

import fem2relu as f2r

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(sys.platform == "win32" or not shutil.which("git"), reason="needs bin/ and git")


def call(*command, **settings):
    result = subprocess.run(command, capture_output=True, text=True, **settings)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def install(requirement, name):
    """A new environment that sees the libraries here, but not the editable install, which a .pth file makes."""
    home = Path(name).absolute()
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    options = "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"
    call(home / "bin" / "python", "-m", "pip", "install", *options, requirement)
    assert (packages / "fem2relu" / "py.typed").exists()
    return home / "bin" / "fem2relu", packages / "fem2relu"


def solve(command):
    result = call(command, "solve", "meshes/interval.msh", "--source", "2", "--dirichlet", "0", "-o", "u.safetensors")
    x = f2r.read_mesh("meshes/interval.msh").points[:, 0]
    np.testing.assert_allclose(f2r.load("u.safetensors")(x), x * (1 - x), atol=1e-12)
    Path("u.safetensors").unlink()
    return result.stderr


def test_solve_runs_from_a_wheel_and_from_a_git_url(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    shutil.copytree(ROOT / "fem2relu", "source/fem2relu", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    git = "git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call(*git, *step)
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", "source")

    command, from_wheel = install(*Path("dist").glob("*.whl"), "wheel")
    assert solve(command).count("Compiling numerical kernels") == 1
    assert "Compiling numerical kernels" not in solve(command)

    command, from_git = install(f"git+{Path('source').absolute().as_uri()}", "git")
    # The kernels are the same, so this install need not compile them again.
    for cache in from_wheel.rglob("__pycache__"):
        shutil.copytree(cache, from_git / cache.relative_to(from_wheel), ignore=shutil.ignore_patterns("*.pyc"))
    solve(command)
