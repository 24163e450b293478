"""What solvers and certificates need to know about a convex constraint on the moments."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxgel.arrays import Array
from cvxgel.cones import Dcp

# A box that is known to hold the moments, or None.
Limits = tuple[Array, Array] | None


class Chart(NamedTuple):
    """A quadratic model of the dual term h near given multipliers.

    For a move ``basis @ u`` with ``low <= u <= high``, h rises by about
    ``slope @ u - |curvature @ u|² / 2``. The bounds keep the move off the kinks of h.
    """

    slope: Array
    low: Array
    high: Array
    basis: Array | None = None  # None is the identity.
    curvature: Array | None = None


class Region(ABC):
    """A closed convex set C for the moments, or a convex penalty g on them.

    It enters the dual through h(λ) = inf over m in C of λ'm + g(m).
    """

    size: int
    # A penalty rules out no moments.
    is_set = True
    # Without closed forms there is no `chart`, and the other methods cost a small conic solve.
    closed_form = True
    # The relative accuracy of `residual` and `dual_term`, beyond rounding.
    resolution = 0.0

    @property
    def fixed(self) -> Array:
        """A mask of the moments that an equality holds at one value."""
        return np.zeros(self.size, dtype=bool)

    @property
    def fixed_values(self) -> Array:
        """The values of those moments."""
        return np.zeros(0)

    @abstractmethod
    def anchor(self, multipliers: Array, limits: Limits = None) -> Array:
        """The m at which the infimum that defines h is reached."""

    def penalty(self, moments: Array) -> float:
        """g(m)."""
        return 0.0

    def dual_term(self, multipliers: Array, limits: Limits = None) -> float:
        """h(λ), which may be -inf."""
        anchor = self.anchor(multipliers, limits)
        return float(multipliers @ anchor) + self.penalty(anchor)

    def admissible(self, multipliers: Array) -> Array:
        """The nearest multipliers at which h is finite."""
        return multipliers

    def recessive(self, direction: Array) -> Array:
        """The nearest direction along which h falls no faster than linearly."""
        return self.admissible(direction) if self.is_set else np.zeros(self.size)

    @abstractmethod
    def residual(self, moments: Array, scale: Array) -> float:
        """By how many times `scale` the moments must move to reach the set."""

    def chart(self, multipliers: Array, moments: Array) -> Chart:
        """A model of h at `multipliers`. At a kink, take the side that `moments` call for."""
        raise NotImplementedError(f"{type(self).__name__} has no closed form")

    @abstractmethod
    def dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        """The penalty and the constraints at m = unit * scaled, equalities left out."""

    def literal_dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        """Like `dcp`, but keeping any CVXPY objects of the user's."""
        return self.dcp(scaled, unit)

    @abstractmethod
    def dual_dcp(self, multipliers: cp.Expression, unit: Array) -> Dcp:
        """h(λ) as a concave expression. `unit` is the typical size of each moment."""
