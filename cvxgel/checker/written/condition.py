"""The user's set as a condition. Its multiplier is a nonnegative combination of inequalities."""

from collections.abc import Sequence
from functools import cached_property
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker.condition import (
    Condition,
    Finding,
    Loadings,
    Means,
    Support,
    Trial,
    is_doubles,
    is_vector,
)
from cvxgel.checker.finite import judge_excess
from cvxgel.checker.tolerances import DUAL_ROUNDING, LEVEL_ROUNDING, ZERO_SUM
from cvxgel.checker.written.curved import Inequalities
from cvxgel.checker.written.evaluation import Evaluation, Point
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.checker.written.variables import Variables
from cvxgel.data.numeric.arrays import Array, dense, quotient
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.matrices import stored


class TangentAt(NamedTuple):
    """The tangents of one curved part of the set at a point, and a multiplier for each."""

    part: int
    point: Any
    multipliers: Array


class Combination(NamedTuple):
    """Multipliers for the rows of the set, and for some of its tangents.

    If their weighted sum has no term but the moments, it reads λ'm ≥ h on the whole set. If
    the rows of the penalties have their costs as multipliers, it reads λ'm + g ≥ h.
    """

    rows: Array
    cuts: tuple[TangentAt, ...] = ()

    def scaled(self, factor: float) -> "Combination":
        """Every multiplier times a positive number."""
        cuts = (cut._replace(multipliers=factor * cut.multipliers) for cut in self.cuts)
        return Combination(factor * self.rows, tuple(cuts))


class AsWritten(Condition):
    """The moments of `columns`, with some values of the user's other variables, lie in the set."""

    checked_by = "solver"
    is_written = True

    def __init__(self, columns: Sequence[Columns], lifted: LiftedSet) -> None:
        self.columns, self.lifted = columns, lifted
        self.penalty_rows = lifted.penalty_rows

    @property
    def is_on_weights(self) -> bool:
        """Whether some of its moments are the weights themselves."""
        return any(columns.is_identity for columns in self.columns)

    @cached_property
    def variables(self) -> Variables:
        """What the claim says of the user's other variables."""
        return Variables(self.columns, self.lifted)

    def is_multiplier(self, multiplier: Combination) -> bool:
        return (
            isinstance(multiplier, Combination)
            and is_doubles(multiplier.rows, self.lifted.is_equality.shape)
            and all(
                cut.part in range(len(self.lifted.curved)) and is_vector(cut.multipliers)
                for cut in multiplier.cuts
            )
        )

    def inequalities(self, multiplier: Combination) -> list[tuple[Array, Inequalities]] | None:
        """What a combination adds up, with its factors. None if one has the wrong sign."""
        lifted = self.lifted
        if np.count_nonzero((multiplier.rows < 0) & ~lifted.is_equality):
            return None
        matrix, offset, _ = lifted.rows
        terms = [(multiplier.rows, Inequalities(matrix, offset, np.abs(offset)))]
        for part, point, factors in multiplier.cuts:
            tangent = lifted.curved[part].tangent(point)
            if not tangent or len(factors) != len(tangent.offset) or np.count_nonzero(factors < 0):
                return None
            terms.append((factors, tangent))
        return terms

    def support(self, multiplier: Combination | None) -> Support:
        support = self._added_up(multiplier)
        if not len(rows := self.penalty_rows):
            return support
        shares = [0.0] if multiplier is None else multiplier.rows[rows] / self.lifted.costs[rows]
        is_one = all(share - shares[0] == 0 for share in shares)
        return support._replace(penalty_share=shares[0] if is_one else np.nan)

    def _added_up(self, multiplier: Combination | None) -> Support:
        known = self.lifted.known
        if multiplier is None or (terms := self.inequalities(multiplier)) is None:
            return Support(self.columns, np.zeros(known), 0.0 if multiplier is None else -np.inf)
        # The sum reads slope'z + value ≤ 0. Each has the size of its terms beside it.
        slope: Any = 0.0
        magnitude: Any = 0.0
        value = size = 0.0
        for factors, (matrix, offset, sizes) in terms:
            absolute = abs(factors)
            slope, magnitude = slope + factors @ matrix, magnitude + absolute @ abs(matrix)
            value, size = value + float(factors.dot(offset)), size + float(absolute.dot(sizes))
        left_over = np.where(np.abs(slope) <= ZERO_SUM * magnitude, slope, 0.0)
        if np.count_nonzero((slope != left_over)[known:]) or not isfinite(size + magnitude.sum()):
            return Support(self.columns, np.zeros(known), -np.inf)
        error = np.abs(left_over) + DUAL_ROUNDING * (magnitude - np.abs(slope))
        # A term that cancels only to rounding can be worth that share of all the others.
        imbalance = quotient(np.abs(left_over), magnitude)[known:].max(initial=0)
        value -= imbalance * size
        if len(free := self.lifted.free):
            # Rows such as a ≤ b and b ≤ a have no others, and could round away any term at no cost.
            value -= float(error[free] @ self.variables.extent[free])
        error = error[:known] + imbalance * magnitude[:known]
        return Support(self.columns, (left_over - slope)[:known], value, size, error)

    def scaled(self, multiplier: Combination, factor: float) -> Combination:
        return multiplier.scaled(factor)

    def largest_number(self) -> float:
        matrix, offset, _ = self.lifted.table
        sizes = np.abs(np.r_[offset, stored(matrix).ravel()])
        return sizes[sizes < np.inf].max(initial=super().largest_number())

    def with_penalty_below(self, bound: float) -> "AsWritten":
        if not len(self.penalty_rows):
            return self
        return AsWritten(self.columns, self.lifted.with_penalty_below(bound))

    def prices(self, multiplier: Combination) -> Array:
        return multiplier.rows

    def row_values(self, moments: Array, auxiliary: Array | None) -> Array:
        auxiliary = auxiliary if is_doubles(auxiliary, (self.lifted.size,)) else None
        return self.lifted.rows(self.lifted.completed(moments, auxiliary))

    def level_error(self, row: int, level: float) -> float:
        """The row was read about 0, where its constant may be far larger than about the data."""
        rows, origin = self.lifted.rows, self.lifted.origin
        [slopes] = dense(rows.matrix[row : row + 1])
        constant = abs(rows.offset[row] - slopes @ origin)
        return LEVEL_ROUNDING * float(max(constant, np.abs(slopes) @ np.abs(origin), abs(level)))

    def loadings(self, row: int) -> Loadings:
        lifted = self.lifted
        [loadings] = np.abs(dense(lifted.rows.matrix[row : row + 1]))
        is_linear = True
        for node in reversed(lifted.nodes):
            if outer := loadings[node.place].max():
                is_linear = False
                for argument in node.arguments:
                    loadings += np.full(len(argument.offset), outer) @ abs(argument.matrix)
        on_variables = float(loadings @ self.variables.usual) if len(lifted.free) else 0.0
        return Loadings(loadings[: lifted.known], on_variables, is_linear)

    @np.errstate(all="ignore")
    def inspect(self, moments: Means, trial: Trial) -> Finding:
        lifted, combination = self.lifted, trial.multiplier
        auxiliary = trial.auxiliary if is_doubles(trial.auxiliary, (lifted.size,)) else None
        if auxiliary is None and len(lifted.free):
            return Finding(np.inf, False)
        point = Point(lifted, self.variables, moments, auxiliary, trial.reach)
        found = point.evaluate(lifted.is_judged)
        residual, feasible, *_ = judge_excess(found.misses, found.noise, found.scale)
        negative = max(-found.least_eigenvalue, 0.0)
        price = 0.0
        if combination is not None and isfinite(trial.support.value):
            price = float(np.abs(combination.rows) @ found.misses)
            for part, _, factors in combination.cuts:
                if part < len(lifted.nodes):
                    price += float(factors @ found.forgiven[lifted.nodes[part].place])
        return Finding(max(residual, negative), feasible and negative == 0, point.penalty(), price)

    @np.errstate(all="ignore")
    def evaluate(
        self, moments: Means, auxiliary: Array | None, reach: float = 1.0, caution: float = 1.0
    ) -> Evaluation:
        """How the user's constraints fare at these moments and values of their variables."""
        point = Point(self.lifted, self.variables, moments, auxiliary, reach, caution)
        return point.evaluate(self.lifted.is_judged)
