import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fem2relu.network.error_budget import ErrorBudget, ErrorTerm
from fem2relu.network.info import Info

PRODUCTS = ErrorTerm.of("products", [2.0, 3.0], proved=True)
ROUNDING = ErrorTerm.of("rounding", 1.0, proved=False, holds_on="the box")


@pytest.mark.parametrize(("norm", "total"), [("max", 4), ("l2", 5), ("h1", 5)])
def test_a_single_size_adds_to_every_output(norm, total):
    budget = ErrorBudget.of(PRODUCTS, ROUNDING, norm=norm)
    assert budget.by_output.tolist() == [3, 4]
    assert budget.total == total


@given(st.lists(st.tuples(*[st.floats(0, 1e200)] * 3), max_size=4), st.sampled_from(["max", "l2"]))
def test_the_total_is_the_norm_of_the_outputs_own_totals(sizes, norm):
    budget = ErrorBudget.of(*(ErrorTerm.of("term", row, proved=True) for row in sizes), norm=norm)
    sums = [math.fsum(row[column] for row in sizes) for column in range(3)]
    assert [budget.of_output(column).total for column in range(3)] == pytest.approx(sums, rel=1e-14, abs=0)
    assert budget.total == pytest.approx(max(sums) if norm == "max" else math.hypot(*sums), rel=1e-14, abs=1e-300)


def test_one_estimate_makes_the_budget_an_estimate():
    proved = ErrorBudget.of(PRODUCTS, norm="h1")
    estimated = proved.plus(ROUNDING)
    assert proved.proved
    assert not estimated.proved
    assert (estimated.terms, estimated.norm) == ((PRODUCTS, ROUNDING), "h1")


def test_a_zero_is_left_out_only_if_it_is_proved():
    exact = ErrorBudget.of(ErrorTerm.of("products", [0, 0], proved=True))
    assert (exact.terms, exact.total, exact.proved) == ((), 0, True)
    assert not exact.plus(ErrorTerm.of("rounding", 0, proved=False)).proved


def test_the_budget_of_one_output():
    budget = ErrorBudget.of(ErrorTerm.of("products", [0, 3], proved=True), ROUNDING, norm="l2")
    assert budget.of_output(0) == ErrorBudget((ROUNDING,), "l2")
    assert budget.of_output(1) == ErrorBudget((ErrorTerm("products", (3.0,), True, "the mesh"), ROUNDING), "l2")


def test_info_reads_its_bound_from_the_budget():
    def summary(budget):
        info = Info(error_budget=budget)
        return info.error_bound, info.norm, info.guaranteed

    assert summary(None) == (None, "max", False)
    assert summary(ErrorBudget.of(PRODUCTS)) == (3, "max", True)
    assert summary(ErrorBudget.of(PRODUCTS, ROUNDING, norm="h1")) == (5, "h1", False)


def test_the_table_has_a_line_for_each_term():
    many = ErrorTerm.of("a <b>", np.arange(7), proved=True)
    assert [" ".join(line.split()) for line in repr(ErrorBudget.of(PRODUCTS, ROUNDING)).splitlines()] == [
        "ErrorBudget(4.0e+00 in the max norm)",
        "term size kind holds on",
        "products 2.0e+00, 3.0e+00 proved the mesh",
        "rounding 1.0e+00 estimated the box",
    ]
    assert "<td>a &lt;b&gt;</td><td>6.0e+00</td>" in ErrorBudget.of(many)._repr_html_()
