import ast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import check_mutants
from shapes import grid

import fem2relu as f2r
from fem2relu.errors import InputError
from fem2relu.fem.formula import FUNCTIONS, Formula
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


def formulas():
    """Random formulas in x and y, with every function and operator."""
    leaves = st.sampled_from(["x", "y", "x", "y", "0", "0.5", "2", "3", "(-1)", "7.3"])

    def calls(terms):
        def call(name):
            arguments = st.lists(terms, min_size=(count := FUNCTIONS[name].num_arguments or 3), max_size=count)
            return arguments.map(lambda arguments: f"{name}({', '.join(arguments)})")

        signs = st.sampled_from(["+", "-", "*", "/", "^", "%", "<", "<=", ">", ">=", "==", "!=", "and", "or"])
        operations = st.tuples(terms, signs, terms).map(lambda parts: f"({' '.join(parts)})")
        return st.sampled_from(sorted(FUNCTIONS)).flatmap(call) | operations | terms.map("(not {})".format)

    return st.recursive(leaves, calls, max_leaves=6)


@settings(max_examples=300)
@given(formulas())
def test_bounds_hold_every_value_in_a_box(text):
    rng = np.random.default_rng(0)
    low = rng.uniform(-3, 3, (40, 2))
    high = low + 10 ** rng.uniform(-3, 0.5, (40, 2))
    points = low + (high - low) * rng.random((30, 40, 2))
    formula = Formula(text, "xy")
    # An operation that is undefined on a part of a box is bounded on the rest of it.
    is_defined = np.ones(40, bool)
    for node in ast.walk(ast.parse(text.replace("^", "**"), mode="eval").body):
        if isinstance(node, ast.Call | ast.BinOp):
            is_defined &= np.isfinite(Formula(ast.unparse(node), "xy")(points.reshape(-1, 2))).reshape(30, 40).all(0)
    values = formula(points.reshape(-1, 2)).reshape(30, 40)[:, is_defined]
    (bounds,) = formula.enclosures(low[is_defined], high[is_defined], span=2.0)
    rounding = 1e-9 * (1 + abs(values))
    assert (values >= bounds.low - rounding).all() and (values <= bounds.high + rounding).all()


@pytest.mark.parametrize(
    ("text", "is_rough"),
    [
        ("sin(pi*x) * exp(y) / (1 + x^2)", False),
        ("x^3 * (1 - x)^2 - hypot(x, y)", False),
        ("where(x > 0.5, 1, 2) + floor(8*x) + mod(x, 0.125) + abs(x - 0.5) + (x == 0.5)", False),
        ("x > 0.500000000001", False),
        ("hypot(x - 0.55, y - 0.57) < 1e-12", True),
        ("(x - 0.5)^2 + (y - 0.5)^2 - 1e-24 < 0", True),
        ("exp(-1e20 * ((x - 0.55)^2 + (y - 0.57)^2))", True),
        ("1 / (1 + 1e12 * (x - 0.55)^2)", True),
        ("1 / cosh(1e6 * (x - y))", True),
        ("max(0, 1 - 1e6 * abs(x - 0.55))", True),
        ("cos(x - 0.55)^1e9", True),
        ("((((((1 - (x - 0.55)^2)^4)^4)^4)^4)^4)^4", True),
        ("floor(1e6 * x) == 550000", True),
    ],
)
def test_roughness_shows_what_a_box_hides(text, is_rough):
    (bounds,) = Formula(text, "xy").enclosures(np.array([[0.5, 0.5]]), np.array([[0.625, 0.625]]), span=2.0)
    assert bounds.roughness > 0.5 if is_rough else bounds.roughness == 0


def test_mutated_formulas_are_evaluated_or_refused(tmp_path):
    def evaluate(path):
        formula = Formula(path.read_text("latin-1"), "xy")
        formula(np.ones((3, 2)))
        formula.enclosures(np.zeros((3, 2)), np.ones((3, 2)), span=2.0)

    text = b"[where(0 < x <= 0.5 and not y > 1,\n 2e3*x^2 % 3,\n max(1, y, -4))\n, 1 if x else atan2(y, 2)^-1.5]"
    assert len(check_mutants(evaluate, text, tmp_path / "formula.txt")) == 2
