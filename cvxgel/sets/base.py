"""What solvers need to know about a convex constraint on the moments."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.conic import Dcp
from cvxgel.data.arrays import Array


class LocalModel(NamedTuple):
    """A quadratic model of the dual term h near given multipliers.

    For a move ``basis @ u`` with ``low <= u <= high``, h rises by about
    ``slope @ u - |curvature @ u|² / 2``. The bounds keep the move off the kinks of h.
    """

    slope: Array
    low: Array
    high: Array
    basis: Array | None = None  # None is the identity.
    curvature: Array | None = None


class Stated(NamedTuple):
    """A set in CVXPY. `read` takes the ratio of the solved objective to I, and gives what a
    backend has found within each set of cones."""

    penalty: cp.Expression
    constraints: list[cp.Constraint]
    read: Callable[[float], dict["ConvexSet", Any]]


class ConvexSet:
    """A closed convex set C for the moments, or a convex penalty g on them.

    It enters the dual through h(λ) = inf over m in C of λ'm + g(m).
    """

    size: int
    # A penalty rules out no moments.
    is_set = True
    # Without closed forms a set has only its DCP forms, and a step on it takes a conic solve.
    closed_form = True

    @property
    def fixed(self) -> Array:
        """A mask of the moments that an equality holds at one value."""
        return np.zeros(self.size, dtype=bool)

    @property
    def fixed_values(self) -> Array:
        """The values of those moments."""
        return np.zeros(0)

    def support_point(self, multipliers: Array) -> Array:
        """The m at which the infimum that defines h is reached."""
        raise NotImplementedError

    def penalty(self, moments: Array) -> float:
        """g(m)."""
        return 0.0

    def dual_term(self, multipliers: Array) -> float:
        """h(λ), which may be -inf."""
        support_point = self.support_point(multipliers)
        return float(multipliers @ support_point) + self.penalty(support_point)

    def admissible(self, multipliers: Array) -> Array:
        """The nearest multipliers at which h is finite."""
        return multipliers

    def recessive(self, direction: Array) -> Array:
        """The nearest direction along which h falls no faster than linearly."""
        return self.admissible(direction) if self.is_set else np.zeros(self.size)

    def residual(self, moments: Array, scale: Array) -> float:
        """By how many times `scale` the moments must move to reach the set."""
        raise NotImplementedError

    def local_model(self, multipliers: Array, moments: Array) -> LocalModel:
        """A model of h at `multipliers`. At a kink, take the side that `moments` call for."""
        raise NotImplementedError

    def dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        """The penalty and the constraints at m = unit * scaled, equalities left out."""
        raise NotImplementedError

    def stated(self, scaled: cp.Expression, unit: Array) -> Stated:
        """`dcp`, with a way to read what a backend finds."""
        return Stated(*self.dcp(scaled, unit), lambda scale: {})

    def dual_dcp(self, multipliers: cp.Expression) -> Dcp:
        """h(λ) as a concave expression."""
        raise NotImplementedError
