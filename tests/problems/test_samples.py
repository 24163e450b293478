"""Problems on several samples."""

import cvxpy as cp
import numpy as np
import pytest
from statsmodels.emplike.elanova import ANOVA

import cvxgel as gel
from tests.support import DIVERGENCES, covering, solve_tightly

_rng = np.random.default_rng(0)
DATA = {k: _rng.exponential(s, n) for k, s, n in (("a", 1, 40), ("b", 1.5, 90), ("c", 1.2, 60))}
A, B, C = DATA.values()


def means(unit=1.0):
    return [gel.expect(unit * own, sample=label) for label, own in DATA.items()]


def by_hand(constrain, base=None):
    w = {label: cp.Variable(len(own)) for label, own in DATA.items()}
    cost = 0
    for label, own in w.items():
        p = np.asarray((base or {}).get(label, np.ones(own.size)))
        ratios = cp.multiply(own, p.sum() / p)
        cost += 2 * own.size * p / p.sum() @ (ratios - 1 - cp.log(ratios))
    masses = [cp.sum(own) == 1 for own in w.values()]
    return solve_tightly(cp.Problem(cp.Minimize(cost), masses + constrain(*w.values())))


@pytest.mark.parametrize("unit", [1, 1e4, 1e-3])
def test_equal_means(unit):
    a, b, c = means(unit)
    assert gel.Problem(gel.EL(), [a == b]).solve().statistic == pytest.approx(3.02477137, rel=1e-7)
    three = gel.Problem(gel.EL(), [a == b, b == c]).solve().statistic
    assert three == pytest.approx(3.09861774, rel=1e-7)


def test_analysis_of_variance_matches_statsmodels():
    a, b, c = means()
    statistic, _, common, _ = ANOVA(list(DATA.values())).compute_ANOVA(
        mu_start=1.3, return_weights=1
    )
    assert gel.Problem(gel.EL(), [a == b, b == c]).solve().statistic == pytest.approx(statistic)
    assert a.value == pytest.approx(common, rel=1e-3)


@pytest.mark.parametrize(
    ("divergence", "normalize"), covering(DIVERGENCES, [True, False]), ids=repr
)
def test_every_route_and_report(divergence, normalize):
    a, b, c = means()
    terms = [
        a == b,
        cp.norm(cp.hstack([b - 1.3, c - 1.3])) <= 0.05,
        gel.NormBall(np.c_[A, A**2], [1.25, 3.2], radius=0.3, sample="a"),
        gel.Ridge(C**2, 3, delta=2, sample="c"),
    ]
    base = {"b": 1 + np.arange(90) % 2}
    problem = gel.Problem(divergence, terms, base_weights=base, normalize=normalize)
    assert problem.verify(["NEWTON", "CLARABEL"]).ok
    solution = problem.solve()
    assert {k: len(w) for k, w in solution.weights.items()} == {"a": 40, "b": 90, "c": 60}
    assert solution.expectation(B, sample="b") == pytest.approx(a.value)
    assert "effective sample size" in solution.summary()
    assert "KKT" in problem.explain()
    proof = problem.certify(solution.weights, dict(solution.multipliers), solution.mass_multiplier)
    assert proof.lower == pytest.approx(solution.statistic, rel=1e-5)
    for program in (problem.primal(), problem.dual()):
        assert solve_tightly(program) == pytest.approx(solution.statistic, rel=1e-5)
        assert problem.read(program).weights["c"] == pytest.approx(solution.weights["c"], abs=1e-4)


def test_named_constraints_and_weights_match_a_model_by_hand():
    a, b, c = means()
    base = {"a": 1 + np.arange(40) % 3}
    terms = [
        a + 0.05 >= b,
        gel.EffectiveSize(88.5, sample="b"),
        gel.weights(60, sample="c") <= 0.019,
        gel.Moments(C, lower=1.4, sample="c"),
    ]
    expected = by_hand(
        lambda u, v, w: [A @ u + 0.05 >= B @ v, cp.norm(v) <= 88.5**-0.5, w <= 0.019, C @ w >= 1.4],
        base,
    )
    for solver in ("NEWTON", "CLARABEL"):
        found = gel.Problem(gel.EL(), terms, base_weights=base).solve(solver)
        assert found.statistic == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("order", [1, 2])
def test_dominance_reweights_both(order):
    t = np.r_[A, B][(np.r_[A, B] >= 0.2) & (np.r_[A, B] <= 3)]
    t = np.r_[t, 0.2, 3][:, None]
    f = (lambda x: 1.0 * (x <= t)) if order == 1 else (lambda x: np.maximum(t - x, 0))
    term = gel.Dominates(A, B, order=order, over=(0.2, 3), sample="a", reference_sample="b")
    problem = gel.Problem(gel.EL(), [term])
    assert problem.verify(["NEWTON", "CLARABEL"]).ok
    expected = by_hand(lambda u, v, w: [f(A) @ u <= f(B) @ v])
    assert problem.solve().statistic == pytest.approx(expected, rel=1e-6)
    assert "at most" in problem.solve().summary()


def test_conflict_and_refusals():
    a, b, _ = means()
    tie, far = a == b, gel.Moments(B, lower=A.max() + 0.1, sample="b")
    problem = gel.Problem(gel.ET(), [tie, gel.Moments(C, 1, sample="c"), far])
    assert problem.solve().status == "infeasible"
    assert [id(own) for own in problem.conflict()] == [id(tie), id(far)]
    with pytest.raises(ValueError, match="names no sample"):
        gel.Problem(gel.EL(), [a == gel.expect(B)])
    with pytest.raises(ValueError, match="its own sample="):
        gel.Problem(gel.EL(), [gel.expect(A) == gel.expect(B)])
    with pytest.raises(ValueError, match="'z', which no constraint"):
        gel.Problem(gel.EL(), [tie], base_weights={"z": A})
    with pytest.raises(ValueError, match="'z', which has no data"):
        gel.Problem(gel.EL(), [tie, gel.EffectiveSize(3, sample="z")])
