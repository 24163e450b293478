"""Linear inequalities a'm + b ≤ 0 in the moments alone that follow from a custom set.

The set is lifted (`checker/written/lifted.py`): its point z holds the moments m, which are its
`known` coordinates, then any variables of the user's and the value of each atom, a node. Its rows
are linear in z. A combination adds up rows and tangents of atoms, with multipliers. If all but the
moments cancel, it is a facet. `linear_part` finds exact ones, and `tangent_facets` outer ones.

An *atom* is one of CVXPY's nonlinear functions. A *definition* is a row that the lifting adds to
state an atom, as opposed to one that the user wrote. `unit` is the typical change in each
coordinate of z, from `cones/frame.py`.
"""

from typing import NamedTuple

import numpy as np

from cvxgel.checker.written.affine import Affine
from cvxgel.checker.written.condition import AsWritten, Combination, TangentAt
from cvxgel.checker.written.curved import Semidefinite
from cvxgel.checker.written.lifted import LiftedSet
from cvxgel.data.numeric.arrays import Array, dense
from cvxgel.data.numeric.columns import moments_of
from cvxgel.data.numeric.matrices import (
    Matrix,
    diagonal,
    entries,
    from_entries,
    matmul,
    matvec,
    row_lengths,
    scale_columns,
)
from cvxgel.solvers.cones.atoms import Argument
from cvxgel.solvers.cones.combinations import points_near
from cvxgel.solvers.cones.frame import frame_of

# Only the most violated rows get a tangent in one round.
_MOST_FACETS = 50


class LinearPart(NamedTuple):
    """Rows in the moments alone, each a `mixing` of the set's rows."""

    rows: Affine
    is_equality: Array
    mixing: Matrix
    others: Array  # Which of the user's rows still involve more than the moments.
    is_whole: bool  # Whether `rows` are the whole set.


def linear_part(lifted: LiftedSet) -> LinearPart:
    """The set's linear rows, after eliminating piecewise linear atoms where that is exact.

    For |x| ≤ 1 the lifted rows are ±x ≤ t and t ≤ 1. Adding the last to the others gives ±x ≤ 1.
    """
    (matrix, offset, _), in_use = lifted.rows, ~lifted.is_absent & (lifted.costs == 0)
    mixing = identity = diagonal(np.ones(len(offset)))
    if lifted.size == lifted.known and in_use.all() and not lifted.matrices:
        return LinearPart(lifted.rows, lifted.is_equality, mixing, np.zeros(0, int), True)
    for node in reversed(lifted.nodes):
        if not (node.is_defined and node.atom.is_pwl()):
            continue
        # Find the rows that limit the atom's value t, such as t ≤ 1. If just one row does, and it
        # has no other term, t can be replaced by that limit in the remaining rows.
        rows, columns, slopes = entries(matrix)
        lengths = np.bincount(rows)
        own = (node.place.start <= columns) & (columns < node.place.stop)
        rows, columns, slopes = rows[own], columns[own] - node.place.start, slopes[own]
        against = (node.sign * slopes > 0) & in_use[rows]
        counts = np.bincount(columns[against], minlength=node.place.stop - node.place.start)
        fixes = against & (counts[columns] == 1) & (lengths[rows] == 1)
        bound_row, bound_slope = np.full(len(counts), -1), np.ones(len(counts))
        bound_row[columns[fixes]], bound_slope[columns[fixes]] = rows[fixes], slopes[fixes]
        mixed = ~against & (bound_row[columns] >= 0)
        factors = -slopes[mixed] / bound_slope[columns[mixed]]
        step = identity + from_entries(
            rows[mixed], bound_row[columns[mixed]], factors, mixing.shape
        )
        # The columns of the eliminated t would hold only rounding error, so set them to 0.
        is_kept = np.ones(lifted.size)
        is_kept[node.place] = bound_row < 0
        matrix = scale_columns(matmul(step, matrix), is_kept)
        mixing, offset = step if mixing is identity else matmul(step, mixing), step @ offset
        in_use[rows[fixes]] = False
    rows, columns, _ = entries(matrix)
    has_others = np.bincount(rows[columns >= lifted.known], minlength=len(offset)) > 0
    is_needed = in_use & (mixing @ (~lifted.is_definition).astype(float) > 0)
    has_matrices = any(not each.is_definition for each in lifted.matrices)
    is_whole = not ((is_needed & has_others).any() or has_matrices or len(lifted.free))
    [kept], is_left = (in_use & ~has_others).nonzero(), is_needed & has_others
    [left] = ((is_left.astype(float) @ mixing > 0) & ~lifted.is_definition).nonzero()
    in_moments = Affine(matrix[kept][:, : lifted.known], offset[kept], kept.shape)
    return LinearPart(in_moments, lifted.is_equality[kept], mixing[kept], left, is_whole)


def may_be_linear(lifted: LiftedSet) -> bool:
    """Whether `linear_part` could be the whole set. That is quicker to rule out than to try."""
    is_flat = all(node.is_defined and node.atom.is_pwl() for node in lifted.nodes)
    return is_flat and not (len(lifted.free) or lifted.matrices)


@np.errstate(all="ignore")
def tangent_facets(
    lifted: LiftedSet, z: Array, unit: Array, reach: float = 0.0
) -> list[Combination]:
    """The tangent at z of each curved constraint that is violated there, or is within `reach`."""
    near = Linearized.at(lifted, z, unit)
    values, sizes = lifted.rows(near.z), lifted.rows.propagate(unit)
    is_curved = row_lengths(lifted.rows.matrix[:, lifted.known :]) > 0
    wanted = np.flatnonzero(is_curved & ~lifted.is_definition & (values > -reach * sizes))
    order = wanted[np.argsort(-values[wanted] / sizes[wanted])[:_MOST_FACETS]]
    facets = [near.chained(np.eye(1, len(values), row)[0]) for row in order]
    for k, matrix in enumerate(lifted.matrices, len(lifted.nodes)):
        if not matrix.is_definition:
            vectors = least_directions(matrix, near.z, unit, reach)
            facets += [
                Combination(0 * values, (TangentAt(k, v[None], np.ones(1)),)) for v in vectors
            ]
    return facets


def with_tangents(condition: AsWritten, rows: Array, ratios: Array | None) -> Combination:
    """`Linearized.chained`, with the tangents taken at some ratios, or else at the sample."""
    lifted, frame = condition.lifted, frame_of(condition)
    z = frame.reference.copy()
    if ratios is not None:
        z[: lifted.known] = moments_of(condition.columns, ratios)
    return Linearized.at(lifted, z, frame.unit).chained(rows)


class Linearized(NamedTuple):
    """A set with each atom replaced by its tangent. `z` has the values that those give."""

    lifted: LiftedSet
    z: Array
    points: list[list[Array] | None]
    slopes: list[list[Matrix] | None]

    @classmethod
    def at(cls, lifted: LiftedSet, z: Array, unit: Array) -> "Linearized":
        """The tangents are taken at z, or as near it as there are any."""
        near = cls(lifted, z := z.copy(), [None] * len(lifted.nodes), [None] * len(lifted.nodes))
        for k, node in enumerate(lifted.nodes):
            for point in points_near(node, z, unit):
                if slopes := node.slopes(point, value := node.value(point)):
                    triples = zip(slopes, node.arguments, point, strict=True)
                    rise = sum(matvec(slope, (x(z) - at).flatten("F")) for slope, x, at in triples)
                    z[node.place] = value.flatten("F") + rise
                    near.points[k], near.slopes[k] = point, slopes
                    break
        return near

    def chained(self, rows: Array) -> Combination:
        """Multipliers of the rows, with those of the tangents that the chain rule calls for."""
        lifted = self.lifted
        [gradient] = dense(lifted.pull_back((rows @ lifted.rows.matrix)[None], self.slopes))
        cuts = [
            TangentAt(k, point, node.sign * gradient[node.place])
            for k, (node, point) in enumerate(zip(lifted.nodes, self.points, strict=True))
            if point is not None and np.count_nonzero(gradient[node.place])
        ]
        return Combination(rows, tuple(cuts))


def least_directions(part: Semidefinite, z: Array, unit: Array, reach: float) -> Array:
    """The vectors v along which v'Xv is negative, or within `reach` of that."""
    matrix = part.matrix(z)
    roots = np.sqrt(Argument(matrix, part.matrix.propagate(unit)).size.diagonal())
    values, vectors = np.linalg.eigh(matrix / np.outer(roots, roots))
    return vectors.T[values < reach] / roots
