"""Linear inequalities in the moments alone that follow from a lifted set."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from cvxgel.checker.written.affine import Affine, stack
from cvxgel.checker.written.condition import AsWritten, Combination, Cut
from cvxgel.checker.written.curved import Semidefinite
from cvxgel.checker.written.lifting import LiftedSet
from cvxgel.data.arrays import Array
from cvxgel.data.columns import moments_of
from cvxgel.solvers.cones.atoms import Argument
from cvxgel.solvers.cones.combinations import tangent_point
from cvxgel.solvers.cones.small_solves import frame_of

_MOST_FACETS = 50


class LinearPart(NamedTuple):
    """Rows in the moments alone, each a `mixing` of the set's rows."""

    rows: Affine
    is_equality: Array
    mixing: Any
    others: Affine  # The user's rows that still involve more than the moments.
    is_whole: bool  # Whether `rows` are the whole set.


def linear_part(lifted: LiftedSet) -> LinearPart:
    """The set's linear rows, with those that a plain bound on a maximum or an `abs` comes to."""
    mixing = sparse.eye_array(len(lifted.rows.offset), format="csr")
    matrix, offset, _ = lifted.rows
    in_use = ~lifted.is_absent
    if lifted.size == lifted.known and in_use.all() and not lifted.matrices:
        return LinearPart(lifted.rows, lifted.is_equality, mixing, stack([]), True)
    for node in reversed(lifted.nodes):
        if not (node.is_defined and node.atom.is_pwl()):
            continue
        # Rows that push the node's value against its definition. One of them, alone, fixes it.
        entries = matrix[:, node.place].tocoo()
        against = (node.sign * entries.data > 0) & in_use[entries.row]
        counts = np.bincount(entries.col[against], minlength=entries.shape[1])
        fixes = against & (counts[entries.col] == 1) & (np.diff(matrix.indptr)[entries.row] == 1)
        bound_row = np.full(len(counts), -1)
        slope = np.ones(len(counts))
        bound_row[entries.col[fixes]] = entries.row[fixes]
        slope[entries.col[fixes]] = entries.data[fixes]
        mixed = ~against & (bound_row[entries.col] >= 0)
        factors = -entries.data[mixed] / slope[entries.col[mixed]]
        places = entries.row[mixed], bound_row[entries.col[mixed]]
        step = sparse.eye_array(len(offset), format="csr") + sparse.csr_array(
            (factors, places), mixing.shape
        )
        mixing, matrix, offset = step @ mixing, step @ matrix, step @ offset
        # What is left of a term that was cancelled is rounding.
        is_gone = np.zeros(lifted.size, dtype=bool)
        is_gone[node.place] = bound_row >= 0
        matrix.data[is_gone[matrix.indices]] = 0
        matrix.eliminate_zeros()
        in_use[entries.row[fixes]] = False

    has_others = np.diff(matrix[:, lifted.known :].indptr) > 0
    is_needed = in_use & (mixing @ (~lifted.is_definition).astype(float) > 0)
    has_matrices = any(not matrix.is_definition for matrix in lifted.matrices)
    is_whole = not ((is_needed & has_others).any() or has_matrices or len(lifted.free))
    kept, left = np.flatnonzero(in_use & ~has_others), np.flatnonzero(is_needed & has_others)
    rows = Affine(matrix[kept][:, : lifted.known], offset[kept], kept.shape)
    return LinearPart(
        rows,
        lifted.is_equality[kept],
        mixing[kept],
        Affine(matrix[left], offset[left], left.shape),
        is_whole,
    )


@np.errstate(all="ignore")
def tangent_facets(
    lifted: LiftedSet, z: Array, unit: Array, reach: float = 0.0, among: Any = True
) -> list[Combination]:
    """The tangent at z of each curved constraint that is violated there, or is within `reach`."""
    z, cuts = linearize(lifted, z, unit)
    values, sizes = lifted.rows(z), lifted.rows.spread(unit)
    is_curved = np.diff(lifted.rows.matrix[:, lifted.known :].indptr) > 0
    wanted = np.flatnonzero(among & is_curved & ~lifted.is_definition & (values > -reach * sizes))
    order = wanted[np.argsort(-values[wanted] / sizes[wanted])[:_MOST_FACETS]]
    facets = [chained(lifted, np.eye(1, len(values), row)[0], cuts) for row in order]
    for k, own in enumerate(lifted.matrices, len(lifted.nodes)):
        if not own.is_definition:
            vectors = least_directions(own, z, unit, reach)
            facets += [Combination(0 * values, (Cut(k, v[None], np.ones(1)),)) for v in vectors]
    return facets


def chained(lifted: LiftedSet, rows: Array, cuts: list[Cut]) -> Combination:
    """Multipliers of the rows, with the tangents that the chain rule then calls for."""
    slope, used = rows @ lifted.rows.matrix, []
    for cut in reversed(cuts):
        node = lifted.nodes[cut.part]
        if (own := node.sign * slope[node.place]).any() and (tangent := node.tangent(cut.point)):
            slope = slope + own @ tangent.matrix
            used.append(cut._replace(multipliers=own))
    return Combination(rows, tuple(used))


def with_tangents(condition: AsWritten, rows: Array, ratios: Array | None) -> Combination:
    """`chained`, with the tangents taken at some ratios, or else at the sample."""
    lifted, frame = condition.lifted, frame_of(condition)
    z = frame.reference.copy()
    if ratios is not None:
        z[: lifted.known] = moments_of(condition.columns, ratios)
    return chained(lifted, rows, linearize(lifted, z, frame.unit)[1])


def linearize(lifted: LiftedSet, z: Array, unit: Array) -> tuple[Array, list[Cut]]:
    """A tangent of each atom at z or near it, and z with the values that those tangents give."""
    z, cuts = z.copy(), []
    for k, node in enumerate(lifted.nodes):
        point = tangent_point(node, z, unit)
        if point is not None and (tangent := node.tangent(point)):
            z[node.place] = 0
            z[node.place] = node.sign * (tangent.matrix @ z + tangent.offset)
            cuts.append(Cut(k, point, np.zeros(len(tangent.offset))))
    return z, cuts


def least_directions(part: Semidefinite, z: Array, unit: Array, reach: float) -> Array:
    """The vectors v along which v'Xv is negative, or within `reach` of that."""
    matrix = part.matrix(z)
    roots = np.sqrt(Argument(None, matrix, part.matrix.spread(unit)).size.diagonal())
    values, vectors = np.linalg.eigh(matrix / np.outer(roots, roots))
    return vectors.T[values < reach] / roots
