"""The primal and the dual as CVXPY problems, and the route that gives them to a backend."""
