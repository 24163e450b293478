"""Objectives as families of levels: any concave expression, or the mean of one column."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.moments import Moments
from cvxgel.data.arrays import Array, constant
from cvxgel.data.columns import moments_of
from cvxgel.data.samples import Pool
from cvxgel.divergences.base import Divergence
from cvxgel.solvers.cones.frame import choose_frame, frame_of
from cvxgel.solvers.cones.small_solves import least_of_row
from cvxgel.solvers.levels import Levels


class Start(NamedTuple):
    """The weights of least W under the constraints alone."""

    ratios: Array
    statistic: float = 0.0

    @classmethod
    def of(cls, pool: Pool) -> "Start":
        """The sample itself, for when there are no constraints."""
        return cls(constant(1.0, pool.size))


def expression_levels(
    divergence: Divergence, pool: Pool, terms: list[Constraint], floor: Any, start: Start
) -> Levels:
    """`floor` is the constraint t ≤ f among the `terms`, where t is a Parameter."""
    level = floor.args[0]
    k, custom = next(
        (k + len(pool.samples) * pool.normalize, term)
        for k, term in enumerate(terms)
        if any(constraint is floor for constraint in term.constraints)
    )

    def at(value: float) -> Claim:
        level.value = value
        return Claim(divergence, pool, terms)

    condition: Any = at(0.0).conditions[k]
    lifted = condition.lifted
    place = [constraint is floor for constraint in custom.constraints].index(True)
    row = lifted.locations[place].rows.start

    def price(claim: Claim, multipliers: Sequence[Any], ratios: Array | None) -> float:
        return 0.0 if multipliers[k] is None else float(multipliers[k].rows[row])

    errors = frame_of(condition).unit[: lifted.known]
    reference, unit = choose_frame(lifted, moments_of(condition.columns, start.ratios), errors)
    value = -lifted.rows(reference)[row]
    error = lifted.rows.spread(unit)[row]
    error = float(error or abs(value) or 1.0)
    return Levels(
        at, price, float(value), error, start.statistic, lambda: -least_of_row(condition, row)
    )


def mean_levels(
    divergence: Divergence, pool: Pool, terms: list[Constraint], column: Array, start: Start
) -> Levels:
    """The levels Q(column - t) ≥ 0, where the column has an entry for each of the user's rows."""
    [sample] = pool.samples
    floor = Moments(column, lower=0.0, sample=sample.label)
    values = sample.select(column)

    def at(value: float) -> Claim:
        return Claim(divergence, pool, [*terms, floor.with_numbers(lower=value)])

    def price(claim: Claim, multipliers: Sequence[Any], ratios: Array | None) -> float:
        mass = 1.0 if ratios is None or pool.normalize else float(sample.masses @ ratios)
        return mass * float(multipliers[-1][0])

    weights = sample.masses * start.ratios
    mean = float(weights @ values)
    error = np.sqrt(np.abs(weights) @ np.square(values - mean) / sample.n)
    return Levels(at, price, mean, float(error or np.ptp(values)), start.statistic)
