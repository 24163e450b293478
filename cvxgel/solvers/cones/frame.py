"""Choose a reference point and a unit for each coordinate of a lifted set.

Both spread outward from the moments, whose location and standard error the data give.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from cvxgel.checker.written.affine import Affine, stack
from cvxgel.checker.written.atoms import MATRIX_ARGUMENT
from cvxgel.checker.written.curved import Node, Semidefinite
from cvxgel.checker.written.lifting import LiftedSet
from cvxgel.data.arrays import Array


class Frame(NamedTuple):
    """z = reference + unit · u, where u is expected to be of order 1."""

    reference: Array
    unit: Array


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
    maps = [lifted.rows, *(argument for node in lifted.nodes for argument in node.arguments)]
    relations = stack([*maps, *(matrix.matrix for matrix in lifted.matrices)])
    while not unit.all():
        before = np.count_nonzero(unit)
        for node in lifted.nodes:
            ready = all(unit[argument.matrix.indices].all() for argument in node.arguments)
            if ready and not unit[node.place].all():
                reference[node.place], unit[node.place] = _of_node(node, reference, unit)
        if np.count_nonzero(unit) == before:
            _spread(relations, reference, unit, ~is_node, near is None)
        if np.count_nonzero(unit) == before:
            _from_matrices(lifted.matrices, reference, unit)
        if np.count_nonzero(unit) == before:
            # Nothing ties these to the data, so the constants beside them are all there is.
            _from_constants(relations._replace(offset=relations(reference)), unit, ~is_node)
    return Frame(reference, unit)


def _of_node(node: Node, reference: Array, unit: Array) -> tuple[Array, Array]:
    """Its value near the reference, and how much that changes over one unit of its arguments."""
    point = [argument(reference) for argument in node.arguments]
    reach = [argument.spread(unit) for argument in node.arguments]
    if not np.isfinite(node.value(point)).all():
        point = inside_domain(node, point, reach)
    value = node.value(point).flatten("F")
    outward = [x + np.where(x < 0, -own, own) for x, own in zip(point, reach, strict=True)]
    change: Any = 0.0
    # A square is flat at 0, so look outward too; but an exponential would overstate itself there.
    for at in [point] if isinstance(node.atom, cp.exp | cp.xexp) else [point, outward]:
        pairs = zip(node.slopes(at) or [], reach, strict=False)
        change = np.maximum(change, sum(abs(slope) @ own.flatten("F") for slope, own in pairs))
    value = np.where(np.isfinite(value), value, 0.0)
    return value, np.where(change > 0, change, np.abs(value) + (value == 0))


def inside_domain(node: Node, point: list[Array], reach: list[Array]) -> list[Array]:
    """A point near this one at which the atom has a slope. Each domain is a cone, or nearly."""
    matrix = MATRIX_ARGUMENT.get(type(node.atom))
    moved = list(point)
    for k, (x, own) in reversed(list(enumerate(zip(point, reach, strict=True)))):
        if k == matrix:
            roots = np.sqrt(np.abs(x.diagonal()) + own.diagonal())
            scale = np.outer(roots, roots)
            values, vectors = np.linalg.eigh(np.nan_to_num(x / scale))
            least = np.nan_to_num(own / scale).max()
            moved[k] = (vectors * np.maximum(values, least)) @ vectors.T * scale
        elif node.arguments[k].matrix.nnz:
            edge = -1.0 if isinstance(node.atom, cp.log1p) else 0.0
            moved[k] = np.maximum(x, edge + own)
        if node.slopes(moved) is not None:
            break
    return moved


def _spread(relations: Affine, reference: Array, unit: Array, eligible: Array, move: bool) -> None:
    """A variable that shares a row with known ones should be able to offset their movement."""
    sizes = relations.spread(unit)
    entries = abs(relations.matrix).tocoo()
    useful = (sizes[entries.row] > 0) & ((unit == 0) & eligible)[entries.col] & (entries.data > 0)
    rows, columns = entries.row[useful], entries.col[useful]
    logs = np.bincount(columns, np.log(sizes[rows] / entries.data[useful]), len(unit))
    fresh = np.unique(columns)
    unit[fresh] = np.exp(logs[fresh] / np.bincount(columns)[fresh])
    if move and len(fresh):
        rows = np.unique(rows)
        shrink = 1 / sizes[rows]
        matrix = sparse.diags_array(shrink) @ relations.matrix[rows][:, fresh] * unit[fresh]
        reference[fresh] -= (
            unit[fresh] * lsqr(matrix, shrink * relations(reference)[rows], iter_lim=50)[0]
        )


def _from_matrices(matrices: list[Semidefinite], reference: Array, unit: Array) -> None:
    """An unknown diagonal entry must be about large enough for the known entries in its row."""
    for own in matrices:
        sizes = np.abs(own.matrix(reference)) + own.matrix.spread(unit)
        diagonal = sizes.diagonal()
        needed = np.max(sizes**2 / np.where(diagonal > 0, diagonal, np.inf), axis=1)
        scale = np.sqrt(np.where(diagonal > 0, diagonal, np.where(needed > 0, needed, sizes.max())))
        entries = abs(own.matrix.matrix).tocoo()
        fresh = (unit[entries.col] == 0) & (entries.data > 0)
        wanted = np.outer(scale, scale).flatten("F")[entries.row] / entries.data
        unit[entries.col[fresh]] = wanted[fresh]


def _from_constants(relations: Affine, unit: Array, eligible: Array) -> None:
    entries = abs(relations.matrix).tocoo()
    open_ = (unit == 0) & eligible
    useful = open_[entries.col] & (relations.offset[entries.row] != 0) & (entries.data > 0)
    unit[entries.col[useful]] = np.abs(relations.offset[entries.row[useful]]) / entries.data[useful]
    if not useful.any():
        unit[open_ if open_.any() else unit == 0] = 1.0
