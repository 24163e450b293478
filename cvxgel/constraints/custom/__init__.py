"""Constraints of the user's own, written in CVXPY."""
