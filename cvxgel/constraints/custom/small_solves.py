"""Solves over a custom set alone, which complete a witness for it."""

from collections.abc import Callable
from contextlib import suppress

import cvxpy as cp
import numpy as np
from scipy import sparse

from cvxgel.checker.tolerances import ZERO_SUM
from cvxgel.checker.written.condition import AsWritten, Combination
from cvxgel.conic.backends import BackendError, run_small
from cvxgel.data.arrays import ROUNDING, Array
from cvxgel.data.columns import Columns, glance
from cvxgel.sets import ConeSet
from cvxgel.sets.combinations import from_solution
from cvxgel.sets.cone_set import ConeSolution
from cvxgel.sets.frame import Frame, choose_frame

# How firmly the search for the least λ'm is held near the data, which keeps it finite on a cone.
_TETHER = 1e-8
# The unit of a column that does not vary, as a share of its value.
_CONSTANT = 1e-6


def is_identity(columns: Columns) -> bool:
    """Whether these moments are the weights themselves."""
    data = columns.data
    return (
        sparse.issparse(data)
        and data.shape == (data.nnz, data.nnz)
        and (data.diagonal() == 1).all()
    )


def frame_of(condition: AsWritten) -> Frame:
    """The frame about the sample's own means, with their standard errors as units."""
    means, errors = [np.zeros(0)], [np.zeros(0)]
    for columns in condition.columns:
        sample, data = columns.sample, columns.data
        mean = np.ascontiguousarray(sample.masses) @ data - columns.centre
        if sparse.issparse(data):
            spread = sample.masses @ abs(data) * np.sqrt(sample.size if is_identity(columns) else 1)
        else:
            spread = np.abs(glance(data) - columns.centre - mean).mean(axis=0)
        size = np.abs(mean + columns.centre)
        is_constant = spread <= ROUNDING * size
        spread = np.where(is_constant, np.where(size > 0, _CONSTANT * size, 1.0), spread)
        means.append(mean)
        errors.append(spread / np.sqrt(sample.size))
    return choose_frame(condition.lifted, np.concatenate(means), np.concatenate(errors))


def _solve_over(
    condition: AsWritten, objective: Callable[[cp.Expression, Frame], cp.Expression], scale: float
) -> tuple[Frame, ConeSolution | None]:
    """Minimize a function of the moments, in the units of the frame, over the set."""
    lifted, frame = condition.lifted, frame_of(condition)
    inner = cp.Variable(lifted.size)
    cones = ConeSet(lifted, frame).inner_cones(inner)
    with suppress(BackendError):
        run_small(
            cp.Problem(cp.Minimize(objective(inner[: lifted.known], frame)), cones.constraints)
        )
    return frame, cones.read(scale)


def combination_for(condition: AsWritten, multipliers: Array) -> Combination:
    """A combination that proves the least value of λ'm on the set, or one for a λ very near."""
    known = condition.lifted.known
    size = float(np.abs(multipliers * frame_of(condition).unit[:known]).max())

    def objective(moments: cp.Expression, frame: Frame) -> cp.Expression:
        slope = multipliers * frame.unit[:known] / size
        return slope @ moments + _TETHER * cp.sum_squares(moments)

    frame, found = _solve_over(condition, objective, 1 / size)
    if found is None:
        return Combination(np.zeros(len(condition.lifted.rows.offset)))
    return from_solution(condition.lifted, frame, found, known)


def nearest(condition: AsWritten, moments: Array) -> tuple[Array | None, Combination | None]:
    """The point of the set that is nearest to these moments, and a cut that separates them."""
    known = condition.lifted.known

    def objective(own: cp.Expression, frame: Frame) -> cp.Expression:
        return cp.norm(own - (moments - frame.reference[:known]) / frame.unit[:known])

    frame, found = _solve_over(condition, objective, 1.0)
    if found is None:
        return None, None
    return found.point, from_solution(condition.lifted, frame, found, known)


def is_empty(condition: AsWritten) -> bool:
    """Whether the checker accepts a combination that reads 0 ≥ something positive."""
    frame, found = _solve_over(condition, lambda moments, frame: cp.Constant(0), 1.0)
    if found is None:
        return False
    support = condition.support(from_solution(condition.lifted, frame, found, 0))
    return not support.multipliers.any() and support.value > ZERO_SUM * support.size
