"""The ridge penalty g(m) = ‖m‖² / (2δ), with h(λ) = -δ ‖λ‖² / 2.

The infimum of λ'm + g(m) is reached at m = -δλ. `base.py` defines the moments m, their
multipliers λ and the dual term h, and says what each method is for.
"""

import cvxpy as cp
import numpy as np

from cvxgel.checker.condition import Condition
from cvxgel.checker.written.affine import Affine
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import Columns
from cvxgel.data.numeric.matrices import diagonal
from cvxgel.divergences.cones import ConeProgram, Dcp
from cvxgel.solvers.blocks.base import Block, Conic, LocalModel


class QuadraticPenalty(Block):
    """Any moments are allowed, at the price g(m)."""

    is_separable = True

    def __init__(self, condition: Condition, columns: Columns, delta: float) -> None:
        super().__init__(condition, [columns], len(columns.centre))
        self.delta = delta

    def set_part(self) -> None:
        return None

    def bounds_and_ridges(self) -> tuple[Array, Array, Array]:
        zeros = np.zeros(self.size)
        return zeros, zeros, zeros + self.delta

    def support_point(self, multipliers: Array) -> Array:
        return -self.delta * multipliers

    def penalty(self, moments: Array) -> float:
        return float(moments @ moments) / (2 * self.delta)

    def residual(self, moments: Array, scale: Array) -> float:
        return 0.0

    def local_model(self, multipliers: Array, moments: Array) -> LocalModel:
        far = np.full(self.size, np.inf)
        curvature = np.full(self.size, np.sqrt(self.delta))
        return LocalModel(self.support_point(multipliers), -far, far, None, curvature)

    def conic(self, unit: Array) -> Conic:
        size = np.minimum(unit, np.sqrt(self.delta))
        moments = Affine(diagonal(size), np.zeros(self.size), (self.size,))
        return Conic(
            moments, ConeProgram(np.zeros((0, self.size)), np.zeros(0), ()), size**2 / self.delta
        )

    def dual_dcp(self, multipliers: cp.Expression) -> Dcp:
        return -cp.sum_squares(np.sqrt(self.delta) * multipliers) / 2, []
