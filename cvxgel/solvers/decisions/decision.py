"""Collect a witness for min over x of F(x), where F(x) = max { w'loss(x) : w in a ball }.

A method makes offers, and the best are kept. There are three kinds.

- A point is a feasible x. Its ceiling is the multipliers that bound F(x), and so the value, above.
- A floor is a combination of inequalities that bounds w'loss(x) from below at every feasible x, for
  one w in the ball. That bounds the value below.
- A ray is a direction along which F falls without limit.

The decision is settled once the checker gives a verdict. Points are of the lifted set, as in
`solvers/cones`: x comes first, and `rows` are the rows of the set that hold the losses.

The *ball* is the weights that meet the constraints and whose divergence is within a budget. A
*witness* is the evidence that the checker verifies, and the *judge* is the checker for this
problem. `cones/frame.py` defines a lifted set and its units, and `cones/combinations.py` a
combination.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cvxgel.checker.decisions import DecisionJudge, DecisionWitness, is_level
from cvxgel.checker.values import AtLevel
from cvxgel.checker.witness import Witness
from cvxgel.checker.written.affine import stack
from cvxgel.checker.written.condition import Combination
from cvxgel.data.numeric.arrays import ROUNDING, Array, quotient
from cvxgel.data.numeric.matrices import Matrix, least_norm, row_lengths, scale_columns
from cvxgel.solvers.linalg.bordered import with_unit_rows
from cvxgel.solvers.witnesses.repair import CAUTION, linearized_misses

# Units and metrics are estimated from about this many rows for each variable.
_ROWS_PER_VARIABLE = 200
_REPAIRS = 12
# A coordinate below this share of its unit is a backend's 0.
NEGLIGIBLE_SHARE = 1e-7


class Worst(NamedTuple):
    """The worst case of some losses: feasible weights, and what bounds their mean."""

    witness: Witness
    ceiling: AtLevel | None


class Decision:
    """`best` is the best witness so far. `worst` gives a worst case, if one can be proved."""

    def __init__(
        self, judge: DecisionJudge, centre: Witness, worst: Callable[[Array], Worst | None]
    ) -> None:
        """`centre` has the weights of least divergence."""
        self.judge, self.centre, self.worst = judge, centre, worst
        self.lifted, self.size = judge.lifted, judge.lifted.known
        [self.sample] = judge.ball.pool.samples
        self.rows = np.arange(judge.rows.start, judge.rows.stop)
        self.best, self.is_settled = DecisionWitness(), False
        self.worst_case: Worst | None = None  # At the latest point, if it took no solve.
        self._lower, self._upper = -np.inf, np.inf

    def weights(self, ratios: Array | None) -> Array:
        """The weights of these ratios, laid out on all the rows that the user gave."""
        assert ratios is not None
        return self.sample.restore(self.sample.masses * ratios)

    @cached_property
    def guess(self) -> tuple[Array, Array]:
        """The x that brings the arguments of the loss's atoms nearest to 0, and a unit for it.

        For a loss of y - Ax this is least squares, so it moves with the data when they are
        shifted. A unit is 0 where the data give none.
        """
        step = row_stride(len(self.rows), self.size)
        nodes = self.lifted.nodes[self.lifted.locations[-1].nodes]
        inner = [
            x.take(np.arange(len(x.offset))[::step])
            for node in nodes
            for x in node.arguments
            if len(x.offset) >= len(self.rows) and not x.is_constant
        ]
        inner = [x for x in inner if not row_lengths(x.matrix[:, self.size :]).any()]
        if not inner or not (table := stack(inner)).offset.any():
            return np.zeros(self.size), np.zeros(self.size)
        matrix = table.matrix[:, : self.size]
        lengths = np.sqrt(np.ones(len(table.offset)) @ matrix**2)
        shrink = quotient(np.sign(lengths), lengths)
        x = -shrink * least_norm(scale_columns(matrix, shrink), table.offset)
        left = np.linalg.norm(matrix @ x + table.offset)
        return x, shrink * (left or np.linalg.norm(table.offset))

    def repaired(self, point: Array, unit: Array) -> Array:
        """A nearby point that meets the constraints, by Gauss-Newton steps on those it violates."""
        lifted = self.lifted
        moving = np.r_[: self.size, lifted.free]
        active = lifted.is_equality & ~lifted.is_definition
        active[self.rows] = False
        for attempt in range(_REPAIRS):
            if self.judge.is_feasible(point):
                break
            state = self.judge.evaluate(point, caution=CAUTION)[0]
            active |= ~state.is_met
            slopes, misses = linearized_misses(lifted, state, unit, active, attempt // 3)
            point = _stepped(point, moving, unit, slopes, misses)
        return point

    def offer_floor(self, floor: Combination | None, auxiliary: Mapping[int, Array]) -> bool:
        """Keep this bound from below, if it is the best so far. Gives whether it is a bound."""
        lower = self.judge.lower(DecisionWitness(None, None, floor, auxiliary))[0]
        if lower > self._lower:
            self._lower, self.best = lower, self.best._replace(floor=floor, auxiliary=auxiliary)
        return lower > -np.inf

    def offer_point(
        self, point: Array, unit: Array, known: Callable[[Array], Worst] | None = None
    ) -> bool:
        """Keep a point near this one, if it is the best so far. Gives `is_settled`.

        The worst case of its losses takes a solve, unless a `known` one proves close enough.
        """
        for each in (known, None) if known else (None,):
            for tried in self._near(point, unit):
                if self._offer(self.repaired(tried, unit), each):
                    return True
        return False

    def _offer(self, point: Array, known: Callable[[Array], Worst] | None) -> bool:
        witness = self.best._replace(point=point, ceiling=self._ceiling(point, known))
        proof = self.judge(witness)
        self.is_settled = proof.status != "inconclusive"
        if self.is_settled or proof.upper < self._upper:
            self._upper, self.best = proof.upper, witness
        return self.is_settled

    def offer_ray(self, start: Array, far: Array, unit: Array) -> bool:
        """Keep the ray from near `start` through `far`, if the value falls for ever along it."""
        start, largest = self.repaired(start, unit), np.abs(far).max()
        for tried in np.where(np.abs(far) < NEGLIGIBLE_SHARE * largest, 0.0, far), far:
            # The checker sees only its direction, and that must meet the equalities.
            is_equality = self.lifted.is_equality.copy()
            is_equality[self.rows] = False
            held = self.lifted.rows.take(np.flatnonzero(is_equality))
            for _ in range(2 * is_equality.any()):
                units = np.abs(tried)
                tried = _stepped(tried, np.arange(len(far)), units, held.matrix, held(tried))
            witness = DecisionWitness(tried, self._ceiling(tried), start=start)
            if self.judge(witness).status == "unbounded":
                self.best, self.is_settled = witness, True
                break
        return self.is_settled

    def _ceiling(
        self, point: Array, known: Callable[[Array], Worst] | None = None
    ) -> AtLevel | None:
        losses, self.worst_case = self.judge.losses(point), None
        if not np.isfinite(taking_part := self.sample.select(losses)).all():
            return None
        if known and not is_level(taking_part):
            self.worst_case = known(losses)
        worst = self.worst_case or self.worst(losses)
        return worst.ceiling if worst else None

    def _near(self, point: Array, unit: Array) -> Iterator[Array]:
        """The point with tiny entries set to 0; then on the floor's active rows; and as it is."""
        yield (cleaned := np.where(np.abs(point) < NEGLIGIBLE_SHARE * unit, 0.0, point))
        if self.best.floor is not None:
            is_tight = (self.best.floor.rows != 0) | self.lifted.is_equality
            is_tight[self.rows] = False
            tight = self.lifted.rows.take(np.flatnonzero(is_tight))
            for _ in range(2 * is_tight.any()):
                cleaned = _stepped(
                    cleaned, np.arange(len(point)), unit, tight.matrix, tight(cleaned)
                )
            yield cleaned
        yield point


def row_stride(rows: int, size: int) -> int:
    """Every so many rows are enough to estimate a scale for `size` variables."""
    return 1 + rows // (_ROWS_PER_VARIABLE * (size + 10))


def _stepped(point: Array, moving: Array, unit: Array, slopes: Matrix, misses: Array) -> Array:
    """The point after the shortest step of some coordinates that takes the misses off some rows."""
    slopes, misses = with_unit_rows(scale_columns(slopes[:, moving], unit[moving]), misses)
    point = point.copy()
    if np.isfinite(misses).all():
        point[moving] -= unit[moving] * least_norm(slopes, misses)
    point[np.abs(point) < ROUNDING * unit] = 0  # The checker allows no error on a bound of 0.
    return point
