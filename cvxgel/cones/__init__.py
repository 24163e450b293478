"""Convex sets in conic standard form."""

from cvxgel.cones.interior import shrunk, with_interior
from cvxgel.cones.program import ConeProgram, Dcp

__all__ = ["ConeProgram", "Dcp", "shrunk", "with_interior"]
