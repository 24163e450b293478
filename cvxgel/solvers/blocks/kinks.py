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
from cvxgel.data.numeric.arrays import Array, quotient
from cvxgel.data.numeric.matrices import entries
from cvxgel.data.numeric.samples import Pool
from cvxgel.divergences.base import Divergence
from cvxgel.solvers.blocks.caps import Cap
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
    def of(cls, lifted: LiftedSet, row: int, row_of: Array, pool: Pool) -> "Kinks | None":
        """None unless this row of the user's adds up terms, each in a weight of its own.

        `row_of` gives, for each coordinate of the set, the row of data whose weight it is, or -1.
        """
        if (terms := _terms(lifted, row)) is None:
            return None
        mixing, sides, factors = terms
        # Beside its term a side may have one entry, and both sides must have it on one weight.
        rows, columns, values = entries(lifted.rows.matrix)
        slopes, places = np.zeros(len(mixing)), np.full(len(mixing), -1)
        is_known = columns < lifted.known
        slopes[rows[is_known]], places[rows[is_known]] = values[is_known], row_of[columns[is_known]]
        sides = np.take_along_axis(sides, slopes[sides].argsort(axis=1), axis=1)
        slopes, places, offsets = slopes[sides], places[sides], lifted.rows.offset[sides]
        place, is_bent = places.max(axis=1), slopes[:, 0] < slopes[:, 1]
        is_plain = np.bincount(rows)[sides] == 1 + (slopes != 0)
        is_plain &= (slopes == 0) | ((places == place[:, None]) & (places >= 0) & is_bent[:, None])
        if not is_plain.all() or np.bincount(place[is_bent]).max(initial=0) != 1:
            return None

        # A term with no weight in it, as for a row of no mass, is just its larger side.
        sides[~is_bent] = np.take_along_axis(sides, offsets.argsort(axis=1), axis=1)[~is_bent]
        weights = quotient((offsets[:, 0] - offsets[:, 1]) * is_bent, slopes[:, 1] - slopes[:, 0])
        at_kinks = factors @ (slopes * weights[:, None] + offsets).max(axis=1)
        linear = (mixing @ lifted.rows.matrix)[: lifted.known]
        cap = Cap(row, 0 * linear, linear, float(mixing @ lifted.rows.offset + at_kinks))
        by_row = np.zeros((3, pool.size))
        by_row[:, place[is_bent]] = np.vstack([factors * slopes.T, weights])[:, is_bent]
        low, high = by_row[:2] / pool.shares
        ratios = by_row[2] * pool.shares / pool.masses
        return cls(cap, low, high, ratios, mixing, sides, factors, place)

    @np.errstate(all="ignore")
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
        rows[self.sides] = self.factors[:, None] * np.column_stack([1 - of_high, of_high])
        return rows


def _terms(lifted: LiftedSet, row: int) -> tuple[Array, Array, Array] | None:
    """The multipliers that make a row a sum of terms; the sides of each term; and its factor."""
    rows, columns, slopes = entries(lifted.rows.matrix)
    defines = (columns >= lifted.known) & (slopes == -1) & lifted.is_definition[rows]
    rows, columns = rows[defines], columns[defines]
    counts = np.bincount(columns, minlength=lifted.size)
    # The value of a 1-norm is defined by just one row, as the sum of its terms. So add that row.
    mixing, is_sum = np.eye(1, len(lifted.is_definition), row)[0], counts[columns] == 1
    mixing[rows[is_sum]] = (mixing @ lifted.rows.matrix)[columns[is_sum]]
    factors = mixing @ lifted.rows.matrix
    factors[: lifted.known] = 0
    if min(factors.min(), mixing.min()) < 0 or (counts[factors > 0] != 2).any():
        return None
    in_cap = factors[columns] > 0
    sides = rows[in_cap][columns[in_cap].argsort(kind="stable")].reshape(-1, 2)
    return mixing, sides, factors[factors > 0]
