"""The block for a set C that was written in CVXPY: m = reference + unit · u, with u in cones.

m is the moments, and the cones may have helper variables beside u. The dual term
h(λ) = inf { λ'm : m in C } has no formula here, so a *backend*, or conic solver, takes each Newton
step. `cones/frame.py` chooses the *frame*, which is the reference and the units, and
`cones/cone_set.py` writes the cones. `base.py` says what each method of a block is for.
"""

from functools import cached_property
from typing import Self

import numpy as np

from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.matrices import diagonal
from cvxgel.solvers.blocks.base import Block, Conic, Proposal
from cvxgel.solvers.blocks.facets import linear_part
from cvxgel.solvers.blocks.polyhedron import Polyhedron
from cvxgel.solvers.cones.combinations import charged, from_solution
from cvxgel.solvers.cones.cone_set import ConeSet, ConeSolution
from cvxgel.solvers.cones.direct import Backend
from cvxgel.solvers.cones.frame import Frame, choose_frame, frame_of

# Inequalities are tightened by this many standard errors, so that a backend's answer is feasible
# in spite of its error. On the weights themselves n such margins add up, so each is smaller.
_MARGIN, _MARGIN_PER_ROW = 1e-9, 2e-11
# A second attempt is centred where the first ended, with units this much smaller.
_RETRY_UNIT = 1e-2


class InCones(Block):
    """The whole set, for a backend. Its multiplier is read from the backend's own."""

    closed_form = False
    condition: AsWritten

    def __init__(
        self, condition: AsWritten, frame: Frame | None = None, is_retry: bool = False
    ) -> None:
        super().__init__(condition, condition.columns, condition.lifted.known)
        self.frame, self.is_retry = frame or frame_of(condition), is_retry
        self.unit, self.backend, self.has_margin = self.frame.unit, Backend(), not is_retry

    @cached_property
    def _cones(self) -> ConeSet:
        margin = _MARGIN_PER_ROW if self.condition.is_on_weights else _MARGIN
        return ConeSet(self.condition.lifted, self.frame, margin * self.has_margin)

    @property
    def as_cones(self) -> Self:
        return self

    def conic(self, unit: Array) -> Conic:
        reference, unit = (part[: self.size] for part in self.frame)
        moments, cones = Affine(diagonal(unit), reference, (self.size,)), self._cones
        return Conic(moments, cones.program, 0.0, cones.cost, cones.fixed_cost)

    def read(self, x: Array | None, multipliers: Array) -> dict[Block, ConeSolution]:
        return {self: self._cones.read(x, multipliers)}

    def level_shift(self, row: int) -> Array:
        return dense(self._cones.level_shift(np.array([row])))[:, 0]

    def about(self, point: Array) -> "InCones":
        """The same set in a frame about one of its points."""
        lifted, known = self.condition.lifted, slice(self.size)
        return self._like(
            self.condition, choose_frame(lifted, point[known], self.unit[known], point)
        )

    def without_margin(self) -> "InCones":
        """The set exactly as it is written."""
        block = self._like(self.condition, self.frame) if self.has_margin else self
        block.has_margin = False
        return block

    def _like(self, condition: AsWritten, frame: Frame) -> "InCones":
        block = InCones(condition, frame)
        block.backend, block.has_margin = self.backend, self.has_margin
        return block

    def support_point(self, multipliers: Array) -> Array:
        return self.frame.reference[: self.size]  # Only a guess, as h has no formula.

    def recessive(self, direction: Array) -> Array:
        return np.zeros(self.size)  # Only a backend can say which directions would do.

    def multiplier(self, multipliers: Array, proposal: Proposal) -> Combination | None:
        found = proposal.cones.get(self)
        if found is None:
            return None
        # A direction takes no account of a penalty.
        return self._combination(
            found if proposal.is_direction else charged(found, self.condition.lifted)
        )

    def _combination(self, found: ConeSolution) -> Combination:
        return from_solution(self.condition.lifted, self.frame, found, self.size)

    def fallback(self, found: ConeSolution | None) -> Block | None:
        """After a failure, recentre the cones on the last point. After two, use cutting planes."""
        condition, lifted = self.condition, self.condition.lifted
        if found is not None and not np.isfinite(found.point).all():
            found = None
        if not self.is_retry:
            near = self.frame.reference if found is None else found.point
            errors = self.unit[: self.size] * (1.0 if condition.is_on_weights else _RETRY_UNIT)
            return InCones(condition, choose_frame(lifted, near[: self.size], errors, near), True)
        if condition.is_on_weights or len(lifted.penalty_rows):
            return None
        if found is None:
            return Polyhedron(condition, linear_part(lifted))
        return Polyhedron.about(condition, self._combination(found), found.point)

    def rebound(self, condition: AsWritten) -> Block | None:
        """Keep the frame, and the backend too, as new numbers seldom change the sparsity."""
        before, lifted = self.condition.lifted, condition.lifted
        if self.is_retry or lifted.layout is not before.layout:
            return None
        if condition is self.condition:
            return self
        reference = self.frame.reference + (before.origin - lifted.origin)
        return self._like(condition, Frame(reference, self.unit))
