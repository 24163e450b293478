"""Seeded hard problems whose answers are known by construction, with no solver involved.

Choose multipliers, compute the weights that they imply, and put the target where those weights
satisfy the optimality conditions. Then disguise the columns without changing the problem.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import xlogy

import cvxgel as gel


class Formulas(NamedTuple):
    divergence: object
    ratio: object  # Of the score x.
    cost: object  # Of the score and its ratio.
    edge: float  # The scores must stay below this.
    cost_at_zero: float | None  # None for signed weights.


def power(gamma):
    return Formulas(
        gel.CressieRead(gamma),
        lambda x: np.maximum(1 + gamma * x, 0) ** (1 / gamma),
        lambda x, r: (r ** (gamma + 1) - (gamma + 1) * r + gamma) / (gamma * (gamma + 1)),
        -1 / gamma if gamma < 0 else np.inf,
        1 / (gamma + 1) if gamma > -1 else np.inf,
    )


def quasi(eps):
    return Formulas(
        gel.QuasiEL(eps),
        lambda x: eps * (1 + x) + (1 - eps) / (1 - x),
        lambda x, r: eps * x * x / 2 + (1 - eps) * (x / (1 - x) + np.log(1 - x)),
        1,
        None,
    )


EL = Formulas(gel.EL(), lambda x: 1 / (1 - x), lambda x, r: r - 1 - np.log(r), 1, np.inf)
ET = Formulas(gel.ET(), np.exp, lambda x, r: xlogy(r, r) - r + 1, np.inf, 1)
CHI = Formulas(gel.ChiSquare(), lambda x: 1 + x, lambda x, r: x * x / 2, np.inf, None)
CLIPPED = Formulas(
    gel.Bounded(gel.ET(), 0.3, 2.5),
    lambda x: np.exp(np.clip(x, np.log(0.3), np.log(2.5))),
    ET.cost,
    np.inf,
    None,
)
FORMULAS = [EL] * 4 + [ET] * 2 + [power(g) for g in (-0.5, -2, -0.8, 2 / 3, 1, 2)]
FORMULAS += [CHI, quasi(0.1), quasi(1e-6), CLIPPED]


class Case(NamedTuple):
    name: str
    problem: gel.Problem
    truth: float


def tilt(formulas, scores):
    """The ratios and costs at scores + mu, with mu chosen for mass 1."""
    scores = scores - scores.max()
    top = min(formulas.edge * (1 - 1e-13), 1.0)
    while formulas.edge == np.inf and formulas.ratio(scores + top).mean() < 1:
        top *= 2
    if formulas.edge < np.inf:
        top = formulas.edge * (1 - 1e-13)
    mu = brentq(lambda mu: formulas.ratio(scores + mu).mean() - 1, -1e-9, top, xtol=1e-300)
    ratios = formulas.ratio(scores + mu)
    return ratios, formulas.cost(scores + mu, ratios)


def draw(rng, n, q):
    law = rng.choice(["normal", "t2", "lognormal", "discrete"])
    data = {
        "normal": lambda: rng.normal(size=(n, q)),
        "t2": lambda: rng.standard_t(2, size=(n, q)),
        "lognormal": lambda: rng.lognormal(0, 1.5, size=(n, q)),
        "discrete": lambda: rng.poisson(1.5, size=(n, q)).astype(float),
    }[law]()
    return law, data


def disguise(rng, xi):
    """Mix, repeat and rescale the columns. None of this changes an equality constraint."""
    q, style = xi.shape[1], rng.choice(["plain", "mixed", "collinear"])
    if style != "plain":
        xi = xi @ np.linalg.qr(rng.normal(size=(q, q)))[0]
    if style == "collinear":
        xi = np.column_stack([xi, xi @ rng.normal(size=q), 3 * xi[:, 0]])
    return style, xi * 10.0 ** rng.uniform(-8, 8, xi.shape[1])


def equality_case(seed, sizes):
    rng = np.random.default_rng([1, seed])
    formulas = FORMULAS[rng.integers(len(FORMULAS))]
    n, q = int(rng.choice(sizes)), int(rng.integers(1, 7))
    law, data = draw(rng, n, q)
    places = ["inside", "near", "on", "beyond"]
    place = rng.choice(places if formulas.cost_at_zero is not None else places[:2])
    slope = rng.normal(size=q) / data.std(axis=0).clip(0.1) * rng.choice([0.02, 0.3, 1])
    face = np.arange(n) < rng.integers(q + 1, max(q + 2, n // 3))
    distance = 10.0 ** -rng.uniform(2, 9)
    if place != "inside":
        data[:, 0] = np.where(face, 0, np.abs(data[:, 0]) + 0.01)
        slope[0] = 0
    scores = data @ slope
    if place == "near":
        # How steep a tilt leaves about `distance` of the mass off the face.
        gamma = getattr(formulas.divergence, "gamma", 1)
        steep = distance**gamma if gamma < 0 else -np.log(distance)
        scores = scores - min(steep, 1e9) * data[:, 0]
    if place in ("on", "beyond"):
        ratios, costs = np.zeros(n), np.full(n, float(formulas.cost_at_zero))
        share = face.mean()
        scaled = formulas._replace(ratio=lambda x: share * formulas.ratio(x))
        ratios[face] = tilt(scaled, scores[face])[0] / share
        costs[face] = formulas.cost(None, ratios[face])
    else:
        ratios, costs = tilt(formulas, scores)
    target = np.average(data.astype(np.longdouble), axis=0, weights=ratios).astype(float)
    truth = 2 * costs.sum()
    if place == "beyond":
        target[0], truth = -rng.choice([distance, 1.0]), np.inf
    style, xi = disguise(rng, (data - target)[rng.permutation(n)])
    name = f"{seed} {formulas.divergence} n={n} q={q} {law} {place} {style}"
    return Case(name, gel.Problem(formulas.divergence, [gel.Moments(xi)]), truth)


def relaxed_case(seed, sizes):
    """A mix of bounds, balls and penalties, each active or idle by construction."""
    rng = np.random.default_rng([2, seed])
    formulas = FORMULAS[rng.integers(len(FORMULAS))]
    n = int(rng.choice(sizes))
    kinds = rng.choice(["bounds", "1", "2", "inf", "ridge", "equal"], rng.integers(1, 4))
    parts, scores = [], np.zeros(n)
    for kind in kinds:
        q = int(rng.choice([1, 2, 3, 5, 8, 30]))
        data = draw(rng, n, q)[1]
        if rng.random() < 0.3:
            data[:, -1] = data[:, : max(1, q - 1)].sum(axis=1)
        spread = 8 if kind in ("bounds", "equal") else 1.5
        data *= 10.0 ** (rng.uniform(-spread, spread, q) + rng.uniform(-6, 6) * (spread < 8))
        unit = np.where(data.std(axis=0) > 0, data.std(axis=0), 1)
        own = rng.normal(size=q) / unit / np.sqrt(q) * rng.choice([0, 0.05, 0.5], p=[0.1, 0.5, 0.4])
        if kind in ("bounds", "inf"):
            own *= rng.random(q) < 0.6
        if kind == "1":
            own = np.clip(own, *np.array([-1, 1]) * np.median(np.abs(own)))
        parts.append((kind, data, unit, own))
        scores += data @ own
    ratios, costs = tilt(formulas, scores)
    truth, constraints = 2 * costs.sum(), []
    for kind, data, unit, own in parts:
        mean, q = ratios @ data / ratios.sum(), len(own)
        radius = np.median(unit) * 10 ** rng.uniform(-3, 0)
        if kind == "equal":
            constraints.append(gel.Moments(data, mean))
        elif kind == "bounds":
            room = unit * rng.choice([1e-3, 0.1, np.inf], size=(2, q))
            lower, upper = (
                mean - np.where(own > 0, 0, room[0]),
                mean + np.where(own < 0, 0, room[1]),
            )
            constraints.append(gel.Moments(data, lower=lower, upper=upper))
        elif kind == "ridge":
            delta = radius**2
            constraints.append(gel.Ridge(data, mean + delta * own, delta=delta))
            truth += n * delta * own @ own
        else:
            # The point of the ball at which -own is an outward normal.
            top = (np.abs(own) == np.abs(own).max()) * rng.uniform(0.1, 1, q)
            corner = {
                "1": np.sign(own) * top / top.sum(),
                "2": own / (np.linalg.norm(own) or 1),
                "inf": np.where(own != 0, np.sign(own), rng.uniform(-1, 1, q)),
            }[kind]
            ball = gel.NormBall(data, mean + radius * corner, radius=radius, norm=float(kind))
            constraints.append(ball)
    name = f"{seed} {formulas.divergence} n={n} {[(str(k), d.shape[1]) for k, d, _, _ in parts]}"
    return Case(name, gel.Problem(formulas.divergence, constraints), truth)


def verdict(solution, truth):
    """ "right", "wrong", or "inconclusive" with bounds that hold."""
    proof, slack = solution.certificate, 1e-6 * max(1, truth if truth < np.inf else 1)
    if solution.status == "inconclusive":
        return "inconclusive" if proof.lower - slack <= truth <= proof.upper + slack else "wrong"
    close = solution.statistic == truth or abs(solution.statistic - truth) <= slack
    return "right" if close else "wrong"


def certifies_again(problem, solution):
    """Whether the public parts of an optimal solution, even as a plain dict, prove it again."""
    return solution.status != "optimal" or all(
        problem.certify(solution.weights, multipliers, solution.mass_multiplier).status == "optimal"
        for multipliers in (solution.multipliers, dict(solution.multipliers))
    )
