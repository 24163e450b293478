"""A set in the user's own CVXPY objects, for a problem that the user will solve."""

import cvxpy as cp

from cvxgel.conic import Dcp
from cvxgel.data.arrays import Array
from cvxgel.sets.base import ConvexSet


class UsersOwn(ConvexSet):
    """The values that some constraints allow an expression to take."""

    closed_form = False

    def __init__(self, moments: cp.Expression, constraints: list[cp.Constraint]) -> None:
        self.moments, self.constraints, self.size = moments, constraints, moments.size

    def dcp(self, scaled: cp.Expression, unit: Array) -> Dcp:
        return cp.Constant(0), [scaled == cp.multiply(1 / unit, self.moments), *self.constraints]
