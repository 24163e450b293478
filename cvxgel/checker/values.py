"""The largest value of a concave objective f within a budget on W, judged by weak duality.

Weights that meet f ≥ t within the budget show that the value is at least t. Let ν be the multiplier
of that constraint, and D the dual value. Raising t raises D by ν for each unit, and any weights
within the budget have 2nD ≤ W ≤ budget. So

    t  ≤  value  ≤  t + (budget/2n - D) / ν.

Where the budget is slack, a direction takes the place of the multipliers, and minus its gain that
of budget/2n - D. A ratio a/b is at least t where a - tb ≥ 0, which bounds it only at that very t.

A claim holds t only as part of a rounded constant. In 1e6 (m - c) ≥ t that constant is 1e6 c + t,
which keeps few digits of t if c is large. Both bounds are moved out by that rounding.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvxgel.checker.certificate import ValueCertificate, weakest
from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Multiplier
from cvxgel.checker.directions import largest_mass, pinned_by, recession
from cvxgel.checker.judge import Judge
from cvxgel.checker.scales import (
    Objective,
    rounding_of_terms,
    scale_of_a_flat_value,
    scale_without_data,
    standard_error_of_scores,
)
from cvxgel.checker.tolerances import (
    DEFAULT_TOL,
    EVALUATION,
    HIGHEST_LEVEL,
    LARGEST_MASS,
    LEAST_DENOMINATOR,
    RULED_OUT_MASS,
    ZERO_SUM,
    ZERO_VALUE,
)
from cvxgel.checker.unbounded import reach_of, usual_moves
from cvxgel.checker.witness import Witness
from cvxgel.data.numeric.arrays import EPS, Array


class Denominator(NamedTuple):
    """The b of a ratio a/b, as an affine function of the pool's ratios."""

    constant: float
    slopes: Array

    def __call__(self, ratios: Array) -> float:
        return self.constant + float(self.slopes @ ratios)

    @property
    def usual_size(self) -> float:
        """|b| at the base masses."""
        return abs(self(np.ones(len(self.slopes))))


class Goal(NamedTuple):
    """A claim with an objective. A minimum is the maximum of -f, and has the `sign` -1."""

    # The claim with f held to at least a level. At -inf that holds it to nothing.
    at: Callable[[float], Claim]
    place: int  # Of the condition that holds it,
    row: int  # and of its row there.
    budget: float
    sign: int = 1
    denominator: Denominator | None = None  # The caller must have shown that it is positive.
    constant: float = np.inf  # The value of an f that depends on nothing, which is its own bound.

    def price(self, claim: Claim, multipliers: Sequence[Multiplier]) -> float:
        """ν."""
        multipliers = claim.read_multipliers(multipliers)
        if self.place >= len(multipliers) or multipliers[self.place] is None:
            return 0.0
        return float(claim.conditions[self.place].prices(multipliers[self.place])[self.row])


class AtLevel(NamedTuple):
    """A witness for the claim at one level."""

    level: float
    witness: Witness


class ValueWitness(NamedTuple):
    """Weights that reach a level. Their multipliers bound it, unless there is another `ceiling`.

    Together with a point absurdly `far` along a ray, they show that there is no bound.
    """

    reached: AtLevel | None = None
    ceiling: AtLevel | None = None
    far: AtLevel | None = None


@dataclass(frozen=True, eq=False)
class ValueJudge:
    """The one door for a value, as `Judge` is for a statistic."""

    goal: Goal
    tol: float = DEFAULT_TOL
    _judges: dict[float, Judge] = field(default_factory=dict)
    _uppers: dict[AtLevel, float] = field(default_factory=dict)
    _rulings: dict[ValueWitness, ValueCertificate] = field(default_factory=dict)

    def at(self, level: float) -> Judge:
        """The judge of the claim at a level."""
        if level not in self._judges:
            self._judges[level] = Judge(self.goal.at(level), max(self.tol, DEFAULT_TOL))
        return self._judges[level]

    @cached_property
    def _terms(self) -> Array:
        """How far the objective moves with each mean's standard error, and with its variables."""
        return usual_moves(self.at(0.0).claim.conditions[self.goal.place], self.goal.row)

    @cached_property
    def _of_variables(self) -> float:
        """What stands in for a standard error of the variables in the objective."""
        return float(self._terms[-1] / np.sqrt(self.at(0.0).claim.pool.n))

    def far_out(self, level: float) -> Judge | None:
        """The judge of a ray, if the level is so far out that it stands for one."""
        reach = reach_of(self.at(0.0).claim.conditions, self._terms, level)
        return None if reach is None else Judge(self.goal.at(level), DEFAULT_TOL, reach)

    def is_within(self, judge: Judge | None, witness: Witness) -> bool:
        """Whether the weights meet the judge's claim within the budget."""
        cost = judge(witness).upper if judge else np.inf
        if not (cost < np.inf and cost <= self.goal.budget + ZERO_SUM):
            return False
        below = self.goal.denominator
        assert witness.ratios is not None
        return not below or below(witness.ratios) > LEAST_DENOMINATOR * below.usual_size

    def __call__(self, witness: ValueWitness) -> ValueCertificate:
        if witness not in self._rulings:
            self._rulings[witness] = self._rule(witness)
        return self._rulings[witness]

    def upper(self, ceiling: AtLevel) -> float:
        """The bound on the largest f, not yet widened. It is -inf if no weights are in budget."""
        if ceiling not in self._uppers:
            self._uppers[ceiling] = min(self._upper(ceiling), self.goal.constant)
        return self._uppers[ceiling]

    @np.errstate(all="ignore")
    def _rule(self, witness: ValueWitness) -> ValueCertificate:
        reached, far = witness.reached if _has_level(witness.reached) else None, witness.far
        ceiling = witness.ceiling if _has_level(witness.ceiling) else reached
        proofs = [self.at(part.level)(part.witness) for part in (reached, ceiling) if part]
        lower, residual = -np.inf, np.inf
        if reached and self.is_within(self.at(reached.level), reached.witness):
            lower, residual = reached.level, proofs[0].residual
        upper, scale, rounding, direction = np.inf, 0.0, 0.0, None
        if lower > -np.inf and far and self.is_within(self.far_out(far.level), far.witness):
            lower = np.inf
        elif ceiling and (upper := self.upper(ceiling)) == -np.inf:
            direction = np.zeros(0) if proofs[-1].direction is None else proofs[-1].direction
        elif ceiling and reached and upper < np.inf and proofs[0].findings:
            scale, rounding = self._scale(reached, ceiling, upper, upper - lower)
        widening = 0.0
        if lower > -np.inf and reached:
            widening = self._widening(reached.level, reached.witness.ratios)
        elif abs(upper) < np.inf and ceiling:
            widening = self._widening(ceiling.level, None)
        # The gap and the allowance grow alike, so this closes no gap that was open.
        lower, upper, rounding = lower - widening, upper + widening, rounding + 2 * widening
        lower, upper = map(float, (lower, upper) if self.goal.sign > 0 else (-upper, -lower))
        link = weakest(["numpy", *(proof.checked_by for proof in proofs)])
        return ValueCertificate(
            *(lower, upper, residual, direction, link, self.tol),
            scale=scale,
            rounding=rounding,
            widening=widening,
        )

    def _widening(self, level: float, ratios: Array | None) -> float:
        """How far the level that the claim holds may be from this one."""
        goal, claim, below = self.goal, self.at(level).claim, 1.0
        if level == -np.inf:
            return 0.0
        if goal.denominator:  # The row is a - tb. With no weights, b is that of the sample.
            below = goal.denominator.usual_size if ratios is None else abs(goal.denominator(ratios))
        return claim.conditions[goal.place].level_error(goal.row, level * below) / (below or 1.0)

    @np.errstate(all="ignore")
    def _upper(self, ceiling: AtLevel) -> float:
        if not _has_level(ceiling):
            return np.inf
        (level, witness), judge = ceiling, self.at(ceiling.level)
        claim, proof = judge.claim, judge(witness)
        # The price and the room must come from the same numbers: the direction, if there is one.
        multipliers = claim.read_multipliers(witness.dual)
        price = self.goal.price(claim, multipliers) if level > -np.inf else 0.0
        if witness.direction is None:
            is_beyond = proof.lower > self.goal.budget
            room = (self.goal.budget - proof.lower) / (2 * claim.pool.n)
        else:
            is_beyond = proof.status == "infeasible"
            room = self._room_along(claim, witness, price)
        if not price > 0 and not witness.faces:
            return -np.inf if is_beyond else np.inf
        if self.goal.denominator or not (0 < price < np.inf and room < np.inf):
            return level if is_beyond or (price > 0 and room <= 0) else np.inf
        # A face is known to hold only from this level up.
        rise = (max(room, 0.0) if witness.faces else room) / price
        if rise == -np.inf:  # A tiny price overflowed it. The level is out of reach all the same.
            return level
        bound = level + (rise + EPS * abs(rise))  # From a distant level the two nearly cancel.
        return min(bound, level) if is_beyond else bound

    def _room_along(self, claim: Claim, witness: Witness, price: float) -> float:
        """Minus the gain of a direction, with all that rounding could hide."""
        supports = claim.supports(claim.read_multipliers(witness.dual))
        if (found := recession(claim, supports, pinned_by(claim, witness.faces))) is None:
            return np.inf
        # Weights with no bound could make anything of scores that only count as 0, so those must
        # be nothing beside the objective's own.
        if (mass := largest_mass(claim)) > LARGEST_MASS and found.leak:
            own = price * np.sqrt(claim.pool.n) * self._terms.sum()
            if not RULED_OUT_MASS * found.leak <= own:
                return np.inf
        return found.error - found.gain + found.leak * min(mass, LARGEST_MASS)

    def _scale(
        self, reached: AtLevel, ceiling: AtLevel, upper: float, gap: float
    ) -> tuple[float, float]:
        """The scale of the gap, and the rounding of the value."""
        goal, claim, witness = self.goal, self.at(ceiling.level).claim, ceiling.witness
        ratios, multipliers = reached.witness.ratios, claim.read_multipliers(witness.dual)
        assert ratios is not None
        below = goal.denominator(ratios) if goal.denominator else 1.0
        if not (price := goal.price(claim, multipliers) * below) > 0 or reached.level == -np.inf:
            return 0.0, 0.0
        condition, n = self.at(reached.level).claim.conditions[goal.place], claim.pool.n
        objective = Objective(
            condition, goal.row, ratios, reached.witness.auxiliary.get(goal.place)
        )
        value = min(abs(upper), abs(reached.level))
        # Weights can make a denominator as small as they like, so that must not raise the ceiling.
        usual = max(below, goal.denominator.usual_size) if goal.denominator else 1.0
        most = objective.ceiling(value * usual) / usual
        scale = standard_error_of_scores(
            claim, multipliers, ratios, pinned_by(claim, witness.faces)
        )
        scale, rounding = float(np.fmin(scale / price, most)), EVALUATION * value
        if gap <= self.tol * scale + rounding:
            return scale, rounding
        prices = np.abs(condition.prices(multipliers[goal.place])) / price
        changes = objective.changes(slice(None), prices, moving=True)
        is_flat = scale <= ZERO_VALUE * np.abs(changes).max(axis=0).sum()
        most = max(most, self._of_variables)  # At a value of 0, a variable's own size is no guide.
        if changes.any() and (is_flat or witness.direction is not None):
            scale = max(scale, min(scale_of_a_flat_value(changes, upper, self.tol), most))
        elif is_flat and not goal.denominator:
            scale = scale_without_data(float(self._terms[:-1].sum()) + self._of_variables, upper)
        return scale, rounding + rounding_of_terms(changes, most, n)


def _has_level(part: AtLevel | None) -> bool:
    """Whether it is there, at a level at which the claim can be stated."""
    return part is not None and (abs(part.level) <= HIGHEST_LEVEL or part.level == -np.inf)
