"""The largest value of a concave objective f within a budget on W, judged by weak duality.

Weights that meet f ≥ t within the budget show that the value is at least t. Let ν be the multiplier
of that constraint, and D the dual value. Raising t raises D by ν for each unit, and any weights
within the budget have 2nD ≤ W ≤ budget. So

    t  ≤  value  ≤  t + (budget/2n - D) / ν.

Where the budget is slack, a direction takes the place of the multipliers, and minus its gain that
of budget/2n - D. A ratio a/b is at least t where a - tb ≥ 0, which bounds it only at that very t.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cvxgel.checker.certificate import ValueCertificate, weakest
from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Condition, Multiplier
from cvxgel.checker.directions import pinned_by, recession
from cvxgel.checker.judge import Judge
from cvxgel.checker.rows import visit
from cvxgel.checker.tolerances import ABSURDLY_FAR, DEFAULT_TOL, EVALUATION, ZERO_SUM, ZERO_VALUE
from cvxgel.checker.witness import Witness
from cvxgel.data.arrays import Array
from cvxgel.data.columns import moments_of, standard_errors

# With more moments than this, they are moved all at once and not one by one.
_MOST_PROBES = 32


class Goal(NamedTuple):
    """A claim with an objective. A minimum is the maximum of -f, and has the `sign` -1."""

    # The claim with f held to at least a level. At -inf that holds it to nothing.
    at: Callable[[float], Claim]
    place: int  # Of the condition that holds it,
    row: int  # and of its row there.
    budget: float
    sign: int = 1
    # For a ratio: b at some ratios. The caller must have shown that it is positive.
    denominator: Callable[[Array], float] | None = None

    def price(self, claim: Claim, multipliers: Sequence[Multiplier]) -> float:
        """ν."""
        if self.place >= len(multipliers) or multipliers[self.place] is None:
            return 0.0
        return float(claim.conditions[self.place].prices(multipliers[self.place])[self.row])


class AtLevel(NamedTuple):
    """A witness for the claim at one level."""

    level: float
    witness: Witness


class ValueWitness(NamedTuple):
    """Weights that reach a level. Their multipliers bound it, unless there is another `ceiling`."""

    reached: AtLevel | None = None
    ceiling: AtLevel | None = None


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

    def __call__(self, witness: ValueWitness) -> ValueCertificate:
        if witness not in self._rulings:
            self._rulings[witness] = self._rule(witness)
        return self._rulings[witness]

    def upper(self, ceiling: AtLevel) -> float:
        """The bound on the largest f. It is -inf if no weights at all are within the budget."""
        if ceiling not in self._uppers:
            self._uppers[ceiling] = self._upper(ceiling)
        return self._uppers[ceiling]

    @np.errstate(all="ignore")
    def _rule(self, witness: ValueWitness) -> ValueCertificate:
        reached, ceiling = witness.reached, witness.ceiling or witness.reached
        proofs = [self.at(part.level)(part.witness) for part in (reached, ceiling) if part]
        lower, residual = -np.inf, np.inf
        if reached and proofs[0].upper < np.inf and proofs[0].upper <= self.goal.budget + ZERO_SUM:
            lower, residual = reached.level, proofs[0].residual
        upper, scale, rounding, direction = np.inf, 0.0, 0.0, None
        if lower >= ABSURDLY_FAR and lower >= ABSURDLY_FAR * _largest_number(self.at(0.0).claim):
            lower = np.inf
        elif ceiling and (upper := self.upper(ceiling)) == -np.inf:
            direction = np.zeros(0) if proofs[-1].direction is None else proofs[-1].direction
        elif ceiling and reached and upper < np.inf and reached.witness.ratios is not None:
            scale, rounding = self._scale(reached, ceiling, upper, upper - lower)
        lower, upper = map(float, (lower, upper) if self.goal.sign > 0 else (-upper, -lower))
        link = weakest(["numpy", *(proof.checked_by for proof in proofs)])
        return ValueCertificate(
            lower, upper, residual, direction, link, self.tol, scale=scale, rounding=rounding
        )

    @np.errstate(all="ignore")
    def _upper(self, ceiling: AtLevel) -> float:
        (level, witness), judge = ceiling, self.at(ceiling.level)
        claim, proof = judge.claim, judge(witness)
        is_beyond = proof.status == "infeasible" or proof.lower > self.goal.budget
        price = (
            self.goal.price(claim, witness.direction or witness.multipliers)
            if level > -np.inf
            else 0.0
        )
        if not price > 0 and not witness.faces:
            return -np.inf if is_beyond else np.inf
        room = (self.goal.budget - proof.lower) / (2 * claim.pool.n)
        if witness.direction is not None:
            found = recession(
                claim, claim.supports(witness.direction), pinned_by(claim, witness.faces)
            )
            room = np.inf if found is None else found.doubt - found.gain
        if self.goal.denominator or not (price > 0 and room < np.inf):
            return level if is_beyond or (price > 0 and room <= 0) else np.inf
        # A face is known to hold only from this level up.
        bound = level + (max(room, 0.0) if witness.faces else room) / price
        return min(bound, level) if is_beyond else bound

    def _scale(
        self, reached: AtLevel, ceiling: AtLevel, upper: float, gap: float
    ) -> tuple[float, float]:
        """The scale of the gap, and the rounding of the value."""
        goal, claim, witness = self.goal, self.at(ceiling.level).claim, ceiling.witness
        ratios, multipliers = reached.witness.ratios, witness.direction or witness.multipliers
        assert ratios is not None
        price = goal.price(claim, multipliers) * (
            goal.denominator(ratios) if goal.denominator else 1
        )
        if not price > 0:
            return 0.0, 0.0
        scale = (
            _spread_of_scores(claim, multipliers, ratios, pinned_by(claim, witness.faces)) / price
        )
        rounding = EVALUATION * abs(upper)
        if gap <= self.tol * scale + rounding:
            return scale, rounding
        condition = claim.conditions[goal.place]
        auxiliary = reached.witness.auxiliary.get(goal.place)
        changes = _variations(condition, multipliers[goal.place], ratios, auxiliary) / price
        least, most = np.sort(np.abs(changes), axis=0)
        rounding += EVALUATION * np.sqrt(claim.pool.n) * least.sum()
        if most.any() and (witness.direction is not None or scale <= ZERO_VALUE * most.sum()):
            # Where the set alone stops the objective the scores are 0, and give no scale. Its own
            # variation stands in, but may be that of a term which a constraint holds fixed.
            smallest = most[most > 0].min()
            # At a peak it falls both ways, and a backend finds its height only to `tol`.
            peak = least[(changes > 0).all(axis=0)].max(initial=0)
            is_zero = abs(upper) <= max(ZERO_VALUE * smallest, self.tol * min(peak, smallest))
            scale = max(scale, smallest if is_zero else min(most.sum(), abs(upper)))
        return float(scale), float(rounding)


def _spread_of_scores(
    claim: Claim, multipliers: Sequence[Multiplier], ratios: Array, pinned: Array | None
) -> float:
    """The standard error of the mean score, or how far the weights move it if that is more."""
    supports, scores = claim.supports(multipliers), np.empty(claim.pool.size)
    slopes = [support.multipliers for support in supports]
    for rows in visit(claim.pool, supports):
        scores[rows.place] = rows.scores(slopes)
    variance = moved = 0.0
    for sample in claim.pool:
        x, masses = scores[sample.place], np.ascontiguousarray(sample.masses)
        masses = masses if pinned is None else masses * np.isnan(pinned[sample.place])
        x = x - masses.dot(x) / (masses.sum() or 1.0) * sample.normalize
        variance += sample.share * masses.dot(x * x)
        moved += sample.share * masses.dot((ratios[sample.place] - 1) * x)
    return float(max(np.sqrt(variance / claim.pool.n), abs(moved)))


def _variations(
    condition: Condition, multiplier: Multiplier, ratios: Array, auxiliary: Array | None
) -> Array:
    """How far the priced rows move when each mean rises by its standard error, or falls."""
    columns, prices = condition.support(multiplier).columns, np.abs(condition.prices(multiplier))
    moments, errors = moments_of(columns, ratios), standard_errors(columns)
    is_few = len(errors) <= _MOST_PROBES
    moves = np.diag(errors) if is_few else errors * np.sin([np.arange(len(errors)) + 1])
    here = condition.row_values(moments, auxiliary)

    def change(move: Array) -> float:
        moved = np.nan_to_num(
            prices * (condition.row_values(moments + move, auxiliary) - here), posinf=0
        )
        return np.copysign(np.abs(moved).sum(), moved.sum())

    return np.array([[change(sign * move) for move in moves] for sign in (1, -1)])


def _largest_number(claim: Claim) -> float:
    return max(condition.largest_number() for condition in claim.conditions)
