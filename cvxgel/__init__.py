"""Generalized empirical likelihood by disciplined convex programming, with certificates."""

from cvxgel import datasets, inference, plot
from cvxgel.constraints import (
    Constraint,
    Dominates,
    DualMeasure,
    ForAll,
    KernelBall,
    Moments,
    NormBall,
    Ridge,
    expect,
    weights,
)
from cvxgel.crossing import InconclusiveError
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
    QuasiEL,
    check_divergence,
)
from cvxgel.duality.certificate import Certificate, Iteration, Round
from cvxgel.problem import Problem
from cvxgel.reports.explanation import Explanation
from cvxgel.reports.reading import Reading
from cvxgel.reports.solution import Solution
from cvxgel.reports.verification import Verification
from cvxgel.robust import WorstCase, worst_case

__version__ = "0.1.0"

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
    "DualMeasure",
    "Explanation",
    "ForAll",
    "Formulas",
    "Hellinger",
    "InconclusiveError",
    "Iteration",
    "KernelBall",
    "Moments",
    "NormBall",
    "Problem",
    "QuasiEL",
    "Reading",
    "Ridge",
    "Round",
    "Solution",
    "Verification",
    "WorstCase",
    "check_divergence",
    "datasets",
    "expect",
    "inference",
    "plot",
    "weights",
    "worst_case",
]
