"""The user's own CVXPY constraints, checked as they were written."""
