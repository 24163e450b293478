"""The user's constraints on a decision, and the small problems that are solved over them."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.checker.condition import Finding, Means, Trial
from cvxgel.checker.cvxpy_internals import set_value
from cvxgel.checker.tolerances import DUAL_ROUNDING, EVALUATION, ZERO_SUM
from cvxgel.checker.written.condition import AsWritten
from cvxgel.checker.written.reader import Reader
from cvxgel.data.arrays import Array
from cvxgel.solvers.cones.combinations import from_solution
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.cones.frame import choose_frame
from cvxgel.solvers.cones.small_solves import is_absurd_set, solve_over
from cvxgel.solvers.decisions.losses import Losses


class Tangent(NamedTuple):
    """value + slope'(x - point) lies below the worst case at every x."""

    point: Array
    value: float
    slope: Array


class DecisionSet:
    """The decisions x that meet some CVXPY constraints, for some values of any other variables."""

    def __init__(self, losses: Losses, constraints: list[cp.Constraint]) -> None:
        self.losses, self.size = losses, losses.size
        self.constraints = [
            *constraints,
            *(c for variable in losses.variables for c in variable.domain),
        ]
        self.written = self._written([], 0)

    def _written(self, more: list[cp.Constraint], first: int, others: Any = None) -> AsWritten:
        """The set in coordinates where x begins at `first`."""
        places = self.losses.coordinates.items()
        known = {key: np.where(numbers < 0, -1, numbers + first) for key, numbers in places} | (
            others or {}
        )
        lifted = Reader([*self.constraints, *more], known, self.size + first).lifted()
        return AsWritten([], lifted)

    def first_point(self, domain: list[cp.Constraint], rows: float) -> Array | None:
        """A feasible x near 0, with room in about so many `rows` of the loss's `domain`."""
        room = cp.Variable()
        inside = [
            cp.vec(constraint.expr, order="F")[:: 1 + int(constraint.size // rows)] + room <= 0
            for constraint in domain
            if isinstance(constraint, cp.constraints.Inequality)
        ]
        lifted = self._written([*inside, room <= 1], 1, {room.id: np.array(0)}).lifted
        # With no data to go by, the units come from the constants of the constraints.
        frame = choose_frame(lifted, np.zeros(lifted.known), np.zeros(lifted.known))
        found = solve_over(lifted, frame, lambda u: cp.norm(u[1:]) / len(frame.unit) - 10 * u[0])
        return None if found is None else found.point[1 : 1 + self.size]

    def is_empty(self) -> bool:
        """Whether the constraints are proved to contradict each other."""
        lifted = self.written.lifted
        return is_absurd_set(self.written, choose_frame(lifted, *np.zeros((2, self.size))))

    def proximal(
        self, x: Array, root: Array, unit: Array, tangents: list[Tangent]
    ) -> ConeSolution | None:
        """Minimize the largest tangent plus |root (· - x)|²/2. Values are in units of about 1."""
        lifted, d = self.written.lifted, self.size
        slopes = np.array([tangent.slope for tangent in tangents]) * unit
        heights = np.array(
            [tangent.value + tangent.slope @ (x - tangent.point) for tangent in tangents]
        )
        return solve_over(
            lifted,
            choose_frame(lifted, x, unit),
            lambda u: cp.max(slopes @ u[:d] + heights) + cp.sum_squares((root * unit) @ u[:d]) / 2,
        )

    def least(self, x: Array, unit: Array, tangents: list[Tangent]) -> float:
        """A checked lower bound on the largest tangent over the whole set."""
        level = cp.Variable()
        slopes = np.array([tangent.slope for tangent in tangents])
        points = np.array([tangent.point for tangent in tangents])
        values = [tangent.value for tangent in tangents]
        flat = cp.Variable(self.size)
        offsets = values - np.vecdot(slopes, points)
        offsets -= EVALUATION * np.vecdot(np.abs(slopes), np.abs(points))
        places = {level.id: np.array(0), flat.id: 1 + np.arange(self.size)}
        written = self._written([slopes @ flat + offsets <= level], 1, places)
        frame = choose_frame(written.lifted, np.r_[0, x], np.r_[1, unit])
        found = solve_over(written.lifted, frame, lambda u: u[0])
        if found is None:
            return -np.inf
        # A combination of the inequalities in which x cancels reads λ · level ≥ h.
        _, lam, value, size, doubt = written.support(from_solution(written.lifted, frame, found, 1))
        if lam[1:].any() or not lam[0] > 0:
            return -np.inf
        return float((value - DUAL_ROUNDING * size - np.sum(doubt * np.abs(np.r_[1, x]))) / lam[0])

    def judge(self, z: Array, unit: Array) -> Finding:
        """How the point z of the lifted set fares, where x is about as large as `unit`."""
        x = z[: self.size]
        means = Means(x, ZERO_SUM * np.abs(x), np.abs(x) + unit)
        return self.written.inspect(means, Trial(x, self.written.support(None), None, z, 0.0))

    def publish(self, z: Array | None) -> None:
        """Set the user's variables, or clear them."""
        maps = self.written.lifted.variables
        for variable in [
            *self.losses.variables,
            *(v for c in self.constraints for v in c.variables()),
        ]:
            affine = maps.get(variable.id)
            set_value(variable, None if z is None or affine is None else affine(z))
