"""The standard form of a problem, and the notation of all the solvers.

Row i has the mass p_i, the data ξ_i and the weight w_i = p_i r_i, where r_i is its *ratio*. The
ξ_i are the rows of Ξ, and P is the mean under p. The primal problem and its dual are

    minimize  I(r) + g(m)   subject to  m = Ξ'w in C,
    maximize  D(λ) = h(λ) - Pψ(Ξλ),   where h(λ) = min {λ'm + g(m) : m in C}.

I is the divergence, the mean of a *cost* of each ratio, and ψ is the convex conjugate of that cost.
The statistic W is 2n times the optimum. C is a product of convex sets, one for each *block*, and g
is the sum of their penalties. We call m the *moments*, h the *dual term*, and x = Ξλ the *scores*.
At the optimum r = ψ'(x). The multiplier μ of the total mass comes first in λ.

A block has *closed forms* if h has a formula; otherwise h takes a conic solve. A *cap* is an upper
bound on a sum of convex terms in single weights, such as their squares, which Newton's method
replaces by its tangent. A *ray* is a direction along which D never falls. A *claim* is the problem
as the checker sees it.

A claim is a list of *conditions*, each a constraint or a penalty, and each condition becomes a
block. A *form* is a claim with its blocks. A *route* is a method of solution, and a *candidate* is
its answer before any check. A *backend* is a conic solver. The solution lies on a *face* of the
convex hull of the data if the constraints force some ratios to an end of their range, such as 0.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Multiplier
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import standard_errors
from cvxgel.solvers.blocks.base import Block, Proposal, Setting
from cvxgel.solvers.blocks.product import Product
from cvxgel.solvers.blocks.table import block_for
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.linalg.matrix import MomentMatrix
from cvxgel.solvers.linalg.row_roots import split_scores

_RUN = 2**14  # This many rows fit the cache.
_RIGID = 1e100  # The stiffness of a row that a kink holds in place.


class Candidate(NamedTuple):
    """What a route proposes: multipliers and ratios, or a ray on which the dual rises."""

    multipliers: Array
    ratios: Array | None = None
    is_ray: bool = False
    cones: Mapping[Block, ConeSolution] = {}


class LevelShift(NamedTuple):
    """How C moves as the level t of the constraint objective ≥ t goes up by 1."""

    block: Block  # The one that holds that constraint.
    on_moments: Array  # The shift of all the form's moments.
    on_cones: Array | None  # Or of the rows of the block's cone program, without closed forms.
    unit: float  # About how far one standard error moves the objective.


class Form:
    """A claim as arrays. It has a block for each condition, the masses first.

    On a face of the hull some ratios are `pinned` to an end of their range, and `faces` holds
    the directions that prove it.
    """

    def __init__(self, claim: Claim, blocks: Sequence[Block]) -> None:
        self.claim, self.pool = claim, claim.pool
        self.masses, self.size, self.n = self.pool.masses, self.pool.size, self.pool.n
        self.divergence, self.is_complete = claim.divergence, True
        self.has_penalty = claim.has_penalty
        for block in blocks:
            if terms := block.as_row_terms:
                self.divergence = terms.restrict(self.divergence)
            self.is_complete &= block.is_complete
        self._take(blocks, Product(blocks))
        # A penalty on the weights is a cap with no bound, whose multiplier is fixed at these.
        self.charges = np.zeros(self.product.size)
        for capped, place in self.caps:
            self.charges[place] = -capped.costs
        self.pinned: Array | None = None  # NaN for a row that is free.
        self.faces: tuple[Array, ...] = ()
        self.outer: tuple[Form, ...] = ()  # The problem as it was before each face.

    def _take(self, blocks: Sequence[Block], product: Product) -> None:
        self.blocks, self.product = list(blocks), product
        self.matrix = MomentMatrix(self.pool, product.columns, product.size, product.is_separable)
        # Each block that has caps, with the place of their multipliers.
        self.caps = [
            (terms, slice(stretch.stop - len(terms.stiffness), stretch.stop))
            for block, stretch in zip(blocks, product.stretches, strict=True)
            if (terms := block.as_row_terms) and len(terms.stiffness)
        ]
        self._charge = sum(block.charge for block, _ in self.caps)
        self._stiffness: Array | None = None  # Of all the caps at their multipliers, by row.
        vars(self).pop("relaxed", None)

    @classmethod
    def of(cls, claim: Claim, by_newton: bool) -> "Form":
        """The first form of a claim, for Newton's method or for a backend."""
        setting = Setting(claim.divergence, claim.pool, by_newton)
        return cls(claim, [block_for(condition, setting) for condition in claim.conditions])

    def carried_over(
        self, multipliers: Array, claim: Claim, by_newton: bool
    ) -> tuple["Form", Array]:
        """The form of a claim with other numbers, and the multipliers that give the same scores."""
        setting = Setting(claim.divergence, claim.pool, by_newton)
        pairs = zip(self.blocks, claim.conditions, strict=True)
        form = Form(claim, [old.rebound(new) or block_for(new, setting) for old, new in pairs])
        start = np.zeros(form.product.size)
        for (old, before), (new, now) in zip(
            self.split(multipliers), form.split(start), strict=True
        ):
            if old.size == new.size:
                now[:] = new.admissible(before)
                # Centring takes λ'centre off every score, and the centres may have changed.
                # So the change is added to μ, the multiplier of the sample's mass.
                samples = zip(self.claim.normalized, claim.normalized, strict=False)
                for k, (was, sample) in enumerate(samples):
                    start[k] += new.centring(now, sample) - old.centring(before, was)
        return form, start

    def split(self, multipliers: Array) -> list[tuple[Block, Array]]:
        """Each block, with its stretch of the multipliers."""
        pairs = zip(self.blocks, self.product.stretches, strict=True)
        return [(block, multipliers[stretch]) for block, stretch in pairs]

    def level_shift(self, place: int, row: int) -> LevelShift | None:
        """The shift for the level in this row of condition `place`, if its block has one."""
        block, on_moments = self.blocks[place], np.zeros(self.product.size)
        if (level_shift := block.level_shift(row)) is None:
            return None
        if not block.closed_form:
            return LevelShift(block, on_moments, level_shift, float(1 / np.abs(level_shift).max()))
        on_moments[self.product.stretches[place]] = level_shift
        each = [standard_errors([columns]) for columns in block.columns]
        errors = np.sum(each, axis=0)
        if len(each) > 1:  # A sample that has no part in a moment must not set its unit.
            is_used = [abs(columns.data).sum(axis=0) > 0 for columns in block.columns]
            errors = np.where(np.any(is_used, axis=0), np.sum(each, axis=0, where=is_used), errors)
        return LevelShift(block, on_moments, None, float(1 / np.abs(level_shift / errors).max()))

    @cached_property
    def relaxed(self) -> Claim:
        """What this form solves: its claim, or a relaxation of that."""
        if self.is_complete:
            return self.claim
        imposed = [
            part.imposed() if (part := block.as_relaxation) else block.condition
            for block in self.blocks
        ]
        return self.claim.with_conditions(imposed).with_divergence(self.divergence)

    def express(self, candidate: Candidate, claim: Claim) -> tuple[Multiplier, ...]:
        """A candidate's multipliers in the checker's terms, for the whole or `relaxed` claim."""
        whole = candidate.multipliers + self.charges * (not candidate.is_ray)
        scores = partial(self.matrix.scores, whole, precise=candidate.is_ray)
        proposal = Proposal(scores, candidate.cones, candidate.is_ray)
        expressed: list[Multiplier] = []
        for k, (block, multipliers) in enumerate(self.split(whole)):
            if claim.conditions[k] is not block.condition:  # A relaxed condition takes λ itself.
                expressed.append(multipliers)
                continue
            for j, sample in enumerate(claim.normalized[:k]):
                if shift := block.mass_shift(multipliers, sample):
                    expressed[j] = expressed[j] - shift
            expressed.append(block.multiplier(multipliers, proposal))
        return tuple(expressed)

    def on_face(self, direction: Array, pinned: Array) -> "Form":
        """This problem, with the ratios that `direction` forces."""
        form = copy(self)
        form.pinned, form.faces = pinned, (*self.faces, direction)
        form.outer = (*self.outer, self)
        return form

    def with_masses(self, masses: Array) -> "Form":
        """The same blocks on rows of other masses, for a route's own use: the claim stays."""
        form, pool, matrix = copy(self), copy(self.pool), self.matrix
        form.masses = pool.masses = masses
        form.pool = pool
        form.matrix = MomentMatrix(pool, matrix.columns, matrix.width, matrix.has_sparse_hessian)
        return form

    def at(self, multipliers: Array, guess: Array | None = None) -> tuple["Form", Array]:
        """The form with its caps linearized at the ratios of these multipliers, and the scores.

        A cap on Σ p a r²/2 with the multiplier s adds s a r²/2 to each row's cost, and s a is the
        row's *stiffness*. If x is the score from the other constraints, the optimal ratio is ψ'(y),
        where y + s a ψ'(y) = x. That y is the score returned, and `guess` is a start for it.
        """
        if not self.caps:
            return self, self.matrix.scores(multipliers)
        multipliers = multipliers + self.charges
        scores = self.matrix.scores(multipliers)
        stiffness, target = self._without_caps(multipliers, scores)
        at_kinks, rigid = None, 0 * stiffness
        for block, place in self.caps:
            if kinks := block.kinks:  # Its slopes take up what they can. See `blocks/kinks.py`.
                price = -float(multipliers[place][-1])
                beyond = target - stiffness * kinks.ratios - block.kink_scores
                at_kinks = kinks.slopes(beyond, price)
                target = target - price * at_kinks
                rigid = _RIGID * ((kinks.low < at_kinks) & (at_kinks < kinks.high))
        scores, ratios = split_scores(self._plain_psi, stiffness, target, guess)
        form = self.touching(ratios, at_kinks)
        form._stiffness = stiffness + rigid
        return form, scores

    def far_along(self, direction: Array) -> "Form":
        """The form with its caps linearized far out along a ray, where each ratio is x / (s a).

        Unbounded ratios need every score of a ray to be 0, and these tangents make it so.
        """
        if not self.caps or any(block.kinks for block, _ in self.caps):
            return self
        if not all(np.isinf(end).all() for end in self.divergence.ratio_range):
            return self
        stiffness, target = self._without_caps(direction, self.matrix.scores(direction, True))
        return self.touching(target / stiffness) if stiffness.all() else self

    def _without_caps(self, multipliers: Array, scores: Array) -> tuple[Array, Array]:
        """Each row's stiffness, and its score from the other constraints."""
        stiffness = -np.asarray(sum(multipliers[at] @ block.stiffness for block, at in self.caps))
        return stiffness, scores - sum(multipliers[at] @ block.slopes for block, at in self.caps)

    def touching(self, ratios: Array, at_kinks: Array | None = None) -> "Form":
        """The form with the tangents of its caps at these ratios."""
        if not self.caps:
            return self
        blocks = [t.touching(ratios, at_kinks) if (t := b.as_row_terms) else b for b in self.blocks]
        form = copy(self)
        form._take(blocks, self.product.of_alike(blocks))
        return form

    def is_capped(self, multipliers: Array) -> bool:
        """Whether some cap has a multiplier, and so holds the ratios back."""
        return any(multipliers[place].any() for _, place in self.caps)

    def keeps_caps(self, ratios: Array, multipliers: Array) -> bool:
        """Whether ratios that meet the tangents of the binding caps meet those caps too."""
        return all(
            block.is_near(ratios)[multipliers[place] != 0].all() for block, place in self.caps
        )

    def cap_term(self, multipliers: Array) -> float:
        """The part of h(λ) that depends on where the tangents of the caps are taken."""
        return sum(float(multipliers[place] @ block.heights) for block, place in self.caps)

    def psi(self, scores: Array, rows: slice = slice(None)) -> tuple[Array, Array, Array]:
        """ψ, ψ' and ψ'' by row. A ratio that a cap holds back responds less to its score."""
        value, ratios, curvature = self._plain_psi(scores, rows)
        if self._stiffness is not None:
            curvature = curvature / (1 + self._stiffness[rows] * curvature)
            value = value + self._charge
        return value, ratios, curvature

    def _plain_psi(
        self, scores: Array, rows: slice | Array = slice(None)
    ) -> tuple[Array, Array, Array]:
        """ψ, ψ' and ψ'' without caps. With its ratio pinned at b, a row's ψ is bx - cost(b)."""
        divergence = self.divergence.on_rows(rows)
        if self.pinned is None:
            return divergence.psi(scores)
        free = np.isnan(self.pinned[rows])
        held = np.where(free, 1.0, self.pinned[rows])
        value, ratios, curvature = divergence.psi(scores * free)
        linear = held * scores - divergence.cost(held)
        return np.where(free, value, linear), np.where(free, ratios, held), curvature * free

    def mean_psi(self, scores: Array, step: Array | None = None, share: float = 0.0) -> float:
        """Pψ(scores + share · step). It does not touch the data."""
        total = 0.0
        for first in range(0, self.size, _RUN):
            rows = slice(first, first + _RUN)
            moved = scores[rows] if step is None else scores[rows] + share * step[rows]
            total += self.psi(moved, rows)[0] @ np.ascontiguousarray(self.masses[rows])
        return np.inf if np.isnan(total) else float(total)
