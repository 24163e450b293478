"""A set written in CVXPY as a cone program, and the backends (conic solvers) that solve over it.

The set arrives lifted, from `checker/written/lifted.py`. Its point z holds the moments, any
variables of the user's, and the value of each atom, which is called a node. Its rows are linear
in z.

Start with `cone_set.py`, which writes the cones. `frame.py` chooses their units, and `atoms.py` and
`templates.py` give each atom's share. `backends.py` solves through CVXPY, and `direct.py` and
`projections.py` without it. `combinations.py` and `balancing.py` turn the multipliers into a proof
for the checker, and `small_solves.py` has the problems over the set alone.
"""
