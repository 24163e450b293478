"""A custom set as cones, for a backend."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.data.arrays import Array
from cvxgel.solvers.blocks.base import Block, Proposal, Stated
from cvxgel.solvers.blocks.facets import linear_part
from cvxgel.solvers.blocks.polyhedron import Polyhedron
from cvxgel.solvers.cones.combinations import from_solution
from cvxgel.solvers.cones.cone_set import ConeSet, ConeSolution
from cvxgel.solvers.cones.frame import choose_frame
from cvxgel.solvers.cones.small_solves import frame_of

# Inequalities are tightened by this many standard errors, so that a backend's answer is feasible
# in spite of its error. On the weights themselves n such margins add up, so each is smaller.
_MARGIN, _MARGIN_PER_ROW = 1e-9, 2e-11
# The second attempt looks this much more closely at where the first one ended.
_ZOOM = 1e-2


class InCones(Block):
    """The whole set, for a backend. Its multiplier is read from the backend's own."""

    closed_form = False
    condition: AsWritten

    def __init__(self, condition: AsWritten, near: Array | None = None) -> None:
        lifted, frame = condition.lifted, frame_of(condition)
        self.is_per_row = condition.is_on_weights
        margin = _MARGIN_PER_ROW if self.is_per_row else _MARGIN
        self.is_first_attempt = near is None
        if near is not None:
            zoom = 1.0 if self.is_per_row else _ZOOM
            frame = choose_frame(
                lifted, near[: lifted.known], zoom * frame.unit[: lifted.known], near
            )
            margin = 0.0
        super().__init__(condition, condition.columns, lifted.known)
        self.cones, self.unit = ConeSet(lifted, frame, margin), frame.unit

    def stated(self, scaled: cp.Expression, unit: Array) -> Stated:
        inner = cp.Variable(self.cones.lifted.size)
        known = slice(self.size)
        constraints, read = self.cones.inner_cones(inner)
        if self.size:
            reference, own_unit = (own[known] for own in self.cones.frame)
            constraints.append(
                cp.multiply(unit / own_unit, scaled) - reference / own_unit == inner[known]
            )

        def read_all(scale: float) -> dict[Block, Any]:
            return {} if (found := read(scale)) is None else {self: found}

        return Stated(cp.Constant(0), constraints, read_all)

    def support_point(self, multipliers: Array) -> Array:
        return self.cones.frame.reference[: self.size]

    def recessive(self, direction: Array) -> Array:
        return np.zeros(self.size)  # Only a backend can say which directions would do.

    def multiplier(self, own: Array, proposal: Proposal) -> Combination | None:
        if (found := proposal.cones.get(self)) is None:
            return None
        return from_solution(self.cones.lifted, self.cones.frame, found, self.size)

    def fallback(self, found: ConeSolution | None) -> Block | None:
        if found is not None and not np.isfinite(found.point).all():
            found = None
        if self.is_first_attempt:
            return InCones(
                self.condition, self.cones.frame.reference if found is None else found.point
            )
        if self.is_per_row:
            return None
        if found is None:
            return Polyhedron(self.condition, linear_part(self.condition.lifted))
        combination = from_solution(self.cones.lifted, self.cones.frame, found, self.size)
        return Polyhedron.about(self.condition, combination, found.point)
