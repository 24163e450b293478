"""The printed dual against textbook derivations, and the solved dual against W."""

import re

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import cvxgel as gel
from tests.duals.textbook_duals import SETS, symmetric
from tests.support import by_hand, solve_tightly

X = np.random.default_rng(0).normal(size=(80, 3)) + [0.35, 0.15, -0.1]
PSI = {
    gel.EL(): lambda x: -cp.log(1 - x),
    gel.ET(): lambda x: cp.exp(x) - 1,
    gel.ChiSquare(): lambda x: x + cp.square(x) / 2,
    gel.QuasiEL(0.1): lambda x: 0.1 * (x + cp.square(x) / 2) - 0.9 * cp.log(1 - x),
}


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("divergence", PSI, ids=repr)
def test_the_dual_is_the_textbooks(divergence, name):
    constrain, derive, lines = SETS[name]
    problem = gel.Problem(divergence, constrain(gel.expect(X)))
    explanation, statistic = problem.explain(), problem.solve().statistic
    assert [line for line in lines if line not in explanation] == []
    (lam, h, conditions), mu = derive(), cp.Variable()
    objective = 160 * (h + mu) - 2 * cp.sum(PSI[divergence](mu + X @ lam))
    by_hand = solve_tightly(cp.Problem(cp.Maximize(objective), conditions))
    ours = problem.dual()
    assert [by_hand, solve_tightly(ours)] == pytest.approx([statistic] * 2, rel=1e-6)
    assert not re.search(r"var\d|np\.|Approx", str(ours) + explanation)
    for short in re.findall(r"At the solution this is (\S+)\.", explanation):
        assert float(short) == pytest.approx(statistic, rel=1e-5)
    assert ("Shorter form" in explanation) != isinstance(divergence, gel.QuasiEL)


@pytest.mark.parametrize(
    "constrain",
    [
        lambda m, s: [cp.huber(m, 0.05 * s) <= 0.005 * s**2, cp.min(m) >= -0.02 * s],
        lambda m, s: [cp.norm(cp.pos(m)) + 2 * cp.max(cp.abs(m)) <= 0.3 * s],
        lambda m, s: [cp.lambda_max(symmetric(m)) <= 0.1 * s, cp.normNuc(symmetric(m)) <= 0.2 * s],
        lambda m, s: [cp.log(m[0] + s) + cp.log(m[2] + s) >= 2 * np.log(1.3 * s)],
        lambda m, s: [cp.inv_pos(m[0]) <= 2 / s, cp.geo_mean(m + s) >= 1.3 * s],
        lambda m, s: [cp.quad_form(m, np.ones((3, 3))) <= 0.01 * s**2, m <= [np.inf, 0, np.inf]],
        lambda m, s: [cp.ExpCone(m[0], s + m[1], s + m[2])],
        lambda m, s: [cp.PowCone3D(m[2] + 0.1 * s, m[1], m[0], 0.3)],
        lambda m, s: [symmetric(m) == cp.Variable((2, 2), PSD=True)],
        lambda m, s: [m == np.tri(3) @ cp.Variable(3, nonneg=True)],
        lambda m, s: [cp.sum(cp.norm(symmetric(m), axis=0)) <= 0.1 * s],
        lambda m, s: [cp.sum_squares(w := gel.weights(80)) <= 0.0145, w <= 0.025, m[0] == 0],
    ],
)
@pytest.mark.parametrize("unit", [1, 1e4, 1e-3])
def test_other_sets_in_real_units(constrain, unit):
    problem = gel.Problem(gel.EL(), constrain(gel.expect(unit * X), unit))
    statistic = problem.solve().statistic
    assert statistic > 0.1
    assert solve_tightly(problem.dual()) == pytest.approx(statistic, rel=1e-5)


@pytest.mark.parametrize(("unit", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_extreme_units_and_shifts(unit, shift):
    data = X * unit + shift
    bounds = gel.Moments(data[:, 2], lower=0.1 * unit + shift)
    problem = gel.Problem(gel.EL(), [gel.expect(data[:, :2]) <= shift, bounds])
    dual = problem.dual()
    assert dual.solve("CLARABEL") == pytest.approx(problem.solve().statistic, rel=1e-6)
    assert (proof := problem.certify(*problem.read(dual))).status == "optimal", proof.message


def test_named_variables_hold_the_multipliers_in_the_users_units():
    m = gel.expect(pd.DataFrame(100 * X, columns=["a", "b", "c"]), name="pay")
    ranking, cap = m["a"] <= m["b"], m - pd.Series({"c": 0, "b": 0, "a": 1}) <= 10
    problem = gel.Problem(gel.ET(), [ranking, cap])
    dual, solution = problem.dual(), problem.solve()
    solve_tightly(dual)
    assert dual.var_dict["nu_2"].value == pytest.approx(solution.multiplier(cap), abs=1e-7)
    assert 160 * solution.multiplier(cap) == pytest.approx(cap.dual_value)
    assert "pay['a'] <= pay['b']" in problem.explain()
    assert "−log Σ_i p_i exp(λ_pay′ξ_(pay,i))" in problem.explain().replace("− log", "−log")
    assert problem.primal().solve("CLARABEL") == pytest.approx(solution.statistic, rel=1e-5)


def test_short_forms_for_equalities():
    assert "W = 2 max Σ_i log(1 − λ_1′ξ_1i)" in gel.Problem(gel.EL(), [gel.Moments(X)]).explain()
    assert "n (Pξ)′V^(−1) Pξ" in gel.Problem(gel.ChiSquare(), [gel.Moments(X)]).explain()


def test_samples_and_objectives_are_explained():
    a, b = gel.expect(X[:30, 0], sample="a"), gel.expect(X[30:, 0], sample="b")
    explanation = gel.Problem(gel.EL(), [a >= 0]).maximize(a - b, budget=3).explain()
    assert all(line in explanation for line in ("μ_a", "s_b", "Objective", "m_a - m_b"))
    assert max(map(abs, explanation.kkt.values())) < 1e-6


def test_users_names_stay_text():
    m = gel.expect(X, name='<b>"$\\x{_')
    explanation = gel.Problem(gel.EL(), [cp.diff(m) >= 0]).explain()
    assert "<b>" not in explanation._repr_html_()
    assert "\\x{" not in explanation.latex


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        (
            lambda m: cp.abs((1 + 2j) * m[0] - 1j * m[1]) <= 0.1,
            lambda m: cp.norm(cp.hstack([m[0], 2 * m[0] - m[1]])) <= 0.1,
        ),
        (
            lambda m: cp.sum(cp.maximum(m, np.array([-np.inf, 0.2, -np.inf]))) <= 0,
            lambda m: m[0] + cp.maximum(m[1], 0.2) + m[2] <= 0,
        ),
        (
            lambda m: cp.sum(cp.minimum(m, np.array([np.inf, 0.2, np.inf]))) >= 1,
            lambda m: m[0] + cp.minimum(m[1], 0.2) + m[2] >= 1,
        ),
    ],
)
def test_complex_and_infinite_constants_inside_an_atom(written, plain):
    expected = pytest.approx(by_hand(gel.EL(), 80, lambda w: [plain(w @ X)]), rel=1e-6)
    problem = gel.Problem(gel.EL(), [written(gel.expect(X))])
    assert (problem.solve().status, problem.solve().statistic) == ("optimal", expected)
    assert solve_tightly(problem.dual()) == expected
    assert str(problem.explain())
