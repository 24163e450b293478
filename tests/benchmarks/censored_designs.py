"""Designs on right-censored times, for `size`. The times have each of its laws in turn."""

from functools import cache, partial
from types import SimpleNamespace

import numpy as np

from cvxgel import inference


@cache
def population(law):
    return np.sort(law(np.random.default_rng(0), 4_000_000))


@cache
def restricted(law, probability):
    """A quantile, and the mean of the times cut off there."""
    limit = np.quantile(population(law), probability)
    return limit, np.minimum(population(law), limit).mean()


def observed(n, hazard, law, shift, draw):
    """Censoring has `hazard` times the hazard of the events, and takes hazard / (1 + hazard)."""
    times = population(law)
    end = times[((1 - draw.uniform(size=n) ** (1 / hazard)) * (len(times) - 1)).astype(int)]
    life = law(draw, n)
    return np.minimum(life, end) + shift * np.sqrt((1 + hazard) / n), life <= end


def mean(n, hazard, law, shift, draw, **options):
    time, event = observed(n, hazard, law, shift, draw)
    return inference.mean_test(time, 0, event=event, **options)


def restricted_mean(n, hazard, law, shift, draw, **options):
    time, event = observed(n, hazard, law, shift, draw)
    limit, truth = restricted(law, 0.75)
    event |= time >= limit
    return inference.mean_test(np.minimum(time, limit), truth, event=event, **options)


def quantile(n, hazard, probability, law, shift, draw, calibration, **_):
    time, event = observed(n, hazard, law, shift, draw)
    truth = restricted(law, probability)[0]
    return inference.quantile_test(time, truth, probability, event=event, calibration=calibration)


def survival(n, hazard, truth, law, shift, draw, calibration, **_):
    """The p-value is only whether the interval covers."""
    time, event = observed(n, hazard, law, shift, draw)
    at = restricted(law, 1 - truth)[0]
    low, high = inference.survival_interval(time, event, at, calibration=calibration)
    return SimpleNamespace(pvalue=float(low <= truth <= high))


DESIGNS = {
    **{f"Censored 25%, mean, n = {n}": partial(mean, n, 1 / 3) for n in (100, 400)},
    "Censored 50%, mean, n = 100": partial(mean, 100, 1),
    "Censored 50%, restricted mean, n = 100": partial(restricted_mean, 100, 1),
    **{f"Censored 50%, {p} quantile, n = 100": partial(quantile, 100, 1, p) for p in (0.5, 0.9)},
    **{
        f"Censored 50%, survival of {s}, n = 100": partial(survival, 100, 1, s) for s in (0.99, 0.3)
    },
}
