"""Worst cases over a ball of reweightings, and the decisions that are best against them."""

from cvxgel.problems.robust.decision import minimize_worst_case
from cvxgel.problems.robust.expression import WorstCase, worst_case

__all__ = ["WorstCase", "minimize_worst_case", "worst_case"]
