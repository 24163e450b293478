"""A robust decision: minimize over x the worst case F(x) = max { w'loss(x) : w in a ball }.

Start with `decision.py`, which keeps the best witness and defines the words. `routes.py` chooses
between two methods: one conic problem, in `cone_form.py` and `saddle.py`, or a bundle method, in
`bundle.py`. The latter uses `losses.py` for gradients, `curvature.py` for its metric, and
`decision_set.py` for its subproblems.

The *ball* is the weights that meet the constraints and whose divergence is within a budget.
"""
