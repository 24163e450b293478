"""Bound the value of a robust decision: the least over x of the largest Q loss(x).

Any feasible x bounds it from above, by the worst case of its losses. Any weights w in the ball
bound it from below, by the least w'loss(x). To find that, the losses are read as more rows of the
decision's set, with w as their multipliers. A combination in which every variable cancels then
reads w'loss(x) ≥ h at every feasible x.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvxgel.checker.certificate import ValueCertificate, weakest
from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Means
from cvxgel.checker.judge import Judge
from cvxgel.checker.tolerances import ABSURDLY_FAR, DUAL_ROUNDING, EVALUATION, ZERO_SUM, ZERO_VALUE
from cvxgel.checker.values import AtLevel, Goal, ValueJudge
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.condition import AsWritten, Combination, Evaluation
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.arrays import Array


class DecisionWitness(NamedTuple):
    """A `point` of the set, with a `ceiling` on its worst case; and a `floor` under every point.

    `auxiliary` has the values of any variables in the constraints on the floor's weights.
    """

    point: Array | None = None
    ceiling: AtLevel | None = None
    floor: Combination | None = None
    auxiliary: Mapping[int, Array] = {}


@dataclass(frozen=True, eq=False)
class DecisionJudge:
    """`lifted` begins with the decision, and ends with the losses. `ball` is about weights."""

    lifted: LiftedSet
    ball: Claim
    budget: float
    worst: Callable[[Array], Goal]  # The largest mean of some losses.
    tol: float

    @property
    def rows(self) -> slice:
        """Those that are the losses."""
        return self.lifted.locations[-1].rows

    @cached_property
    def written(self) -> AsWritten:
        return AsWritten([], self.lifted)

    def evaluate(self, point: Array, forgiving: bool = True) -> Evaluation:
        """How the rows of the set fare at a point. The losses always pass."""
        x = point[: self.lifted.known]
        found = self.written.evaluate(Means(x, ZERO_SUM * np.abs(x), np.abs(x)), point, forgiving)
        found.excess[self.rows] = found.excess[self.lifted.is_definition] = 0.0
        return found

    def losses(self, point: Array) -> Array:
        """On all the user's rows."""
        return self.lifted.rows(self.evaluate(point, forgiving=False).point)[self.rows]

    def is_feasible(self, point: Array) -> bool:
        """Whether it meets the constraints on the decision, to within rounding."""
        found = self.evaluate(point, forgiving=False)
        if not found.is_strict(~self.lifted.is_equality):
            found = self.evaluate(point)
        return bool((found.excess <= found.noise).all() and found.least_eigenvalue >= 0)

    @np.errstate(all="ignore")
    def __call__(self, witness: DecisionWitness) -> ValueCertificate:
        lower, link = self.lower(witness)
        if lower == np.inf:
            return ValueCertificate(lower, lower, np.inf, np.zeros(0), link, self.tol)
        if (point := witness.point) is None or not self.is_feasible(point):
            return ValueCertificate(lower, np.inf, np.inf, None, link, self.tol)
        losses = self.losses(point)
        upper = self._upper(losses, witness.ceiling)
        if upper <= -ABSURDLY_FAR and upper <= -ABSURDLY_FAR * self.written.largest_number():
            return ValueCertificate(-np.inf, -np.inf, 0.0, None, link, self.tol)
        scale = rounding = 0.0
        if np.isfinite(upper - lower):
            scale = self.spread(losses)
            rounding = (
                0.0 if abs(upper - lower) <= self.tol * scale else self._rounding(point, upper)
            )
        return ValueCertificate(
            lower, upper, 0.0, None, link, self.tol, scale=scale, rounding=rounding
        )

    def spread(self, losses: Array) -> float:
        """The standard deviation of the losses."""
        [sample] = self.ball.pool.samples
        losses = sample.select(losses)
        return float(np.sqrt(sample.masses @ np.square(losses - sample.masses @ losses)))

    def lower(self, witness: DecisionWitness) -> tuple[float, str]:
        """The bound from the floor, or inf if no decision is feasible; and its weakest link."""
        _, slope, value, size, doubt = self.written.support(witness.floor)
        if witness.floor is None or slope.any():
            return -np.inf, "solver"
        [sample], weights = self.ball.pool.samples, witness.floor.rows[self.rows]
        if not weights.any():
            return (np.inf if value > ZERO_SUM * size else -np.inf), "solver"
        taking_part = sample.select(weights)
        of_weights = Witness(
            (None,) * len(self.ball.conditions),
            taking_part / sample.masses,
            dict(witness.auxiliary),
        )
        proof = Judge(self.ball)(of_weights)
        is_in_ball = proof.upper < np.inf and proof.upper <= self.budget + ZERO_SUM
        if not is_in_ball or np.count_nonzero(weights) > np.count_nonzero(taking_part):
            return -np.inf, "solver"
        x = 0.0 if witness.point is None else np.abs(witness.point[: self.lifted.known])
        return float(
            value - DUAL_ROUNDING * size - np.sum(0.0 if doubt is None else doubt * x)
        ), weakest(["solver", proof.checked_by])

    def _upper(self, losses: Array, ceiling: AtLevel | None) -> float:
        [sample] = self.ball.pool.samples
        if not np.isfinite(taking_part := sample.select(losses)).all():
            return np.inf
        if self.budget == 0:
            return float(sample.masses @ taking_part)
        if is_level(taking_part):
            return float(taking_part.max())
        upper = ValueJudge(self.worst(losses), self.tol).upper(ceiling) if ceiling else np.inf
        return upper if upper > -np.inf else np.inf

    def _rounding(self, point: Array, value: float) -> float:
        """How much the losses change when the decision moves in its last digits.

        A value of 0 has no digits of its own, so there the decision may move by a little more.
        """
        here, signs = self.losses(point), np.sin(np.arange(len(point)) + 1)

        def change(share: float) -> float:
            moves = np.abs(self.losses(point * (1 + share * signs)) - here)
            return float(np.nan_to_num(moves, posinf=0).mean())

        rounding = ZERO_SUM * abs(value) + change(EVALUATION)
        return max(rounding, zero) if abs(value) <= (zero := change(ZERO_VALUE)) else rounding


def is_level(losses: Array) -> bool:
    """Whether they are all the same to within rounding, so that the weights do not matter."""
    return bool(np.ptp(losses) <= EVALUATION * np.abs(losses[0]))
