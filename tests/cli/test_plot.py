from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("affine_network")


@pytest.mark.parametrize(
    "arguments",
    [
        "u.safetensors",
        "u.safetensors --kind error --formula x",
        "u.safetensors --kind error --against meshes/grid.msh --formula x",
        "u.safetensors --kind hat --node 5",
        "u.safetensors u.safetensors --kind convergence --formula x^2",
        "meshes/cube.msh --formula z --slice z=0.5",
        "meshes/grid.msh",
    ],
)
def test_plot(run, arguments):
    run(f"plot {arguments} -o u.svg")
    assert "<svg" in Path("u.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plot u.safetensors -o u.safetensors", "replace the input"),
        ("plot u.safetensors -o u.png --component p", "no component 'p'"),
    ],
)
def test_bad_input(refusal, line, message):
    assert message in refusal(line)
