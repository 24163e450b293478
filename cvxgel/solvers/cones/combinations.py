"""Turn a backend's approximate multipliers into a combination that the checker accepts.

A combination adds up inequalities a'z + b ≤ 0 that hold on a lifted set, with multipliers ν ≥ 0.
They are the set's rows, and cuts: tangents of its atoms and of its semidefinite cones. It is
balanced if Σ ν a is 0, to rounding, in every coordinate but the moments. It then bounds λ'm.

This module chooses the cuts, and `balancing.py` corrects ν.
`frame.py` says what a lifted set, its point z and its frame are.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import scipy
from scipy import sparse

from cvxgel.checker.cvxpy_internals import HuberAtom, Pnorm, Power
from cvxgel.checker.written.affine import Affine, stack
from cvxgel.checker.written.condition import Combination, TangentAt
from cvxgel.checker.written.curved import Inequalities, Node, Semidefinite
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array, dense, quotient
from cvxgel.data.numeric.matrices import Matrix
from cvxgel.solvers.cones.balancing import IDLE, Tied, balanced, distinct_cutoffs
from cvxgel.solvers.cones.cone_set import ConeSolution
from cvxgel.solvers.cones.frame import Frame, inside_domain

# Tangents are also taken this far, in units of the frame, on each side of the solution. Their mix
# can then make up a small error in the slope, at a cost that is of second order.
_NUDGE = 1e-4
_MOST_NUDGES = 40
# A refit is a dense problem, which is tried up to this size.
_DENSE_ENTRIES = 2**20
# Where an atom has no tangent, its arguments move into its domain by these many units in turn.
_INWARD_STEPS = (1e-6, 1e-2, 1)
# Far more than nonnegative least squares needs at that size. Its default can stop it short.
_REFIT_STEPS = 10**5


class _Tangent(NamedTuple):
    """A cut, with the inequalities that it gives."""

    cut: TangentAt
    rows: Inequalities


def charged(found: ConeSolution, lifted: LiftedSet) -> ConeSolution:
    """With the multipliers of the penalties, which a backend has as costs and not as rows."""
    return found._replace(rows=found.rows + lifted.costs)


def from_solution(
    lifted: LiftedSet, frame: Frame, found: ConeSolution, free_from: int, tied: Tied | None = None
) -> Combination:
    """Tangents where the backend's multipliers point, balanced on z[free_from:]."""
    rows = np.where(lifted.is_equality, found.rows, np.maximum(found.rows, 0))
    if np.count_nonzero(rows[penalties := lifted.penalty_rows]):  # These must stay as they are.
        tied = Tied(penalties, penalties[:0], np.zeros((0, 0)))
    plain = [
        tangent
        for k, (price, slope) in found.nodes.items()
        for tangent in _of_node(lifted, frame, found.point, k, price, slope)
    ]
    for k, dual in enumerate(found.matrices, len(lifted.nodes)):
        roots = np.sqrt(np.abs(dual.diagonal())) + np.finfo(float).tiny ** 0.25
        values, vectors = np.linalg.eigh(dual / (roots[:, None] * roots))
        plain += _tangents(lifted, [TangentAt(k, vectors.T * roots, np.maximum(values, 0))])
    tangents = plain
    for is_nudged in (False, True) if plain else (False,):
        if is_nudged:
            tangents = [each for cut, _ in plain for each in _nudged(lifted, frame, cut)]
        table = stack([lifted.rows, *(Affine(a, b, b.shape) for _, (a, b, _) in tangents)])
        multipliers = np.concatenate([rows, *(cut.multipliers for cut, _ in tangents)])
        is_signed = np.zeros(len(multipliers), dtype=bool)
        is_signed[: len(rows)] = lifted.is_equality
        row_sizes = table.propagate(frame.unit)
        balance = partial(
            tied.balanced if tied else balanced, table.matrix[:, free_from:], row_sizes, is_signed
        )
        for idle in (tied.cutoffs if tied else distinct_cutoffs)(np.abs(multipliers) * row_sizes):
            corrected, is_balanced = balance(multipliers, idle)
            if is_balanced:
                return _split(len(rows), tangents, corrected)
    refitted = _refitted(table, frame, multipliers, is_signed, free_from)
    refitted[penalties] = rows[penalties]
    return _split(len(rows), tangents, balance(refitted, 0.0)[0])


def with_slope(
    lifted: LiftedSet, frame: Frame, combination: Combination, wanted: Array
) -> Combination:
    """A combination near this one whose λ is exactly the `wanted` one, if there is one."""
    # One more row, λ'm + g with the multiplier 1, must then cancel the others in every column.
    slope = lifted.costs @ lifted.rows.matrix
    slope[: len(wanted)] += wanted
    target = Affine(slope[None], np.zeros(1), (1,))
    # A backend's point has only about half the correct digits of its multipliers. So if the
    # tangents near it cannot give this slope, spread them wider.
    for reach in (1, 3, 10):
        wider = frame._replace(unit=reach * frame.unit)
        tangents = [each for cut in combination.cuts for each in _nudged(lifted, wider, cut)]
        table = stack([lifted.rows, *(Affine(a, b, b.shape) for _, (a, b, _) in tangents), target])
        multipliers = np.concatenate(
            [combination.rows - lifted.costs, *(cut.multipliers for cut, _ in tangents), [1]]
        )
        is_signed = np.r_[
            lifted.is_equality, np.zeros(len(multipliers) - len(lifted.is_equality), bool)
        ]
        found, is_balanced = balanced(
            table.matrix, table.propagate(frame.unit), is_signed, multipliers, 0
        )
        if is_balanced and found[-1] > 0:
            rows, cuts = _split(len(combination.rows), tangents, found / found[-1])
            return Combination(rows + lifted.costs, cuts)
    return combination


def rebalanced(
    direction: Array,
    sizes: Array,
    rows: Matrix,
    sets: Sequence[tuple[LiftedSet, Frame, Combination, slice]],
) -> tuple[Array, list[Combination]]:
    """A λ near this one with ``rows @ λ = 0``, and combinations that prove their stretches of it.

    Outside those stretches each entry of λ is a multiplier itself, on a column of these `sizes`.
    All the multipliers are balanced together, with the `rows` as more columns that must cancel.
    """
    is_own, scores = np.ones(len(direction), dtype=bool), rows @ direction
    to_scores = sparse.csr_array(rows.T)
    on_scores, on_free, multipliers, row_sizes, is_signed, all_tangents = [], [], [], [], [], []
    for lifted, frame, combination, stretch in sets:
        is_own[stretch] = False
        # The weights' own multipliers can take up the error in each row's score.
        error = np.zeros(lifted.size)
        is_weight = np.diff(to_scores[stretch].indptr) == 1
        error[: lifted.known] = to_scores[stretch] @ scores * is_weight
        tangents = [each for cut in combination.cuts for each in _nudged(lifted, frame, cut, error)]
        all_tangents.append(tangents)
        table = stack([lifted.rows, *(Affine(a, b, b.shape) for _, (a, b, _) in tangents)])
        matrix = sparse.csr_array(table.matrix)
        on_scores.append(-matrix[:, : lifted.known] @ to_scores[stretch])
        on_free.append(matrix[:, lifted.known :])
        multipliers.append(np.r_[combination.rows, *(cut.multipliers for cut, _ in tangents)])
        row_sizes.append(table.propagate(frame.unit))
        is_signed.append(np.pad(lifted.is_equality, (0, len(table.offset) - len(combination.rows))))
    own = direction[is_own]
    on_scores.append(to_scores[is_own])
    on_free.append(sparse.csr_array((len(own), 0)))
    system = sparse.hstack([sparse.vstack(on_scores), sparse.block_diag(on_free)], "csr")
    for idle in IDLE:
        found, is_balanced = balanced(
            system,
            np.r_[*row_sizes, sizes[is_own]],
            np.r_[*is_signed, np.zeros(len(own), dtype=bool)],
            np.r_[*multipliers, own],
            idle,
        )
        if is_balanced:
            break
    *parts, own = np.split(found, np.cumsum([len(each) for each in multipliers], dtype=int))
    direction = np.zeros(len(direction))
    direction[is_own] = own
    return direction, [
        _split(len(lifted.is_equality), tangents, part)
        for (lifted, *_), tangents, part in zip(sets, all_tangents, parts, strict=True)
    ]


def _tangents(lifted: LiftedSet, cuts: Iterable[TangentAt]) -> list[_Tangent]:
    """The cuts at whose points there is a tangent."""
    found = ((cut, lifted.curved[cut.part].tangent(cut.point)) for cut in cuts)
    return [_Tangent(cut, rows) for cut, rows in found if rows]


def _refitted(
    table: Affine, frame: Frame, multipliers: Array, is_signed: Array, free_from: int
) -> Array:
    """Multipliers near these that balance, by nonnegative least squares. Idle rows may now join."""
    count, width = table.matrix.shape
    if count * (count + width) > _DENSE_ENTRIES:
        return multipliers
    sizes = table.propagate(frame.unit) + np.finfo(float).tiny
    start = multipliers * sizes
    matrix = dense(table.matrix) * frame.unit / sizes[:, None]
    matrix[:, free_from:] /= _NUDGE
    target = np.r_[start @ matrix[:, :free_from], np.zeros(width - free_from), _NUDGE * start]
    system = np.vstack([matrix.T, _NUDGE * np.eye(count)])
    found = scipy.optimize.nnls(
        np.c_[system, -system[:, is_signed]], np.nan_to_num(target), maxiter=_REFIT_STEPS
    )[0]
    found[:count][is_signed] -= found[count:]
    return found[:count] / sizes


def _of_node(
    lifted: LiftedSet, frame: Frame, z: Array, k: int, price: Array, slope: Array
) -> list[_Tangent]:
    """The tangents of node k, whose value has the multiplier `price`."""
    node, price = lifted.nodes[k], np.maximum(price, 0)
    if isinstance(node.atom, Pnorm) and node.atom.p > 1:
        # A norm has no unique slope at 0, its tip. So take the tangent at the point whose gradient
        # is parallel to the backend's `slope`, which equality in Hölder's inequality gives.
        power, argument = float(node.atom.p), node.arguments[0]
        dual_order, slope = power / (power - 1), argument.shaped(slope)
        point = np.sign(slope) * np.abs(slope / (np.abs(slope).max() or 1)) ** (dual_order - 1)
        length = (np.abs(slope) ** dual_order).sum(node.atom.axis) ** (1 / dual_order)
        used = np.minimum(length.flatten("F"), price)
        point = point * argument.propagate(frame.unit).max()
        is_at_tip = np.count_nonzero(price - used > IDLE[0] * price)
        at_tip = [TangentAt(k, [0 * point], price - used)] if is_at_tip else []
        return _tangents(lifted, [TangentAt(k, [point], used), *at_tip])
    for near in chain(_points_with_slope(node, z, price, slope), points_near(node, z, frame.unit)):
        if found := _tangents(lifted, [TangentAt(k, near, price)]):
            break
    return found


def _points_with_slope(node: Node, z: Array, price: Array, slope: Array) -> Iterator[list[Array]]:
    """The arguments at which the atom has the slope s = `slope` / `price`, if a formula gives them.

    A backend has s to twice as many digits as its point z, and a ray comes with no such point.
    """
    atom, [x, *others] = node.atom, node.arguments
    if len(slope) != len(x.offset) or len(price) not in (1, len(slope)):
        return
    s = x.shaped(quotient(slope * (price > 0), price))
    if isinstance(atom, HuberAtom):
        # Every point past the threshold has one tangent. Take one that no nudge brings back.
        yield [np.where(np.abs(s) / 2 > (1 - _NUDGE**2) * atom.M.value, s, s / 2)]
    elif isinstance(atom, Power) and atom.p.value == 2:
        yield [s / 2]
    elif isinstance(atom, cp.quad_over_lin):
        yield [s / 2 * others[0](z).item(), others[0](z)]
    elif isinstance(atom, cp.exp | cp.log_sum_exp) and s.min() > 0:
        yield [np.log(s)]
    elif type(atom) is cp.log and s.max() < 0:  # A concave atom enters with a minus sign.
        yield [-1 / s]


def points_near(node: Node, z: Array, unit: Array) -> Iterator[list[Array]]:
    """The arguments at z. Then, in case the atom has no tangent there, ones further inside."""
    yield (point := [argument(z) for argument in node.arguments])
    for share in _INWARD_STEPS:
        yield inside_domain(node, point, [share * x.propagate(unit) for x in node.arguments])


def _nudged(
    lifted: LiftedSet, frame: Frame, cut: TangentAt, error: Array | None = None
) -> list[_Tangent]:
    """The same cut, shared among tangents in pairs about its point.

    Random moves cannot span the arguments of a long sum of squares or a norm. There one pair will
    do, along the `error` in the slope that is to be made up.
    """
    part = lifted.curved[cut.part]
    generator = np.random.default_rng(0)
    if isinstance(part, Semidefinite):
        count = min(len(cut.point), _MOST_NUDGES)
        sizes = _NUDGE * np.abs(cut.point).max(axis=0)
        moves = generator.normal(size=(count, *cut.point.shape)) * sizes
        points = [cut.point + sign * move for move in moves for sign in (1, -1)]
    else:
        count = min(1 + sum(x.size for x in cut.point) // part.atom.size, _MOST_NUDGES)
        sizes = [_NUDGE * argument.propagate(frame.unit) for argument in part.arguments]
        moves = [[generator.normal(size=size.shape) * size for size in sizes] for _ in range(count)]
        argument = part.arguments[0]
        if error is not None and part.atom.size == 1 and (along := argument.matrix @ error).any():
            along = argument.shaped(quotient(along, (argument.matrix**2).sum(axis=1)))
            first = along / np.abs(quotient(along, sizes[0])).max()
            moves = [[first, *(0 * size for size in sizes[1:])]]
        points = [
            [x + sign * step for x, step in zip(cut.point, move, strict=True)]
            for move in moves
            for sign in (1, -1)
        ]
    found = [(point, rows) for point in points if (rows := part.tangent(point))]
    shared = cut.multipliers / max(len(found), 1)
    tangents = [_Tangent(TangentAt(cut.part, point, shared), rows) for point, rows in found]
    return tangents or _tangents(lifted, [cut])


def _split(count: int, tangents: Sequence[_Tangent], multipliers: Array) -> Combination:
    """The combination with these multipliers for the set's `count` rows, and then each tangent."""
    cuts, end = [], count
    for cut, _ in tangents:
        start, end = end, end + len(cut.multipliers)
        if np.count_nonzero(multipliers[start:end]):
            cuts.append(TangentAt(cut.part, cut.point, multipliers[start:end]))
    return Combination(multipliers[:count], tuple(cuts))
