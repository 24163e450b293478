"""Choose a frame for a lifted set: z = reference + unit · u, such that u is of order 1.

A conic solver is accurate only on variables of about that size. The *lifted* set is the user's
constraints as linear rows in z. That vector holds the moments, which are its `known` entries, then
the user's other variables, and the value of each nonlinear atom, or *node*.

For the moments, the data give a location and a standard error. These are carried to the other
coordinates: to an atom's value by its slope, and to a variable by the rows that it shares with
coordinates that have a unit already. A unit of 0 means that none has been found yet. The reach of
an argument is how far it moves when each coordinate moves by its unit.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import cvxpy as cp
import numpy as np

from cvxgel.checker.trees import is_a
from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.atoms import MATRIX_ARGUMENT
from cvxgel.checker.written.condition import AsWritten
from cvxgel.checker.written.curved import Node, Semidefinite
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import ROUNDING, Array, all_finite, dense, finite_part, frozen
from cvxgel.data.numeric.columns import base_moments
from cvxgel.data.numeric.matrices import entries, is_small, least_norm, scale_columns, scale_rows

# A reference point need only be near, so its least squares stop early.
_ROUGH_STEPS = 50
# It needs none if its rows miss 0 by less than this share of their movement.
_NEAR = 1e-2
# An inequality is dwarfed if no more than this share of it is left once the equalities hold.
_DWARFED = 1e-3
# More variables than this in one row share its movement, or together they would swamp the moments.
_FEW_VARIABLES = 32


class Frame(NamedTuple):
    """z = reference + unit · u, where u is expected to be of order 1."""

    reference: Array
    unit: Array


# Several steps of a solve ask for the frame of a condition, so it is kept while that lives.
_FRAMES: WeakKeyDictionary[AsWritten, Frame] = WeakKeyDictionary()


@np.errstate(all="ignore")
def choose_frame(
    lifted: LiftedSet, moments: Array, errors: Array, near: Array | None = None
) -> Frame:
    """A frame about these `moments`, with the other coordinates `near` a point if one is known."""
    reference = np.zeros(lifted.size) if near is None else near.copy()
    unit = np.zeros(lifted.size)
    reference[: lifted.known], unit[: lifted.known] = moments, errors
    is_node = np.zeros(lifted.size, dtype=bool)
    for node in lifted.nodes:
        is_node[node.place] = True
    relations = lifted.table
    # Each round takes units from the first source that has any: atoms, rows, matrices, constants.
    while (before := np.count_nonzero(unit)) < len(unit):
        for node in lifted.nodes:
            is_open = 1.0 * (unit == 0)
            if np.count_nonzero(is_open[node.place]) and not any(
                np.count_nonzero(argument.propagate(is_open)) for argument in node.arguments
            ):
                reference[node.place], unit[node.place] = _of_node(node, reference, unit)
        if np.count_nonzero(unit) == before:
            _from_rows(relations, reference, unit, ~is_node, near is None)
        if np.count_nonzero(unit) == before:
            _from_matrices(lifted.matrices, reference, unit)
        if np.count_nonzero(unit) == before:
            # No row ties the remaining coordinates to the data, so scale them by the constants.
            _from_constants(relations._replace(offset=relations(reference)), unit, ~is_node)
    return Frame(reference, unit)


def _of_node(node: Node, reference: Array, unit: Array) -> tuple[Array, Array]:
    """Its value near the reference, and how much that changes over one unit of its arguments."""
    point = [argument(reference) for argument in node.arguments]
    reach = [argument.propagate(unit) for argument in node.arguments]
    if not all_finite(value := node.value(point)):
        value = node.value(point := inside_domain(node, point, reach))
    outward = [x + np.where(x < 0, -step, step) for x, step in zip(point, reach, strict=True)]
    change = np.zeros(value.size)
    # A square has no slope at 0, so also take the slope one reach further from 0. An exponential
    # grows so fast that this would overstate its change.
    found = [node.slopes(point, value)]
    found += [] if is_a(node.atom, (cp.exp, cp.xexp)) else [node.slopes(outward)]
    for slopes in found:
        pairs = zip(slopes or [], reach, strict=False)
        change = np.maximum(change, sum(abs(s).dot(step.flatten("F")) for s, step in pairs))
    value = finite_part(value).flatten("F")
    if np.count_nonzero(change > 0) == len(value):
        return value, change
    # Where it is flat at 0, as `pos` can be, it may yet move as far as its arguments do.
    at_zero = max(step.max() for step in reach) or 1.0
    return value, np.where(change > 0, change, np.abs(value) + (value == 0) * at_zero)


def inside_domain(node: Node, point: list[Array], reach: list[Array]) -> list[Array]:
    """A point near this one at which the atom has a slope. Each domain is a cone, or nearly."""
    matrix = MATRIX_ARGUMENT.get(type(node.atom))
    moved = list(point)
    for k, (x, step) in reversed(list(enumerate(zip(point, reach, strict=True)))):
        if k == matrix:
            roots = np.sqrt(np.abs(x.diagonal()) + step.diagonal())
            scale = np.outer(roots, roots)
            values, vectors = np.linalg.eigh(np.nan_to_num(x / scale))
            least = np.nan_to_num(step / scale).max()
            moved[k] = (vectors * np.maximum(values, least)) @ vectors.T * scale
        elif not node.arguments[k].is_constant:
            edge = -1.0 if isinstance(node.atom, cp.log1p) else 0.0
            moved[k] = np.maximum(x, edge + step)
        if node.slopes(moved) is not None:
            break
    return moved


def _from_rows(
    relations: Affine, reference: Array, unit: Array, eligible: Array, move: bool
) -> None:
    """A variable that shares a row with known ones should be able to offset their movement.

    Its unit is the geometric mean of what its rows ask for. With `move`, its reference is also
    moved to where those rows are nearest to 0.
    """
    sizes = relations.propagate(unit)
    rows, columns, slopes = entries(relations.matrix)
    useful = (sizes[rows] > 0) & ((unit == 0) & eligible)[columns]
    rows, columns = rows[useful], columns[useful]
    crowding = np.maximum(np.bincount(rows) / _FEW_VARIABLES, 1)[rows]
    logs = np.bincount(columns, np.log(sizes[rows] / np.abs(slopes[useful]) / crowding), len(unit))
    [fresh] = (counts := np.bincount(columns)).nonzero()
    unit[fresh] = np.exp(logs[fresh] / counts[fresh])
    if move and len(fresh):
        [rows] = np.bincount(rows).nonzero()
        misses = relations(reference)[rows] / sizes[rows]
        if _NEAR < np.abs(misses).max() < np.inf:
            matrix = scale_rows(relations.matrix[rows][:, fresh], 1 / sizes[rows])
            moves = least_norm(scale_columns(matrix, unit[fresh]), misses, _ROUGH_STEPS)
            reference[fresh] -= unit[fresh] * moves


def _from_matrices(matrices: list[Semidefinite], reference: Array, unit: Array) -> None:
    """An unknown diagonal entry must be about large enough for the known entries in its row."""
    for matrix, _ in matrices:
        sizes = np.abs(matrix(reference)) + matrix.propagate(unit)
        diagonal = sizes.diagonal()
        needed = np.max(sizes**2 / np.where(diagonal > 0, diagonal, np.inf), axis=1)
        scale = np.sqrt(np.where(diagonal > 0, diagonal, np.where(needed > 0, needed, sizes.max())))
        rows, columns, slopes = entries(matrix.matrix)
        fresh = unit[columns] == 0
        wanted = np.outer(scale, scale).flatten("F")[rows] / np.abs(slopes)
        unit[columns[fresh]] = wanted[fresh]


def _from_constants(relations: Affine, unit: Array, eligible: Array) -> None:
    """A row a z + b gives z the unit |b / a|. If there is no such row, the unit is 1."""
    rows, columns, slopes = entries(relations.matrix)
    is_open = (unit == 0) & eligible
    useful = is_open[columns] & (relations.offset[rows] != 0)
    unit[columns[useful]] = np.abs(relations.offset[rows[useful]] / slopes[useful])
    if not useful.any():
        unit[is_open if is_open.any() else unit == 0] = 1.0


def elimination(rows: Affine, is_equality: Array, unit: Array) -> Array | None:
    """The matrix that takes multiples of the equalities off the inequalities that they dwarf.

    Where b = 0, the row a + 1e6 b ≤ 1 is just a ≤ 1. None if there is no such row.
    """
    count = len(is_equality)
    if not 0 < np.count_nonzero(is_equality) < count or not is_small(count, max(count, len(unit))):
        return None
    matrix = dense(rows.matrix) * unit
    lengths = np.linalg.norm(matrix, axis=1).clip(min=np.finfo(float).tiny)
    normals = matrix / lengths[:, None]
    multiples = normals @ np.linalg.pinv(normals[is_equality], ROUNDING)
    left = np.linalg.norm(normals - multiples @ normals[is_equality], axis=1)
    if not (is_dwarfed := ~is_equality & (left > ROUNDING) & (left < _DWARFED)).any():
        return None
    step = np.eye(count)
    step[:, is_equality] -= multiples * (is_dwarfed * lengths)[:, None] / lengths[is_equality]
    return step


def frame_of(condition: AsWritten) -> Frame:
    """The frame about the sample's own means, with their standard errors as units."""
    if condition not in _FRAMES:
        moments = base_moments(condition.columns)
        frame = choose_frame(condition.lifted, moments, condition.standard_errors)
        _FRAMES[condition] = Frame(*map(frozen, frame))
    return _FRAMES[condition]
