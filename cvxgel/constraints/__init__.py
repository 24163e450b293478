"""The constraints that users write. Each turns itself into a block of the standard form."""

from cvxgel.constraints.base import Audit, Block, Columns, Constraint, Row, Statement
from cvxgel.constraints.custom import CustomSet, EmptySetError
from cvxgel.constraints.dominates import Dominates
from cvxgel.constraints.family import DualMeasure
from cvxgel.constraints.for_all import ForAll
from cvxgel.constraints.kernel_ball import KernelBall
from cvxgel.constraints.moments import Moments
from cvxgel.constraints.norm_ball import NormBall
from cvxgel.constraints.ridge import Ridge
from cvxgel.constraints.variables import expect, weights

__all__ = [
    "Audit",
    "Block",
    "Columns",
    "Constraint",
    "CustomSet",
    "Dominates",
    "DualMeasure",
    "EmptySetError",
    "ForAll",
    "KernelBall",
    "Moments",
    "NormBall",
    "Ridge",
    "Row",
    "Statement",
    "expect",
    "weights",
]
