"""Constraints on the weights that have a small dual, for Newton's method.

The dual is small if its size does not grow with n.
A bound on one weight narrows that row's range of ratios. A linear row is one more column. So is a
cap on a sum of squares, or of the terms of `kinks.py`, whose column is its tangent at the present
ratios. Its multiplier is an unknown of the Newton step like any other, and the tangent moves with
each step. A penalty of the same shape is a cap with no bound, whose multiplier stays at its cost.

    bounds: low ≤ r ≤ high,   linear rows: P(c r) ≤ b,   caps: P(a r²/2 + c r) ≤ b.

Here r is a row's *ratio*, its weight over its base mass, and P is the mean under those masses.
`base.py` defines columns and scores, and `facets.py` the lifted set and its point z.
"""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np
from scipy import sparse

from cvxgel.checker.written.affine import Affine, stack
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import Columns, moments_of
from cvxgel.data.numeric.matrices import fitted, matmul, stack_rows, stored
from cvxgel.data.numeric.samples import Pool
from cvxgel.divergences import Bounded, Divergence
from cvxgel.solvers.blocks.base import Proposal, Setting
from cvxgel.solvers.blocks.box import Box
from cvxgel.solvers.blocks.caps import Cap
from cvxgel.solvers.blocks.facets import Linearized, LinearPart, linear_part
from cvxgel.solvers.blocks.kinks import Kinks
from cvxgel.solvers.blocks.polyhedron import Polyhedron
from cvxgel.solvers.blocks.row_bounds import RowBounds, split_bounds
from cvxgel.solvers.linalg.row_roots import score_at

# Past this many linear rows, or this share of the rows of data, a backend is the better choice.
_MOST_ROWS, _MOST_SHARE, _ALWAYS_FEW = 500, 0.25, 10
_MOST_CAPS = 50
# A tangent aims this far inside its cap, relative to its size, to cover what curvature adds.
_INSIDE = 1e-11
# At equal ratios the tangent of Σ w² is a constant column, which repeats the constraint on the
# total mass. So the first tangent is taken at ratios this far from 1.
_UNEVEN = 0.1


class RowByRow(Polyhedron):
    """A `Polyhedron` whose bounds on single weights have moved into the divergence."""

    stiffness: Array = np.zeros((0, 0))
    slopes: Array
    heights: Array
    costs: Array
    charge: float
    kinks: Kinks | None = None  # Of the last cap, if it has any.
    kink_scores: Array
    setting: Setting
    whole: LinearPart
    bounds: dict[int, RowBounds]
    caps: list[Cap]
    _flat: tuple[Sequence[Columns], Array]  # The columns and the bounds, without the squares.
    _ratios: Array  # Where the tangents are taken.

    @classmethod
    def of(cls, condition: AsWritten, setting: Setting) -> "RowByRow | None":
        """The block, or None if the set has no small dual."""
        lifted, row_of = condition.lifted, _pool_rows(condition)
        whole = linear_part(lifted)
        others = [*whole.others.tolist(), *lifted.penalty_rows.tolist()]
        if len(lifted.free) or lifted.matrices or len(others) > _MOST_CAPS:
            return None
        caps = [cap for row in others if (cap := Cap.of(lifted, row, row_of >= 0))]
        kinks = None
        if rest := set(others) - {cap.row for cap in caps}:
            kinks = Kinks.of(lifted, rest.pop(), row_of, setting.pool)
            if rest or kinks is None:
                return None
            caps.append(kinks.cap)
        bounds, general, is_equality = split_bounds(whole, row_of, setting)
        count = general.shape[0]
        if count > max(_ALWAYS_FEW, min(_MOST_ROWS, _MOST_SHARE * setting.pool.size)):
            return None
        # Each cap's linear terms come last. They mix none of the set's linear rows.
        rows = [whole.rows.mapped(general)]
        rows += [Affine(fitted(cap.linear[None]), np.array([cap.offset]), (1,)) for cap in caps]
        width = whole.mixing.shape[1]
        mixing = stack_rows([matmul(general, whole.mixing), np.zeros((len(caps), 0))], width)
        is_equality = np.concatenate([is_equality, np.zeros(len(caps), dtype=bool)])
        block = cls(condition, LinearPart(stack(rows), is_equality, mixing, whole.others, True))
        block.setting, block.whole, block.bounds, block.caps = setting, whole, bounds, caps
        if not caps:
            return block
        block._flat, block.stiffness = (
            (block.columns, block.upper),
            np.zeros((len(caps), setting.pool.size)),
        )
        block.costs = lifted.costs[[cap.row for cap in caps]]
        per_ratio = setting.pool.masses / setting.pool.shares**2
        [weights] = (row_of >= 0).nonzero()
        for stiffness, cap in zip(block.stiffness, caps, strict=True):
            stiffness[:] = (
                2 * per_ratio * np.bincount(row_of[weights], cap.squares[weights], len(per_ratio))
            )
        if kinks:
            block.kinks, block.kink_scores = kinks, kinks.scores(block.restrict(setting.divergence))
        return block.touching(_uneven(setting.pool.size))

    @property
    def as_row_terms(self) -> Self:
        return self

    def touching(self, ratios: Array, at_kinks: Array | None = None) -> "RowByRow":
        """A cap P(a r²/2 + ...) ≤ b has the tangent P(a r₀ r + ...) ≤ b + P a r₀²/2 at r₀.

        With kinks the ratios do not settle the slopes, which may be given `at_kinks`.
        """
        if not self.caps:
            return self
        block, (flat, flat_upper), masses = copy(self), self._flat, self.setting.pool.masses
        slopes, weights = self.stiffness * ratios, masses * ratios
        heights = slopes @ weights / 2
        margins = _INSIDE * heights
        if kinks := self.kinks:
            slopes[-1] = kinks.slopes(ratios - kinks.ratios) if at_kinks is None else at_kinks
            heights[-1] = slopes[-1] @ (masses * kinks.ratios)
            margins[-1] = _INSIDE * np.abs(slopes[-1]) @ np.abs(weights)
            margins[-1] = min(margins[-1], abs(kinks.cap.offset) / 2)  # A cap of 0 has no room.
        columns, first = [], self.size - len(self.caps)
        for part in flat:
            tangent = slopes[:, part.sample.place].T * part.sample.share
            if sparse.issparse(part.data):
                table = part.data + sparse.hstack(
                    [sparse.csr_array((len(tangent), first)), tangent]
                )
            else:
                table = part.data.copy("F")
                table[:, first:] += tangent
            columns.append(part._replace(data=table))
        upper = flat_upper + np.concatenate([np.zeros(first), heights - margins])
        block.charge = float(self.costs @ (flat_upper[first:] + heights))
        upper[first:][self.costs > 0] = np.inf
        Box.__init__(block, self.condition, columns, self.lower, upper)
        block.slopes, block.heights, block._ratios = slopes, heights, ratios
        return block

    def is_near(self, ratios: Array) -> Array:
        """A cap exceeds its tangent by P a (r - r₀)²/2."""
        squares = self.setting.pool.masses * np.square(ratios - self._ratios)
        return self.stiffness @ squares / 2 <= _INSIDE * np.abs(self.heights)

    def on_rows(self, rows: Array, columns: Columns) -> "RowByRow":
        """The `columns` must have no tangents in them, and the caps no kinks."""
        block = copy(self)
        block.setting = self.setting._replace(pool=Pool([columns.sample]))
        block.columns = [columns]
        block.bounds = {
            side: RowBounds(*(each[rows] for each in found)) for side, found in self.bounds.items()
        }
        if not self.caps:
            return block
        block._flat, block.stiffness = (block.columns, self._flat[1]), self.stiffness[:, rows]
        return block.touching(_uneven(len(rows)))

    def level_shift(self, row: int) -> Array | None:
        """None if the level also moves a bound on a single weight, which is not a column."""
        shift = super().level_shift(row)
        in_all = np.count_nonzero(stored(self.whole.mixing[:, row : row + 1]))
        return shift if shift is not None and np.count_nonzero(shift) == in_all else None

    def _of_caps(self, multipliers: Array) -> Combination:
        """The caps' multipliers and tangents, as a combination for the checker.

        A cap written as a norm was squared, so the chain rule rescales its multiplier.
        """
        rows, first = np.zeros(len(self.condition.lifted.rows.offset)), self.size - len(self.caps)
        for j, cap in enumerate(self.caps[: len(self.caps) - bool(self.kinks)], first):
            rows[cap.row] = max(-multipliers[j], 0.0)
            if cap.bound is not None:
                mean = sum(moments_of([part], self._ratios)[j] for part in self.columns)
                rows[cap.row] *= np.sqrt(max(1 + 2 * (mean - self.upper[j]) / cap.bound, 0.0))
        lifted = self.condition.lifted
        z = lifted.completed(moments_of(self.condition.columns, self._ratios), None)
        points = [[argument(z) for argument in node.arguments] for node in lifted.nodes]
        # The chain rule needs no slopes of the first atom, as no other is inside it.
        slopes = [node.slopes(points[k]) if k else None for k, node in enumerate(lifted.nodes)]
        return Linearized(lifted, z, [*points], slopes).chained(rows)

    def restrict(self, divergence: Divergence) -> Divergence:
        if not self.bounds:
            return divergence
        ends = [
            self.bounds[side].ratios if side in self.bounds else side * np.inf for side in (-1, 1)
        ]
        return Bounded.between(divergence, *map(_simplest, ends))

    def multiplier(self, multipliers: Array, proposal: Proposal) -> Combination:
        """An active bound's multiplier is the excess of the row's score over that at the bound."""
        combination = super().multiplier(multipliers, proposal)
        if self.kinks:
            of_kinks = max(-multipliers[-1], 0.0) * self.kinks.multipliers(self.slopes[-1])
            combination = Combination(combination.rows + of_kinks)
        if multipliers[self.size - len(self.caps) : self.size - bool(self.kinks)].any():
            rows, cuts = self._of_caps(multipliers)
            combination = Combination(combination.rows + rows, cuts)
        if not self.bounds:
            return combination
        divergence = self.setting.divergence
        scores = proposal.scores()
        nu = np.zeros(len(self.whole.rows.offset))
        value, ratios, _ = (
            (scores, scores, None) if proposal.is_direction else divergence.psi(scores)
        )
        for side, (bound, rows, slopes) in self.bounds.items():
            beyond = side * scores > 0
            if not proposal.is_direction:
                beyond = np.where(np.isfinite(value), side * ratios > side * bound, beyond)
            held = (beyond & (rows >= 0)).nonzero()[0]
            kept = 0.0 if proposal.is_direction else score_at(divergence.on_rows(held), bound[held])
            nu[rows[held]] += side * np.maximum(side * (scores[held] - kept), 0) / slopes[held]
        return combination._replace(rows=combination.rows + nu @ self.whole.mixing)


def _uneven(size: int) -> Array:
    ratios = np.full(size, 1 + _UNEVEN)
    ratios[1::2] = 1 - _UNEVEN
    return ratios


def _simplest(bound: Array | float) -> Array | float:
    """One number, if the bound is the same in every row."""
    return float(bound[0]) if isinstance(bound, np.ndarray) and (bound == bound[0]).all() else bound


def _pool_rows(condition: AsWritten) -> Array:
    """For each coordinate of z, the row of the pool whose weight it is, or -1."""
    rows = np.full(condition.lifted.size, -1)
    for columns in (c for c in condition.columns if c.is_identity):
        rows[columns.place] = columns.sample.first + np.arange(columns.sample.size)
    return rows
