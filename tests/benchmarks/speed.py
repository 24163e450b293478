"""cvxgel beside its peers, on one thread: ``python -m tests.benchmarks.speed [WORD ...]``."""

import argparse
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import cvxpy as cp
import numpy as np
import statsmodels.api as sm
from threadpoolctl import threadpool_limits

import cvxgel as gel
from tests.benchmarks import objectives, peers
from tests.benchmarks.timing import median_times
from tests.support import standardized_nile


def sample(n, q):
    """Gaussian rows, with a true mean one standard error from the target in every column."""
    return np.random.default_rng(0).normal(size=(n, q)) + 1 / np.sqrt(n)


def statistic(term, divergence=None):
    solution = gel.Problem(divergence or gel.EL(), [term]).solve()
    assert solution.status == "optimal"
    return solution.statistic


def equality(xi):
    return lambda: statistic(gel.Moments(xi))


def ordered(m):
    return [cp.diff(m) >= 0]


def rounded_set(xi):
    m = gel.expect(xi)
    problem = gel.Problem(gel.EL(), [*ordered(m), cp.norm(m, 3) <= 1 / np.sqrt(len(xi))])
    return problem.solve().statistic


def races():
    """The work, our call, the peer, its call, and how closely they must agree, if at all."""
    for n, q in ((1000, 5), (100_000, 10), (20_000, 100)):
        xi = sample(n, q)
        yield (
            f"EL, n = {n:,}, q = {q}",
            equality(xi),
            "statsmodels",
            lambda xi=xi: peers.statsmodels_el(xi),
            1e-6,
        )
    large, medium = sample(1_000_000, 10), sample(100_000, 10)
    work = "EL, n = 1,000,000, q = 10"
    yield work, equality(large), "one product ξ'ξ", lambda: large.T @ large, None
    yield from far_races(large)
    yield work, equality(large), "cvxgel on a tenth of the rows", equality(medium), None
    wide = sample(100_000, 20)
    yield (
        "ET, n = 100,000, q = 20",
        lambda: statistic(gel.Moments(wide), gel.ET()),
        "empirical_calibration",
        lambda: peers.entropy_balancing(wide),
        1e-4,
    )
    yield (
        "A cone and a 3-norm, n = 1,000,000, q = 10",
        lambda: rounded_set(large),
        "cvxgel's equality",
        equality(large),
        None,
    )
    for name, model, agreement in (
        ("textbook", peers.textbook, None),
        ("well-scaled", peers.well_scaled, 1e-5),
    ):
        yield (
            "Ordered means, n = 100,000, q = 10",
            lambda: statistic(*ordered(gel.expect(medium))),
            f"{name} CVXPY",
            lambda model=model: model(medium, ordered),
            agreement,
        )
    yield from weighting_races()
    yield from survey_races()
    yield from objectives.races()
    yield bootstrap_race()
    yield from small_races()
    yield from default_races(medium)
    yield exchange_race()
    yield interval_race()
    yield one_mean_race()
    yield summary_race()
    yield from censored_races()
    curves = np.random.default_rng(0).normal(size=(200, 100_000))
    yield (
        "ridge_test, n = 200, q = 100,000",
        lambda: gel.inference.ridge_test(curves).statistic,
        "one product ξξ'",
        lambda: curves @ curves.T,
        None,
    )
    rows, variances = curves[:, :20_000].copy(), np.geomspace(0.01, 100, 20_000)
    yield (
        "Ridge with a diagonal cov, n = 200, q = 20,000",
        lambda: statistic(gel.Ridge(rows, delta=1000, cov=variances)),
        "rescaled by hand",
        lambda: statistic(gel.Ridge(rows / np.sqrt(variances), delta=1000)),
        1e-6,
    )


def far_races(gaussian):
    skewed = np.exp(gaussian)
    skewed = (skewed - skewed.mean(axis=0)) / skewed.std(axis=0) + 1 / np.sqrt(len(skewed))
    for name, divergence, near, shift in (
        ("EL, Gaussian", gel.EL(), gaussian, 0.1),
        ("ET, Gaussian", gel.ET(), gaussian, 0.1),
        ("EL, lognormal", gel.EL(), skewed, -0.1),
        ("ET, lognormal", gel.ET(), skewed, -0.1),
    ):
        far = near + shift
        yield (
            f"Each mean 0.1 sd off, {name}, n = 1,000,000, q = 10",
            lambda far=far, divergence=divergence: statistic(gel.Moments(far), divergence),
            "a near target",
            lambda near=near, divergence=divergence: statistic(gel.Moments(near), divergence),
            None,
        )


def survey_races():
    n, rng = 20_000, np.random.default_rng(0)
    codes, y = rng.permutation(np.arange(n) % 1000), rng.normal(size=n)
    shares = dict(enumerate(rng.dirichlet(np.full(1000, 30))))
    sex = rng.integers(2, size=n)

    def solve():
        margins = [gel.Margins(codes, shares), gel.Margins(sex, {0: 0.48, 1: 0.52})]
        return gel.Problem(gel.ET(), margins).solve()

    solution, villages = solve(), np.arange(n) // 20
    for name, design in (
        ("", None),
        (", 1,000 clusters", gel.inference.Clusters(villages)),
        (", 1,000 clusters in 20 strata", gel.inference.Clusters(villages, villages % 20)),
    ):
        yield (
            f"calibrated_mean, 1,000 levels, n = 20,000{name}",
            lambda design=design: gel.inference.calibrated_mean(solution, y, sampling=design),
            "its solve",
            solve,
            None,
        )


def weighting_races():
    n, rng = 200_000, np.random.default_rng(0)
    codes = [rng.integers(levels, size=n) for levels in (2, 20, 80, 300)]
    shares = [rng.dirichlet(np.full(own.max() + 1, 30)) for own in codes]

    def solved(divergence, *terms, solver=None):
        solution = gel.Problem(divergence, terms).solve(solver)
        assert solution.status == "optimal"
        return solution.statistic

    def margins(codes=codes, shares=shares):
        pairs = zip(codes, shares, strict=True)
        return solved(gel.ET(), *(gel.Margins(own, dict(enumerate(s))) for own, s in pairs))

    def raking():
        w = np.full(n, 1 / n)
        for own, target in list(zip(codes, shares, strict=True)) * 20:
            w *= (target / np.bincount(own, w))[own]
        return 2 * n * w @ np.log(n * w)

    yield "Four margins, 402 levels, n = 200,000", margins, "20 sweeps of raking", raking, 1e-6
    many = [*codes[:3], rng.permutation(np.arange(n) % 14_898)]
    yield (
        "Four margins, 15,000 levels, n = 200,000",
        lambda: margins(many, [*shares[:3], rng.dirichlet(np.full(14_898, 30))]),
        "402 levels",
        margins,
        None,
    )
    xi = sample(n, 10) + 0.1
    means = gel.Moments(xi)
    yield (
        "w <= c, n = 200,000, q = 10",
        lambda: solved(gel.ET(), means, gel.weights(n) <= 1.8 / n),
        "Bounded",
        lambda: solved(gel.Bounded(gel.ET(), upper=1.8), means),
        1e-6,
    )
    yield (
        "A binding EffectiveSize, n = 200,000, q = 10",
        lambda: solved(gel.EL(), means, gel.EffectiveSize(0.9 * n)),
        "cvxgel's equality",
        lambda: solved(gel.EL(), means),
        None,
    )
    for name, term in (
        ("A binding cap on the total variation", lambda moved: moved <= 0.2),
        ("A Penalty on the total variation", lambda moved: gel.Penalty(0.1 * n * moved)),
    ):
        yield (
            f"{name}, n = 200,000, q = 10",
            lambda term=term: solved(gel.EL(), means, term(cp.norm1(gel.weights(n) - 1 / n))),
            "cvxgel's equality",
            lambda: solved(gel.EL(), means),
            None,
        )
    wide = rng.normal(size=(100, 1000))
    ball = gel.NormBall(wide, radius=0.96 * np.abs(wide.mean(axis=0)).sum(), norm=1)
    yield (
        "NormBall(norm=1), n = 100, q = 1,000",
        lambda: solved(gel.EL(), ball),
        "Clarabel",
        lambda: solved(gel.EL(), ball, solver="CLARABEL"),
        1e-5,
    )
    table = np.hstack([np.eye(len(s))[own] for own, s in zip(codes, shares, strict=True)])
    target, kept = np.concatenate(shares), np.delete(np.arange(402), [0, 2, 22, 102])
    fewer = np.ascontiguousarray(table[:, kept])
    yield (
        "Four margins as dense dummies",
        lambda: solved(gel.ET(), gel.Moments(table, target)),
        "one level dropped",
        lambda: solved(gel.ET(), gel.Moments(fewer, target[kept])),
        1e-6,
    )


def newsvendor(n):
    demand, order = np.random.default_rng(0).lognormal(4, 0.5, n), cp.Variable()
    loss = cp.maximum(order - demand, 3 * (demand - order))
    found = gel.minimize_worst_case(loss, gel.EL(), 3.841458821 / (2 * n))
    np.testing.assert_allclose(found.value, 44.98246329, rtol=1e-6)


def bootstrap_race():
    xi = sample(500, 3)

    def ours():
        options = {"calibration": "bootstrap", "resamples": 2000, "rng": 0}
        return gel.inference.moment_test(xi, **options).critical_value()

    def loop():
        picks, centred = np.random.default_rng(0).integers(500, size=(2000, 500)), xi - xi.mean(0)
        return np.quantile([peers.statsmodels_el(centred[rows]) for rows in picks], 0.95)

    # The resamples differ, so the two quantiles agree only to within their Monte Carlo error.
    return "Bootstrap, 2,000 resamples, n = 500, q = 3", ours, "a loop over statsmodels", loop, 0.1


def small_races():
    stack = np.random.default_rng(0).normal(size=(3000, 50, 3))
    yield (
        "statistics, 3,000 problems, n = 50, q = 3",
        lambda: gel.inference.statistics(stack),
        "a loop of solves",
        lambda: [statistic(gel.Moments(xi)) for xi in stack],
        1e-6,
    )
    wide = sample(1000, 300)
    yield (
        "300 expect variables, n = 1,000",
        lambda: gel.Problem(gel.EL(), [gel.expect(x) == 0 for x in wide.T]).solve().statistic,
        "one vector of them",
        lambda: statistic(gel.expect(wide) == 0),
        1e-6,
    )

    def importing(name):
        return lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True)

    yield "import cvxgel", importing("cvxgel"), "import cvxpy", importing("cvxpy"), None


def default_races(medium):
    def pvalue(rows, calibration=None):
        return lambda: gel.inference.moment_test(rows, calibration=calibration).pvalue

    yield (
        "The default test, n = 100,000, q = 10",
        pvalue(medium),
        '"chi2"',
        pvalue(medium, "chi2"),
        1e-9,
    )
    yield (
        "The default test, n = 50, q = 12",
        pvalue(sample(50, 12)),
        "q = 5",
        pvalue(sample(50, 5)),
        None,
    )


def exchange_race():
    z = np.resize(standardized_nile(), 2000)

    def ours():
        return statistic(
            gel.ForAll(lambda t: np.exp(t * z), (0.5, 3), upper=lambda t: np.exp(0.32 * t**2))
        )

    # About the coarsest grid whose error is below 1e-6 wherever the touching point falls.
    t = np.linspace(0.5, 3, 801)
    cuts = np.exp(np.outer(z, t) - 0.32 * t**2) - 1
    cuts /= cuts.std(axis=0)
    return (
        "ForAll, n = 2,000",
        ours,
        "well-scaled CVXPY on 801 points",
        lambda: peers.well_scaled(cuts, lambda m: [m <= 0]),
        1e-6,
    )


def interval_race():
    engel = gel.datasets.engel()

    def peer():
        ols = sm.OLS(engel["foodexp"], sm.add_constant(engel["income"])).fit()
        return ols.conf_int_el(1, lower_bound=0.35, upper_bound=0.62)

    return (
        "Engel's slope, fit and interval",
        lambda: gel.inference.regress("foodexp ~ income", engel, calibration="chi2").interval(
            "income"
        ),
        "statsmodels with a good bracket",
        peer,
        1e-5,
    )


def summary_race():
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(100_000, 9)), sample(100_000, 10)
    y = 1 + x @ [2, 1, 0.5, -0.3, 0.1, 0.02, 0.005, 0, 0] + rng.normal(size=len(x))
    frame = {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y}
    return (
        "regress and its summary, n = 100,000, 10 coefficients",
        lambda: gel.inference.regress("y ~ .", frame).summary(),
        "the default test of 10 means",
        lambda: gel.inference.mean_test(rows, 0),
        None,
    )


def one_mean_race():
    x = sample(50, 1)
    return (
        "The default test of one mean, n = 50",
        lambda: gel.inference.mean_test(x, 0),
        '"chi2"',
        lambda: gel.inference.mean_test(x, 0, calibration="chi2"),
        None,
    )


def censored_races():
    def data(n):
        rng = np.random.default_rng(0)
        life, end = rng.gamma(2, 150, n), rng.exponential(900, n)
        return np.minimum(life, end), life <= end, life

    def test(time, event):
        """A mean some way above the estimate is the slow case, as it takes two solves."""
        mean = gel.inference.mean_test(time, 300, event=event).estimate + 700 / np.sqrt(len(time))
        return lambda: gel.inference.mean_test(time, mean, event=event).pvalue

    (time, event, life), work = data(100_000), "A censored mean"
    yield f"{work}, n = 100,000", test(time, event), "no censoring", test(life, None), None
    larger = test(*data(1_000_000)[:2])
    yield f"{work}, n = 1,000,000", larger, "a tenth of the rows", test(time, event), None
    yield (
        f"{work}, its interval, n = 100,000",
        lambda: gel.inference.mean_interval(time, event=event),
        "its test",
        test(time, event),
        None,
    )


def proofs():
    rng = np.random.default_rng(0)
    v = rng.uniform(size=300)
    u = rng.normal(size=300) + 0.5 * np.sin(6 * v) + 0.2
    steps = gel.ForAll(lambda t: u * (v > t[0]) * (v <= t[1]), [(0, 1), (0, 1)], lower=-0.01)
    yield "ForAll on the indicators of all intervals, n = 300", lambda: statistic(steps)
    z = np.resize(standardized_nile(), 200_000) + rng.normal(0, 0.01, 200_000)
    tail = gel.ForAll(lambda t: np.exp(t * z), (0.5, 3), upper=lambda t: np.exp(0.32 * t**2))
    yield "ForAll on exp(tz), n = 200,000", lambda: statistic(tail)
    solution = gel.Problem(gel.EL(), [gel.Moments(sample(100_000, 10))]).solve()
    yield "prove(), n = 100,000, q = 10", solution.prove


def heavy_jobs(folder):
    rng = np.random.default_rng(0)
    np.save(path := Path(folder) / "rows.npy", sample(10_000_000, 10))
    yield "EL, n = 10,000,000, q = 10, from a read-only memory map", equality(np.load(path, "r"))
    yield "minimize_worst_case, newsvendor, n = 200,000", lambda: newsvendor(200_000)
    yield from proofs()
    x, y = rng.normal(size=(2, 50_000))
    yield (
        "Dominates, two samples of 50,000",
        lambda: statistic(gel.Dominates(x, y / 1.05, over=(-3, 3))),
    )
    a, b = rng.normal(size=(2, 20_000, 2))
    yield (
        "KernelBall, two samples of 20,000 × 2",
        lambda: statistic(gel.KernelBall(a, b + 0.1, radius=0.01)),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run only the work that has one")
    parser.add_argument("--seconds", type=float, default=6, help="for each row")
    options = parser.parse_args()
    print(f"| Work | cvxgel | Beside | Its time | Its time / ours |\n{'|---' * 5}|")
    for work, ours, name, peer, agreement in races():
        if any(word in work for word in options.words):
            (mine, theirs), values = median_times([ours, peer], options.seconds)
            if agreement:
                np.testing.assert_allclose(*values, rtol=agreement)
            elif name.startswith("textbook"):
                name += f" (W = {values[1]:.5g} for {values[0]:.5g})"
            times = f"{1e3 * mine:,.2f} ms | {name} | {1e3 * theirs:,.2f} ms"
            print(f"| {work} | {times} | {theirs / mine:.3g} |", flush=True)
    print(f"\n| Work | Time | Peak memory beyond the data |\n{'|---' * 3}|")
    with tempfile.TemporaryDirectory() as folder:
        for work, call in heavy_jobs(folder):
            if any(word in work for word in options.words):
                [seconds], _ = median_times([call], options.seconds)
                tracemalloc.start()
                call()
                peak = tracemalloc.get_traced_memory()[1]
                print(f"| {work} | {seconds:.2f} s | {peak / 1e6:.0f} MB |")
                tracemalloc.stop()


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
