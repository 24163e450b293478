"""The size of every calibration: ``python -m tests.benchmarks.size [--runs N] [--jobs N]``."""

import argparse
from functools import cache, partial

import numpy as np
from joblib import Parallel, delayed
from scipy import stats

import cvxgel as gel
from cvxgel.inference import moment_test, ridge_test, sup_test

# Each with the kurtosis of one coordinate.
LAWS = {"Gaussian": (stats.norm(), 3), "t5": (stats.t(5), 9), "exponential": (stats.expon(-1), 9)}
FREQUENCIES = np.linspace(0.5, 3, 15)


def columns(name, n, q, rng):
    return LAWS[name][0].rvs((n, q), random_state=rng)


@cache
def characteristic_function(name):
    x = LAWS[name][0].ppf((np.arange(10**6) + 0.5) / 10**6)
    return np.array([np.exp(1j * t * x).mean() for t in FREQUENCIES])


def waves(name, n, q, rng):
    values = np.exp(1j * FREQUENCIES * columns(name, n, 1, rng)) - characteristic_function(name)
    return np.c_[values.real, values.imag]


def indicators(name, n, q, rng):
    shares = np.linspace(0.1, 0.9, q)
    return (columns(name, n, 1, rng) <= LAWS[name][0].ppf(shares)) - shares


def designs():
    el, chi, quasi = gel.EL(), gel.ChiSquare(), gel.QuasiEL(0.1)
    for calibration in ("chi2", "f", "bartlett", "adjusted", "bootstrap"):
        yield moment_test, el, calibration, 30, 2, columns
    yield moment_test, chi, "pinelis", 30, 2, columns
    yield moment_test, gel.QuasiEL(0.5), "pinelis", 30, 2, columns
    yield moment_test, chi, "exponential", 1000, 2, columns
    for n, q in ((200, 20), (100, 100), (60, 400), (100, 1000)):
        yield ridge_test, chi, "three_moment", n, q, columns
    yield ridge_test, chi, "normal", 200, 20, columns
    yield ridge_test, chi, "normal", 60, 400, columns
    yield ridge_test, el, "sign_flip", 30, 100, columns
    yield sup_test, el, "multiplier", 200, 30, waves
    yield sup_test, el, "multiplier", 200, 17, indicators
    yield sup_test, el, "sign_flip", 50, 5, columns
    yield sup_test, chi, "pinelis", 50, 5, columns
    for test, divergence, calibration in (
        (moment_test, el, "chi2"),
        (moment_test, quasi, "chi2"),
        (moment_test, quasi, "pinelis"),
        (ridge_test, chi, "three_moment"),
    ):
        for q in (5, 12, 25):
            yield test, divergence, calibration, 50, q, columns


def rejects(design, name, seed):
    test, divergence, calibration, n, q, draw = design
    rng = np.random.default_rng(seed)
    options = {"kurtosis": q * (LAWS[name][1] + q - 1)} if calibration == "exponential" else {}
    xi = draw(name, n, q, rng)
    try:
        result = test(xi, divergence, calibration=calibration, resamples=199, rng=rng, **options)
    except (ValueError, gel.InconclusiveError):
        return np.nan
    return result.pvalue <= 0.05


def rate(design, name, runs):
    verdicts = np.array(list(map(partial(rejects, design, name), range(runs))), dtype=float)
    refused = np.isnan(verdicts).sum()
    return f"{100 * np.nanmean(verdicts):.1f}" + f" ({refused} refused)" * bool(refused)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    print(f"| Test | Divergence | Calibration | n | q | {' | '.join(LAWS)} |\n{'|---' * 8}|")
    for design in designs():
        rates = Parallel(options.jobs)(delayed(rate)(design, name, options.runs) for name in LAWS)
        test, divergence, calibration, n, q, draw = design
        width = q if draw is columns else f"{q} {draw.__name__}"
        cells = [test.__name__, divergence, calibration, n, width, *rates]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    # Workers must import this module by name to find its functions.
    from tests.benchmarks import size

    size.main()
