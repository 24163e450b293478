"""Correct the multipliers ν of some inequalities a'z + b ≤ 0, so that Σ ν a is 0 to rounding.

They are then *balanced*. A backend balances only to its tolerance, so ν is corrected by least
squares. A row's *contribution* is |ν| times its size, and the row is *idle* if that is negligible.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cvxgel.checker.tolerances import ZERO_SUM
from cvxgel.data.numeric.arrays import Array, quotient
from cvxgel.data.numeric.matrices import Matrix, assembled, scale_rows
from cvxgel.solvers.linalg.bordered import shortest_solution

# A backend leaves tiny multipliers on slack rows. A row is taken as idle below each of these shares
# of the largest contribution in turn, until the rest balance.
IDLE = (1e-10, 1e-7, 0.0)
# A multiplier that shrinks by this share in one pass has nothing to cancel against, and is set to
# 0. A result that keeps less than this share of the total contribution is rejected.
_LOST = 0.99
_PASSES = 12
# Columns must cancel well inside what the checker allows, as it adds them in another order.
_CANCELLED = ZERO_SUM / 16


def balanced(
    matrix: Matrix, row_sizes: Array, is_signed: Array, multipliers: Array, idle: float
) -> tuple[Array, bool]:
    """Change each multiplier by a share of itself, so that every column cancels exactly.

    The squared shares, weighted by the rows' contributions, have the least sum. So a row that
    contributes little, whose multiplier a backend knows to few digits, is the first to move.
    """
    contributions, absolute = np.abs(multipliers) * row_sizes, abs(matrix)
    multipliers = np.where(
        (contributions > idle * contributions.max(initial=0)) | (row_sizes == 0), multipliers, 0
    )
    at_first = contributions.sum()
    for _ in range(_PASSES):
        sizes = np.abs(multipliers)
        magnitude, left_over = sizes @ absolute, multipliers @ matrix
        if (kept := sizes.dot(row_sizes)) < at_first / 2:
            break
        if (miss := quotient(np.abs(left_over), magnitude).max(initial=0)) <= _CANCELLED:
            return multipliers, kept >= _LOST * at_first
        freedom = np.sqrt(quotient(sizes * (row_sizes > 0), row_sizes))
        change = freedom * shortest_solution(scale_rows(matrix, freedom).T, -left_over)
        loss = -quotient(change, multipliers)
        is_lost = (loss > _LOST) & (~is_signed | (loss < 2 - _LOST))
        remaining = quotient(np.abs(left_over + change @ matrix), magnitude).max()
        if not np.count_nonzero(is_lost) and remaining > max(ZERO_SUM, miss / 2):
            break  # These rows cannot cancel, and another pass would find the same.
        multipliers = np.where(is_lost, 0.0, multipliers + change)
    return multipliers, False


def distinct_cutoffs(contributions: Array) -> Iterable[float]:
    """Those of `IDLE` that differ in which rows they take as idle."""
    top = contributions.max(initial=0)
    return {np.count_nonzero(contributions > idle * top): idle for idle in IDLE}.values()


class Tied(NamedTuple):
    """Limits on balancing, for a robust decision, where the multipliers of `rows` are the weights.

    Those numbered in `stay` may not change, nor may the weighted sum of a column of `means`.
    """

    stay: Array
    rows: Array
    means: Array

    def cutoffs(self, contributions: Array) -> Iterable[float]:
        """Those of `IDLE` to try. No weight is idle, as the divergence may be infinite at 0."""
        with_extra_row = np.concatenate([contributions, [contributions.sum()]])
        return (0.0,) if len(self.rows) else distinct_cutoffs(with_extra_row)

    def balanced(
        self, matrix: Matrix, row_sizes: Array, is_signed: Array, multipliers: Array, idle: float
    ) -> tuple[Array, bool]:
        """`balanced` under these limits.

        The rows that stay are summed into one extra row, and each mean gets an extra column.
        Dividing the result by the extra row's multiplier restores the rows that stay.
        """
        (count, width), staying = matrix.shape, np.zeros(len(multipliers))
        staying[self.stay] = multipliers[self.stay]
        moving = multipliers - staying
        last = np.concatenate([staying @ matrix, -moving[self.rows] @ self.means])
        means = np.zeros((count, self.means.shape[1]))
        means[self.rows] = self.means
        table = assembled(
            [(0, 0, matrix), (0, width, means), (count, 0, last[None])], (count + 1, len(last))
        )
        sizes = np.concatenate([row_sizes, [np.abs(multipliers).dot(row_sizes)]])
        is_signed, moving = np.concatenate([is_signed, [False]]), np.concatenate([moving, [1.0]])
        found, is_balanced = balanced(table, sizes, is_signed, moving, idle)
        return found[:-1] / (found[-1] or 1.0) + staying, is_balanced and found[-1] > 0
