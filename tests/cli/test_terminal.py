"""No text from a file reaches the terminal with its control characters."""

import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fem2relu as f2r
from fem2relu.support.terminal import printable

# Clear the screen in 7 and in 8 bits, ring the bell, go back a letter, and write from right to left.
CODES = "\x1b[2J\x9b2J\x07\x08\u202e"
SHOWN = r"\x1b[2J\x9b2J\x07\x08\u202e"
MESH = f"""$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
1
2 1 "region{CODES}"
$EndPhysicalNames
$Nodes
3
1 0 0 0
2 1 0 0
3 0 1 0
$EndNodes
$Elements
1
1 2 2 1 1 1 2 3
$EndElements
$NodeData
1
"T{CODES}"
1
0.0
3
0
1
3
1 1
2 2
3 4
$EndNodeData
"""
FILE = f"a{CODES}.msh"


@pytest.fixture(autouse=True)
def files(folder):
    Path(FILE).write_text(MESH, "utf-8")
    Path("p.csv").write_text(f"x,y,n{CODES}\n0.1,0.1,a\n", "utf-8")
    Path("bad.csv").write_text(f"x,n{CODES}\n0.1,0.1\n", "utf-8")
    net = f2r.compile(f2r.read_function(FILE))
    f2r.save(net.with_info(notes=(CODES,), reason=CODES, source={CODES: [CODES]}), "u.safetensors")


def assert_harmless(output):
    assert SHOWN in output and not set(output) & set("\x1b\x9b\x07\x08\u202e")


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (f"check {FILE}", 0),
        (f"compile {FILE} -o n{CODES}", 0),
        (f"compile {FILE} gone{CODES}.msh -o nets{CODES}/", 2),
        (f"compile {FILE} --field other", 2),
        (f"solve {FILE} --dirichlet 0 --diffusion other=1", 2),
        (f"verify u.safetensors {FILE}", 0),
        (f"verify u.safetensors {FILE} --formula x", 1),
        ("info u.safetensors", 0),
        ("eval u.safetensors p.csv --gradient", 0),
        ("eval u.safetensors bad.csv", 2),
        ("export u.safetensors -o u.onnx", 0),
        ("plot u.safetensors -o u.png --component other", 2),
    ],
)
def test_names_are_shown_as_text(run, line, status):
    assert_harmless(run(line.split(" "), status).output)


def test_a_line_end_in_a_name_starts_no_line(run):
    f2r.save(f2r.Network([([[1.0, 1.0]], 0.0)]).with_info(names=("a\r\nVerified",)), "u.safetensors")
    for line in ("info u.safetensors", "eval u.safetensors p.csv"):
        assert r"a\r\nVerified" in run(line).stdout


def test_a_traceback_is_shown_as_text(run, monkeypatch):
    def fail(_):
        raise RuntimeError(CODES)

    monkeypatch.setattr(f2r, "load", fail)
    assert_harmless(run("info u.safetensors", 70).stderr)


def test_the_warnings_of_libraries_are_shown_as_text():
    """matplotlib quotes each letter that its font lacks."""
    command = [sys.executable, "-m", "fem2relu", "plot", "u.safetensors", "-o", f"u{CODES}.png"]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", check=True)
    assert_harmless(result.stdout)


@given(st.text() | st.text(st.characters(categories=["Cc", "Cs", "Zl", "Zp"])))
def test_no_control_character_is_left(text):
    assert not {unicodedata.category(letter) for letter in printable(text)} & {"Cc", "Cs", "Zl", "Zp"}
    assert printable("温度 ρ² é") == "温度 ρ² é"
