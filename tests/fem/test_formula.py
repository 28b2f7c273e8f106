import numpy as np
import pytest
from shapes import grid

import fem2relu as f2r
from fem2relu.errors import InputError
from fem2relu.fem.formula import Formula
from fem2relu.fem.origin import Origin

X, Y = 0.25, 3.0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin(pi*x)*y^2", np.sin(np.pi * X) * 9),
        ("1 + y^2 * 2", 19),
        ("-y^2", -9),
        ("2^3^2", 512),
        ("y^-1", 1 / 3),
        ("1/2", 0.5),
        (" 2·π × y² − x\n", 18 * np.pi - X),
        ("(x < 1) + (y > 1)", 2),
        ("5 if 0 < x < 1 < y and not y == 2 else 6", 5),
        ("where(x > 1, 1, max(x, y, 2))", 3),
        ("hypot(y, 4) + atan2(0, -1) + ln(e)", 6 + np.pi),
        ("9^9^9^9", np.inf),
        ("1" + "0" * 400, np.inf),
        ("+".join(["x"] * 240), 60),
        ("[[x, 0], [0, y]]", [[X, 0], [0, Y]]),
        ("max(1,2), y", [2, 3]),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(Formula(text, "xy")(np.array([[X, Y]]))[0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os')", "unknown function"),
        ("x.real", "may hold only"),
        ("(lambda: 1)()", "may hold only"),
        ("[x for x in (1, 2)]", "may hold only"),
        ("'a' * 9", "may hold only"),
        ("1j", "may hold only"),
        ("x[0]", "may hold only"),
        ("sin(x, y)", "takes 1"),
        ("sine(x)", "Did you mean 'sin'"),
        ("X", "Did you mean 'x'"),
        ("z", "It may use: x, y"),
        ("2x", "cannot be read"),
        ("x; y", "cannot be read"),
        ("", "cannot be read"),
        ("x # + y", "comments"),
        ("0,5*x", "decimal point"),
        ("(0,5)", "decimal point"),
        ("2*(0,5)", "decimal point"),
        ("[[1, 2], [3]]", "different lengths"),
        ("(" * 500 + "x" + ")" * 500, "cannot be read"),
        ("-" * 9000 + "x", "nested too deeply|in a chain"),
        ("x+" * 400 + "x", "in a chain"),
        ("x" * 30_000, "longer than"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        Formula(text, "xy")


def test_a_vertical_section_has_x_and_z():
    mesh = f2r.Mesh(*grid(1), origin=Origin(axes="xz"))
    np.testing.assert_allclose(f2r.interpolate(mesh, "x + 2*z").values, mesh.points @ [1, 2])
    with pytest.raises(InputError, match="unknown name 'y'"):
        f2r.interpolate(mesh, "y")
