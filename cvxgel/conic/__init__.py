"""Compiling to cones, and calling the backends."""

from cvxgel.conic.program import ConeProgram, Dcp

__all__ = ["ConeProgram", "Dcp"]
