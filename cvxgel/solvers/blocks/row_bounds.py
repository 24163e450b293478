"""Pick out of a set's linear rows those that bound a single weight: c w + b ≤ 0.

Row i of the data has the weight w = r p / s, where r is its *ratio*, p its mass in the pool of all
samples, and s its sample's share of that pool. So each such row becomes a bound on a ratio, which
the divergence can enforce with no multiplier. A *side* is -1 for lower bounds and 1 for upper ones.

Bounds that leave a ratio no room are added up into one ordinary row instead, whose multiplier can
then prove that the problem is infeasible, or lies on a face of the hull.
"""

from typing import NamedTuple

import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import Matrix, entries, from_entries, stack_rows
from cvxgel.solvers.blocks.base import Setting
from cvxgel.solvers.blocks.facets import LinearPart


class RowBounds(NamedTuple):
    """The tightest bound on each ratio on one side, and the linear row that gives it, or -1."""

    ratios: Array
    rows: Array
    slopes: Array  # Of that row in the weight, over the share of its sample.


def split_bounds(
    whole: LinearPart, row_of: Array, setting: Setting
) -> tuple[dict[int, RowBounds], Matrix, Array]:
    """The bounds by side; a matrix that forms the remaining rows; and which are equalities.

    `row_of` gives, for each coordinate of the set, the row of data whose weight it is, or -1.
    """
    (matrix, offset, _), pool = whole.rows, setting.pool
    if not len(offset):
        return {}, np.zeros((0, 0)), whole.is_equality
    rows, columns, slopes = entries(matrix)
    lengths = np.bincount(rows, minlength=len(offset))
    # The rows with one entry, which is on a weight; that weight's row of data; and c.
    is_single = (lengths[rows] == 1) & (row_of[columns] >= 0)
    single, where, slopes = rows[is_single], row_of[columns[is_single]], slopes[is_single]
    shares = pool.shares
    ratios = -offset[single] / slopes * (shares / pool.masses)[where]
    low, high = setting.divergence.ratio_range
    bounds: dict[int, RowBounds] = {}
    extra = []
    for side, near_end, far_end in ((-1, low, high), (1, high, low)):
        [chosen] = ((side * slopes > 0) | whole.is_equality[single]).nonzero()
        if not len(chosen):
            continue
        if np.bincount(where[chosen]).max() > 1:
            # Of several bounds on one weight, the tightest is written last.
            chosen = chosen[np.argsort(-side * ratios[chosen], kind="stable")]
        bounded = where[chosen]
        found = RowBounds(
            np.full(pool.size, side * np.inf), np.full(pool.size, -1), np.ones(pool.size)
        )
        found.ratios[bounded], found.rows[bounded] = ratios[chosen], single[chosen]
        found.slopes[bounded] = slopes[chosen] / shares[bounded]
        # A bound at the far end of the range leaves no room. That is a face, or infeasible.
        no_room = (side * found.ratios <= side * far_end) & (found.rows >= 0)
        if np.count_nonzero(no_room):
            extra.append(_sum_of(found, side, no_room, len(offset)))
        # Drop those, and the bounds that the divergence's own range implies.
        is_redundant = no_room | (side * found.ratios >= side * near_end)
        found.ratios[is_redundant], found.rows[is_redundant] = side * np.inf, -1
        if not is_redundant.all():
            bounds[side] = found
    # A lower bound above an upper one leaves no room either.
    if len(bounds) == 2 and (crossed := bounds[-1].ratios > bounds[1].ratios).any():
        extra.append(
            np.add(*(_sum_of(bounds[side], side, crossed, len(offset)) for side in (-1, 1)))
        )
        bounds[-1].ratios[crossed] = bounds[1].ratios[crossed]
    # Keep the other rows, except those with no entries that hold anyway.
    is_general = (lengths > 0) | (offset > 0) | (whole.is_equality & (offset != 0))
    is_general[single] = False
    [general] = is_general.nonzero()
    picked = from_entries(np.arange(len(general)), general, 1.0, (len(general), len(offset)))
    is_equality = np.concatenate([whole.is_equality[general], np.zeros(len(extra), dtype=bool)])
    return bounds, stack_rows([picked, *extra], len(offset)), is_equality


def _sum_of(bounds: RowBounds, side: int, which: Array, count: int) -> Array:
    """Factors for the `count` linear rows, which add up the bounds on the ratios in `which`."""
    return np.bincount(bounds.rows[which], side / bounds.slopes[which], count)[None]
