"""Varied problems whose derivations are typeset."""

import cvxpy as cp
import numpy as np
import pandas as pd

import cvxgel as gel
from tests.duals.test_explanation import every_kind
from tests.duals.textbook_duals import SETS, symmetric

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3)) + [0.35, 0.15, -0.1]
WIDE = RNG.normal(size=(120, 12))
ODD = ["pay_$ & 50% {net}", r"a\b^c~d #1 <x> |y|", "âge μ"]
LONG = ["HOUSEHOLD_MEAN_WAGE_" * 5, "share of the adults who say that they voted " * 3, "w" * 70]


def _custom(constrain, data=X, divergence=None, **options):
    terms = constrain(gel.expect(data, **options))
    return lambda: gel.Problem(divergence or gel.EL(), terms).explain()


def _columns(names):
    frame = pd.DataFrame(X, columns=names)
    m = gel.expect(frame, name=names[0][:40])
    a, b, c = (m[name] for name in names)
    terms = [a + 2 * b <= c, cp.abs(b - c) <= 0.1, gel.Moments(frame, upper=0.5, name=names[1])]
    return gel.Problem(gel.ET(), terms).explain()


def _samples():
    a, b = gel.expect(X[:30, 0], sample="treated_1"), gel.expect(X[30:, 0], sample="b")
    return gel.Problem(gel.EL(), [a >= 0]).maximize(a - b, budget=3).explain()


CASES = {
    "every kind": lambda: gel.Problem(gel.QuasiEL(0.1), every_kind(WIDE[:, :4] + 0.1)).explain(),
    "free mass": lambda: gel.Problem(
        gel.CressieRead(2 / 3), every_kind(WIDE[:, :4] + 0.1), normalize=False
    ).explain(),
    "logit": lambda: gel.Problem(gel.Logit(0.123456, 4.56789), [gel.Moments(X)]).explain(),
    "quadratic": lambda: gel.Problem(gel.ChiSquare(), [gel.Moments(X * 1e-7)]).explain(),
    "infeasible": _custom(lambda m: [m[0] >= 9, cp.norm(m) <= 20]),
    "odd names": lambda: _columns(ODD),
    "long names": lambda: _columns(LONG),
    "samples": _samples,
    "entropies": _custom(
        lambda m: [
            cp.sum(cp.entr(m + 1)) >= -0.2,
            cp.sum(cp.kl_div(m + 1, np.ones(3))) <= 0.05,
            cp.geo_mean(m + 1) >= 1,
            cp.log_det(symmetric(m) + np.eye(2)) >= -0.1,
            cp.sum(cp.logistic(m)) + cp.inv_pos(m[0] + 1) - cp.sqrt(m[1] + 2) <= 1.8,
        ]
    ),
    "cones": _custom(
        lambda m: [
            cp.ExpCone(m[0], 1 + m[1], 2 + m[2]),
            cp.PowCone3D(m[2] + 1, m[1] + 1, m[0], 0.3),
            cp.sum(cp.norm(symmetric(m), axis=0)) <= 0.3,
            cp.matrix_frac(m[:2], symmetric(m) + np.eye(2)) <= 0.1,
        ]
    ),
    "large arrays": _custom(
        lambda m: [
            WIDE[:20] @ m <= 0.3,
            WIDE[:3] @ m >= -1e-5 * WIDE[0, :3] ** 2,
            cp.quad_form(m[:6], np.cov(WIDE[:, :6].T)) <= 0.01,
            sum(WIDE[j, 0] * cp.abs(m[j] - 0.0123) * np.sign(WIDE[j, 0]) for j in range(12)) <= 0.5,
        ],
        WIDE,
    ),
    "real units": _custom(lambda m: [cp.norm(m - [1.5e8, 0, -2e7], 1) <= 1e7], X * 1e9),
    "weights": _custom(lambda m: [cp.sum_squares(w := gel.weights(80)) <= 0.0145, w <= 0.025]),
} | {name: _custom(case[0], divergence=gel.ET()) for name, case in SETS.items()}
