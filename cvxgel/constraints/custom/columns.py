"""The columns behind the `expect` and `weights` variables of a custom set, and their centres."""

from collections.abc import Sequence
from itertools import groupby

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import noted_labels
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.constraints.custom.axes import axes_of
from cvxgel.constraints.custom.variables import Expectation, Weights
from cvxgel.data.numeric.arrays import Array, glance
from cvxgel.data.numeric.columns import Columns, Identity, centre_near
from cvxgel.data.numeric.matrices import entries
from cvxgel.data.numeric.samples import Pool


def is_plain(leaf: cp.Expression) -> bool:
    """Whether it has no labels of its own, and came as doubles."""
    has_axes, is_short = getattr(leaf, "cvxgel_axes", ()), getattr(leaf, "precision", 0.0)
    return not (has_axes or is_short or noted_labels(leaf))


def lay_out(
    constraints: Sequence[cp.Constraint],
    expectations: Sequence[Expectation],
    weights: Sequence[Weights],
    pool: Pool,
) -> tuple[list[Columns], dict[int, Array], int]:
    """The columns; by the id of each variable, its place among their moments; and their number.

    The `constraints` may be left out if all their leaves are plain, and no rows have labels.
    """
    rows = {sample.label: sample.index for sample in pool}
    for constraint in constraints:
        axes_of(constraint, rows)  # This refuses labels that disagree.
    precisions = _precisions(constraints)
    columns, coordinates, size = [], {}, 0
    # Small tables were copied on reading, so joining them costs nothing, and saves many passes.
    for _, group in groupby(expectations, lambda m: (m.sample, m.sheet.is_small or m.id)):
        joined, first = list(group), size
        sample = pool[joined[0].sample]
        for m in joined:
            sample.require_present(m.sheet, "expect")
            coordinates[m.id], size = size + np.arange(m.size).reshape(m.shape), size + m.size
        tables = [m.sheet.values for m in joined]
        data = sample.select(tables[0] if len(tables) == 1 else np.concatenate(tables, axis=1))
        rounding = np.concatenate([_rounding(m, precisions.get(m.id, 0.0)) for m in joined])
        errors = rounding if np.count_nonzero(rounding) else 0.0
        columns.append(Columns(sample, data, np.zeros(size - first), first, errors))
    for sample in pool:
        if ids := [w.id for w in weights if w.sample == sample.label]:
            columns.append(Columns(sample, Identity.of(sample.size), np.zeros(sample.size), size))
            numbers = sample.restore(1 + size + np.arange(sample.size)).astype(int) - 1
            coordinates, size = coordinates | dict.fromkeys(ids, numbers), size + sample.size
    return columns, coordinates, size


def _precisions(constraints: Sequence[cp.Constraint]) -> dict[int, float]:
    """By the id of a variable: that of the shortest type among the constants that it meets."""
    found: dict[int, float] = {}
    for constraint in constraints:
        precision = max((getattr(k, "precision", 0.0) for k in constraint.constants()), default=0.0)
        for variable in constraint.variables() if precision else ():
            found[variable.id] = max(precision, found.get(variable.id, 0.0))
    return found


def _rounding(m: Expectation, precision: float) -> Array:
    typical = glance(m.sheet.values).mean(axis=0) if precision else 0.0
    return np.zeros(m.size) + m.sheet.rounding(typical, precision)


@np.errstate(all="ignore")
def bounds_on_single_moments(lifted: LiftedSet) -> Array:
    """For each coordinate, a bound that some row puts on it alone, or else 0."""
    rows, columns, slopes = entries(lifted.rows.matrix)
    is_alone = np.bincount(rows)[rows] == 1
    bounds = np.zeros(lifted.size)
    bounds[columns[is_alone]] = -lifted.rows.offset[rows[is_alone]] / slopes[is_alone]
    return bounds


def centre_of(columns: Columns, bounds: Array) -> Array:
    """The bound of each column, unless the data lie far from it. Sparse data are not centred."""
    if not isinstance(columns.data, np.ndarray):
        return columns.centre
    return centre_near(columns.data, bounds[columns.place])
