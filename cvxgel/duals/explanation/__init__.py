"""What `Problem.explain` prints."""

from cvxgel.duals.explanation.report import Explanation, explain

__all__ = ["Explanation", "explain"]
