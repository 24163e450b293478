"""Convex sets in conic standard form."""

from cvxgel.cones.interior import with_interior
from cvxgel.cones.program import ConeProgram, Dcp

__all__ = ["ConeProgram", "Dcp", "with_interior"]
