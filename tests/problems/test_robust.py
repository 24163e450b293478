import cvxpy as cp
import numpy as np
import pytest
from scipy.special import expit
from statsmodels.datasets import grunfeld

import cvxgel as gel
from tests.support import DIVERGENCES, solve_tightly


def least_risk(returns, divergence, radius):
    x = cp.Variable(returns.shape[1], nonneg=True)
    risk = gel.worst_case(-returns @ x, divergence, radius)
    problem = cp.Problem(cp.Minimize(risk), [cp.sum(x) == 1])
    problem.solve()
    assert problem.status == "optimal"
    # The backend's own optimum must be what the certified value says.
    assert problem.solution.opt_val == pytest.approx(risk.value, abs=1e-7)
    return risk.value


def test_grunfeld_portfolio():
    values = grunfeld.load_pandas().data.pivot(index="year", columns="firm", values="value")
    returns = values.pct_change().dropna().to_numpy()
    assert least_risk(returns, gel.EL(), 3.841458821 / 38) == pytest.approx(-0.051111683, rel=1e-6)


def test_two_thousand_scenarios():
    returns = np.random.default_rng(0).standard_t(5, size=(2000, 10)) * 0.05 + 0.01
    assert least_risk(returns, gel.EL(), 1e-3) > -returns.mean(axis=0).max()


@pytest.mark.parametrize(("unit", "shift"), [(1, 0), (1e-9, 0), (1e6, 0), (1, 1e8)])
def test_the_worst_case_is_the_end_of_the_confidence_interval(unit, shift):
    volume = gel.datasets.nile()["volume"] * unit + shift
    high = gel.worst_case(volume, gel.EL(), 3.841458820694124 / 200).value
    assert (high - shift) / unit == pytest.approx(953.208399308809, rel=1e-9)


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
@pytest.mark.parametrize("radius", [0, 0.02, 5])
def test_cones_value_and_weights_agree_with_the_definition(divergence, radius, data):
    x, w, base = cp.Variable(4), cp.Variable(30), np.r_[0, np.linspace(1, 2, 29)]
    risk = gel.worst_case(data[:30] @ x, divergence, radius, base_weights=base)
    assert risk.is_convex()
    assert risk.value is None
    point = np.array([1, -2, 0.5, 3])
    losses, ball = data[:30] @ point, [cp.sum(w) == 1, divergence.expression(w, base) <= radius]
    expected = (
        solve_tightly(cp.Problem(cp.Maximize(losses @ w), ball))
        if radius
        else base @ losses / base.sum()
    )
    x.value = point
    assert [risk.value, (2 * risk).value / 2, risk.weights @ losses] == pytest.approx(
        [expected] * 3, rel=1e-6
    )
    bound = cp.Variable()
    assert solve_tightly(
        cp.Problem(cp.Minimize(bound), [risk <= bound, x == point])
    ) == pytest.approx(expected, rel=1e-6)


def test_a_convex_loss_needs_nonnegative_weights(data):
    x = cp.Variable()
    loss = cp.abs(data[:, 0] - x)
    with pytest.raises(ValueError, match=r"Bounded\(ChiSquare\(\), lower=0\)"):
        gel.worst_case(loss, gel.ChiSquare(), 0.1)
    risk = gel.worst_case(loss, gel.Bounded(gel.ChiSquare(), lower=0), 0.1)
    best = solve_tightly(cp.Problem(cp.Minimize(risk)))
    for nudge in (0.05, -0.1):
        x.value += nudge
        assert risk.value > best


C = 3.841458821


@pytest.mark.parametrize("unit", [1, 1e4])
def test_newsvendor(unit):
    demand, order = unit * np.random.default_rng(0).lognormal(4, 0.5, 5000), cp.Variable()
    loss = cp.maximum(order - demand, 3 * (demand - order))
    found = gel.minimize_worst_case(loss, gel.EL(), C / 10_000)
    assert found.certificate.lower <= (46.26193572 + 1e-8) * unit
    assert found.value == pytest.approx(46.26193572 * unit, rel=1e-6)
    assert found.weights @ loss.value == pytest.approx(found.value)


@pytest.mark.parametrize("unit", [1, 1e4])
def test_logistic_loss(unit):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(20_000, 10))
    y = np.where(rng.random(20_000) < expit(z @ np.linspace(-1, 1, 10)), 1, -1)
    loss = cp.logistic(-cp.multiply(y, unit * z @ cp.Variable(10)))
    found = gel.minimize_worst_case(loss, gel.EL(), C / 40_000)
    assert found.value == pytest.approx(0.46599360, rel=1e-6)


@pytest.mark.parametrize("unit", [1, 1e4])
def test_conditional_value_at_risk(unit):
    returns = np.random.default_rng(0).standard_t(5, (1000, 2)) * [0.01, 0.02] + [0.0003, 0.0008]
    s, v = cp.Variable(2, nonneg=True), cp.Variable()
    loss = v + cp.pos(-unit * returns @ s - v) / 0.05
    found = gel.minimize_worst_case(loss, gel.ET(), 0.1, subject_to=[cp.sum(s) == 1])
    assert found.value == pytest.approx(0.0400583 * unit, rel=1e-5)
    assert s.value.sum() == pytest.approx(1)


DECISIONS = {
    "least squares": lambda x, d: (cp.square(d[:, :3] @ x - d[:, 3]), []),
    "median in a ball": lambda x, d: (cp.abs(d[:, :3] @ x - d[:, 3] - 1), [cp.norm(x) <= 0.1]),
    "portfolio": lambda x, d: (-d[:, :3] @ x, [cp.sum(x) == 1, x >= 0]),
    "growth": lambda x, d: (-cp.log(np.exp(d[:, :3] / 9) @ x), [cp.sum(x) <= 1, x >= 0]),
    "centre": lambda x, d: (cp.norm(d[:, :3] - x[None, :], axis=1), [x[0] >= 2]),
    "hinge": lambda x, d: (
        cp.pos(1 - cp.multiply(np.sign(d[:, 3]), d[:, :3] @ x)) + 0.1 * cp.norm1(x),
        [],
    ),
    "auxiliary": lambda x, d: (
        cp.huber(d[:, :3] @ x - d[:, 3] - d[:, 0]),
        [cp.abs(x) <= (u := cp.Variable(3)), cp.sum(u) <= 0.3],
    ),
}


@pytest.mark.parametrize("name", DECISIONS)
@pytest.mark.parametrize("is_cut", [False, True])
def test_decisions_match_the_cone_form(name, is_cut, data):
    loss, subject_to = DECISIONS[name](cp.Variable(3), data)
    m = gel.expect(data[:, :2])
    cuts = [m[0] == data[:, 0].mean(), m[1] <= data[:, 1].mean()] * is_cut
    risk = gel.worst_case(loss, gel.ET(), 0.05, constraints=cuts)
    expected = solve_tightly(cp.Problem(cp.Minimize(risk), subject_to))
    found = gel.minimize_worst_case(loss, gel.ET(), 0.05, subject_to=subject_to, constraints=cuts)
    assert found.status == "optimal"
    assert found.certificate.lower - 1e-8 <= expected <= found.certificate.upper + 1e-8
    assert risk.value == pytest.approx(found.value, abs=1e-7)


def test_decisions_that_are_infeasible_or_unbounded(data):
    x = cp.Variable()
    loss = (data[:, 0] + 5) * x
    assert gel.minimize_worst_case(loss, gel.EL(), 0.01).status == "unbounded"
    empty = gel.minimize_worst_case(loss, gel.EL(), 0.01, subject_to=[x >= 1, x <= 0])
    assert (empty.status, x.value) == ("infeasible", None)
    far = gel.Moments(data[:, 0], data[:, 0].mean() + 0.5)
    assert "least W" in gel.minimize_worst_case(loss, gel.EL(), 1e-4, constraints=[far]).message


def test_gradient_matches_differences(data):
    x = cp.Variable(4, value=np.ones(4))
    risk = gel.worst_case(cp.square(data @ x), gel.EL(), 0.05)
    slope, here = (2 * risk).grad[x].toarray()[0, 0], risk.value
    x.value = x.value + [1e-5, 0, 0, 0]
    assert slope == pytest.approx(2e5 * (risk.value - here), rel=1e-3)


@pytest.mark.filterwarnings("ignore:You are solving a parameterized")
@pytest.mark.parametrize("is_cut", [False, True])
def test_parameters_of_a_worst_case_stay_live(data, is_cut):
    x, radius, view = cp.Variable(4, nonneg=True), cp.Parameter(nonneg=True), cp.Parameter()
    cuts = [gel.Moments(data[:, 0], view)] * is_cut
    risk = gel.worst_case(data @ x, gel.EL(), radius, constraints=cuts)
    problem = cp.Problem(cp.Minimize(risk), [cp.sum(x) == 1])
    for radius.value, view.value in ((0.02, data[:, 0].mean()), (0.1, data[:, 0].mean() - 0.1)):
        assert solve_tightly(problem) == pytest.approx(risk.value, abs=1e-6)


def test_a_constraint_beside_a_worst_case_is_an_error(data):
    x = cp.Variable(4, nonneg=True)
    risk = gel.worst_case(data @ x, gel.EL(), 0.1)
    for stray in (gel.expect(data[:, 0]) == 0, gel.weights(len(data)) <= 0.1):
        with pytest.raises(ValueError, match="constraints="):
            cp.Problem(cp.Minimize(risk), [cp.sum(x) == 1, stray]).solve()
    family = gel.Dominates(data[:, 0], data[:, 0] - 0.1)
    risk = gel.worst_case(data @ x, gel.EL(), 0.1, constraints=[family])
    with pytest.raises(ValueError, match="use minimize_worst_case"):
        cp.Problem(cp.Minimize(risk), [cp.sum(x) == 1]).solve()


def test_the_best_decision_may_be_to_hold_nothing():
    returns, x = np.random.default_rng(0).normal(5e-4, 0.01, (250, 4)), cp.Variable(4)
    for subject_to in ([cp.sum(x) == 0], []):
        found = gel.minimize_worst_case(-returns @ x, gel.EL(), 0.05, subject_to=subject_to)
        assert (found.status, found.value) == ("optimal", pytest.approx(0, abs=1e-12))
