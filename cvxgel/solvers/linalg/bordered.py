"""Solve (K - R'R) v = b, for a sparse symmetric K and a dense R on the first entries of v.

With Rv as more unknowns, the matrix is [[K, R'], [R, I]]. Those unknowns, and any whose row of K is
long, are the *border*. The rest, the *core*, has a sparse factor. Eliminating the core leaves a
small dense matrix, its Schur complement, on which BLAS is many times as quick as a sparse solver.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, lu_solve
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from cvxgel.data.numeric.arrays import Array, dense, quotient
from cvxgel.data.numeric.matrices import Matrix, least_norm, scale_rows

# A row with more entries than this would fill a sparse factor.
LONG_ROW = 32
# Rows with this many entries are taken out first, as that may leave the others short.
_VERY_LONG_ROW = 8 * LONG_ROW
# Above this many entries of the border beside the core, the dense work is too much.
_MOST_BORDER_ENTRIES = 2**24
# A small pivot would add more than this to the Schur complement, and drown the rest in rounding. So
# its unknown joins the border, unless there are too many such.
_MOST_GROWTH, _MOST_DEFERRED = 1e6, 200
# Up to this many entries, a dense Cholesky factor of AA' is quicker. That squares the condition
# number, so it is believed only if it leaves no more than this share of the target.
_SMALL_ENTRIES, _SOLVED = 2**17, 1e-6
# The ridge that lets dependent equations be factored.
_RIDGE = 1e-14


class Bordered:
    """For every K whose entries lie within a symmetric `pattern`, which has a full diagonal."""

    def __init__(self, pattern: sparse.csr_array, deferred: Array | None = None) -> None:
        """Any `deferred` unknowns are in the border too."""
        is_long, self._may_defer = _long_rows(pattern), deferred is None
        if deferred is not None:
            is_long[deferred] = True
        self.border, self.core = np.flatnonzero(is_long), np.flatnonzero(~is_long)
        self.is_affordable = len(self.border) * len(is_long) <= _MOST_BORDER_ENTRIES
        # The core often falls into small parts, one for each moment, and then so does its inverse.
        parts = connected_components(pattern[self.core][:, self.core])[1]
        order, counts = np.argsort(parts, kind="stable"), np.bincount(parts)
        self.places = np.empty(len(parts), dtype=int)  # Of each unknown, within its part.
        self.places[order] = np.arange(len(parts)) - np.repeat(counts.cumsum() - counts, counts)
        self.pairs = None
        if 0 < counts.max(initial=0) <= LONG_ROW:
            members = sparse.csr_array((np.ones(len(parts)), (np.arange(len(parts)), parts)))
            self.pairs = (members @ members.T).tocoo()

    def factor(self, matrix: sparse.csr_array, dense: Array) -> Callable[[Array], Array]:
        """A function from b to v, where K is `matrix` and R is `dense`."""
        core, border, (rank, count) = self.core, self.border, dense.shape
        of_core = matrix[core]
        inner, sides = of_core[:, core], of_core[:, border].toarray()
        growth = np.einsum("ij,ij->i", sides, sides) / (abs(inner) @ np.ones(len(core)))
        weak = core[growth > _MOST_GROWTH]
        if self._may_defer and 0 < len(weak) <= _MOST_DEFERRED:
            return Bordered(matrix, np.concatenate([border, weak])).factor(matrix, dense)
        # Supernodes cost more than they save on so sparse a matrix.
        solve_core = splu(inner.T, relax=1, panel_size=1).solve
        in_core, in_border = core[core < count], border[border < count]
        # The other columns of the border, which are 0 past `reach`.
        links, reach = dense.T[in_core], len(in_core)
        if self.pairs is None:
            of_sides = solve_core(sides)
            of_links = solve_core(np.pad(links, ((0, len(core) - reach), (0, 0))))[:reach]
        else:
            # One solve gives a column of the inverse of every part at once.
            columns = solve_core(np.eye(self.places.max() + 1)[self.places])
            i, j = self.pairs.coords
            inverse = sparse.csr_array((columns[i, self.places[j]], (i, j)))
            of_sides, of_links = inverse @ sides, inverse[:reach, :reach] @ links
        cross = -links.T @ of_sides[:reach]
        cross[:, : len(in_border)] += dense[:, in_border]
        corner = matrix[border][:, border].toarray() - sides.T @ of_sides
        schur = np.block([[corner, cross.T], [cross, np.eye(rank) - links.T @ of_links]])
        factors = lapack.dgetrf(schur)[:2] if len(schur) else (schur, border)

        def solve(target: Array) -> Array:
            first, found = solve_core(rest := target[core]), np.empty(len(target))
            left = np.concatenate([target[border] - first @ sides, -first[:reach] @ links])
            outer = lu_solve(factors, left, check_finite=False)
            found[border] = outer[: len(border)]
            rest -= sides @ found[border]
            rest[:reach] -= links @ outer[len(border) :]
            found[core] = solve_core(rest)
            return found

        return solve


def _long_rows(pattern: sparse.csr_array) -> Array:
    """Which rows are very long, or are still long without the unknowns of those."""
    is_very_long = np.diff(pattern.indptr) > _VERY_LONG_ROW
    return is_very_long | (np.diff(pattern[:, ~is_very_long].indptr) > LONG_ROW)


def with_unit_rows(matrix: Matrix, target: Array) -> tuple[Matrix, Array]:
    """The equations ``matrix @ x = target``, each scaled so that its row has length 1."""
    lengths = np.sqrt((matrix * matrix) @ np.ones(matrix.shape[1]))
    shrink = quotient(np.sign(lengths), lengths)
    return scale_rows(matrix, shrink), shrink * target


def shortest_solution(matrix: Matrix, target: Array) -> Array:
    """`least_norm` with each equation scaled to length 1, by a direct solve where that works."""
    count, width = matrix.shape
    is_small = count * max(count, width) <= _SMALL_ENTRIES
    matrix, target = with_unit_rows(dense(matrix) if is_small else matrix, target)
    if is_small:  # x = A'y, where AA'y = b.
        found = lapack.dposv(matrix @ matrix.T + _RIDGE * np.eye(count), target)[1] @ matrix
        if np.linalg.norm(matrix @ found - target) <= _SOLVED * np.linalg.norm(target):
            return found
    elif sparse.issparse(matrix):
        ridge = -_RIDGE * sparse.eye_array(count)
        whole = sparse.block_array([[sparse.eye_array(width), matrix.T], [matrix, ridge]]).tocsr()
        if (system := Bordered(whole)).is_affordable:
            with suppress(RuntimeError):  # SuperLU found the matrix singular.
                found = system.factor(whole, np.zeros((0, 0)))(np.pad(target, (width, 0)))[:width]
                if np.linalg.norm(matrix @ found - target) <= np.linalg.norm(target):
                    return found
    return least_norm(matrix, target)
