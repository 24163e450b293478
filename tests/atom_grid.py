"""Two known sets, each written with every atom that can express it, in many units and offsets."""

from itertools import product

import cvxpy as cp
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit

import cvxgel as gel
from tests.hard_grid import Case

X = np.random.default_rng(0).lognormal(0, 0.5, 60)
PAIRS = np.random.default_rng(1).normal(size=(60, 2)) * [1, 2] + [1.5, 2.1]
CENTRE, RADIUS = np.array([1.0, 1.2]), 0.3
UNITS, OFFSETS = 10.0 ** np.array([-8, -5, -2, 0, 2, 4, 6, 8]), (0, 1e3, 1e6)


def el_statistic(xi):
    """By damped Newton steps on Owen's dual."""
    lam = np.zeros(xi.shape[1])
    for _ in range(100):
        rows = xi / (1 + xi @ lam)[:, None]
        step = np.linalg.solve(rows.T @ rows, rows.sum(axis=0))
        lam += step / (1 + np.linalg.norm(rows @ step))
    return 2 * np.log1p(xi @ lam).sum()


def on_circle(angle):
    return el_statistic(PAIRS - CENTRE - RADIUS * np.array([np.cos(angle), np.sin(angle)]))


HALF_LINE_TRUTH = el_statistic(X[:, None] - 1.4)
DISC_TRUTH = minimize_scalar(on_circle, bounds=(0, 1), options={"xatol": 1e-9}).fun


def pair(a, b):
    return cp.hstack([a, b])


def diagonal(a, b):
    return cp.diag(pair(a, b))


def through_a_variable(m, b, s):
    u = cp.Variable()
    return [u == m - b - s / 10, cp.square(u) <= (s / 10) ** 2]


def through_an_epigraph(m, b, s):
    t = cp.Variable(nonneg=True)
    return [cp.inv_pos(m) <= t, t <= 1 / b]


def split_in_two(m, b, s):
    u = cp.Variable()
    return [cp.square(u) + cp.square(m - b - s - u) <= s**2 / 2]


def perspective(m, b, s):
    u, t = cp.Variable(), cp.Variable(nonneg=True)
    return [cp.perspective(cp.square(u), t) <= 1, u == (m - b) / s - 1, t == 1]


# The mean m is at least b, near b. The data have the unit s.
HALF_LINE = {
    "linear": lambda m, b, s: [m >= b],
    "loose bound": lambda m, b, s: [m >= b, m <= b + 1e9 * s],
    "inv_pos": lambda m, b, s: [cp.inv_pos(m) <= 1 / b],
    "sqrt": lambda m, b, s: [cp.sqrt(m) >= np.sqrt(b)],
    "log": lambda m, b, s: [cp.log(m) >= np.log(b)],
    "log1p": lambda m, b, s: [cp.log1p((m - b) / s) >= 0],
    "power -2": lambda m, b, s: [cp.power(m, -2) <= b**-2],
    "power 0.3": lambda m, b, s: [cp.power(m, 0.3) >= b**0.3],
    "power 3": lambda m, b, s: [cp.power(b + s - m, 3) <= s**3],
    "power 4": lambda m, b, s: [cp.power(m - b - s, 4.0) <= s**4],
    "power far from 0": lambda m, b, s: [cp.power(2 * b - m, 1.5) <= b**1.5],
    "square": lambda m, b, s: [cp.square(m - b - s / 10) <= (s / 10) ** 2],
    "sum_squares": lambda m, b, s: [cp.sum_squares(pair(m - b - s, s)) <= 2 * s**2],
    "quad_form": lambda m, b, s: [
        cp.quad_form(pair(m - b - s, 0), np.array([[2, 1], [1, 1]])) <= 2 * s**2
    ],
    "quad_over_lin": lambda m, b, s: [cp.quad_over_lin(b, m) <= b],
    "abs": lambda m, b, s: [cp.abs(m - b - s) <= s],
    "norm 1": lambda m, b, s: [cp.norm1(pair(m - b - s, s)) <= 2 * s],
    "norm 2": lambda m, b, s: [cp.norm(pair(m - b - 3 * s, 4 * s)) <= 5 * s],
    "norm 3": lambda m, b, s: [cp.pnorm(pair(m - b - s, s), 3) <= 2 ** (1 / 3) * s],
    "norm inf": lambda m, b, s: [cp.norm_inf(pair(m - b - s, s / 2)) <= s],
    "norm 1/2": lambda m, b, s: [cp.pnorm(pair(m, b), 0.5) >= 4 * b],
    "exp": lambda m, b, s: [cp.exp((b - m) / s + 30) <= np.exp(30)],
    "xexp": lambda m, b, s: [cp.xexp(cp.pos((b - m) / s + 1)) <= np.e],
    "logistic": lambda m, b, s: [cp.logistic((b - m) / s) <= -np.log(expit(0))],
    "log_sum_exp": lambda m, b, s: [cp.log_sum_exp(pair((b - m) / s, 0)) <= np.log(2)],
    "huber": lambda m, b, s: [cp.huber(m - b - 2 * s, s) <= 3 * s**2],
    "entr": lambda m, b, s: [cp.entr(m) + m * (3 + np.log(b)) >= 3 * b],
    "rel_entr": lambda m, b, s: [cp.rel_entr(b, m) <= 0],
    "kl_div": lambda m, b, s: [cp.kl_div(m, 2 * b) <= b * (1 - np.log(2))],
    "geo_mean": lambda m, b, s: [cp.geo_mean(pair(m, 1)) >= np.sqrt(b)],
    "harmonic_mean": lambda m, b, s: [cp.harmonic_mean(pair(m, b)) >= b],
    "inv_prod": lambda m, b, s: [cp.inv_prod(pair(m, 2)) <= 0.5 / b],
    "max": lambda m, b, s: [cp.max(pair(-m, -2 * b)) <= -b],
    "min": lambda m, b, s: [cp.min(pair(m, 2 * b)) >= b],
    "maximum": lambda m, b, s: [cp.maximum(b - m, -s) + m / 2 <= b / 2],
    "minimum": lambda m, b, s: [cp.minimum(m, 2 * b) >= b],
    "pos": lambda m, b, s: [cp.pos(b - m) <= 0],
    "sum_largest": lambda m, b, s: [cp.sum_largest(cp.hstack([b - m, s, -s]), 2) <= s],
    "cummax": lambda m, b, s: [cp.cummax(pair(b - m, -s))[1] <= 0],
    "dotsort": lambda m, b, s: [cp.dotsort(pair(b - m, -s), [0, 1]) <= 0],
    "lambda_max": lambda m, b, s: [cp.lambda_max(diagonal(b - m, -s)) <= 0],
    "lambda_min": lambda m, b, s: [cp.lambda_min(cp.bmat([[m, s], [s, m]])) >= b - s],
    "lambda_sum_largest": lambda m, b, s: [cp.lambda_sum_largest(diagonal(b - m, -s), 1) <= 0],
    "sigma_max": lambda m, b, s: [cp.sigma_max(diagonal(m - b - s, s / 2)) <= s],
    "nuclear norm": lambda m, b, s: [cp.normNuc(diagonal(m - b - s, s)) <= 2 * s],
    "log_det": lambda m, b, s: [cp.log_det(diagonal(m, 1)) >= np.log(b)],
    "matrix_frac": lambda m, b, s: [cp.matrix_frac(np.array([b, 0]), diagonal(m, 1)) <= b],
    "tr_inv": lambda m, b, s: [cp.tr_inv(diagonal(m, b)) <= 2 / b],
    "semidefinite": lambda m, b, s: [cp.bmat([[m, np.sqrt(b)], [np.sqrt(b), 1]]) >> 0],
    "SOC": lambda m, b, s: [cp.SOC(m - b + 5 * s, pair(3 * s, 4 * s))],
    "ExpCone": lambda m, b, s: [cp.ExpCone(cp.Constant(np.log(b)), cp.Constant(1.0), m)],
    "PowCone3D": lambda m, b, s: [cp.PowCone3D(m, 1.0, b**0.25, 0.25)],
    "a variable": through_a_variable,
    "an epigraph": through_an_epigraph,
    "a free split": split_in_two,
    "perspective": perspective,
}


def arrow(d, r):
    return cp.bmat([[r, d[0], d[1]], [d[0], r, 0], [d[1], 0, r]])


def by_image(d, r):
    u = cp.Variable(2)
    return [d == r * np.array([[0.6, 0.8], [-0.8, 0.6]]) @ u, cp.norm(u) <= 1]


# The difference d of the means from the centre has a length of at most r.
DISC = {
    "disc by norm": lambda d, r: [cp.norm(d) <= r],
    "disc by sum_squares": lambda d, r: [cp.sum_squares(d) <= r**2],
    "disc by squares": lambda d, r: [cp.sum(cp.square(d)) <= r**2],
    "disc by a squared norm": lambda d, r: [cp.square(cp.norm(d)) <= r**2],
    "disc by quad_form": lambda d, r: [cp.quad_form(d, np.eye(2) / r**2) <= 1],
    "disc by quad_over_lin": lambda d, r: [cp.quad_over_lin(d, r) <= r],
    "disc by a root": lambda d, r: [cp.abs(d[0]) <= cp.sqrt(r**2 - cp.square(d[1]))],
    "disc by geo_mean": lambda d, r: [cp.abs(d[0]) <= cp.geo_mean(pair(r - d[1], r + d[1]))],
    "disc by SOC": lambda d, r: [cp.SOC(cp.Constant(r), d)],
    "disc by an arrow matrix": lambda d, r: [arrow(d, r) >> 0],
    "disc by sigma_max": lambda d, r: [cp.sigma_max(cp.vstack([d, 0 * d])) <= r],
    "disc as an image": by_image,
}
NAMES = [*HALF_LINE, *DISC]


def atom_case(name, unit, offset):
    if name in HALF_LINE:
        constraints = HALF_LINE[name](gel.expect(unit * (X + offset)), unit * (1.4 + offset), unit)
        truth = HALF_LINE_TRUTH
    else:
        difference = gel.expect(unit * (PAIRS + offset)) - unit * (CENTRE + offset)
        constraints, truth = DISC[name](difference, unit * RADIUS), DISC_TRUTH
    return Case(
        f"{name}, unit {unit:g}, offset {offset:g}", gel.Problem(gel.EL(), constraints), truth
    )


def every_case():
    return [(name, *scale) for name in NAMES for scale in product(UNITS, OFFSETS)]
