"""Derivatives in the data against central differences, and the discrepancy against closed forms."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

import cvxgel as gel
from tests.support import solve

DATA = (
    np.random.default_rng(0).normal(size=(40, 3)) @ [[1, 0.7, 0], [0, 1.5, 0.5], [0, 0, 0.8]] + 0.4
)
COV = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 0.5]])


def named(term):
    return term, [term]


def custom(data, constrain):
    return (m := gel.expect(data)), constrain(m)


# From data and their unit to a key and constraints.
TERMS = [
    lambda x, s: named(gel.Moments(x, 0.1 * s)),
    lambda x, s: named(gel.Moments(x, lower=-s, upper=np.array([0.1, 0.2, 9]) * s)),
    lambda x, s: named(gel.NormBall(x, radius=0.1 * s)),
    lambda x, s: named(gel.NormBall(x, radius=0.1, cov=COV * s**2, norm=1)),
    *(
        lambda x, s, cov=cov, norm=norm: named(gel.NormBall(x, radius=0.1, cov=cov, norm=norm))
        for cov in ("sample", "diagonal")
        for norm in (1, 2, np.inf)
    ),
    lambda x, s: named(gel.Ridge(x, delta=0.3, cov="sample")),
    lambda x, s: named(gel.Ridge(x, delta=0.3, cov="diagonal")),
    lambda x, s: custom(x, lambda m: [cp.norm(m, 3) <= 0.1 * s]),
    lambda x, s: custom(x, lambda m: [cp.diff(m) >= 0.3 * s]),
]


@pytest.mark.parametrize("build", TERMS)
@pytest.mark.parametrize(("unit", "normalize"), [(1, True), (1e4, False), (1e-3, True)])
def test_derivatives_in_the_data(build, unit, normalize):
    base = np.r_[0, np.linspace(1, 2, 39)]

    def solved(data):
        key, constraints = build(unit * data, unit)
        return key, solve(gel.ET(), *constraints, base_weights=base, normalize=normalize)

    move = 1e-4 * np.random.default_rng(1).normal(size=DATA.shape)
    key, solution = solved(DATA)
    change = (solved(DATA + move)[1].statistic - solved(DATA - move)[1].statistic) / 2
    assert np.vdot(solution.derivative(key), unit * move) == pytest.approx(change, rel=1e-4)


def test_derivatives_with_two_samples_and_under_dominance():
    x, y = DATA[:, 0], DATA[:25, 2]

    def solved(move):
        order = gel.Dominates(x + move[:40], y, over=(0, 1), sample="a")
        mean = gel.Moments(y + move[40:], 0.6, sample="b")
        return order, mean, solve(gel.EL(), order, mean)

    move = 1e-5 * np.random.default_rng(1).normal(size=65)
    order, mean, solution = solved(0 * move)
    slopes = np.r_[solution.derivative(order), solution.derivative(mean)]
    assert slopes[:40].any()
    change = (solved(move)[2].statistic - solved(-move)[2].statistic) / 2
    assert slopes @ move == pytest.approx(change, rel=1e-4)


def test_a_derivative_has_the_shape_and_the_labels_of_the_data():
    frame = pd.DataFrame(DATA, index=np.arange(40)[::-1], columns=list("abc"))
    table, column = gel.Moments(frame[["a", "b"]], 0.2), gel.expect(frame["c"])
    solution = solve(gel.EL(), table, column <= 0.2)
    assert solution.derivative(table).index.equals(frame.index)
    assert list(solution.derivative(table).columns) == ["a", "b"]
    assert solution.derivative(column).index.equals(frame.index)
    m = gel.expect(DATA[:, :2, None] * DATA[:, None, :2])
    assert solve(gel.EL(), cp.trace(m) <= 3).derivative(m).shape == (40, 2, 2)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (gel.Moments(DATA[:, [0, 0]], 0.1), "depend on each other"),
        (gel.Moments([0, 0, 1, 2], 0), "edge"),
        (gel.Margins(list("aab"), {"a": 0.5, "b": 0.5}), "categories"),
        (gel.KernelBall(DATA, DATA + 0.1, radius=0.1), "no derivative"),
    ],
)
def test_no_derivative_is_given_where_there_is_none(term, message):
    solution = solve(gel.ET(), term)
    with pytest.raises(ValueError, match=message):
        solution.derivative(term)
    with pytest.raises(ValueError, match="not a term"):
        solution.derivative(gel.Moments(DATA))


def test_the_discrepancy_leaves_out_penalties():
    solution = solve(gel.ET(), gel.Ridge(DATA, delta=0.5))
    assert solution.discrepancy == pytest.approx(rel_entr(solution.weights, 1 / 40).sum())
    assert 80 * solution.discrepancy < 0.9 * solution.statistic
    x, y = DATA[:, 0], DATA[:25, 1]
    two = solve(gel.ChiSquare(), gel.Moments(x, sample="x"), gel.Moments(y, sample="y"))
    closed_forms = {"x": x.mean() ** 2 / x.var() / 2, "y": y.mean() ** 2 / y.var() / 2}
    assert two.discrepancy == pytest.approx(closed_forms)
    assert solve(gel.EL(), gel.Moments(x, 99)).discrepancy is None


def test_kinks_of_curved_sets_are_refused():
    x, m = DATA[:, 0], gel.expect(DATA)
    shares, bound, k = (
        gel.expect(np.c_[x > 0, x <= 0] * 1.0),
        gel.Moments(x, upper=0),
        gel.expect(x),
    )
    for key, constraints in [
        (shares, [shares == np.array([0.3, 0.7]), cp.norm(m) <= 0.3]),
        (bound, [bound, cp.exp(k) <= 1]),
        (k, [cp.norm(cp.hstack([k, m[1]])) <= 0.1, cp.norm(m[:2]) <= 0.1]),
    ]:
        with pytest.raises(ValueError, match="kink"):
            solve(gel.EL(), *constraints).derivative(key)


@pytest.mark.parametrize("samples", [{}, {"sample": "a", "reference_sample": "b"}])
def test_dominance_is_smooth_where_it_empties_some_rows(samples):
    def solved(move):
        term = gel.Dominates(DATA[:, 0] + move, [-1, 0.4, 0.9, 1.4], **samples)
        return term, solve(gel.ET(), term)

    move = 1e-5 * np.random.default_rng(1).normal(size=40)
    term, solution = solved(0)
    assert solution.witness.faces
    change = (solved(move)[1].statistic - solved(-move)[1].statistic) / 2
    assert solution.derivative(term) @ move == pytest.approx(change, rel=1e-4)
    assert abs(change) > 1e-7


def test_a_derivative_in_the_data_keeps_its_parameters_and_leaves_the_data():
    m, p = gel.expect(x := DATA[:, 0]), cp.Parameter(value=0.0)
    solution, p.value = solve(gel.ChiSquare(), cp.exp(m) <= 1 + p), 5.0
    assert solution.derivative(m).sum() == pytest.approx(80 * x.mean() / x.var(), rel=1e-5)
    assert (m.sheet.values[:, 0] == x).all()
