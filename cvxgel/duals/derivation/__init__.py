"""The dual of the user's problem, in the user's terms.

Each piece is at once a formula and a CVXPY expression, so that what is shown is what is solved.
"""
