"""Random mixes of features, in random units and shifts, each beside a model in plain CVXPY.

``python -m tests.benchmarks.mixes 0 1000 [KIND ...]`` runs those seeds, or those of them that are
of the given kinds. It prints each case that is wrong, raises, is inconclusive or is slow.

The plain model is in units of 1, with no shift, and uses nothing of cvxgel. Both sides are timed
in CPU seconds from the data to the answer; the plain side with Clarabel's default settings.
"""

import argparse
import traceback
import warnings
from collections import Counter
from functools import partial
from itertools import combinations
from time import process_time
from typing import NamedTuple

import cvxpy as cp
import numpy as np

import cvxgel as gel
from tests.objective_grid import LOSSES, OBJECTIVES, SHIFTS, UNITS, pick

KINDS = ["solve", "objective", "ratio", "decision", "penalty"]
SLOW = 10  # Times as long as plain CVXPY.
AGREEMENT = 2e-5  # What a backend's value can be trusted to, in units of 1.
TIGHT = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
# The first is timed. The others are asked only where cvxgel disagrees with all before them.
BACKENDS = [
    {"solver": "CLARABEL"},
    {"solver": "CLARABEL", "max_step_fraction": 0.8, **TIGHT},
    {"solver": "ECOS"},
    {"solver": "SCS", "eps": 1e-9, "max_iters": 20_000},
]

# Each is ours, its cost at the ratios r, and the range of r that the cost does not imply.
DIVERGENCES = {
    "EL": (gel.EL(), lambda r: r - 1 - cp.log(r), (0, None)),
    "ET": (gel.ET(), lambda r: 1 - r - cp.entr(r), (0, None)),
    "chi-square": (gel.ChiSquare(), lambda r: cp.square(r - 1) / 2, (None, None)),
    "Hellinger": (gel.Hellinger(), lambda r: 2 * (r + 1) - 4 * cp.sqrt(r), (0, None)),
    "Neyman": (gel.CressieRead(-2), lambda r: (cp.inv_pos(r) + r - 2) / 2, (0, None)),
    "bounded ET": (gel.Bounded(gel.ET(), 0.3, 3), lambda r: 1 - r - cp.entr(r), (0.3, 3)),
    "positive chi-square": (
        gel.Bounded(gel.ChiSquare(), lower=0),
        lambda r: cp.square(r - 1) / 2,
        (0, None),
    ),
}

# In these tables a and b are vectors of means less their shift, and u is their unit.
SETS = {
    "none": lambda a, b, u: [],
    "equality": lambda a, b, u: [a[1] - b[2] == 0.1 * u],
    "order": lambda a, b, u: [a[1] >= b[1] + 0.05 * u, b[2] <= a[2]],
    "2-norm": lambda a, b, u: [cp.norm(a[1:] - 0.15 * u) <= 0.15 * u],
    "1-norm": lambda a, b, u: [cp.norm1(a - b) <= 0.2 * u],
    "squares": lambda a, b, u: [cp.sum_squares(a[1:] - 0.1 * u) <= 0.03 * u**2],
    "exponential": lambda a, b, u: [cp.log_sum_exp(cp.hstack([a[2], b[1]]) / u) <= 0.6],
    "variable": lambda a, b, u: [cp.abs(a[1:] - (v := cp.Variable())) <= 0.05 * u, v >= 0.1 * u],
}
# These take the weights of the first sample, and its masses.
ON_WEIGHTS = {
    "none": lambda w, p: [],
    "cap": lambda w, p: [w <= 1.6 * p],
    "band": lambda w, p: [cp.abs(w - p) <= 0.7 * p],
    "squares": lambda w, p: [cp.sum_squares(w) <= 1.15 * (p @ p)],
    "variation": lambda w, p: [cp.norm1(w - p) <= 0.35],
    "subset": lambda w, p: [cp.sum(w[:10]) >= 1.2 * p[:10].sum()],
}
PENALTIES = {
    "lasso": lambda a, b, w, p, u: 10 * cp.norm1(a - 0.3 * u) / u,
    "huber": lambda a, b, w, p, u: 40 * cp.sum(cp.huber(a / u - 0.5, 0.1)),
    "ridge": lambda a, b, w, p, u: 50 * cp.sum_squares(a - b - 0.2 * u) / u**2,
    "reward": lambda a, b, w, p, u: -20 * a[0] / u,
    "hinge": lambda a, b, w, p, u: 30 * cp.pos(0.3 * u - b[0]) / u,
    "variable": lambda a, b, w, p, u: 20 * cp.norm(a - cp.Variable() - [0, 0.3 * u, 0]) / u,
    "weights": lambda a, b, w, p, u: 5 * cp.norm1(w - p) - 20 * a[0] / u,
}
NAMED = ["none", "equal", "bounds", "ball", "box", "ridge", "margins", "size", "size"]
CUTS = ["none", "none", "equal", "bounds", "ball", "size", "cap"]  # Of a decision's ball.
TARGET, RADIUS, DELTA, SHARES = 0.05, 0.1, 0.5, (0.45, 0.55)


class Sample(NamedTuple):
    x: np.ndarray
    masses: np.ndarray
    counts: np.ndarray  # All 1, unless the mix has counts.

    @classmethod
    def draw(cls, rng, weighting):
        n = pick(rng, [30, 50, 100, 150])
        x = rng.normal(size=(n, 3))
        if rng.random() < 0.5:  # Skewed and correlated.
            x = 1.6 * np.exp((x + 0.5 * x[:, :1]) / 2)
        counts = rng.integers(1, 4, n) if weighting == "counts" else np.ones(n)
        masses = rng.uniform(0.5, 2, n) if weighting == "base_weights" else counts
        masses = masses / masses.sum()
        return cls(x - masses @ x + 0.04 * rng.normal(size=3), masses, counts)

    @property
    def least_size(self):
        return 0.88 / (self.masses**2 / self.counts).sum()

    @property
    def levels(self):
        return (self.x[:, 0] > np.median(self.x[:, 0])).astype(int)


class Mix:
    """All that one seed draws. `ours` and `plain` each state it and solve it."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.kind, self.unit = KINDS[seed % len(KINDS)], pick(rng, UNITS)
        self.shift = pick(rng, SHIFTS)  # In units.
        self.divergence, self.named = pick(rng, list(DIVERGENCES)), pick(rng, NAMED)
        self.custom = pick(rng, ["none"] * 2 + list(SETS))
        self.on_weights = pick(rng, ["none"] * 4 + list(ON_WEIGHTS))
        self.weighting = pick(rng, [None, None, "base_weights", "counts"])
        self.labels = pick(rng, [(None,), (None,), ("a", "b")])
        if self.kind == "objective":
            self.objective = int(rng.integers(len(OBJECTIVES)))
            self.budget = pick(rng, [3.84, 10.0, 30.0, 1e4, None])
        elif self.kind == "ratio":
            self.offset, self.sign = pick(rng, [0, 0, 1000]), pick(rng, [1, 1, -1])
            is_signed = self.divergence == "chi-square"  # A budget keeps the denominator from 0.
            self.budget = pick(rng, [3.84, 10.0] + [30.0, None] * (not is_signed))
        elif self.kind == "penalty":
            self.penalty = pick(rng, list(PENALTIES))
        elif self.kind == "decision":
            self.divergence = pick(rng, ["EL", "ET", "positive chi-square"])
            self.loss, self.radius = int(rng.integers(len(LOSSES))), pick(rng, [0.01, 0.05, 0.5])
            self.named, self.custom, self.on_weights = pick(rng, CUTS), "none", "none"
            self.weighting, self.labels = pick(rng, [None, "base_weights"]), (None,)
        self.title = " ".join(f"{k}={v}" for k, v in vars(self).items() if v not in ("none", None))
        self.samples = [Sample.draw(rng, self.weighting) for _ in self.labels]
        self.first = self.samples[0]
        # With one sample, b is the mean of other columns of the same rows.
        self.other = self.samples[1].x if self.labels[1:] else np.roll(self.first.x, 1, axis=0)
        self.below = np.exp(np.tanh(self.first.x[:, 1]) / 3)

    def ours(self):
        """The result, and the unit and the offset of its value."""
        u, c, label = self.unit, self.unit * self.shift, self.labels[0]
        divergence, x = DIVERGENCES[self.divergence][0], u * self.first.x + c
        listed = self._named(x, u, c)
        if self.kind == "decision":
            loss, needed = LOSSES[self.loss](x, c, cp.Variable(3), u)
            options = {"subject_to": needed, "constraints": listed, **self._weighting()}
            return gel.minimize_worst_case(loss, divergence, self.radius, **options), u, 0
        a = gel.expect(x, sample=label) - c
        b = gel.expect(u * self.other + c, sample=self.labels[-1]) - c
        w, p = gel.weights(len(x), sample=label), self.first.masses
        listed += SETS[self.custom](a, b, u) + ON_WEIGHTS[self.on_weights](w, p)
        listed += [a[0] + b[0] <= 100 * u] * (len(self.labels) > 1)  # It names both samples.
        problem = partial(gel.Problem, divergence, **self._weighting())
        if self.kind == "solve":
            return problem([*listed, a[0] >= 0.1 * u]).solve(), 1, 0
        if self.kind == "penalty":
            penalty = gel.Penalty(PENALTIES[self.penalty](a, b, w, p, u))
            return problem([*listed, penalty]).solve(), 1, 0
        if self.kind == "objective":
            goal, needed = OBJECTIVES[self.objective](a[:2], b[:2], cp.Variable(), u)
            return problem(listed + needed).maximize(goal, budget=self.budget), u, 0
        top = gel.expect(
            self.sign * u * (self.first.x[:, 0] + self.offset * self.below), sample=label
        )
        below = gel.expect(self.sign * self.below, sample=label)
        return problem(listed).maximize(top / below, budget=self.budget), u, self.offset

    def _weighting(self):
        if self.weighting is None:
            return {}
        given = [s.counts if self.weighting == "counts" else s.masses for s in self.samples]
        by_label = dict(zip(self.labels, given, strict=True))
        return {self.weighting: by_label.get(None, by_label)}

    def _named(self, x, u, c):
        first, target, on = self.first, c + TARGET * u, {"sample": self.labels[0]}
        return {
            "none": lambda: [],
            "equal": lambda: [gel.Moments(x[:, 2], target, **on)],
            "bounds": lambda: [gel.Moments(x[:, 1:], lower=target, upper=target + u, **on)],
            "ball": lambda: [gel.NormBall(x[:, 1:], target, radius=RADIUS * u, **on)],
            "box": lambda: [gel.NormBall(x[:, 1:], target, radius=RADIUS * u, norm=np.inf, **on)],
            "ridge": lambda: [gel.Ridge(x[:, 1:], target, delta=DELTA * u**2, **on)],
            "margins": lambda: [gel.Margins(first.levels, dict(enumerate(SHARES)), **on)],
            "size": lambda: [gel.EffectiveSize(first.least_size, **on)],
            "cap": lambda: [gel.weights(len(x)) <= 1.6 * first.masses],
        }[self.named]()

    def plain(self, backend, held=None):
        """The value: infinite as in CVXPY if there is none, and NaN if the backend fails.

        The weights of each sample may be `held` at given values.
        """
        if self.kind == "decision":
            value = _solve(self._plain_decision(), backend)
            return abs(value) if np.isinf(value) else value  # An empty ball has an unbounded dual.
        _, cost, (least, most) = DIVERGENCES[self.divergence]
        spent, needed, weights = 0, [], []
        for k, sample in enumerate(self.samples):
            r = cp.Constant(held[k] / sample.masses) if held else cp.Variable(len(sample.x))
            spent += 2 * sample.counts.sum() * sample.masses @ cost(r)
            weights.append(cp.multiply(sample.masses, r))
            needed += [sample.masses @ r == 1]
            needed += ([] if least is None else [r >= least]) + ([r <= most] if most else [])
        w, p = weights[0], self.first.masses
        a, b = w @ self.first.x, weights[-1] @ self.other
        needed += SETS[self.custom](a, b, 1.0) + ON_WEIGHTS[self.on_weights](w, p)
        needed += [a[0] + b[0] <= 100] * (len(self.labels) > 1) + self._plain_named(w, a[1:])
        if self.named == "ridge":
            spent += self.first.counts.sum() * cp.sum_squares(a[1:] - TARGET) / DELTA
        if self.kind == "solve":
            return _solve(cp.Problem(cp.Minimize(spent), [*needed, a[0] >= 0.1]), backend)
        if self.kind == "penalty":
            spent += PENALTIES[self.penalty](a, b, w, p, 1.0)
            return _solve(cp.Problem(cp.Minimize(spent), needed), backend)
        needed += [spent / self.budget <= 1] if self.budget else []
        if self.kind == "objective":
            goal, more = OBJECTIVES[self.objective](a[:2], b[:2], cp.Variable(), 1.0)
            return -_solve(cp.Problem(cp.Minimize(-goal), needed + more), backend)
        return _dinkelbach(a[0], w @ self.below, needed, backend)

    def _plain_named(self, w, m):
        first = self.first
        return {
            "equal": lambda: [m[1] == TARGET],
            "bounds": lambda: [m >= TARGET, m <= TARGET + 1],
            "ball": lambda: [cp.norm(m - TARGET) <= RADIUS],
            "box": lambda: [cp.abs(m - TARGET) <= RADIUS],
            "margins": lambda: [w @ first.levels == SHARES[1]],
            "size": lambda: [cp.norm(w / np.sqrt(first.counts / first.least_size)) <= 1],
        }.get(self.named, list)()

    def _plain_decision(self):
        """η + t radius + t Pψ((loss - η - priced)/t), and the support function of the cut."""
        x, p = self.first.x, self.first.masses
        n, centred = len(x), x[:, 1:] - TARGET
        loss, needed = LOSSES[self.loss](x, 0.0, cp.Variable(3), 1.0)
        free, by_row = cp.Variable(2), cp.Variable(n, nonneg=True)
        priced, support = {
            "none": lambda: (0, 0),
            "equal": lambda: (free[1] * centred[:, 1], 0),
            "bounds": lambda: (centred @ free, cp.sum(cp.pos(free))),
            "ball": lambda: (centred @ free, RADIUS * cp.norm(free)),
            "size": lambda: (by_row, cp.norm(by_row) / np.sqrt(self.first.least_size)),
            "cap": lambda: (by_row, 1.6 * p @ by_row),
        }[self.named]()
        eta, t, s, psi = cp.Variable(), cp.Variable(nonneg=True), cp.Variable(n), cp.Variable(n)
        needed.append(loss - eta - priced <= s)
        ts = t * np.ones(n)
        if self.divergence == "EL":
            needed.append(cp.rel_entr(ts, ts - s) <= psi)
        elif self.divergence == "ET":
            needed.append(cp.ExpCone(s, ts, psi + ts))
        else:
            positive = cp.multiply(np.sqrt(p), cp.pos(s + ts))
            needed.append(cp.quad_over_lin(positive, 2 * t) - t / 2 <= p @ psi)
        return cp.Problem(cp.Minimize(eta + t * self.radius + p @ psi + support), needed)


def _solve(problem, backend):
    try:
        problem.solve(**backend)
    except cp.SolverError:
        return np.nan
    # A problem with no variables has no value at all if it is infeasible.
    value = None if problem.status == "user_limit" else problem.solution.opt_val
    return np.nan if value is None else float(value)


def _dinkelbach(top, below, needed, backend):
    """The largest top / below is the level at which the largest top - level * below is 0."""
    level = cp.Parameter(value=0.0)
    problem = cp.Problem(cp.Minimize(level * below - top), needed)
    for _ in range(20):
        if not np.isfinite(shortfall := _solve(problem, backend)):
            return -shortfall
        level.value = top.value / below.value
        if abs(shortfall) < 1e-6:
            return float(level.value)
    return np.nan


class Result(NamedTuple):
    grade: str  # "right", "wrong", "error", "inconclusive", or "unchecked" for want of a truth.
    slowdown: float
    note: str


def _timed(call, *arguments):
    started = process_time()
    return call(*arguments), process_time() - started


def run(seed):
    """Solve one mix both ways. An inconclusive result is wrong if its bounds miss the truth."""
    mix = Mix(seed)
    try:
        (found, unit, offset), seconds = _timed(mix.ours)
    except Exception as error:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return Result("error", np.nan, f"{error!r:.200} in {where.name}; {mix.title}")
    lower, upper = (
        end / unit - offset for end in (found.certificate.lower, found.certificate.upper)
    )
    if found.status == "optimal":
        lower = upper = getattr(found, "value", found.statistic) / unit - offset
    truths, times = [], []
    for backend in BACKENDS:
        with warnings.catch_warnings(action="ignore"):
            truth, taken = _timed(mix.plain, backend)
        truths.append(truth)
        times.append(taken)
        slack = AGREEMENT * max(1, abs(truth)) if np.isfinite(truth) else 0
        if lower - slack <= truth <= upper + slack:
            grade = "inconclusive" if found.status == "inconclusive" else "right"
            break
    else:
        unchecked = "inconclusive" if found.status == "inconclusive" else "unchecked"
        # A backend can be wrong too, so it takes two that agree to convict.
        pairs = combinations(truths, 2)
        is_known = any(np.isclose(*pair, rtol=AGREEMENT, atol=AGREEMENT) for pair in pairs)
        grade = "wrong" if is_known and not _refutes(mix, found, lower, truths) else unchecked
    note = f"{found.status} [{lower:.8g}, {upper:.8g}] for {truths}, {seconds:.3f} s; {mix.title}"
    return Result(grade, seconds / times[0], note)


def _refutes(mix, found, value, maxima):
    """Whether the plain model itself finds our weights feasible, and better than its maxima."""
    if mix.kind != "objective" or found.status != "optimal":
        return False
    held = [found.weights[label] for label in mix.labels] if mix.labels[1:] else [found.weights]
    with warnings.catch_warnings(action="ignore"):
        reached = mix.plain(BACKENDS[1], held)
    is_ours = np.isclose(reached, value, rtol=AGREEMENT / 100, atol=AGREEMENT / 100)
    return is_ours and reached > np.nanmax(maxima)


def summary(results):
    grades = Counter(result.grade for result in results)
    slowdowns = np.array([result.slowdown for result in results])
    return (
        f"{len(results)} mixes: {grades['wrong']} wrong, {grades['error']} errors, "
        f"{grades['unchecked']} unchecked, "
        f"{(grades['right'] + grades['unchecked']) / len(results):.1%} settled, "
        f"median time {np.nanmedian(slowdowns):.2f} of plain CVXPY's, "
        f"{np.mean(slowdowns > SLOW):.1%} over {SLOW} times"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("stop", type=int)
    parser.add_argument("kinds", nargs="*", help=f"any of {KINDS}")
    given = parser.parse_args()
    if unknown := set(given.kinds) - set(KINDS):
        parser.error(f"unknown kinds: {unknown}")
    run(0)  # The first solve pays for imports.
    by_kind = {}
    for seed in range(given.first, given.stop):
        if (kind := KINDS[seed % len(KINDS)]) in (given.kinds or KINDS):
            by_kind.setdefault(kind, []).append(result := run(seed))
            if result.grade != "right" or result.slowdown > SLOW:
                print(seed, result.grade, f"x{result.slowdown:.1f}", result.note, flush=True)
    by_kind["all"] = [result for results in by_kind.values() for result in results]
    for kind, results in by_kind.items():
        print(f"{kind:>9}: {summary(results)}")


if __name__ == "__main__":
    main()
