"""The largest value of a concave objective f within a budget on W, by a search over its levels.

Let W(t) be the statistic under the constraints and f ≥ t. It is convex, with its slope given by
the multiplier of f ≥ t. A certificate of W(t) ≤ budget shows that the value is at least t, and one
of W(t) > budget that it is below t. Slopes and directions only suggest where to look next.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker.certificate import Certificate, ValueCertificate, allowed_gap, weakest
from cvxgel.checker.claim import Claim
from cvxgel.checker.directions import examine, pinned_by
from cvxgel.checker.judge import Judge, Ruling
from cvxgel.checker.tolerances import DEFAULT_TOL, ZERO_SUM
from cvxgel.data.arrays import Array
from cvxgel.solvers.compiled import Compiled
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.form import Form
from cvxgel.solvers.outcome import Answer
from cvxgel.solvers.rays import is_ray

_MAX_SOLVES, _MAX_FAILURES = 120, 6
# Once a step is below this share of the scale, the next will be within the tolerance.
_NEARLY_THERE = 3e-3
# A closed bracket gets one more solve if that would raise the value by this share of its width.
_WORTH_IT = 1e-3
# Near the edge of the feasible set these shares of the allowed gap are tried, in this order. On
# the edge itself there would be no strictly feasible weights, and the first is too near a curved
# one unless a small solve has located it.
_ABOUT_THE_EDGE = np.array([-0.01, -0.4, 0.4])
# The search aims this far inside the budget, beyond the gaps that it has met.
_INSIDE = 1e-11
# With no level in sight that fails, each step is this many times the last,
_GROWTH = 8.0
# a ray is sought from this many scales out, and the search ends at that many.
_RAY_FROM, _FARTHEST = 1e2, 1e12


class Levels(NamedTuple):
    """A family of problems, each of which asks for f ≥ t."""

    at: Callable[[float], Claim]
    # How fast the dual term of these multipliers rises with t, given the ratios if there are any.
    price: Callable[[Claim, Sequence[Any], Array | None], float]
    start: float  # About the value of f at the weights of least W,
    unit: float  # and about its standard error.
    least: float = 0.0  # That least W.
    # A guess at the highest level that the constraints allow, whatever the data.
    ceiling: Callable[[], float] = lambda: np.inf


class Probe(NamedTuple):
    """A certified solve at one level."""

    level: float
    judge: Judge
    answer: Answer

    @property
    def ruling(self) -> Ruling:
        """The witness at this level, with its certificate."""
        return self.judge.rule(self.answer.witness)


class Bracket(NamedTuple):
    """The highest level that was reached, and the lowest that was proved out of reach."""

    reached: Probe | None = None
    beyond: Probe | None = None
    scale: float = 1.0
    is_unbounded: bool = False
    is_far: bool = False  # Whether every level was reached, as far as the search goes.

    @property
    def low(self) -> float:
        """A lower bound on the value."""
        return np.inf if self.is_unbounded else self.reached.level if self.reached else -np.inf

    @property
    def high(self) -> float:
        """An upper bound on the value."""
        return self.beyond.level if self.beyond else np.inf

    def certificate(self, tol: float) -> ValueCertificate:
        """Both bounds, with the weaker link of their two proofs."""
        proofs = [probe.ruling.certificate for probe in (self.reached, self.beyond) if probe]
        link = weakest(["numpy", *(proof.checked_by for proof in proofs)])
        residual = proofs[0].residual if self.reached else np.inf
        return ValueCertificate(self.low, self.high, residual, None, link, tol, scale=self.scale)


def is_within(certificate: Certificate, budget: float) -> bool:
    """Whether it shows feasible weights whose W is at most the budget, to rounding."""
    return certificate.status == "optimal" and certificate.upper <= budget + ZERO_SUM


@np.errstate(all="ignore")
def highest_level(levels: Levels, budget: float, tol: float, solver: str | None = None) -> Bracket:
    """Solve at one level after another, until the bracket closes."""
    found = Bracket()
    search = _Search(levels, budget)
    failures = 0
    level, compiled = search.first_level(), Compiled()
    for _ in range(_MAX_SOLVES):
        judge = Judge(levels.at(level), max(tol, DEFAULT_TOL))
        probe = Probe(float(level), judge, compiled.propose(judge, solver))
        certificate, earlier = probe.ruling.certificate, found.reached
        if is_within(certificate, budget):
            found = found._replace(reached=probe)
        elif certificate.lower > budget or certificate.status == "infeasible":
            found = found._replace(beyond=probe)
        else:
            failures += 1
        moved = abs(found.low - levels.start) if found.reached else 0.0
        found = found._replace(scale=max(levels.unit, moved))
        allowed = allowed_gap(level, found.scale, tol)
        if failures > _MAX_FAILURES or not time_left():
            break
        if earlier and found.reached is probe and not found.beyond:
            if moved > _RAY_FROM * levels.unit and is_ray(levels.at, earlier, probe, budget, tol):
                return found._replace(is_unbounded=True)
            if moved > _FARTHEST * levels.unit:
                return found._replace(is_far=True)
        if (following := search.next_level(probe, found, allowed)) is None:
            break
        level = following
    return found


class _Search:
    """Newton's method on √(W - least), which is nearly linear, kept inside the bracket."""

    def __init__(self, levels: Levels, budget: float) -> None:
        self.levels, self.budget = levels, budget
        self.edge = np.inf  # Where the feasible set seems to end.
        self.tried: list[float] = []
        self.moves = [np.inf, np.inf]
        self.is_at_edge = self.is_exact = self.is_polished = False

    def first_level(self) -> float:
        room = np.sqrt(max(self.budget - self.levels.least, 0.0))
        return self.levels.start + self.levels.unit * (room if room < np.inf else 2.0)

    def next_level(self, probe: Probe, found: Bracket, allowed: float) -> float | None:
        """The level to try next, or None if the search is over."""
        level, low, high = probe.level, found.low, found.high
        self.tried.append(level)
        guess = self._guess(probe)
        if high - low <= allowed:
            is_worth_it = low + _WORTH_IT * allowed < guess < high and not self.is_polished
            self.is_polished = True
            return guess if is_worth_it else None
        if probe is not found.reached and probe is not found.beyond:
            # This level is too near the answer, or the edge, to be decided: step aside.
            sign = -1 if level - low > min(high - level, allowed) else 1
            guess = (guess if np.isfinite(guess) else level) + sign * 0.4 * allowed
        elif abs(guess - level) <= _NEARLY_THERE * found.scale and high > guess + 0.9 * allowed:
            return max(guess, low) + allowed / 2
        elif 0 <= low - guess <= allowed:
            return low + allowed / 2
        elif not guess < self.edge:
            # The budget may be slack. An edge that has just proved too high is not believed twice.
            form = Form.of(probe.judge.claim, by_newton=True)
            is_curved = not (form.is_complete and form.product.closed_form)
            near = self.edge + allowed * _ABOUT_THE_EDGE[int(is_curved and not self.is_exact) :]
            near = near[(low < near) & (near < high - allowed / 8)]
            was_wrong = self.is_at_edge and probe is found.beyond and level - self.edge > allowed
            self.is_at_edge = len(near) > 0 and not was_wrong and near[0] not in self.tried
            if self.is_at_edge:
                return float(near[0])
        return self._safeguarded(level, guess, low, high)

    def _safeguarded(self, level: float, guess: float, low: float, high: float) -> float:
        """The guess, unless it is outside the bracket or the steps are not shrinking."""
        start, unit = self.levels.start, self.levels.unit
        if low == -np.inf and not guess < high and start < high - unit / _GROWTH:
            return start
        if high == np.inf or low == -np.inf:
            sign = 1 if high == np.inf else -1
            limit = _GROWTH * max(abs(level - start), unit)
            return guess if 0 < sign * (guess - level) < limit else level + sign * limit
        is_trusted = low < guess < high and abs(guess - level) < self.moves[-2] / 2
        guess = guess if is_trusted else (low + high) / 2
        if guess in self.tried:
            guess = (low + guess) / 2
        self.moves.append(abs(guess - level))
        return guess

    def _guess(self, probe: Probe) -> float:
        """Where W should meet the budget, or NaN. A direction moves the edge instead."""
        level, (claim, witness, proof) = probe.level, probe.ruling
        if proof.status == "infeasible" and witness.direction is not None:
            price = self.levels.price(claim, witness.direction, None)
            proved = examine(claim, witness.direction, pinned_by(claim, witness.faces))
            ceiling = self.levels.ceiling() if self.edge == np.inf else self.edge
            edge = level - (proved.gain / price if proved and price > 0 else 0.0)
            self.edge = min(edge, ceiling)
            self.is_exact = ceiling < edge
        if proof.status != "optimal":
            return np.nan
        slope = 2 * claim.pool.n * self.levels.price(claim, witness.multipliers, witness.ratios)
        aim = self.budget * (1 - _INSIDE) - 2 * abs(proof.gap) - self.levels.least
        here = np.sqrt(np.float64(max(proof.lower - self.levels.least, 0.0)))
        return level + 2 * here * (np.sqrt(max(aim, 0.0)) - here) / slope if slope > 0 else np.nan
