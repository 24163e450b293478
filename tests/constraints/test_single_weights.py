"""Caps and penalties that add up a convex term in each weight, which Newton's method takes."""

import cvxpy as cp
import numpy as np
import pytest

import cvxgel as gel
from cvxgel.checker import judge
from cvxgel.solvers import routes
from cvxgel.solvers.primal import route
from tests.support import counting, solve_tightly

N = 60
RNG = np.random.default_rng(0)
X, Y = RNG.lognormal(size=(N, 2)), RNG.normal(size=N)
FACTORS, CENTRES = RNG.uniform(0.5, 2, N), RNG.uniform(0.7, 1.3, N) / N
UNEVEN = np.r_[0, 0, RNG.uniform(0.5, 2, N - 2)]
DIVERGENCES = [gel.EL(), gel.ChiSquare(), gel.Bounded(gel.ET(), 0.5, 2)]
KINKED = {
    "norm1": lambda w: cp.norm1(w - CENTRES),
    "abs with factors": lambda w: FACTORS @ cp.abs(1 - N * w) / N,
    "pos": lambda w: 2 * cp.sum(cp.pos(w - CENTRES)),
    "maximum": lambda w: cp.sum(cp.maximum(2 * (w - CENTRES), (CENTRES - w) / 2)),
    "some rows and a linear term": lambda w: cp.norm1(w[:40] - CENTRES[:40]) + 3 * w[-1],
    "kinks out of range": lambda w: cp.norm1(w - np.resize([1, 3, -1], N) / N),
}
SMOOTH = {"squares": lambda w: N * cp.sum_squares(w - CENTRES) + 7, "linear": lambda w: Y @ w}


def target(masses):
    return masses @ X + 0.15


def ours(divergence, masses, *terms):
    """In large units and far from 0."""
    means = gel.Moments(1e4 * X + 1e7, 1e4 * target(masses) + 1e7)
    return gel.Problem(divergence, [means, *terms], base_weights=masses)


def plain(divergence, masses):
    """The weights, W, and the constraints. A row of no mass has no variable."""
    kept = masses > 0
    ratios = cp.Variable(kept.sum())
    w = (np.eye(N) * masses)[:, kept] @ ratios
    cost, needed = divergence.cost_dcp(ratios)
    return (
        w,
        2 * kept.sum() * masses[kept] @ cost,
        [*needed, cp.sum(w) == 1, w @ X == target(masses)],
    )


@pytest.fixture(params=["even", "uneven"])
def masses(request):
    return np.full(N, 1 / N) if request.param == "even" else UNEVEN / UNEVEN.sum()


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
@pytest.mark.parametrize("name", KINKED)
def test_a_cap_with_kinks_agrees_with_plain_cvxpy(name, divergence, masses):
    term, (w, statistic, needed) = KINKED[name], plain(divergence, masses)
    free = ours(divergence, masses).solve()
    solve_tightly(cp.Problem(cp.Minimize(statistic + 30 * term(w)), needed))
    bound = term(w).value  # One that binds, and can be met.
    expected = solve_tightly(cp.Problem(cp.Minimize(statistic), [*needed, term(w) <= bound]))
    found = ours(divergence, masses, term(gel.weights(N)) <= bound).solve("NEWTON")
    assert found.statistic == pytest.approx(expected, rel=1e-6)
    assert found.statistic > free.statistic + 1e-3


@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
@pytest.mark.parametrize("name", KINKED | SMOOTH)
def test_a_penalty_agrees_with_plain_cvxpy(name, divergence, masses):
    term, (w, statistic, needed) = (KINKED | SMOOTH)[name], plain(divergence, masses)
    expected = solve_tightly(cp.Problem(cp.Minimize(statistic + 80 * term(w)), needed))
    found = ours(divergence, masses, gel.Penalty(80 * term(gel.weights(N)))).solve("NEWTON")
    assert found.statistic == pytest.approx(expected, rel=1e-6)


def test_a_penalty_beside_caps_and_bounds_under_a_budget(masses):
    def terms(w):
        return 20 * KINKED["norm1"](w), [w <= 2.2 * masses + 1e-6, cp.sum_squares(w) <= 1.4 / N]

    w, statistic, needed = plain(gel.ET(), masses)
    penalty, more = terms(w)
    twin = cp.Problem(cp.Minimize(-Y @ w), [*needed, *more, statistic + penalty <= 20])
    penalty, more = terms(gel.weights(N))
    problem = ours(gel.ET(), masses, gel.Penalty(penalty), *more)
    found = problem.maximize(gel.expect(Y), budget=20, solver="NEWTON")
    assert (found.value, found.statistic) == pytest.approx((-solve_tightly(twin), 20), abs=1e-5)


def test_a_lasso_on_many_weights_is_a_soft_threshold():
    """Under chi-square with a free mass, each ratio minimizes (r - 1)²/2 + |r - 1|/2 - r y."""
    n = 50_000
    y, w = np.random.default_rng(0).normal(size=n), gel.weights(n)
    penalty = gel.Penalty(2 * n * (cp.norm1(w - 1 / n) / 2 - y @ w))
    found = gel.Problem(gel.ChiSquare(), [penalty], normalize=False).solve("NEWTON")
    assert n * found.weights == pytest.approx(1 + np.sign(y) * np.maximum(abs(y) - 0.5, 0))


def test_a_total_variation_of_zero_leaves_the_base_weights():
    needed = [cp.norm1(gel.weights(N) - 1 / N) <= 0, gel.Penalty(-20 * gel.expect(Y))]
    found = gel.Problem(gel.EL(), needed).solve("NEWTON")
    assert found.statistic == pytest.approx(-20 * Y.mean(), abs=1e-5)


def test_a_total_variation_that_cannot_reach_the_target_is_infeasible():
    """Moving a mass of b/2 shifts a mean by at most that times the range of the data."""
    w, reach = gel.weights(N), 0.005 * np.ptp(Y)
    statuses = [
        gel.Problem(gel.ET(), [gel.Moments(Y, Y.mean() + move), cp.norm1(w - 1 / N) <= 0.01])
        .solve("NEWTON")
        .status
        for move in (0.99 * reach, 1.01 * reach)
    ]
    assert statuses == ["optimal", "infeasible"]


@pytest.mark.parametrize(
    "terms",
    [
        lambda w: [cp.norm1(cp.diff(w)) <= 0.3],
        lambda w: [cp.norm1(w - CENTRES) + cp.norm1(w - 1 / N) <= 0.6],
        lambda w: [cp.norm1(w - CENTRES) <= 0.3, cp.sum(cp.pos(w - 1 / N)) <= 0.1],
        lambda w: [cp.norm1(w - CENTRES) + N * cp.sum_squares(w) <= 1.4],
        lambda w: [gel.Penalty(30 * cp.norm(w - CENTRES) - 1)],
    ],
)
def test_other_sums_are_left_to_the_conic_route(terms):
    problem = ours(gel.ET(), np.full(N, 1 / N), *terms(gel.weights(N)))
    with pytest.raises(ValueError, match="no small dual"):
        problem.solve("NEWTON")
    assert problem.solve().status == "optimal"


@pytest.mark.parametrize("is_direct", [True, False])
@pytest.mark.parametrize("divergence", DIVERGENCES, ids=repr)
def test_a_term_that_ties_neighbours_goes_to_clarabel(divergence, is_direct, monkeypatch):
    monkeypatch.setattr(routes, "_QUICKER_DIRECT", N * is_direct)
    through_cvxpy, masses = counting(monkeypatch, route, "run"), np.full(N, 1 / N)
    rough = gel.Penalty(30 * cp.norm1(cp.diff(gel.weights(N))))
    found = ours(divergence, masses, rough, gel.Ridge(Y, 0.3, delta=0.5)).solve()
    w, statistic, needed = plain(divergence, masses)
    statistic += 30 * cp.norm1(cp.diff(w)) + N * cp.square(Y @ w - 0.3) / 0.5
    assert found.statistic == pytest.approx(
        solve_tightly(cp.Problem(cp.Minimize(statistic), needed))
    )
    assert (found.solver, not through_cvxpy) == ("CLARABEL", is_direct)


def test_a_cap_with_a_small_multiplier_is_checked_once(monkeypatch):
    """A few huge ratios make it bind, and a step that is short for the dual moves those far."""
    checks = counting(monkeypatch, judge, "check")
    for seed in range(10):
        x = np.random.default_rng(seed).normal(size=(2000, 2))
        means = gel.Moments(x, x.mean(axis=0) + 0.3)
        size = gel.Problem(gel.EL(), [means]).solve().effective_size
        checks.clear()
        found = gel.Problem(gel.EL(), [means, gel.EffectiveSize(1.01 * size)]).solve()
        assert (found.effective_size, len(checks)) == (pytest.approx(1.01 * size), 1)


@pytest.mark.parametrize("divergence", [gel.ChiSquare(), gel.QuasiEL(0.1), gel.ET()], ids=str)
def test_an_effective_size_above_the_rows_is_alone_at_fault_on_many_rows(divergence):
    """No backend takes over at this size, and signed weights need a ray whose scores are all 0."""
    n, draws = 140_000, np.random.default_rng(1)
    z = np.repeat(np.c_[np.sort(draws.lognormal(0, 0.8, 200)), draws.normal(size=200)], 700, 0)
    ridge = gel.Ridge(z, z.mean(axis=0) + np.array([0.5, 0.2]), delta=0.1)
    found = gel.Problem(divergence, [ridge, gel.EffectiveSize(n / 0.999)]).solve()
    assert found.status == "infeasible"
    assert "weights meet EffectiveSize." in found.message
