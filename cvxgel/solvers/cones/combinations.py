"""Build the combinations of a lifted set's inequalities that the checker adds up."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.sparse.linalg import lsqr

from cvxgel.checker.cvxpy_internals import Pnorm
from cvxgel.checker.tolerances import ZERO_SUM
from cvxgel.checker.written.affine import Affine, stack
from cvxgel.checker.written.condition import Combination, Cut
from cvxgel.checker.written.curved import Node, Semidefinite
from cvxgel.checker.written.lifting import LiftedSet
from cvxgel.data.arrays import Array, dense, quotient
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.cones.frame import Frame, inside_domain

# Rows with less than a share of the largest pull are ones that a backend only nearly let go.
# These shares are tried in turn.
_IDLE = (1e-10, 1e-7, 0.0)
# Tangents are also taken this far, in units of the frame, on each side of the solution. Their mix
# can then make up a small error in the slope, at a cost that is of second order.
_NUDGE = 1e-4
_MOST_NUDGES = 40
_DENSE_ENTRIES = 2**20


def from_solution(
    lifted: LiftedSet, frame: Frame, found: ConeSolution, free_from: int
) -> Combination:
    """Tangents where the backend's multipliers point, balanced on z[free_from:]."""
    rows = np.where(lifted.is_equality, found.rows, np.maximum(found.rows, 0))
    cuts = [
        cut
        for k, own in found.nodes.items()
        for cut in _of_node(lifted, frame, found.point, k, *own)
    ]
    for k, dual in enumerate(found.matrices):
        roots = np.sqrt(np.abs(dual.diagonal())) + np.finfo(float).tiny ** 0.25
        values, vectors = np.linalg.eigh(dual / np.outer(roots, roots))
        cuts.append(Cut(len(lifted.nodes) + k, vectors.T * roots, np.maximum(values, 0)))
    for is_nudged, idle in product((False, True), _IDLE):
        used = [own for cut in cuts for own in _nudged(lifted, frame, cut)] if is_nudged else cuts
        combination, is_balanced = _balanced(
            lifted, frame, Combination(rows, tuple(used)), free_from, idle
        )
        if is_balanced:
            return combination
    nudged = Combination(rows, tuple(used))
    return _balanced(lifted, frame, _refitted(lifted, frame, nudged, free_from), free_from, 0.0)[0]


def _refitted(
    lifted: LiftedSet, frame: Frame, combination: Combination, free_from: int
) -> Combination:
    """Multipliers near these that balance, by nonnegative least squares. Idle rows may now join."""
    cuts = [cut for cut in combination.cuts if lifted.curved[cut.part].tangent(cut.point)]
    rows = stacked_rows(lifted, cuts)
    count = len(lifted.is_equality)
    if len(rows.offset) * (len(rows.offset) + lifted.size) > _DENSE_ENTRIES:
        return combination
    sizes = rows.spread(frame.unit) + np.finfo(float).tiny
    start = np.concatenate([combination.rows, *(cut.multipliers for cut in cuts)]) * sizes
    matrix = dense(rows.matrix) * frame.unit / sizes[:, None]
    matrix[:, free_from:] /= _NUDGE
    target = np.r_[start @ matrix[:, :free_from], np.zeros(lifted.size - free_from), _NUDGE * start]
    system = np.vstack([matrix.T, _NUDGE * np.eye(len(start))])
    signed = np.flatnonzero(lifted.is_equality[:count])
    found = nnls(np.c_[system, -system[:, signed]], np.nan_to_num(target), maxiter=10**5)[0]
    found[signed] -= found[len(start) :]
    return split_rows(lifted, cuts, found[: len(start)] / sizes)


def _of_node(
    lifted: LiftedSet, frame: Frame, z: Array, k: int, price: Array, slopes: list[Array]
) -> list[Cut]:
    node = lifted.nodes[k]
    price = np.maximum(np.ravel(price), 0)
    if isinstance(node.atom, Pnorm) and node.atom.p > 1:
        # At its tip a norm has no one slope, so go by the multiplier: Hölder's equality case.
        dual_order = float(node.atom.p / (node.atom.p - 1))
        slope = slopes[0]
        point = np.sign(slope) * np.abs(slope / (np.abs(slope).max() or 1)) ** (dual_order - 1)
        length = np.sum(np.abs(slope) ** dual_order, axis=node.atom.axis) ** (1 / dual_order)
        used = np.minimum(np.ravel(length, "F"), price)
        point = point * node.arguments[0].spread(frame.unit).max()
        return [Cut(k, [point], used), Cut(k, [0 * point], price - used)]
    point = tangent_point(node, z, frame.unit)
    return [] if point is None else [Cut(k, point, price)]


def tangent_point(node: Node, z: Array, unit: Array) -> list[Array] | None:
    """The arguments at z, or the nearest ones at which the atom has a tangent."""
    point = [argument(z) for argument in node.arguments]
    for share in (0, 1e-6, 1e-2, 1):
        reach = [share * argument.spread(unit) for argument in node.arguments]
        moved = inside_domain(node, point, reach) if share else point
        if node.slopes(moved) is not None:
            return moved
    return None


def _nudged(lifted: LiftedSet, frame: Frame, cut: Cut) -> list[Cut]:
    """The same cut, shared among tangents in pairs about its point."""
    part = lifted.curved[cut.part]
    generator = np.random.default_rng(0)
    if isinstance(part, Semidefinite):
        count = min(len(cut.point), _MOST_NUDGES)
        sizes = _NUDGE * np.abs(cut.point).max(axis=0)
        moves = generator.normal(size=(count, *cut.point.shape)) * sizes
        points = [cut.point + sign * move for move in moves for sign in (1, -1)]
    else:
        count = min(1 + sum(x.size for x in cut.point) // part.atom.size, _MOST_NUDGES)
        sizes = [_NUDGE * argument.spread(frame.unit) for argument in part.arguments]
        moves = [[generator.normal(size=size.shape) * size for size in sizes] for _ in range(count)]
        points = [
            [x + sign * own for x, own in zip(cut.point, move, strict=True)]
            for move in moves
            for sign in (1, -1)
        ]
        points = [point for point in points if part.slopes(point) is not None] or [cut.point]
    return [Cut(cut.part, point, cut.multipliers / len(points)) for point in points]


def stacked_rows(lifted: LiftedSet, cuts: Sequence[Cut]) -> Affine:
    """The rows of the set, and then those of each cut."""
    tangents = [lifted.curved[cut.part].tangent(cut.point) for cut in cuts]
    return stack(
        [
            lifted.rows,
            *(Affine(tangent[0], tangent[1], tangent[1].shape) for tangent in tangents if tangent),
        ]
    )


def split_rows(lifted: LiftedSet, cuts: Sequence[Cut], multipliers: Array) -> Combination:
    """The combination with these multipliers for `stacked_rows`."""
    counts = [len(lifted.rows.offset), *(len(cut.multipliers) for cut in cuts)]
    rows, *pieces = np.split(multipliers, np.cumsum(counts)[:-1])
    pairs = zip(cuts, pieces, strict=True)
    return Combination(
        rows, tuple(cut._replace(multipliers=own) for cut, own in pairs if own.any())
    )


def _balanced(
    lifted: LiftedSet, frame: Frame, combination: Combination, free_from: int, idle: float
) -> tuple[Combination, bool]:
    """Change each multiplier by a small share of itself, so that z[free_from:] cancels exactly."""
    usable = (cut for cut in combination.cuts if lifted.curved[cut.part].tangent(cut.point))
    combination = combination._replace(cuts=tuple(usable))
    rows = stacked_rows(lifted, combination.cuts)
    multipliers = np.concatenate([combination.rows, *(c.multipliers for c in combination.cuts)])
    is_signed = np.r_[
        lifted.is_equality, np.zeros(len(multipliers) - len(lifted.is_equality), bool)
    ]
    matrix = rows.matrix[:, free_from:]
    row_sizes = rows.spread(frame.unit)
    pull = np.abs(multipliers) * row_sizes
    multipliers = np.where((pull > idle * pull.max(initial=0)) | (row_sizes == 0), multipliers, 0)
    for _ in range(12):
        magnitude, left_over = np.abs(multipliers) @ abs(matrix), multipliers @ matrix
        if (np.abs(left_over) <= ZERO_SUM / 16 * magnitude).all():
            return split_rows(lifted, combination.cuts, multipliers), True
        shrink = quotient(np.sign(magnitude), magnitude)
        system = sparse.diags_array(shrink) @ matrix.T @ sparse.diags_array(np.abs(multipliers))
        change = least_norm(system, -shrink * left_over)
        # A multiplier that loses all of itself had nothing to balance it.
        lost = (change * np.sign(multipliers) < -0.99) & (~is_signed | (np.abs(change) < 1.01))
        multipliers = np.where(lost, 0.0, multipliers + np.abs(multipliers) * change)
        if np.abs(multipliers) @ row_sizes < pull.sum() / 2:
            break
    return split_rows(lifted, combination.cuts, multipliers), False


def least_norm(matrix: Any, target: Array) -> Array:
    """The shortest x that brings ``matrix @ x`` nearest to `target`."""
    if matrix.shape[0] * matrix.shape[1] <= _DENSE_ENTRIES:
        return np.linalg.lstsq(dense(matrix), target, rcond=1e-12)[0]
    return lsqr(matrix, target, atol=1e-10, btol=1e-10, conlim=1e12, iter_lim=5000)[0]
