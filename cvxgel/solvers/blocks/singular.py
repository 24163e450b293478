"""A ball or a ridge in the metric m'Σ⁺m, where Σ is singular.

The metric is finite only on the range of Σ. So the block is an ordinary one on that range, with
the equalities N'm = 0 for a basis N of the null space.

Σ⁺ is the pseudoinverse. `base.py` defines a block and its moments m, and `table.py` builds the
columns of both parts.
"""

import cvxpy as cp
import numpy as np
from scipy.linalg import block_diag

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import Columns
from cvxgel.divergences.cones import Dcp
from cvxgel.solvers.blocks.base import Block, LocalModel
from cvxgel.solvers.blocks.box import Box
from cvxgel.solvers.blocks.product import Product


class WithEqualities(Product):
    """A block, and after it some columns whose means are 0 at no cost in the dual."""

    def __init__(self, block: Block, columns: Columns) -> None:
        self.equalities = Box(block.condition, [columns], columns.centre, columns.centre)
        super().__init__([block, self.equalities])
        self.condition, self.first = block.condition, block
        both = np.c_[block.columns[0].data, columns.data]
        self.columns = [Columns(columns.sample, both, np.zeros(self.size))]
        if self.is_box:
            self.lower, self.upper = self.factors[0].lower, self.factors[0].upper

    def set_part(self) -> Block:
        return self if self.first.set_part() else self.equalities

    def local_model(self, multipliers: Array, moments: Array) -> LocalModel:
        size, count = self.first.size, self.size - self.first.size
        slope, low, high, basis, curvature = self.first.local_model(
            multipliers[:size], moments[:size]
        )
        zeros = np.zeros(count)
        if curvature is not None:
            curvature = np.pad(curvature, [(0, 0)] * (curvature.ndim - 1) + [(0, count)])
        basis = None if basis is None else block_diag(basis, np.eye(count))
        low, high = np.r_[low, zeros - np.inf], np.r_[high, zeros + np.inf]
        return LocalModel(np.r_[slope, zeros], low, high, basis, curvature)

    def dual_dcp(self, multipliers: cp.Expression) -> Dcp:
        return self.first.dual_dcp(multipliers[: self.first.size])
