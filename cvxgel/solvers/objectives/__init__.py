"""The best value of an objective f, over the weights whose statistic W is within a budget.

The constraint that f reach a level turns this into an ordinary problem for each level, and the
value is the highest level at which W is still within the budget. Start with `search.py`, which
gathers a witness for each bound on it in a `bracket.py`. `methods.py` finds the best level, and
`levels.py` moves the claim there. `edge.py` serves a budget that is slack, and `rays.py` an f that
is unbounded. `constant.py` takes an f that depends on nothing.
"""
