"""What `Problem.explain` prints."""

from cvxgel.explanation.report import Explanation, explain

__all__ = ["Explanation", "explain"]
