"""Equalities and bounds: lower ≤ m ≤ upper, with h(λ) = Σ min(λ lower, λ upper).

A positive multiplier selects the lower bound, and a negative one the upper. `base.py` defines the
moments m, their multipliers λ and the dual term h.
"""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from cvxgel.checker.condition import Condition
from cvxgel.checker.finite import Between
from cvxgel.checker.written.affine import Affine
from cvxgel.data.numeric.arrays import Array, quotient
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.matrices import from_entries
from cvxgel.divergences.cones import ConeProgram, Cones, Dcp
from cvxgel.solvers.blocks.base import Block, Conic, LocalModel


class Box(Block):
    """Bounds on each moment, which may be infinite or equal."""

    is_box = is_separable = True

    def __init__(
        self, condition: Condition | None, columns: Sequence[Columns], lower: Array, upper: Array
    ) -> None:
        super().__init__(condition, columns, len(lower))
        self.lower, self.upper, self._fixed = lower, upper, lower == upper

    @property
    def fixed(self) -> Array:
        return self._fixed

    def bounds_and_ridges(self) -> tuple[Array, Array, Array]:
        return self.lower, self.upper, np.zeros(self.size)

    def support_point(self, multipliers: Array) -> Array:
        nearest_zero = np.minimum(np.maximum(self.lower, 0), self.upper)
        return np.where(
            multipliers > 0, self.lower, np.where(multipliers < 0, self.upper, nearest_zero)
        )

    def admissible(self, multipliers: Array) -> Array:
        selected = np.where(multipliers > 0, self.lower, self.upper)
        return np.where(np.isfinite(selected), multipliers, 0.0)

    def dual_term(self, multipliers: Array) -> float:
        selected = np.where(multipliers > 0, self.lower, self.upper)
        return float(multipliers.dot(np.where(multipliers == 0, 0.0, selected)))

    def residual(self, moments: Array, scale: Array) -> float:
        excess = np.maximum(np.maximum(self.lower - moments, moments - self.upper), 0)
        return float(quotient(excess, scale).max(initial=0))

    def local_model(self, multipliers: Array, moments: Array) -> LocalModel:
        # h is linear while no multiplier changes sign. One at 0 may move only toward the sign
        # that selects the nearer bound. That of an equality moves freely.
        nearer_lower = moments - self.lower < self.upper - moments
        on_lower = np.where(multipliers == 0, nearer_lower, multipliers > 0)
        slope = np.where(on_lower, self.lower, self.upper)
        free, absent = self.fixed, np.isinf(slope)
        low = np.where(on_lower & ~free | absent, -multipliers, -np.inf)
        high = np.where(~on_lower & ~free | absent, -multipliers, np.inf)
        return LocalModel(np.where(absent, moments, slope), low, high)

    def conic(self, unit: Array) -> Conic:
        fixed = self.fixed
        [free] = (~fixed).nonzero()
        loading = from_entries(free, np.arange(len(free)), unit[free], (self.size, len(free)))
        moments = Affine(loading, np.where(fixed, self.lower, 0.0), (self.size,))
        limits = np.array([-self.lower[free], self.upper[free]]) / unit[free]
        is_upper, which = np.isfinite(limits).nonzero()
        # A bound far from the data would otherwise set the backend's idea of scale.
        shrink = 1 / np.maximum(1, limits := limits[is_upper, which])
        count, signs = len(which), 2 * is_upper - 1
        matrix = from_entries(np.arange(count), which, signs * shrink, (count, len(free)))
        return Conic(moments, ConeProgram(matrix, shrink * limits, (Cones("nonneg", count),)))

    def dual_dcp(self, multipliers: cp.Expression) -> Dcp:
        has_lower, has_upper = np.isfinite(self.lower), np.isfinite(self.upper)
        bound = np.where(has_lower, self.lower, np.where(has_upper, self.upper, 0))
        value = bound @ multipliers
        if len(wide := np.flatnonzero(has_lower & has_upper & ~self.fixed)):
            value -= cp.sum(cp.neg(cp.multiply((self.upper - self.lower)[wide], multipliers[wide])))

        def those(which: Array) -> cp.Expression:
            return multipliers if which.all() else multipliers[np.flatnonzero(which).tolist()]

        signs = [] if has_lower.all() else [those(~has_lower) <= 0]
        return value, signs + ([] if has_upper.all() else [those(~has_upper) >= 0])

    def level_shift(self, row: int) -> Array | None:
        return np.eye(1, self.size, row)[0]

    def imposed(self) -> Between:
        """The bounds as a condition, for the boxes that are a `Relaxation`."""
        return Between(self.columns, self.lower, self.upper)
