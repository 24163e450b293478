"""Sets on three means, each with the dual that a textbook derives and the lines that show it.

A derivation gives λ, the constraints' own term h, and the conditions on the multipliers.
"""

import cvxpy as cp
import numpy as np

D = np.diff(np.eye(3), axis=0)
P = np.array([[2, 1, 0], [1, 2, 0], [0, 0, 1.0]])
CENTRE = np.array([0.1, 0.0, 0.2])


def ordered():
    nu = cp.Variable(2)
    return D.T @ nu, 0, [nu >= 0]


def free(h):
    """A set whose support function is finite: h(λ) = inf of λ'm."""
    return lambda: (lam := cp.Variable(3), h(lam), [])


def simplex_like(cap, bound, count):
    def derive():
        u, nu = cp.Variable(3), cp.Variable()
        return -u, -bound * nu, [u >= 0, cp.sum(u) == count * nu, *[u <= nu] * cap]

    return derive


def entropy():
    u, nu = cp.Variable(3), cp.Variable()
    return -u, -1.1 * nu - cp.sum(cp.rel_entr(u, nu)), [cp.sum(u) == nu]


def ice_cream():
    lam = cp.Variable(3)
    return lam, 0, [cp.norm(lam[:2]) <= lam[2]]


def matrix():
    z = cp.Variable((2, 2), PSD=True)
    return cp.hstack([z[0, 0], 2 * z[0, 1], z[1, 1]]), 0.1 * cp.trace(z), []


def common_level():
    lam = cp.Variable(3)
    return lam, -0.05 * cp.norm1(lam), [cp.sum(lam) == 0]


def harmonic():
    s = cp.Variable(nonneg=True)
    return s * np.eye(3)[0], 0.5 * s, []


def exponential():
    s = cp.Variable(nonneg=True)
    return -s * np.eye(3)[0], -np.log(1.05) * s, []


def symmetric(m):
    return cp.bmat([[m[0], m[1]], [m[1], m[2]]])


SETS = {
    "equality": (lambda m: [m == 0], free(lambda lam: 0), ["λ_m = −ν_1", "[μ − Σ_i p_i ψ(x_i)]"]),
    "ordered": (
        lambda m: [cp.diff(m) >= 0],
        ordered,
        ["(1) diff(m) >= 0", "λ_m = A_1′ν_1", "ν_1 ≥ 0", "A_1 = [[-1, 1, 0], [0, -1, 1]]"],
    ),
    "box": (
        lambda m: [m >= -0.05, m <= CENTRE],
        free(lambda lam: cp.sum(cp.minimum(-0.05 * lam, cp.multiply(CENTRE, lam)))),
        ["μ − 0.05 · 1′ν_1 + b_2′ν_2", "λ_m = ν_1 − ν_2", "b_2 = [-0.1, 0, -0.2]"],
    ),
    "1-norm": (
        lambda m: [cp.norm(m, 1) <= 0.1],
        free(lambda lam: -0.1 * cp.norm(lam, "inf")),
        ["norm(m, 1) <= 0.1", "μ − 0.1 ν_1 −", "λ_m = −u_1", "‖u_1‖_∞ ≤ ν_1", "−0.1 ‖u_1‖_∞"],
    ),
    "2-norm": (
        lambda m: [cp.norm(m - CENTRE) <= 0.1],
        free(lambda lam: CENTRE @ lam - 0.1 * cp.norm(lam)),
        ["μ − 0.1 ν_1 + b_1′u_1", "‖u_1‖_2 ≤ ν_1"],
    ),
    "3-norm": (
        lambda m: [cp.norm(m, 3) <= 0.1],
        free(lambda lam: -0.1 * cp.norm(lam, 1.5)),
        ["norm(m, 3) <= 0.1", "‖u_1‖_(1.5) ≤ ν_1"],
    ),
    "maximum norm": (
        lambda m: [cp.norm(m, "inf") <= 0.1],
        free(lambda lam: -0.1 * cp.norm1(lam)),
        ["‖u_1‖_1 ≤ ν_1", "dual norm"],
    ),
    "abs": (
        lambda m: [cp.abs(m) <= 0.1],
        free(lambda lam: -0.1 * cp.norm1(lam)),
        ["μ − 0.1 · 1′ν_1", "|u_1| ≤ ν_1"],
    ),
    "quadratic form": (
        lambda m: [cp.quad_form(m, P) <= 0.01],
        free(lambda lam: -0.1 * cp.norm(np.linalg.inv(np.linalg.cholesky(P)) @ lam)),
        ["μ − 0.01 ν_1 − u_1′P_1^(−1) u_1/(4 ν_1)"],
    ),
    "sum of squares": (
        lambda m: [cp.sum_squares(m) <= 0.01],
        free(lambda lam: -0.1 * cp.norm(lam)),
        ["sum_squares(m) <= 0.01", "− ‖u_1‖^2/(4 ν_1)"],
    ),
    "squares": (
        lambda m: [cp.square(m) <= 0.01],
        free(lambda lam: -0.1 * cp.norm1(lam)),
        ["square(m) <= 0.01", "− Σ u_1^2/(4 ν_1)"],
    ),
    "max": (
        lambda m: [cp.max(m) <= 0.05],
        simplex_like(False, 0.05, 1),
        ["u_1 ≥ 0", "1′u_1 = ν_1"],
    ),
    "sum_largest": (
        lambda m: [cp.sum_largest(m, 2) <= 0.1],
        simplex_like(True, 0.1, 2),
        ["sum_largest(m, 2) <= 0.1", "u_1 ≤ ν_1", "1′u_1 = 2 ν_1"],
    ),
    "log_sum_exp": (
        lambda m: [cp.log_sum_exp(m) <= 1.1],
        entropy,
        ["− Σ u_1 log(u_1/ν_1)", "1′u_1 = ν_1", "negative entropy"],
    ),
    "exp": (lambda m: [cp.exp(m[0]) <= 1.05], exponential, ["u_1 (log(u_1/ν_1) − 1)"]),
    "second-order cone": (
        lambda m: [cp.SOC(m[2], m[:2])],
        ice_cream,
        ["λ_m = ν_1 e_2 + A_1′u_1", "‖u_1‖_2 ≤ ν_1"],
    ),
    "matrix inequality": (
        lambda m: [symmetric(m) >> 0.1 * np.eye(2)],
        matrix,
        ["μ + 0.1 tr Z_1", "λ_m = [tr(Z_1′F_(1,j))]_j", "Z_1 ⪰ 0", "F_(1,1) = [[0, 1], [1, 0]]"],
    ),
    "auxiliary variable": (
        lambda m: [cp.abs(m - cp.Variable(name="level")) <= 0.05],
        common_level,
        ["abs(m - level) <= 0.05", "−1′u_1 = 0 (from level)"],
    ),
    "inv_pos": (
        lambda m: [cp.inv_pos(m[0]) <= 2],
        harmonic,
        ["the conjugate of inv_pos", "−2 (−ν_1 u_1)^(1/2)"],
    ),
}
