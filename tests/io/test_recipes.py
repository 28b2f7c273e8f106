"""The recipes of docs/reading.md, against each solver's own values. The scripts in recipes/ wrote the files."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from mutations import NUM_MUTANTS, check_mutants

import fem2relu as f2r

RECIPES = Path(__file__).parent / "recipes"
needs_adios2 = pytest.mark.skipif(find_spec("adios2") is None, reason="needs the adios2 extra")
IN_THE_BOX = np.random.default_rng(0).random((50, 3)) * [2, 1, 1]


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        pytest.param("dolfinx_q3.bp", 1e-12, marks=needs_adios2),
        pytest.param("dolfinx_dg0.bp", 0, marks=needs_adios2),
        pytest.param("dolfinx_isaac.bp", 1e-11, marks=needs_adios2),
        ("dolfinx_centroid.pvd", 1e-11),
        ("dolfinx_graded.pvd", 1e-11),
        ("dolfinx_rt2.pvd", 1e-12),
        ("dolfinx_hex3.pvd", 1e-12),
        ("fenics_dg0.xdmf", 0),
        ("fenics_dg3.xdmf", 1e-12),
        ("fenics_cg5.xdmf", 1e-12),
        ("ngsolve_curved.vtu", 1e-12),
        ("ngsolve_hcurl.vtu", 1e-9),
        ("dealii.vtu", 1e-5),
    ],
)
def test_the_field_is_the_solvers_own(name, tolerance):
    u = f2r.read_function(RECIPES / name, drop_padding=True)
    points, values = np.hsplit(np.loadtxt((RECIPES / name).with_suffix(".txt")), [u.mesh.points.shape[1]])
    assert abs(u(points).reshape(values.shape) - values).max() <= tolerance


def test_a_fenics_checkpoint_on_hexahedra():
    x, y, z = (IN_THE_BOX / [2, 1, 1]).T
    u = f2r.read_function(RECIPES / "fenics_q3.xdmf")
    assert u(np.column_stack([x, y, z])) == pytest.approx(x**3 * y + y**3 * z**2 - z**3, abs=1e-12)


@needs_adios2
@pytest.mark.parametrize("name", ["dolfinx_q3", "dolfinx_dg0"])
def test_the_steps_of_a_bp_folder(name):
    u = f2r.read_function(f"{RECIPES / name}.bp/", step="all")
    samples = np.loadtxt(RECIPES / f"{name}.txt")
    assert u.names == ("u@0.5", "u@1.5")
    assert np.allclose(u(samples[:, :2]), samples[:, 2:] * [-1, 1])


def test_a_bp_folder_asks_for_its_extra(monkeypatch, tmp_path):
    (tmp_path / "adios2.py").write_text("raise ImportError")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(f2r.Fem2ReluError, match='"adios2" extra'):
        f2r.read_function(RECIPES / "dolfinx_q3.bp")
    (tmp_path / "a.bp").mkdir()
    with pytest.raises(f2r.Fem2ReluError, match=r"md\.idx"):
        f2r.read_function(tmp_path / "a.bp")


@needs_adios2
@pytest.mark.parametrize("name", ["md.0", "md.idx", "mmd.0", "data.0"])
def test_mutants_of_a_bp_folder(name, tmp_path, monkeypatch):
    path = shutil.copytree(RECIPES / "dolfinx_q3.bp", tmp_path / "a.bp") / name

    def read(_):
        f2r.read_function(path.parent)
        # Once the valid folder is read, a mutant on which ADIOS2 loops may as well be refused sooner.
        monkeypatch.setattr("fem2relu.io.formats.vtx._LEAST_SECONDS", 2)

    check_mutants(read, path.read_bytes(), path, count=NUM_MUTANTS // 6)


@needs_adios2
@pytest.mark.parametrize("name", ["md.0", "data.0"])
def test_a_bp_folder_that_is_cut_off(name, tmp_path):
    path = shutil.copytree(RECIPES / "dolfinx_q3.bp", tmp_path / "a.bp") / name
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(f2r.Fem2ReluError, match="truncated"):
        f2r.read_function(path.parent)


@pytest.mark.parametrize("name", ["calculix_text.frd", "calculix_binary.frd"])
def test_calculix_bends_a_block(name):
    file = f2r.MeshFile(RECIPES / name)
    x, y, z = IN_THE_BOX.T
    exact = np.column_stack([2 * x * y, -(x**2) - 0.3 * (y**2 - z**2), -0.6 * y * z]) / 3000
    assert file.times == (1, 2)
    assert abs(file.function("DISP", step="all")(IN_THE_BOX) - np.hstack([exact, 2 * exact])).max() < 2e-8
    stress = file.function("STRESS")
    assert all(component in name for component, name in zip(["SXX", "SYY"], stress.names, strict=False))
    assert stress(IN_THE_BOX)[:, 0] == pytest.approx(280 * y, abs=0.1)
    mesh = file.mesh()
    assert [mesh.volumes[mesh.region(key)].sum() for key in ("STEEL", 2)] == pytest.approx([1, 1])


def with_short_numbers(text):
    """Node numbers of five columns, which leave no blank before them."""
    lines = []
    for line in text.splitlines():
        if line[:6].strip() in ("2C", "3C", "100C"):
            line, is_elements = line[:73] + "0", line.startswith("    3C")
        elif line.startswith(" -2"):
            line = " -2" + "".join(str(90000 + int(word)) for word in line.split()[1:])
        elif line.startswith(" -1"):
            line = f" -1{int(line[3:13]) + (10000 if is_elements else 90000)}{line[13:]}"
        lines.append(line)
    return "\n".join(lines)


def as_on_windows(text):
    """Exponents of three digits, which leave no blank before a number."""
    text = text.replace("E+0", "E+00").replace("E-0", "E-00").replace("\n", "\r\n")
    return "\n".join(line[:13] + line[13:].replace(" ", "") if "E+00" in line else line for line in text.split("\n"))


@pytest.mark.parametrize("change", [str, with_short_numbers, as_on_windows, lambda text: text.replace(" 9999\n", "")])
def test_calculix_plane_elements_in_every_layout(change, tmp_path):
    (tmp_path / "a.frd").write_bytes(change((RECIPES / "calculix_plate.frd").read_text()).encode())
    assert f2r.read_function(tmp_path / "a.frd")(IN_THE_BOX[:, :2]) == pytest.approx(1 + IN_THE_BOX[:, 0] / 3, abs=1e-5)


@pytest.mark.parametrize("name", ["calculix_text.frd", "calculix_binary.frd"])
def test_calculix_files_that_are_cut_off_or_damaged(name, tmp_path):
    data = (RECIPES / name).read_bytes()
    for end in (1000, data.index(b"    3C") + 100, data.index(b" -4  STRESS") + 20, len(data) - 20):
        (tmp_path / name).write_bytes(data[:end])
        with pytest.raises(f2r.Fem2ReluError, match="truncated"):
            f2r.read_function(tmp_path / name, "DISP")
    check_mutants(lambda path: f2r.read_function(path, ["DISP", "STRESS"]), data, tmp_path / name)
