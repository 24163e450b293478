import cvxpy as cp
import numpy as np
import pytest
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
