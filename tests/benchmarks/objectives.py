"""The rows of the speed table that are about objectives and robust decisions."""

import cvxpy as cp
import numpy as np
from scipy.special import expit
from statsmodels.emplike.descriptive import DescStat

import cvxgel as gel

QUANTILE = 3.841458821


def races():
    yield from (budget_race(n, q) for n, q in ((200, 3), (1_000_000, 10)))
    x = np.random.default_rng(0).lognormal(size=300)
    yield (
        'mean_interval, "chi2", n = 300',
        lambda: tuple(gel.inference.mean_interval(x, calibration="chi2")),
        "statsmodels",
        lambda: DescStat(x).ci_mean(),
        1e-5,
    )
    for n in (200, 1000, 20_000):
        yield from linear_races(n)
    for n in (100, 2000, 20_000):
        yield logistic_race(n, 10)
    yield from (
        portfolio_race(*case)
        for case in ((100, 3, False), (500, 20, False), (2000, 30, True), (20_000, 5, True))
    )


def budget_race(n, q):
    xi = np.random.default_rng(0).normal(size=(n, q))

    def best():
        m = gel.expect(xi)
        return gel.Problem(gel.EL(), [m[1:] == 0]).maximize(m[0], budget=40).value

    def held():
        m = gel.expect(xi)
        return gel.Problem(gel.EL(), [m[1:] == 0, m[0] >= level]).solve().statistic / 40 * level

    level = best()
    return f"maximize, n = {n:,}, q = {q}", best, "a solve at its level", held, 1e-5


def linear_races(n):
    z = np.random.default_rng(0).lognormal(size=(n, 4))
    target = z[:, 1:].mean(axis=0) * [1.05, 0.97, 1.03]
    means = gel.Moments(z[:, 1:], target)

    def by_hand(objective, constrain):
        r, b = cp.Variable(n), cp.Variable()
        needed = [cp.sum(r) == n, r @ z[:, 1:] == n * target, *constrain(r, b)]
        return cp.Problem(cp.Minimize(objective(r, b)), needed).solve("HIGHS")

    for divergence, ends in (
        (gel.EL(), lambda r, b: [r >= 0]),
        (gel.Bounded(gel.ET(), 0.5, 2), lambda r, b: [r >= 0.5, r <= 2]),
    ):
        yield (
            f"minimize a mean with no budget, {divergence!r}, n = {n:,}",
            lambda d=divergence: gel.Problem(d, [means]).minimize(gel.expect(z[:, 0])).value,
            "CVXPY with HiGHS",
            lambda ends=ends: by_hand(lambda r, b: r @ z[:, 0] / n, ends),
            1e-4,
        )

    def least_range():
        b = cp.Variable()
        near = cp.abs(n * gel.weights(n) - 1) <= b
        return gel.Problem(gel.ChiSquare(), [means, near]).minimize(b).value

    if n <= 1000:
        yield (
            f"The least range of the ratios, n = {n:,}",
            least_range,
            "CVXPY with HiGHS",
            lambda: by_hand(lambda r, b: b, lambda r, b: [cp.abs(r - 1) <= b]),
            1e-5,
        )


def decision_race(work, loss, divergence, radius, needed=()):
    def cones():
        program = cp.Problem(cp.Minimize(gel.worst_case(loss, divergence, radius)), list(needed))
        program.solve("CLARABEL", max_step_fraction=0.8)
        return program.solution.opt_val

    def ours():
        return gel.minimize_worst_case(loss, divergence, radius, subject_to=needed).value

    return f"minimize_worst_case, {work}", ours, "the cone form", cones, 1e-4


def logistic_race(n, size):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(n, size))
    y = np.where(rng.random(n) < expit(z @ np.linspace(-1, 1, size)), 1, -1)
    loss = cp.logistic(-cp.multiply(y, z @ cp.Variable(size)))
    return decision_race(
        f"logistic, n = {n:,}, {size} variables", loss, gel.EL(), QUANTILE / (2 * n)
    )


def portfolio_race(n, assets, has_tail):
    returns = 0.01 + 0.04 * np.random.default_rng(3).standard_t(4, (n, assets))
    s, v = cp.Variable(assets), cp.Variable()
    loss = v + cp.pos(-returns @ s - v) / 0.05 if has_tail else -returns @ s
    work = f"{'CVaR' if has_tail else 'a portfolio'}, n = {n:,}, {assets} assets"
    radius = 0.01 if has_tail else -np.log(0.05)
    return decision_race(work, loss, gel.ET(), radius, [s >= 0, cp.sum(s) == 1])
