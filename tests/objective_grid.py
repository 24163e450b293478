"""Objectives and robust decisions in any units, against models by hand in units of 1.

``python -m tests.objective_grid 0 1000`` runs those seeds, and prints each one that is not right.
"""

import sys
import warnings
from collections import Counter

import cvxpy as cp
import numpy as np

import cvxgel as gel
from tests.support import solve_tightly

DIVERGENCES = [gel.EL(), gel.ET(), gel.ChiSquare(), gel.CressieRead(-0.5)]
NONNEGATIVE = [gel.EL(), gel.ET(), gel.Bounded(gel.ChiSquare(), lower=0)]
UNITS = [1e-8, 1e-3, 1.0, 1e4, 1e8]
SHIFTS = [0, 0, 50, 1e4]  # In units.

# Each takes two vectors of means less their shift, a variable, and the unit. It gives a concave
# objective in that unit, and constraints.
OBJECTIVES = [
    lambda a, b, v, u: (a[0], []),
    lambda a, b, v, u: (a[0] - b[0], [a[1] == 0.05 * u]),
    lambda a, b, v, u: (a[0] + 1e6 * (a[1] - 0.05 * u), [a[1] == 0.05 * u]),
    lambda a, b, v, u: (v, [a[0] <= v, v <= a[0] + b[1] + 2 * u]),
    lambda a, b, v, u: (v, [v <= a[0], v <= 1e5 * (b[0] + 10 * u)]),
    lambda a, b, v, u: (cp.minimum(a[0], b[1]), [a[1] + b[0] <= 0]),
    lambda a, b, v, u: (a[0] + a[1], [cp.norm(a) <= 0.3 * u]),
    lambda a, b, v, u: (-cp.norm(a - 0.6 * u) - cp.abs(b[0]), []),
    lambda a, b, v, u: (-cp.sum_squares(a - 0.8 * u) / u, [b[0] >= a[0]]),
    lambda a, b, v, u: (u * cp.log(1 + a[0] / u) + b[1], [cp.abs(b[1]) <= 0.2 * u]),
    lambda a, b, v, u: (-u * cp.exp(2 * a[0] / u), []),
    lambda a, b, v, u: (v - cp.abs(a[1]), [cp.norm(cp.hstack([v, b[0]])) <= a[0] + u]),
    lambda a, b, v, u: (a[0], [a[0] + a[1] <= 0.1 * u, a[1] >= 0]),
]

# Each takes data, the same shift, a variable of three entries, and the unit. It gives losses in
# that unit, and constraints.
LOSSES = [
    lambda x, c, v, u: (cp.abs(x[:, 0] - v[0]), []),
    lambda x, c, v, u: (cp.maximum(v[0] - x[:, 0], 3 * (x[:, 0] - v[0])), [v[0] <= c]),
    lambda x, c, v, u: (cp.square(x[:, 0] - v[0] - v[1] * (x[:, 1] - c)) / u, []),
    lambda x, c, v, u: (u * cp.exp((x[:, 0] - v[0]) / u) - (x[:, 0] - v[0]), []),
    lambda x, c, v, u: (-(x - c) @ v, [v >= 0, cp.sum(v) == 1]),
    lambda x, c, v, u: (-(x - c) @ v, [cp.sum(v) == 1, cp.norm(v) <= 2]),
    lambda x, c, v, u: (v[0] + 5 * cp.pos(x[:, 1:] @ v[1:] - v[0]) - c, [cp.sum(v[1:]) == 1]),
    lambda x, c, v, u: (u * cp.logistic((x - c + 0.3 * u) @ v / u), [cp.norm1(v) <= 1]),
    lambda x, c, v, u: (u * cp.huber((x[:, 0] - v[0] - (x[:, 1:] - c) @ v[1:]) / u), []),
    lambda x, c, v, u: (-u * cp.log((1 + (x - c) / (8 * u)) @ v), [v >= 0, cp.sum(v) == 1]),
]


def pick(rng, options):
    return options[rng.integers(len(options))]


def objective_case(rng, unit, shift):
    divergence, build = pick(rng, DIVERGENCES), pick(rng, OBJECTIVES)
    budget, is_split = pick(rng, [1.0, 3.84, 30.0, 1e4, None]), rng.random() < 0.5
    budget = budget or (1e4 if divergence.is_signed and build in OBJECTIVES[9:11] else None)
    n = pick(rng, [40, 150])
    x, y = (z - 0.8 * z.mean(axis=0) for z in rng.normal(size=(2, n, 2)))
    w = cp.Variable(n), cp.Variable(n)
    w = w if is_split else w[:1]
    goal, needed = build(w[0] @ x, w[-1] @ y, cp.Variable(), 1.0)
    for each in w:
        needed += [cp.sum(each) == 1] + [each >= 0] * (not divergence.is_signed)
    spent = sum(2 * n * divergence.expression(each) for each in w)
    twin = cp.Problem(cp.Minimize(-goal), needed + ([spent <= budget] if budget else []))
    labels = ("a", "b") if is_split else (None, None)
    a = gel.expect(unit * x + shift, sample=labels[0]) - shift
    b = gel.expect(unit * y + shift, sample=labels[1]) - shift
    goal, needed = build(a, b, cp.Variable(), unit)
    return twin, -1, lambda: gel.Problem(divergence, needed).maximize(goal, budget=budget)


def decision_case(rng, unit, shift):
    divergence, build = pick(rng, NONNEGATIVE), pick(rng, LOSSES)
    radius, n = pick(rng, [0.002, 0.05, 0.5]), pick(rng, [30, 120])
    x = rng.normal(size=(n, 3))
    cut = [gel.Moments(x[:, 2], x[:, 2].mean() + 0.02)] * (rng.random() < 0.25)
    loss, needed = build(x, 0.0, cp.Variable(3), 1.0)
    twin = cp.Problem(cp.Minimize(dual_by_hand(loss, divergence, radius, x, cut, needed)), needed)
    loss, listed = build(unit * x + shift, shift, cp.Variable(3), unit)
    return (
        twin,
        1,
        lambda: gel.minimize_worst_case(
            loss, divergence, radius, subject_to=listed, constraints=cut
        ),
    )


def dual_by_hand(loss, divergence, radius, x, cut, needed):
    """η + t radius + t Pψ((loss - η)/t). Its constraints are added to `needed`."""
    n = loss.size
    eta, t, s, psi = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(n), cp.Variable(n)
    priced = cp.Variable() * (x[:, 2] - x[:, 2].mean() - 0.02) if cut else 0
    needed.append(loss - eta + priced <= s)
    ts = t * np.ones(n)
    if isinstance(divergence, gel.EL):
        needed.append(cp.rel_entr(ts, ts - s) <= psi)
    elif isinstance(divergence, gel.ET):
        needed.append(cp.ExpCone(s, ts, psi + ts))
    else:
        needed.append(cp.quad_over_lin(cp.pos(s + ts), 2 * t) - n * t / 2 <= cp.sum(psi))
    return eta + t * radius + cp.sum(psi) / n


def grade(seed):
    """ "right", "wrong", "inconclusive", or "no truth" if the model by hand fails."""
    rng = np.random.default_rng(seed)
    unit = pick(rng, UNITS)
    case = decision_case if seed % 3 == 0 else objective_case
    twin, sign, solve = case(rng, unit, unit * pick(rng, SHIFTS))
    with warnings.catch_warnings(action="ignore"):
        try:
            truth = sign * solve_tightly(twin)
            if twin.status == "optimal_inaccurate" and case is decision_case:
                truth = twin.solve("SCS", eps=1e-8, max_iters=20_000)
        except cp.SolverError:
            return "no truth"
    if twin.status == "user_limit":
        return "no truth"
    found = solve()
    if found.status == "inconclusive":
        is_bracketed = (
            found.certificate.lower / unit - 1e-5 <= truth <= found.certificate.upper / unit + 1e-5
        )
        return "inconclusive" if is_bracketed else "wrong"
    return "right" if np.isclose(found.value / unit, truth, rtol=1e-5, atol=1e-5) else "wrong"


if __name__ == "__main__":
    grades = Counter()
    for seed in range(*map(int, sys.argv[1:])):
        grades[result := grade(seed)] += 1
        if result != "right":
            print(seed, result)
    print(dict(grades))
