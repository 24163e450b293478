"""Constraints on the weights that have a small dual, for Newton's method.

A bound on one weight narrows that row's range of ratios. A linear row is one more column. A cap on
a sum of squares is its tangent, with its curvature added to each row's cost: sequential quadratic
programming, which doubles the digits in each round.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.condition import Finding, Support
from cvxgel.checker.cvxpy_internals import Pnorm, Power, QuadForm
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.checker.written.curved import Node
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.arrays import Array, quotient
from cvxgel.data.columns import moments_of
from cvxgel.data.matrices import entries, row_lengths
from cvxgel.divergences import Bounded, Divergence
from cvxgel.divergences.row_terms import Proximal, Squares, score_at
from cvxgel.solvers.blocks.base import Audit, Block, Proposal, Setting
from cvxgel.solvers.blocks.facets import LinearPart, linear_part, tangent_facets
from cvxgel.solvers.blocks.polyhedron import Polyhedron
from cvxgel.solvers.blocks.row_bounds import RowBounds, split_bounds

# Past this many linear rows, or this share of the rows of data, a backend is the better choice.
_MOST_ROWS, _MOST_SHARE, _ALWAYS_FEW = 500, 0.25, 10
_MOST_CAPS = 50
# A tangent aims this far inside its cap, beside the cap's size, to cover what curvature adds.
_INSIDE = 1e-11
# Caps this much stiffer than the divergence may well be impossible.
_SUSPECT = 10.0
# While the caps alone are minimized, a row that is in none costs this little.
_INDIFFERENT = 1e-6


class RowByRow(Polyhedron):
    """A `Polyhedron` whose bounds on single weights have moved into the divergence."""

    setting: Setting
    whole: LinearPart
    bounds: dict[int, RowBounds]
    row_of: Array
    squares: Squares | None = None
    # Whether this round only minimizes the caps, and whether any round has done so.
    is_probe = has_probed = False

    @classmethod
    def of(cls, condition: AsWritten, setting: Setting) -> "RowByRow | None":
        """The block, or None if the set has no small dual."""
        lifted = condition.lifted
        whole = linear_part(condition.lifted)
        row_of = _pool_rows(condition)
        if len(lifted.free) or lifted.matrices or not _are_caps(lifted, whole.others, row_of):
            return None
        bounds, general, is_equality = split_bounds(whole, row_of, setting)
        count = general.shape[0]
        if count > max(_ALWAYS_FEW, min(_MOST_ROWS, _MOST_SHARE * setting.pool.size)):
            return None
        rows = Affine(general @ whole.rows.matrix, general @ whole.rows.offset, (count,))
        linear = whole._replace(rows=rows, is_equality=is_equality, mixing=general @ whole.mixing)
        block = cls(condition, linear)
        block.setting = setting
        block.whole = whole
        block.bounds = bounds
        block.row_of = row_of
        return block

    def restrict(self, divergence: Divergence) -> Divergence:
        if self.squares is not None and self.is_probe:
            divergence = Bounded.between(self.squares, *divergence.ratio_range)
        elif self.squares is not None:
            divergence = Proximal(divergence, self.squares)
        if not self.bounds:
            return divergence
        ends = [
            self.bounds[side].ratios if side in self.bounds else side * np.inf for side in (-1, 1)
        ]
        return Bounded.between(divergence, *map(_simplest, ends))

    def multiplier(self, multipliers: Array, proposal: Proposal) -> Combination:
        """A bound that holds a row takes over the part of its score that lies beyond it."""
        combination = super().multiplier(multipliers, proposal)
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
            held = np.flatnonzero(beyond & (rows >= 0))
            kept = 0.0 if proposal.is_direction else score_at(divergence.on_rows(held), bound[held])
            nu[rows[held]] += side * np.maximum(side * (scores[held] - kept), 0) / slopes[held]
        return combination._replace(rows=combination.rows + nu @ self.whole.mixing)

    def tightening(self, support: Support) -> float:
        return _INSIDE * float(np.abs(support.multipliers) @ self.unit[: len(support.multipliers)])

    def audit(self, ratios: Array, multipliers: Array, finding: Finding | None) -> Audit:
        if self.is_complete:
            return Audit()
        condition = self.condition
        lifted = self.condition.lifted
        count = len(self.linear.rows.offset)
        z = np.r_[moments_of(condition.columns, ratios), np.zeros(lifted.size - lifted.known)]
        facets = tangent_facets(lifted, z, self.unit, np.inf, self._is_cap)
        facets.sort(key=lambda facet: facet.rows.argmax())
        violation = max(self.distance(facet, z) for facet in facets)
        if violation <= 0 and finding is None and not self.is_probe:
            return Audit()
        prices = -multipliers[count:] if self.facets else np.zeros(len(facets))

        def refine() -> tuple[Block, Array]:
            later = self.with_facets(facets)
            stiffness = self._stiffness(facets, prices)
            later.squares = Squares(stiffness, ratios) if stiffness.any() else None
            later.is_probe = not self.has_probed and stiffness.max() > _SUSPECT
            if later.is_probe:
                later = later.with_facets([])
                later.has_probed = True
                later.squares = self._caps_alone(facets, prices, stiffness, ratios)
                return later, np.zeros(later.size)
            return later, np.r_[multipliers[:count], -prices]

        # Rounds are cheap and converge fast, so they go on until no repair is needed.
        return Audit(float(violation > 0), 0.0, refine if violation > 0 or self.squares else None)

    @cached_property
    def _is_cap(self) -> Array:
        """The rows of the set that involve a smooth atom."""
        lifted = self.condition.lifted
        is_smooth = np.zeros(lifted.size)
        for node in lifted.nodes:
            is_smooth[node.place] = not node.is_defined
        return lifted.rows.spread(is_smooth) > 0

    def _caps_alone(
        self, facets: list[Combination], prices: Array, stiffness: Array, ratios: Array
    ) -> Squares:
        """The priced caps as a divergence. If they cannot be met, the tangent where they are least
        proves it."""
        pool, is_weight = self.setting.pool, self.row_of[: self.condition.lifted.known] >= 0
        slopes = prices @ np.array([self.support_of(facet).multipliers for facet in facets])
        scores = np.bincount(self.row_of[: len(slopes)][is_weight], slopes[is_weight], pool.size)
        slope_by_row = scores / pool.shares
        relative = np.maximum(stiffness / stiffness.max(), _INDIFFERENT)
        centre = ratios + quotient(slope_by_row, stiffness)
        for sample in pool if pool.normalize else ():
            # With mass 1 this changes only a constant, and lets Newton's method start inside.
            give = 1 / relative[sample.place]
            centre[sample.place] += (
                give * (1 - sample.masses @ centre[sample.place]) / (sample.masses @ give)
            )
        return Squares(relative, centre)

    def _stiffness(self, facets: list[Combination], prices: Array) -> Array:
        """The second derivative of the priced caps in each ratio, over the row's mass."""
        lifted, pool = self.condition.lifted, self.setting.pool
        second = np.zeros(lifted.size)
        for facet, price in zip(facets, prices, strict=True):
            for part, point, factors in facet.cuts:
                node = lifted.nodes[part]
                if (bend := _bend(node, point, price * factors)) is not None:
                    second += bend @ node.arguments[0].matrix ** 2
        is_weight = self.row_of >= 0
        in_weights = np.bincount(self.row_of[is_weight], second[is_weight], pool.size)
        return in_weights * np.concatenate([sample.masses / sample.share for sample in pool])


def _simplest(bound: Any) -> Any:
    """One number, if the bound is the same in every row."""
    return float(bound[0]) if np.ndim(bound) and (bound == bound[0]).all() else bound


def _pool_rows(condition: AsWritten) -> Array:
    """For each coordinate of z, the row of the pool whose weight it is, or -1."""
    rows = np.full(condition.lifted.size, -1)
    for columns in (c for c in condition.columns if c.is_identity):
        rows[columns.place] = columns.sample.first + np.arange(columns.sample.size)
    return rows


def _bend(node: Node, point: Sequence[Array], prices: Array) -> Array | None:
    """The priced second derivative in each entry of a sum of squares or a 2-norm; else None.

    A norm is flatter along its own gradient, but that direction is held by the tangent.
    """
    atom, x = node.atom, np.ravel(point[0], "F")
    if isinstance(atom, Power) and atom.p.value == 2:
        return 2 * prices
    if atom.size > 1 or not all(argument.is_constant for argument in node.arguments[1:]):
        return None
    if isinstance(atom, cp.quad_over_lin):
        return np.full(len(x), 2 * prices[0] / np.asarray(point[1]).item())
    if isinstance(atom, Pnorm) and atom.p == 2:
        return np.full(len(x), prices[0] / (np.linalg.norm(x) or np.inf))
    if isinstance(atom, QuadForm) and np.count_nonzero(point[1]) == np.count_nonzero(
        point[1].diagonal()
    ):
        return 2 * prices[0] * point[1].diagonal()
    return None


def _are_caps(lifted: LiftedSet, rows: Affine, row_of: Array) -> bool:
    """Whether these rows involve only squares of single weights, and functions of their sums."""
    is_used, is_sum = np.zeros(lifted.size, dtype=bool), np.zeros(lifted.size, dtype=bool)
    is_used[entries(rows.matrix)[1]] = True
    for node in reversed(lifted.nodes):
        if not is_used[node.place].any():
            continue
        columns = entries(matrix := node.arguments[0].matrix)[1]
        point = [argument.shaped(argument.offset) for argument in node.arguments]
        is_diagonal = (row_lengths(matrix) <= 1).all() and (row_of[columns] >= 0).all()
        is_square = is_diagonal and _bend(node, point, np.ones(node.atom.size)) is not None
        is_outer = matrix.shape[0] == 1 and (columns >= lifted.known).all()
        if node.is_defined or not (is_square or (is_outer and len(node.arguments) == 1)):
            return False
        is_used[columns], is_sum[node.place] = True, True
    return len(rows.offset) <= _MOST_CAPS and bool(
        is_sum[lifted.known :][is_used[lifted.known :]].all()
    )
