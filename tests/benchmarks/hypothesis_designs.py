"""Designs for the size study: hypotheses on a fit, more families, and ETEL."""

from functools import partial
from itertools import combinations
from types import SimpleNamespace

import numpy as np
from scipy import special

from cvxgel import inference


def two_slopes(kind, law, shift, draw, **options):
    """Both are 1 under the hypothesis, and the errors' spread grows with the first regressor."""
    a, b = draw.normal(size=(2, 100))
    y = (1 + shift * np.sqrt(1.5 / 100)) * a + b + law(draw, 100) * np.sqrt((1 + a**2) / 4)
    result = inference.regress("y ~ a + b", {"y": y, "a": a, "b": b}, **options)
    return result.test("a = b" if kind == "linear" else lambda t: t["a"] / t["b"] - 1)


def all_pairs(law, shift, draw, **options):
    group = np.arange(120) % 4
    y = (1 + 0.3 * group) * law(draw, 120) + shift * np.sqrt(2.69 / 30) * (group == 0)
    result = inference.regress("y ~ 0 + C(g)", {"y": y, "g": group}, **options)
    pairs = [a - b for a, b in combinations(np.eye(4), 2)]
    return SimpleNamespace(pvalue=result.test_many(pairs).pvalues.min())


def glm_slope(family, law, shift, draw, **options):
    x, offset = law(draw, 100), draw.normal(0, 0.5, 100)
    if family == "probit":
        y = draw.uniform(size=100) < special.ndtr(offset + 0.14 * shift * x)
    else:
        y = draw.poisson(np.exp(offset + 0.095 * shift * x))
    frame = {"y": y, "x": x}
    return inference.regress("y ~ x", frame, family=family, offset=offset, **options).test("x = 0")


def etel(statistic, law, shift, draw, **options):
    """Three columns with one mean."""
    rows = law(draw, 100, 3)
    rows += shift / 10 * (np.array([1.5**0.5, 0, 0]) if statistic == "LR" else 3**-0.5)
    result = inference.fit(lambda t: rows - t, [0.0], method="etel", **options)
    return result if statistic == "LR" else result.test({0: 0})


DESIGNS = {
    "Two slopes are equal, n = 100": partial(two_slopes, "linear"),
    "A ratio of slopes, n = 100": partial(two_slopes, "ratio"),
    "All pairs of 4 groups of 30": all_pairs,
    "Probit slope with an offset, n = 100": partial(glm_slope, "probit"),
    "Poisson slope with an offset, n = 100": partial(glm_slope, "poisson"),
    **{f"ETEL, n = 100, {name}": partial(etel, name) for name in ("test", "LR")},
}
