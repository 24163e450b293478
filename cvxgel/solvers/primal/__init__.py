"""The primal as a CVXPY problem, and the route that gives it to a backend."""
