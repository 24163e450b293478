"""Enclosures against mpmath, and proofs for every t against brute force."""

import math

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import cvxgel as gel
from cvxgel.checker.indexed import branch_and_bound
from cvxgel.checker.intervals.enclosure import enclose, index_jet
from cvxgel.checker.intervals.functions import FUNCTIONS
from cvxgel.checker.intervals.span import ZERO
from tests.support import solve, standardized_nile

ANY, POSITIVE, UNIT, SHARE = (-30, 30), (1e-3, 30), (-0.999, 0.999), (1e-3, 0.999)
ELEMENTARY = {
    np.negative: (lambda x: -x, ANY),
    np.positive: (lambda x: x, ANY),
    np.absolute: (abs, ANY),
    np.fabs: (abs, ANY),
    np.reciprocal: (lambda x: 1 / x, ANY),
    np.square: (lambda x: x * x, ANY),
    np.sqrt: (mp.sqrt, POSITIVE),
    np.cbrt: (lambda x: mp.sign(x) * mp.cbrt(abs(x)), ANY),
    np.exp: (mp.exp, (-800, 700)),
    np.exp2: (lambda x: 2**x, ANY),
    np.expm1: (mp.expm1, ANY),
    np.log: (mp.log, POSITIVE),
    np.log2: (lambda x: mp.log(x, 2), POSITIVE),
    np.log10: (mp.log10, POSITIVE),
    np.log1p: (mp.log1p, UNIT),
    np.sin: (mp.sin, ANY),
    np.cos: (mp.cos, ANY),
    np.tan: (mp.tan, ANY),
    np.arcsin: (mp.asin, UNIT),
    np.arccos: (mp.acos, UNIT),
    np.arctan: (mp.atan, ANY),
    np.sinh: (mp.sinh, ANY),
    np.cosh: (mp.cosh, ANY),
    np.tanh: (mp.tanh, ANY),
    np.arcsinh: (mp.asinh, ANY),
    np.arccosh: (mp.acosh, (1.001, 30)),
    np.arctanh: (mp.atanh, UNIT),
    np.sign: (mp.sign, ANY),
    np.floor: (mp.floor, ANY),
    np.ceil: (mp.ceil, ANY),
    np.rint: (mp.nint, ANY),
    np.trunc: (lambda x: mp.mpf(int(x)), ANY),
    special.erf: (mp.erf, (-8, 8)),
    special.erfc: (mp.erfc, (-8, 25)),
    special.erfcx: (lambda x: mp.exp(x * x) * mp.erfc(x), (-8, 25)),
    special.erfinv: (mp.erfinv, UNIT),
    special.ndtr: (mp.ncdf, (-30, 8)),
    special.ndtri: (lambda x: mp.sqrt(2) * mp.erfinv(2 * x - 1), SHARE),
    special.log_ndtr: (lambda x: mp.log(mp.ncdf(x)), (-30, 8)),
    special.expit: (lambda x: 1 / (1 + mp.exp(-x)), ANY),
    special.log_expit: (lambda x: -mp.log1p(mp.exp(-x)), ANY),
    special.logit: (lambda x: mp.log(x / (1 - x)), SHARE),
    special.gammaln: (mp.loggamma, POSITIVE),
    special.gamma: (mp.gamma, POSITIVE),
    special.digamma: (mp.digamma, POSITIVE),
}
A = np.array([[0.5, -2.0], [1.5, 0.25]])
COMPOUND = [
    (lambda t: (t - 1) * (t + 2) / (t * t + 1), None, ANY),
    (lambda t: t**3 + t**-2 + t**0, None, ANY),
    (lambda t: t**0.3 + 1.7**t + t**t, None, (1e-3, 5)),
    (
        lambda t: np.maximum(t, 1 - t) + np.minimum(t * t, 4),
        lambda t: max(t, 1 - t) + min(t * t, 4),
        ANY,
    ),
    (lambda t: np.clip(t, -1, 2), lambda t: min(max(t, -1), 2), (-3, 3)),
    (lambda t: np.where(t > 1, t * t, -t), lambda t: t * t if t > 1 else -t, (-3, 3)),
    (lambda t: max(-t, 0) + (2 * t if t < 1 else 5), None, (-3, 3)),
    (
        lambda t: ((t > 0) & ~np.greater_equal(t, 2) | (t < -2)) * t,
        lambda t: (0 < t < 2 or t < -2) * t,
        (-3, 3),
    ),
    (lambda t: (t > 0) + (t > 1), None, (-3, 3)),
    (
        lambda t: np.hypot(t, 2) + np.logaddexp(t, -t),
        lambda t: mp.hypot(t, 2) + mp.log(2 * mp.cosh(t)),
        ANY,
    ),
    (lambda t: (A @ np.array([t, t * t]))[1], lambda t: 1.5 * t + t * t / 4, ANY),
    (lambda t: np.stack([t, np.sin(t)]) @ A @ [1, 1], lambda t: 1.75 * mp.sin(t) - 1.5 * t, ANY),
    (
        lambda t: np.linalg.norm(A * t, axis=1).mean(),
        lambda t: abs(t) * (mp.sqrt(4.25) + mp.sqrt(2.3125)) / 2,
        ANY,
    ),
    (
        lambda t: np.prod(A - t, axis=0).max(),
        lambda t: max((0.5 - t) * (1.5 - t), (-2 - t) * (0.25 - t)),
        ANY,
    ),
]
OPERATIONS = [(f, *own) for f, own in ELEMENTARY.items()] + COMPOUND


def test_every_function_has_a_twin():
    assert set(ELEMENTARY) == set(FUNCTIONS)


@pytest.mark.parametrize(("function", "twin", "domain"), OPERATIONS)
@given(seed=st.integers(0, 10**6))
def test_values_and_slopes_are_enclosed(function, twin, domain, seed):
    rng = np.random.default_rng(seed)
    low = rng.uniform(*domain)
    high = low + (domain[1] - low) * 10 ** rng.uniform(-8, 0)
    high = high if seed % 3 else rng.uniform(low, domain[1])
    jet = enclose(
        function, index_jet(np.array([[low]]), np.array([[high]]), True).map(lambda e: e[0])
    )
    with mp.workdps(120):
        points = [mp.mpf(t) for t in (low, *np.sort(rng.uniform(low, high, 2)), high)]
        values = [(twin or function)(t) for t in points]
        assert all(jet.value.low.item() <= value <= jet.value.high.item() for value in values)
        slope = jet.slopes.get(0, ZERO)
        for k in range(3):
            chord = (values[k + 1] - values[k]) / (points[k + 1] - points[k])
            assert np.min(slope.low) - 1e-300 <= chord <= np.max(slope.high) + 1e-300


def test_the_reference_families_need_no_promise():
    z, x = standardized_nile(), np.random.default_rng(0).lognormal(0, 0.5, 60)
    x, points = (x - x.mean()) / x.std(), np.array([0, 1, 2, 3, *[3.14159] * 3, 5, 6, 7])
    r = np.random.default_rng(0)
    v = r.uniform(size=300)
    u = r.normal(size=300) + 0.5 * np.sin(6 * v) + 0.2

    def stop_loss(t):
        return max(-t, 0) + 0.3 * np.exp(-abs(t) / 2) + 0.001

    for family, expected in [
        (
            gel.ForAll(lambda t: np.exp(t * z), (0.5, 3), upper=lambda t: np.exp(0.32 * t**2)),
            7.459691279,
        ),
        (gel.ForAll(lambda t: np.exp(-((points - t) ** 2) / 2e-8), (0, 7), upper=0.2), 0.563351152),
        (gel.ForAll(lambda t: np.maximum(x - t, 0), (-5, 1e6), upper=stop_loss), 1.2834806),
        (
            gel.ForAll(lambda t: u * (v > t[0]) * (v <= t[1]), [(0, 1), (0, 1)], lower=-0.01),
            24.8195867,
        ),
    ]:
        solution = solve(gel.EL(), family)
        assert (solution.status, solution.certificate.checked_by) == ("optimal", "intervals")
        assert solution.statistic == pytest.approx(expected, rel=1e-6)


FAMILIES = {
    "spike": lambda x, t: np.exp(-(((x - t) / 1e-5) ** 2)) * 30,
    "step": lambda x, t: 3.0 * (np.abs(x - t) < 0.05),
    "tied step": lambda x, t: np.sign(np.sin(40 * x)) * 5 * (x.round(1) <= t),
    "kink": lambda x, t: 20 * np.maximum(1 - 1e3 * np.abs(x - t), 0),
    "atom": lambda x, t: 30.0 * (x == t),
    "wave": lambda x, t: np.cos(x * np.minimum(np.abs(t) + 2, 9)),
}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("seed", range(3))
def test_no_optimal_answer_is_violated_anywhere(name, seed):
    rng, reach = np.random.default_rng(seed), [4, 1e3, 1e7][seed]
    x = rng.normal(size=40)[np.r_[:40, 0, 0, 1]]
    t = np.r_[x, x.round(1), x - 0.05, x + 0.05, np.linspace(-8, 8, 4001)]
    t = np.r_[t, t + 1e-9, t - 1e-9]
    table = FAMILIES[name](x, t[np.abs(t) <= reach, None])
    bound = 0.8 * table.mean(axis=1).max() + 0.001
    divergence = [gel.EL(), gel.ET(), gel.QuasiEL(0.1)][seed]
    solution = solve(
        divergence, gel.ForAll(lambda t: FAMILIES[name](x, t), (-reach, reach), upper=bound)
    )
    assert (solution.status, solution.certificate.checked_by) == ("optimal", "intervals")
    violations = (table @ solution.weights - bound) / np.abs(table - bound).mean(axis=1)
    assert violations.max() <= solution.certificate.residual <= 1e-6


def test_a_box_a_matrix_and_a_series(data):
    rows, column = data[:, :2], pd.Series(data[:, 0])
    for family in (
        gel.ForAll(lambda t: np.cos(rows @ t), [(0.5, 1), (0.5, 1)], upper=0.7),
        gel.ForAll(lambda t: rows @ np.array([np.cos(t), np.sin(t)]), (0, 6.3), upper=0.1),
        gel.ForAll(lambda t: column <= t, (-1, 1), lower=lambda t: special.ndtr(t) - 0.05),
    ):
        solution = solve(gel.ET(), family)
        assert (solution.certificate.checked_by, solution.statistic > 0.1) == ("intervals", True)


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda z, t: z * math.exp(t), "math module"),
        (lambda z, t: special.j0(t * z) * z, "j0"),
        (lambda z, t: np.interp(t, [0, 2], [1, 2]) * z, "numpy.interp"),
        (lambda z, t: z * (t if isinstance(t, float) else 0), "other values on intervals"),
    ],
)
def test_what_cannot_be_enclosed_is_a_lower_bound(function, fault, data):
    problem = gel.Problem(
        gel.EL(), [gel.ForAll(lambda t: function(data[:, 0], t), (0.5, 1), upper=0)]
    )
    solution = problem.solve()
    assert (solution.status, solution.certificate.upper) == ("lower_bound", np.inf)
    assert solution.statistic > 1
    assert solution.weights.sum() == pytest.approx(1)
    assert fault in solution.message
    assert not problem.verify(["NEWTON", "CLARABEL"]).ok


def test_a_proof_past_its_budget_is_a_lower_bound(monkeypatch, data):
    monkeypatch.setattr(branch_and_bound, "_FEWEST_CELLS", 5)
    monkeypatch.setattr(branch_and_bound, "MOST_CELLS", 5)
    solution = solve(gel.EL(), gel.ForAll(lambda t: np.sin(t * data[:, 0]), (0.5, 3), upper=0.1))
    assert solution.status == "lower_bound"
    assert "budget of 5 cells" in solution.message
