"""Generalized empirical likelihood by disciplined convex programming, with certificates."""

from cvxgel import datasets, inference, plot
from cvxgel.by_hand.users_dual import DualCheck
from cvxgel.checker import Certificate, Witness
from cvxgel.checker.indexed.measure import DualMeasure
from cvxgel.constraints import (
    Constraint,
    Dominates,
    EffectiveSize,
    ForAll,
    KernelBall,
    Margins,
    Moments,
    NormBall,
    Ridge,
    expect,
    weights,
)
from cvxgel.divergences import (
    EL,
    ET,
    Bounded,
    ChiSquare,
    CressieRead,
    Divergence,
    DivergenceReport,
    Formulas,
    Hellinger,
    Logit,
    QuasiEL,
    check_divergence,
)
from cvxgel.exact.proof import Proof
from cvxgel.explanation import Explanation
from cvxgel.extreme import Extreme
from cvxgel.problem import Problem
from cvxgel.robust import WorstCase, minimize_worst_case, worst_case
from cvxgel.solution import Solution
from cvxgel.solvers.outcome import InconclusiveError, Iteration, Round
from cvxgel.solvers.primal.reading import Reading
from cvxgel.verification import Verification

__version__ = "0.2.0"

__all__ = [
    "EL",
    "ET",
    "Bounded",
    "Certificate",
    "ChiSquare",
    "Constraint",
    "CressieRead",
    "Divergence",
    "DivergenceReport",
    "Dominates",
    "DualCheck",
    "DualMeasure",
    "EffectiveSize",
    "Explanation",
    "Extreme",
    "ForAll",
    "Formulas",
    "Hellinger",
    "InconclusiveError",
    "Iteration",
    "KernelBall",
    "Logit",
    "Margins",
    "Moments",
    "NormBall",
    "Problem",
    "Proof",
    "QuasiEL",
    "Reading",
    "Ridge",
    "Round",
    "Solution",
    "Verification",
    "Witness",
    "WorstCase",
    "check_divergence",
    "datasets",
    "expect",
    "inference",
    "minimize_worst_case",
    "plot",
    "weights",
    "worst_case",
]
