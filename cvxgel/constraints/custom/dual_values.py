"""The multiplier of each of the user's constraints, as CVXPY would give its ``dual_value``."""

from collections.abc import Sequence
from math import prod
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.trees import is_a
from cvxgel.checker.written.condition import Combination
from cvxgel.checker.written.lifted import LiftedSet, Location
from cvxgel.data.numeric.arrays import Array


def dual_values(
    constraints: Sequence[cp.Constraint],
    lifted: LiftedSet,
    combination: Combination | None,
    scale: float,
) -> list[list[Array] | None]:
    """The parts of each dual value, times `scale`; None where we have none to give."""
    if len(lifted.locations) != len(constraints) or any(
        argument.is_complex() for constraint in constraints for argument in constraint.args
    ):
        return [None] * len(constraints)
    combination = combination or Combination(np.zeros(len(lifted.rows.offset)))
    pairs = zip(constraints, lifted.locations, strict=True)
    found = [_parts(constraint, where, lifted, combination) for constraint, where in pairs]
    return [None if parts is None else [scale * part for part in parts] for parts in found]


def _parts(
    constraint: cp.Constraint, where: Location, lifted: LiftedSet, combination: Combination
) -> list[Array] | None:
    rows = combination.rows[where.rows]
    shapes = [arg.shape for arg in constraint.args]
    if any(0 in shape for shape in shapes):
        return [np.zeros(variable.shape) for variable in constraint.dual_variables]
    if is_a(constraint, cp.PSD):
        first = len(lifted.nodes)
        dual = np.zeros(constraint.shape)
        matrices = dual.reshape(-1, *dual.shape[-2:])
        for part, vectors, factors in combination.cuts:
            if 0 <= (k := part - first - where.matrices.stop + len(matrices)) < len(matrices):
                matrices[k] += (vectors.T * factors) @ vectors
        return [dual]
    if is_a(constraint, (cp.SOC, cp.ExpCone)):
        # Its one atom was read last. The dual vector is minus the slope of its inequality.
        sign = 1 if isinstance(constraint, cp.SOC) else -1
        slopes = [0.0] * (len(shapes) - 1)
        for part, point, factors in combination.cuts:
            if part == where.nodes.stop - 1 >= where.nodes.start:
                found = lifted.nodes[part].slopes(point) or []
                slopes = [
                    total + factors @ slope for total, slope in zip(slopes, found, strict=True)
                ]
        flat: Any = [sign * rows, *(-slope for slope in slopes)]
        return [
            np.resize(values, shape[::-1]).T for values, shape in zip(flat, shapes, strict=True)
        ]
    if is_a(constraint, (cp.PowCone3D, cp.PowConeND)):
        # One geometric mean for each cone was read last, and bounds its top on both sides.
        count = len(rows) // 2
        bases = np.zeros((count, sum(map(prod, shapes[:-1])) // count))
        for part, point, factors in combination.cuts:
            if 0 <= (k := part - where.nodes.stop + count) < count:
                bases[k] += factors @ (lifted.nodes[part].slopes(point) or [0])[0]
        by_cone = (
            [*bases.T]
            if isinstance(constraint, cp.PowCone3D)
            else [bases.T if constraint.axis else bases]
        )
        flat = [*by_cone, rows[count:] - rows[:count]]
        return [
            np.resize(values, shape[::-1]).T for values, shape in zip(flat, shapes, strict=True)
        ]
    if len(constraint.dual_variables) == 1 and len(rows) == constraint.size:
        return [rows.reshape(constraint.shape, order="F")[()]]
    return None
