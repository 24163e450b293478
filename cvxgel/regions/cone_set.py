"""Any convex set that CVXPY can write. What is a formula for other regions is a solve here."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxgel.arrays import Array
from cvxgel.backends import BackendError, run_small
from cvxgel.cones import ConeProgram, Dcp
from cvxgel.regions.base import Limits, Region


class ConeSet(Region):
    """The m for which (m - rest) / unit lies in the set of a standardized cone program."""

    closed_form = False
    resolution = 1e-9

    def __init__(
        self,
        program: ConeProgram,
        rest: Array,
        unit: Array,
        literal: Callable[[cp.Expression, Array], list[cp.Constraint]],
    ) -> None:
        self.program, self.rest, self.unit, self.size = program, rest, unit, program.size
        self._literal = literal
        # The last solves are kept: they are what the user's CVXPY objects are filled from.
        self._lowest: tuple[bytes, float, Array, Array] | None = None
        self._nearest: tuple[bytes, float, Array] | None = None

    def dual_term(self, multipliers: Array, limits: Limits = None) -> float:
        return self._minimize(multipliers, limits)[0]

    def anchor(self, multipliers: Array, limits: Limits = None) -> Array:
        if not multipliers.any():
            return self.rest + self.unit * self._project(self.rest, self.unit)[1][: self.size]
        return self._minimize(multipliers, limits)[1]

    def residual(self, moments: Array, scale: Array) -> float:
        return self._project(moments, scale)[0]

    def publish(self, statistic_scale: float) -> None:
        """Fill the user's variables and dual values from the solves of the last certificate."""
        assert self._lowest is not None
        assert self._nearest is not None
        self.program.publish(self._nearest[2], statistic_scale * self._lowest[3])

    def _minimize(self, multipliers: Array, limits: Limits) -> tuple[float, Array, Array]:
        """The least λ'm on the set, the m that gives it, and the multipliers of the cones.

        On a cone the slightest error in λ makes the least value -inf, hence the `limits`.
        """
        key = multipliers.tobytes() + (b"" if limits is None else limits[1].tobytes())
        if self._lowest is None or self._lowest[0] != key:
            self._lowest = (key, *self._solve_support(multipliers, limits))
        return self._lowest[1:]

    def _solve_support(self, multipliers: Array, limits: Limits) -> tuple[float, Array, Array]:
        slope, prices = -multipliers * self.unit, cp.Variable(len(self.program.offset))
        size = float(np.abs(slope).max())
        if size == 0:
            return 0.0, self.rest, np.zeros(prices.size)
        # We solve the conic dual, as any feasible point of it is a bound on the safe side.
        slope, boxed = slope / size, cp.Constant(0)
        if limits is not None:
            low, high = ((limit - self.rest) / self.unit for limit in limits)
            reach = np.maximum(1, np.maximum(-low, high))
            up, down = (cp.Variable(self.size, nonneg=True) / reach for _ in range(2))
            slope, boxed = slope - up + down, high @ up - low @ down
        value, constraints = self.program.support(slope, prices)
        problem = cp.Problem(cp.Minimize(value + boxed), constraints)
        status = run_small(problem)
        if status != "optimal":
            return (np.inf if status == "unbounded" else -np.inf), self.rest, np.zeros(prices.size)
        anchor = self.rest - self.unit * constraints[0].dual_value
        return float(multipliers @ self.rest - size * problem.value), anchor, size * prices.value

    def _project(self, moments: Array, scale: Array) -> tuple[float, Array]:
        """The distance to the set in units of `scale`, and the nearest point [x, y]."""
        key = moments.tobytes() + scale.tobytes()
        if self._nearest is None or self._nearest[0] != key:
            x, distance = cp.Variable(self.size), cp.Variable()
            point, constraints = self.program.contain(x)
            room = np.where(scale > 0, scale / self.unit, 1)
            gap, allowed = x - (moments - self.rest) / self.unit, distance * room / room.min()
            problem = cp.Problem(
                cp.Minimize(distance), [gap <= allowed, -gap <= allowed, *constraints]
            )
            if run_small(problem) != "optimal":
                raise BackendError("no backend found a point of the custom constraint set")
            self._nearest = (key, max(0.0, float(distance.value / room.min())), point.value)
        return self._nearest[1:]

    def dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        x = cp.Variable(self.size)
        link = cp.multiply(unit / self.unit, scaled) == x + self.rest / self.unit
        return cp.Constant(0), [link, *self.program.contain(x)[1]]

    def literal_dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        return cp.Constant(0), self._literal(scaled, unit)

    def dual_dcp(self, multipliers: cp.Expression, unit: Array) -> Dcp:
        size = float(np.max(self.unit / unit))
        value, constraints = self.program.support(cp.multiply(-self.unit / size, multipliers))
        return self.rest @ multipliers - size * value, constraints
