"""Properties for verifiers, read back from their files and checked by linear programs."""

import re

import pytest
import shapes
from linear_programs import range_by_linear_programs

import fem2relu as f2r
from fem2relu.errors import InputError


@pytest.mark.parametrize("bound", ["max", "min"])
@pytest.mark.parametrize("holds", [True, False])
def test_properties_lie_on_either_side(random_function, bound, holds, tmp_path):
    u = random_function(shapes.lshape(2))
    net = f2r.compile(u)
    box = [(-0.9, -1e-7), (-0.6, 0.7)]
    made = f2r.to_vnnlib(net, tmp_path / "p.vnnlib", box, bound=bound, holds=holds)
    assert isinstance(made, f2r.VnnlibProperty)
    asserts = re.findall(r"^\(assert \(([<>])= (\w+) (-?\d+\.\d+)\)\)$", (tmp_path / "p.vnnlib").read_text(), re.M)
    *sides, (relation, name, threshold) = asserts
    assert [(r, n, float(v)) for r, n, v in sides] == [
        (r, f"X_{j}", v) for j, pair in enumerate(box) for r, v in zip("><", pair, strict=True)
    ]
    least, most = range_by_linear_programs(u, box)
    reachable = most >= float(threshold) if relation == ">" else least <= float(threshold)
    assert (name, reachable, made.expected) == ("Y_0", not holds, "unsat" if holds else "sat")
    assert float(threshold) == pytest.approx(most if bound == "max" else least, abs=1e-3)


def test_version_2_is_what_the_standards_parser_reads(random_function, tmp_path):
    vnnlib = pytest.importorskip("vnnlib")
    net = f2r.compile(random_function(shapes.lshape(2), components=(3,)))
    box = [(-0.9, -1e-7), (-0.6, 0.7)]
    made = f2r.to_vnnlib(net, tmp_path / "p.vnnlib", box, bound="min", output=1, version="2.0")
    (case,) = pytest.importorskip("vnnlib.compat").transform(vnnlib.parse_query_file(made.path))
    (constraint,) = case.output_constraints
    assert (case.input_box, constraint.coeff_matrix, constraint.rhs) == (box, [[0, 1, 0]], [made.threshold])


def test_both_versions_make_the_same_assertions(random_function, tmp_path):
    net = f2r.compile(random_function(shapes.grid(2), components=(3,)))
    for version in "1.0", "2.0":
        f2r.to_vnnlib(net, tmp_path / version, [(0, 1), (0.25, 0.5)], output=2, version=version)
    first, second = ((tmp_path / version).read_text().splitlines() for version in ("1.0", "2.0"))
    assert [line.strip() for line in second[1:-5]] == [
        "(vnnlib-version <2.0>)",
        "(declare-network field",
        "(declare-input X real [1,2])",
        "(declare-output Y real [1,3])",
        ")",
    ]
    assert second[-5:] == [re.sub(r"_(\d)", r"[0,\1]", line) for line in first[-5:]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"margin": 1e-17}, "rounding"),
        ({"margin": 0}, "positive"),
        ({"bound": "sup"}, "'max'"),
        ({"version": 2}, "'2.0'"),
    ],
)
def test_refusals(random_function, options, message, tmp_path):
    net = f2r.compile(random_function(shapes.grid(2)))
    with pytest.raises(InputError, match=message):
        f2r.to_vnnlib(net, tmp_path / "p.vnnlib", [(0, 1)] * 2, **options)
    assert not list(tmp_path.iterdir())
