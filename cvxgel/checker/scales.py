"""The scale against which the gap between two bounds on a value is measured.

The multipliers give a sharp estimate of it: the standard error of the objective, given the
constraints. But they come from a witness, so the objective's own variation is a ceiling for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Condition, Multiplier
from cvxgel.checker.rows import visit
from cvxgel.checker.tolerances import EVALUATION, ZERO_VALUE
from cvxgel.data.numeric.arrays import Array, all_finite
from cvxgel.data.numeric.columns import base_moments, moments_of

# With more moments than this, they are moved a table at a time and not one by one.
_MOST_PROBES = 32


class Objective(NamedTuple):
    """The row of a condition that holds an objective to its level, and the point reached."""

    condition: Condition
    row: int
    ratios: Array
    auxiliary: Array | None

    def ceiling(self, value: float) -> float:
        """The most that the scale may be: the objective's own standard error, and its move."""
        condition, columns = self.condition, self.condition.support(None).columns
        loadings = condition.loadings(self.row)
        if loadings.is_linear:
            error = loadings.moments.dot(condition.standard_errors)
        else:
            least, most = _by_size(self.changes(self.row, 1.0, loadings.moments > 0))
            error = np.where(least > 0, least, most).sum()  # A pole may be near on one side.
        if loadings.variables:  # A variable has no standard error, so its size stands in.
            return float(error + max(loadings.variables, value))
        # At the sample's own means the row is the level less the objective there.
        moved = abs(condition.row_values(base_moments(columns), self.auxiliary)[self.row])
        return float(error + np.fmin(moved, value + error * np.sqrt(len(self.ratios))))

    def changes(self, rows: int | slice, prices: Array | float, moving: Array | bool) -> Array:
        """How far some priced rows move when each mean rises by its standard error, or falls."""
        condition, auxiliary = self.condition, self.auxiliary
        columns = condition.support(None).columns
        moments, errors = moments_of(columns, self.ratios), condition.standard_errors * moving
        places = np.arange(len(errors))
        if np.count_nonzero(errors) <= _MOST_PROBES:
            moves = errors * (errors.nonzero()[0][:, None] == places)
        else:
            tables = [(part.place.start <= places) & (places < part.place.stop) for part in columns]
            moves = errors * np.sin(places + 1) * tables
        points = moments + np.concatenate([np.zeros((1, len(errors))), moves, -moves])
        values = np.array([condition.row_values(point, auxiliary)[rows] for point in points])
        values = values.reshape(len(points), -1)
        moved = prices * (values[1:] - values[0])
        moved = moved if all_finite(moved) else np.nan_to_num(moved, posinf=0)
        return np.copysign(np.abs(moved).sum(axis=1), moved.sum(axis=1)).reshape(2, len(moves))


def standard_error_of_scores(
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


def scale_of_a_flat_value(changes: Array, value: float, tol: float) -> float:
    """The scale where the objective's own set stops it, so that the scores are 0 and give none.

    The `changes` of the priced rows stand in, but may be those of a term that is held fixed.
    """
    least, most = _by_size(changes)
    smallest = most[most > 0].min()
    # At a peak it falls both ways, and a backend finds its height only to `tol`.
    peak = least[(changes > 0).all(axis=0)].max(initial=0)
    is_zero = abs(value) <= max(ZERO_VALUE * smallest, tol * min(peak, smallest))
    return float(smallest if is_zero else min(most.sum(), abs(value)))


def scale_without_data(usual: float, bound: float) -> float:
    """The scale where no mean plays a part in the bound, as when b ≥ 0.5 sets the least b.

    It is at most the objective's `usual` variation, which comes from the claim alone.
    """
    return usual if abs(bound) <= ZERO_VALUE * usual else min(usual, abs(bound))


def rounding_of_terms(changes: Array, ceiling: float, n: float) -> float:
    """What doubles cannot resolve in terms that are √n standard errors in size."""
    return float(EVALUATION * np.sqrt(n) * min(_by_size(changes)[0].sum(), ceiling))


def _by_size(changes: Array) -> tuple[Array, Array]:
    """For each mean, the smaller of its two changes and the larger."""
    sizes = np.abs(changes)
    return np.minimum(*sizes), np.maximum(*sizes)
