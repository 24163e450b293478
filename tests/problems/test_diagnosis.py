"""Why a problem is infeasible: contradictions, real causes, misses, and rows that take no part."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import linprog

import cvxgel as gel

X = np.arange(1.0, 6.0)
HOMES = pd.DataFrame(
    [(1, 1, 0), (0, 1, 0), (0, 2, 0), (0, 2, 1)], columns=["renter", "adults", "kids"]
)


@pytest.mark.parametrize("solver", [None, "NEWTON", "CLARABEL"])
def test_a_sweep_goes_through_a_contradiction(solver):
    m, low = gel.expect(X, name="m"), cp.Parameter()
    for constraints, words in [
        ([m >= low, m >= 0, m <= 3.5], "contradict each other"),
        ([gel.Moments(X, lower=low, upper=3.5)], "is above upper"),
    ]:
        problem = gel.Problem(gel.ChiSquare(), constraints)
        for low.value in (3.25, 4.0, 3.5):
            solution = problem.solve(solver)
            if low.value > 3.5:
                assert solution.certificate.status == "infeasible"
                assert words in solution.message
            else:
                assert solution.statistic == pytest.approx(2.5 * (low.value - 3) ** 2, rel=1e-5)


@pytest.mark.parametrize("budget", [None, 3.0])
@pytest.mark.parametrize(
    "constrain",
    [
        lambda m, u: [m >= 4, m <= 2],
        lambda m, u: [m >= np.inf],
        lambda m, u: [m == 2, m == 3],
        lambda m, u: [u >= 1, u <= 0, m <= 4],
        lambda m, u: [cp.square(m - u) + cp.square(u) <= 1, m >= 3],
    ],
)
def test_values_under_a_contradiction(constrain, budget):
    m = gel.expect(X)
    problem = gel.Problem(gel.EL(), constrain(m, cp.Variable()))
    most, least = problem.maximize(m, budget=budget), problem.minimize(m, budget=budget)
    assert (most.value, least.value) == (-np.inf, np.inf)
    for result in (most, least, problem.solve()):
        assert result.status == "infeasible"
        assert "contradict each other" in result.message


def test_a_target_on_the_edge_is_blamed_only_if_weights_cannot_vanish():
    term = gel.Moments(HOMES, [0, 1.2, 0.8])
    message = gel.Problem(gel.ET(), [term]).solve().message
    assert "adults, kids" in message
    assert "renter" not in message
    assert "renter" in gel.Problem(gel.EL(), [term]).solve().message


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e6, 1e9), (1e-6, 0)])
@pytest.mark.parametrize("written", [False, True])
def test_a_wide_constraint_is_narrowed_and_measured(written, unit, shift):
    data = np.random.default_rng(0).normal(size=(200, 12))
    data[:, 9] = data[:, 2] + 0.1 * data[:, 9]
    target = np.zeros(12)
    target[9] = 0.7
    given, wanted = unit * data + shift, unit * target + shift
    term = gel.expect(given) == wanted if written else gel.Moments(given, wanted)
    conflict = gel.Problem(gel.EL(), [term]).conflict()
    assert [id(own) for own in conflict] == [id(term)]
    assert [miss.column for miss in conflict.misses] == ["column 2", "column 9"]
    reach = -linprog(-data[:, 9], A_eq=[np.ones(200), data[:, 2]], b_eq=[1, 0]).fun
    assert conflict.misses[1].amount == pytest.approx(unit * (0.7 - reach), rel=1e-5)
    assert f"(column 9) misses by {unit * (0.7 - reach):.4g}" in str(conflict)


def test_a_level_without_weight():
    term = gel.Margins(list("aabbcc"), {"a": 0.3, "b": 0.3, "c": 0.4})
    solution = gel.Problem(gel.ET(), [term], base_weights=[2, 0, 2, 2, 0, 0]).solve()
    assert "c has no weight" in solution.message


def test_margins_whose_totals_differ():
    first = gel.Margins(list("aabb"), {"a": 40, "b": 60})
    for count, is_reported in [(200, True), (50, False)]:
        second = gel.Margins(list("xyxy"), {"x": 50, "y": count})
        message = gel.Problem(gel.ET(), [first, second]).solve().message
        assert ("100 in Margins, 250 in Margins" in message) == is_reported
        assert ("totals" in message) == is_reported


def test_cross_tables_that_differ_by_one():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(300, 3)), columns=[*"abc"])
    cells = [(0, 0), (0, 1), (1, 0), (1, 1)]
    tables = [
        gel.Margins(rows[["a", "b"]], dict(zip(cells, [15000, 15000, 17000, 18000], strict=True))),
        gel.Margins(rows[["a", "c"]], dict(zip(cells, [14000, 16001, 16999, 18000], strict=True))),
    ]
    message = gel.Problem(gel.ET(), tables).solve().message
    assert "contradict each other" in message
    assert "or 1 in 65,000" in message


GAPPED = np.array([[1, 0], [np.nan, 1], [3, 1], [4, 0], [5, 1], [2, 0.5]])


@pytest.mark.parametrize(
    "constrain",
    [
        lambda x: gel.Moments(x, [3.2, 0.5]),
        lambda x: gel.Moments(sparse.csr_array(x), [3.2, 0.5]),
        lambda x: gel.Moments(pd.DataFrame(x).convert_dtypes(), [3.2, 0.5]),
        lambda x: gel.Moments([None if np.isnan(v) else v for v in x[:, 0]], 3.2),
        lambda x: gel.NormBall(x, [3.5, 0.5], radius=0.1, cov="sample"),
        lambda x: gel.expect(x)[0] >= 3.5,
        lambda x: gel.Margins(x[:, 0] % 2, {0: 0.7, 1: 0.3}),
    ],
)
def test_a_row_that_takes_no_part_may_have_missing_values(constrain):
    dropped = gel.Problem(gel.EL(), [constrain(np.delete(GAPPED, 1, 0))]).solve()
    kept = gel.Problem(gel.EL(), [constrain(GAPPED)], base_weights=[1, 0, 1, 1, 1, 1]).solve()
    assert kept.statistic == pytest.approx(dropped.statistic)
    assert kept.expectation(GAPPED) == pytest.approx(dropped.expectation(np.delete(GAPPED, 1, 0)))
    for base_weights in (None, [0, 1, 1, 1, 1, 1]):
        with pytest.raises(ValueError, match=r"missing value in row 1"):
            gel.Problem(gel.EL(), [constrain(GAPPED)], base_weights=base_weights)
