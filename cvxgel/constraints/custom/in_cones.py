"""A custom set as cones, for a backend."""

import numpy as np

from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.constraints.component import Component, Proposal
from cvxgel.constraints.custom.polyhedron import Polyhedron
from cvxgel.constraints.custom.small_solves import frame_of
from cvxgel.data.arrays import Array
from cvxgel.sets import ConeSet
from cvxgel.sets.combinations import from_solution
from cvxgel.sets.cone_set import ConeSolution
from cvxgel.sets.frame import choose_frame

# Inequalities are tightened by this many standard errors, so that a backend's answer is feasible
# in spite of its error. On the weights themselves n such margins add up, so each is smaller.
_MARGIN, _MARGIN_PER_ROW = 1e-9, 2e-11
# The second attempt looks this much more closely at where the first one ended.
_ZOOM = 1e-2


class InCones(Component):
    """The whole set, for a backend. Its multiplier is read from the backend's own."""

    set: ConeSet
    condition: AsWritten

    def __init__(self, condition: AsWritten, near: Array | None = None) -> None:
        lifted, frame = condition.lifted, frame_of(condition)
        self.is_per_row = any(columns.is_identity for columns in condition.columns)
        margin = _MARGIN_PER_ROW if self.is_per_row else _MARGIN
        self.is_first_attempt = near is None
        if near is not None:
            zoom = 1.0 if self.is_per_row else _ZOOM
            frame = choose_frame(
                lifted, near[: lifted.known], zoom * frame.unit[: lifted.known], near
            )
            margin = 0.0
        super().__init__(condition, condition.columns, ConeSet(lifted, frame, margin))

    def multiplier(self, own: Array, proposal: Proposal) -> Combination | None:
        if (found := proposal.cones.get(self.set)) is None:
            return None
        return from_solution(self.set.lifted, self.set.frame, found, self.set.size)

    def fallback(self, found: ConeSolution | None) -> Component | None:
        if found is not None and not np.isfinite(found.point).all():
            found = None
        if self.is_first_attempt:
            return InCones(
                self.condition, self.set.frame.reference if found is None else found.point
            )
        if self.is_per_row:
            return None
        if found is None:
            return Polyhedron(self.condition)
        combination = from_solution(self.set.lifted, self.set.frame, found, self.set.size)
        return Polyhedron.about(self.condition, combination, found.point)
