"""The constraints that users write. Each declares a condition, and has its own words."""

from cvxgel.constraints.base import Constraint, Statement, SummaryLine
from cvxgel.constraints.custom.custom_set import CustomSet
from cvxgel.constraints.custom.variables import expect, weights
from cvxgel.constraints.effective_size import EffectiveSize
from cvxgel.constraints.indexed.dominates import Dominates
from cvxgel.constraints.indexed.for_all import ForAll
from cvxgel.constraints.indexed.kernel_ball import KernelBall
from cvxgel.constraints.margins import Margins
from cvxgel.constraints.moments import Moments
from cvxgel.constraints.norm_ball import NormBall
from cvxgel.constraints.ridge import Ridge

__all__ = [
    "Constraint",
    "CustomSet",
    "Dominates",
    "EffectiveSize",
    "ForAll",
    "KernelBall",
    "Margins",
    "Moments",
    "NormBall",
    "Ridge",
    "SummaryLine",
    "Statement",
    "expect",
    "weights",
]
