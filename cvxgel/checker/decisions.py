"""Bound the value of a robust decision: the least over x of the largest Q loss(x).

Any feasible x bounds it from above, by the worst case of its losses. Any weights w in the ball
bound it from below, by the least w'loss(x). To find that, the losses are read as more rows of the
decision's set, with w as their multipliers. A combination in which every variable cancels then
reads w'loss(x) ≥ h at every feasible x.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvxgel.checker.certificate import ValueCertificate, weakest
from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Means, Support, is_doubles
from cvxgel.checker.judge import Judge
from cvxgel.checker.tolerances import (
    ABSURDLY_FAR,
    DUAL_ROUNDING,
    EVALUATION,
    VARIABLE_RANGE,
    ZERO_SUM,
    ZERO_VALUE,
)
from cvxgel.checker.values import AtLevel, Goal, ValueJudge
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.affine import stack
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.checker.written.evaluation import Evaluation, Point
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array, frozen


class DecisionWitness(NamedTuple):
    """A `point` of the set, with a `ceiling` on its worst case; and a `floor` under every point.

    `auxiliary` has the values of any variables in the constraints on the floor's weights.
    A point absurdly far along a ray shows that there is no least value, if the ray has a feasible
    `start`.
    """

    point: Array | None = None
    ceiling: AtLevel | None = None
    floor: Combination | None = None
    auxiliary: Mapping[int, Array] = {}
    start: Array | None = None


@dataclass(frozen=True, eq=False)
class DecisionJudge:
    """`lifted` begins with the decision, and ends with the losses. `ball` is about weights."""

    lifted: LiftedSet
    ball: Claim
    budget: float
    worst: Callable[[Array], Goal]  # The largest mean of some losses.
    tol: float
    # The latest point, with how it fared and its losses. Solvers ask about each point many times.
    _latest: list[tuple[Array, Evaluation, Array]] = field(default_factory=list)
    # So they do about the latest losses, and the latest floor.
    _of_losses: list[tuple[Array, ValueJudge]] = field(default_factory=list)
    _of_floor: list[tuple[DecisionWitness, Support, str | None]] = field(default_factory=list)

    @property
    def rows(self) -> slice:
        """Those that are the losses."""
        return self.lifted.locations[-1].rows

    @cached_property
    def written(self) -> AsWritten:
        return AsWritten([], self.lifted)

    @cached_property
    def usual_loss(self) -> float:
        """The usual size of the numbers in a loss, from the claim alone."""
        lifted, variables = self.lifted, self.written.variables
        inner = [x for node in lifted.nodes[lifted.locations[-1].nodes] for x in node.arguments]
        terms = stack([lifted.rows.stretch(self.rows, (-1,)), *inner], lifted.size)
        sizes = np.abs(terms.offset) + terms.propagate(variables.usual)
        return float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0

    @np.errstate(all="ignore")
    def evaluate(
        self, z: Array, reach: float = 1.0, caution: float = 1.0
    ) -> tuple[Evaluation, Array]:
        """How the constraints fare at a point, and its losses on all the user's rows."""
        x, judged = z[: self.lifted.known], ~self.lifted.is_definition
        judged[self.rows] = False
        point = Point(self.lifted, self.written.variables, Means(x, x, x), z, reach, caution)
        return point.evaluate(judged), point.value(self.lifted.rows, point.with_atoms())[self.rows]

    def _at(self, z: Array) -> tuple[Evaluation, Array]:
        if not (self._latest and np.array_equal(self._latest[0][0], z)):
            found, losses = self.evaluate(z)
            self._latest[:] = [(z.copy(), found, frozen(losses))]
        return self._latest[0][1:]

    def losses(self, point: Array) -> Array:
        """On all the user's rows."""
        return self._at(point)[1]

    def of_worst_case(self, losses: Array) -> ValueJudge:
        """The judge of the largest mean of some losses."""
        if not (self._of_losses and np.array_equal(self._of_losses[0][0], losses)):
            self._of_losses[:] = [(own := losses.copy(), ValueJudge(self.worst(own), self.tol))]
        return self._of_losses[0][1]

    def is_feasible(self, point: Array | None) -> bool:
        """Whether it meets the constraints on the decision, to within rounding."""
        return point is not None and self._fits(point) and self._at(point)[0].is_feasible

    def _fits(self, point: Array) -> bool:
        return is_doubles(point, (self.lifted.size,))

    @np.errstate(all="ignore")
    def __call__(self, witness: DecisionWitness) -> ValueCertificate:
        lower, link = self.lower(witness)
        if lower == np.inf:
            return ValueCertificate(lower, lower, np.inf, np.zeros(0), link, self.tol)
        if self._is_ray(witness):
            return ValueCertificate(-np.inf, -np.inf, 0.0, None, link, self.tol)
        if (point := witness.point) is None or not self.is_feasible(point):
            return ValueCertificate(lower, np.inf, np.inf, None, link, self.tol)
        losses = self.losses(point)
        upper = self._upper(losses, witness.ceiling)
        scale = rounding = 0.0
        if np.isfinite(upper - lower):
            # A decision could spread its losses at no cost, so the claim's numbers cap the scale.
            value = min(abs(lower), abs(upper))
            scale = min(self.standard_deviation(losses), max(value, self.usual_loss))
            if abs(upper - lower) > self.tol * scale:
                rounding = self._rounding(point, value)
        return ValueCertificate(
            lower, upper, 0.0, None, link, self.tol, scale=scale, rounding=rounding
        )

    def _is_ray(self, witness: DecisionWitness) -> bool:
        """Whether the point is absurdly far along a ray of feasible decisions, and has gained."""
        point, start = witness.point, witness.start
        if start is None or point is None or not self._fits(point):
            return False
        fall = -self._upper(self.losses(point), witness.ceiling)
        if not ABSURDLY_FAR * max(1.0, self.written.largest_number()) <= fall < np.inf:
            return False
        # Only the direction can be seen from there, so what is forgiven grows with the fall.
        is_along = self.evaluate(point, fall / (self.usual_loss or fall))[0].is_feasible
        return is_along and self.is_feasible(start)

    def standard_deviation(self, losses: Array) -> float:
        """The standard deviation of the losses."""
        [sample] = self.ball.pool.samples
        losses = sample.select(losses)
        return float(np.sqrt(sample.masses @ np.square(losses - sample.masses @ losses)))

    @np.errstate(all="ignore")
    def lower(self, witness: DecisionWitness) -> tuple[float, str]:
        """The bound from the floor, or inf if no decision is feasible; and its weakest link."""
        if (floor := witness.floor) is None or not self.written.is_multiplier(floor):
            return -np.inf, "solver"
        (_, slope, value, size, error, _), link = self._read_floor(floor, witness.auxiliary)
        if slope.any() or error is None:
            return -np.inf, "solver"
        # What rounding leaves of the slope is paid for at the point, and at the claim's own sizes.
        x = self.written.variables.extent
        if witness.point is not None and self._fits(witness.point):
            x = np.fmax(x, np.abs(witness.point))
        value -= float(error @ x[: self.lifted.known])
        if not floor.rows[self.rows].any():
            return (np.inf if value > ZERO_SUM * size else -np.inf), "solver"
        if link is None:
            return -np.inf, "solver"
        return float(np.fmax(value - DUAL_ROUNDING * size, -np.inf)), weakest(["solver", link])

    def _read_floor(
        self, floor: Combination, auxiliary: Mapping[int, Array]
    ) -> tuple[Support, str | None]:
        """What a floor adds up to, and the link of its weights."""
        seen = self._of_floor[0][0] if self._of_floor else DecisionWitness()
        if seen.floor is not floor or seen.auxiliary is not auxiliary:
            link = self._link_of_weights(frozen(floor.rows)[self.rows], auxiliary)
            seen = DecisionWitness(floor=floor, auxiliary=auxiliary)
            self._of_floor[:] = [(seen, self.written.support(floor), link)]
        return self._of_floor[0][1:]

    def _link_of_weights(self, weights: Array, auxiliary: Mapping[int, Array]) -> str | None:
        """The weakest link of the proof that they are in the ball, or None if they are not."""
        [sample] = self.ball.pool.samples
        ratios = sample.select(weights) / sample.masses
        if np.count_nonzero(weights) > np.count_nonzero(ratios):
            return None  # A row that takes no part has a weight.
        # A `Judge` moves ratios into their range first, but the floor uses them as they are.
        moves = np.abs(ratios.clip(*self.ball.divergence.ratio_range) - ratios)
        if not (moves <= ZERO_SUM * np.abs(ratios)).all():
            return None
        no_multipliers = (None,) * len(self.ball.conditions)
        proof = Judge(self.ball)(Witness(no_multipliers, ratios, dict(auxiliary)))
        is_in_ball = proof.upper < np.inf and proof.upper <= self.budget + ZERO_SUM
        return proof.checked_by if is_in_ball else None

    def _upper(self, losses: Array, ceiling: AtLevel | None) -> float:
        [sample] = self.ball.pool.samples
        if not np.isfinite(taking_part := sample.select(losses)).all():
            return np.inf
        if self.budget == 0:
            return float(sample.masses @ taking_part)
        if is_level(taking_part):
            return float(taking_part.max())
        upper = self.of_worst_case(losses).upper(ceiling) if ceiling else np.inf
        return upper if upper > -np.inf else np.inf

    def _rounding(self, point: Array, value: float) -> float:
        """How much the losses change when the decision moves in its last digits.

        A value of 0 has no digits of its own, so there the decision may move by a little more.
        """
        here, signs = self.losses(point), np.sin(np.arange(len(point)) + 1)

        def change(share: float) -> float:
            moves = np.abs(self.losses(point * (1 + share * signs)) - here)
            # A huge point has huge last digits, so the claim's own numbers are a ceiling.
            most = share * VARIABLE_RANGE * max(value, self.usual_loss)
            return min(float(np.nan_to_num(moves, posinf=0).mean()), most)

        rounding = ZERO_SUM * value + change(EVALUATION)
        # Level losses give no scale to cover what a floor pays for the rounding of its slope.
        if self.standard_deviation(here) <= (
            paid := ZERO_SUM * VARIABLE_RANGE * max(value, self.usual_loss)
        ):
            rounding = max(rounding, paid)
        return max(rounding, zero) if value <= (zero := change(ZERO_VALUE)) else rounding


def is_level(losses: Array) -> bool:
    """Whether they are all the same to within rounding, so that the weights do not matter."""
    return bool(np.ptp(losses) <= EVALUATION * np.abs(losses[0]))
