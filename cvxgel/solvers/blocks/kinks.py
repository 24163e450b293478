"""A cap with a kink in each weight, such as the total variation Σ |w - p| ≤ b.

It may be written with `abs`, `norm1`, `pos` or `maximum`. In the ratios r it reads

    P max(low · (r - t), high · (r - t)) + linear terms ≤ b,

with the kink at t. Any slope g between `low` and `high` gives a tangent, P g (r - t). If the cap
has the multiplier s, the slope takes s g off the row's score x. So the row stays at its kink for as
long as some g brings x - s g to the score of t, as a lasso's coefficient stays at 0.

`row_by_row.py` imposes the cap, and `caps.py` says what a lifted set is. There each term is a
coordinate u with two rows, slope · w + offset ≤ u: the term's two *sides*.
"""

from typing import NamedTuple

import numpy as np

from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array, dense, quotient
from cvxgel.data.numeric.matrices import entries
from cvxgel.data.numeric.samples import Pool
from cvxgel.divergences.base import Divergence
from cvxgel.solvers.blocks.caps import Cap
from cvxgel.solvers.blocks.facets import LinearPart
from cvxgel.solvers.linalg.row_roots import score_at


class Kinks(NamedTuple):
    """`low`, `high` and the `ratios` t have an entry for each row of data."""

    cap: Cap  # Its linear terms, and its value with every ratio at its kink.
    low: Array
    high: Array
    ratios: Array
    # The way back to the set's rows: those that make up the cap, and then for each term its two
    # sides, its factor in the cap, and its row of data.
    mixing: Array
    sides: Array
    factors: Array
    places: Array

    @classmethod
    def of(
        cls, lifted: LiftedSet, whole: LinearPart, row: int, row_of: Array, pool: Pool
    ) -> "Kinks | None":
        """None unless this row adds up terms with two sides, each in a weight of its own.

        `row_of` gives, for each coordinate of the set, the row of data whose weight it is, or -1.
        """
        linear, mixing = (dense(part[row : row + 1])[0] for part in whole.reduced[::2])
        factors = linear * (np.arange(lifted.size) >= lifted.known)
        rows, columns, slopes = entries(lifted.rows.matrix)
        is_term = (factors[columns] > 0) & (slopes == -1) & lifted.is_definition[rows]
        terms = columns[is_term]
        if (
            factors.min() < 0
            or (np.bincount(terms, minlength=lifted.size) != 2 * (factors > 0)).any()
        ):
            return None
        order = np.argsort(terms, kind="stable")
        sides, factors = rows[is_term][order].reshape(-1, 2), factors[factors > 0]

        # A side may have one more entry, which must be on the term's own weight.
        slope, place = np.zeros(len(mixing)), np.full(len(mixing), -1)
        slope[rows[~is_term]], place[rows[~is_term]] = slopes[~is_term], row_of[columns[~is_term]]
        sides = np.take_along_axis(sides, slope[sides].argsort(axis=1), axis=1)
        slope, offset, places = slope[sides], lifted.rows.offset[sides], place[sides].max(axis=1)
        is_own = (slope == 0) | ((place[sides] == places[:, None]) & (place[sides] >= 0))
        is_bent = slope[:, 0] < slope[:, 1]
        if not (
            is_own.all() and np.bincount(rows)[sides].max() <= 2 and is_bent[places >= 0].all()
        ):
            return None
        if np.bincount(places[is_bent]).max(initial=0) != 1:
            return None

        # A term with no weight in it, as for a row of no mass, is just its larger side.
        weights = quotient((offset[:, 0] - offset[:, 1]) * is_bent, slope[:, 1] - slope[:, 0])
        values = slope * weights[:, None] + offset
        sides = np.where(
            (values[:, 0] > values[:, 1])[:, None] & ~is_bent[:, None], sides, sides[:, ::-1]
        )
        constant = float(whole.reduced[1][row] + factors @ values.max(axis=1))
        cap = Cap(row, np.zeros(lifted.known), linear[: lifted.known], constant)
        by_row = np.zeros((3, pool.size))
        by_row[:, places[is_bent]] = np.vstack([factors * slope.T, weights])[:, is_bent]
        low, high = by_row[:2] / pool.shares
        return cls(
            cap, low, high, by_row[2] * pool.shares / pool.masses, mixing, sides, factors, places
        )

    def scores(self, divergence: Divergence) -> Array:
        """The score at which each ratio is at its kink. It is infinite if that is out of range."""
        low, high = divergence.ratio_range
        scores = np.where(self.ratios <= low, -np.inf, np.inf)
        [inside] = ((low < self.ratios) & (self.ratios < high)).nonzero()
        scores[inside] = score_at(divergence.on_rows(inside), self.ratios[inside])
        return scores

    def slopes(self, beyond: Array, price: float = 0.0) -> Array:
        """The g that comes nearest to cancelling the scores `beyond` the kinks, at the price s."""
        if price > 0:
            return np.minimum(np.maximum(beyond / price, self.low), self.high)
        return np.where(beyond > 0, self.high, self.low)

    def multipliers(self, slopes: Array) -> Array:
        """For the rows of the set, if the cap has the multiplier 1 and its tangent these slopes."""
        of_high = quotient(slopes - self.low, self.high - self.low)[self.places]
        of_high = np.where(self.places >= 0, of_high, 1.0)
        rows = self.mixing.copy()
        rows[self.sides] = self.factors[:, None] * np.column_stack([of_high, 1 - of_high])
        return rows
