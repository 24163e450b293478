"""Proofs in exact arithmetic: rationals for all that is linear, and balls for the divergence.

They read the user's constraints afresh, and share no arithmetic with the checker or the solvers.
Only `proof` can be imported without python-flint.
"""
