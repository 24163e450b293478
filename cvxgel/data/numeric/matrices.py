"""Matrices that are dense while they are small, and sparse once they are large.

One operation on a sparse matrix costs as much as some ten thousand entries of a dense one, and most
custom sets have far fewer. Both kinds have ``@``, ``abs`` and slices. The rest is here.
"""

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from cvxgel.data.numeric.arrays import Array, all_finite, dense

Matrix = Any  # A 2-D array or a CSR array.

_DENSE_ENTRIES = 2**14
# Up to this size a least-squares problem is solved directly.
_DIRECT_ENTRIES = 2**20
# A singular value below this share of the largest is taken for rounding, and not divided by.
_RANK_CUTOFF = 1e-12
# LSQR stops at this relative residual, which is well below the tolerance of a certificate.
_LSQR_TOLERANCE = 1e-10


def is_small(rows: int, columns: int) -> bool:
    """Whether a matrix of this shape is kept dense."""
    return rows * columns <= _DENSE_ENTRIES


def fitted(matrix: Matrix) -> Matrix:
    """The same matrix, of the kind that suits its shape."""
    return dense(matrix) if is_small(*matrix.shape) else compressed(matrix)


def compressed(matrix: Matrix) -> sparse.csr_array:
    """The same matrix as a CSR array. SciPy would go by way of another sparse format."""
    if type(matrix) is sparse.csr_array:
        return matrix
    if not isinstance(matrix, np.ndarray):
        return sparse.csr_array(matrix)
    rows, columns, values = entries(matrix)
    return _row_by_row(np.bincount(rows, minlength=len(matrix)), columns, values, matrix.shape[1])


def _row_by_row(lengths: Array, columns: Array, values: Array, width: int) -> sparse.csr_array:
    """The CSR array with so many entries in each row, given in the order of the rows."""
    index = np.int32 if max(len(values), len(lengths), width) < 2**31 else np.int64
    ends = np.zeros(len(lengths) + 1, index)
    ends[1:] = lengths.cumsum()
    return sparse.csr_array((values, columns.astype(index), ends), (len(lengths), width))


def entries(matrix: Matrix) -> tuple[Array, Array, Array]:
    """The row, the column and the value of each entry that is not 0, row by row."""
    if isinstance(matrix, np.ndarray):
        # A search of a flat mask is many times quicker than one of a table of numbers.
        rows, columns = np.divmod((matrix != 0).ravel().nonzero()[0], matrix.shape[1])
        return rows, columns, matrix[rows, columns]
    matrix = matrix.tocsr()
    rows = np.arange(matrix.shape[0], dtype=matrix.indices.dtype)
    rows, is_there = rows.repeat(matrix.indptr[1:] - matrix.indptr[:-1]), matrix.data != 0
    return rows[is_there], matrix.indices[is_there], matrix.data[is_there]


def from_entries(
    rows: Array, columns: Array, values: Array | float, shape: tuple[int, int]
) -> Matrix:
    """The reverse of `entries`. No place may come twice."""
    if is_small(*shape):
        matrix = np.zeros(shape)
        matrix[rows, columns] = values
        return matrix
    values = np.full(len(rows), values, dtype=float)
    if (rows[1:] > rows[:-1]).all():  # As on a diagonal. They need no sorting.
        return _row_by_row(np.bincount(rows, minlength=shape[0]), columns, values, shape[1])
    return sparse.csr_array((values, (rows, columns)), shape)


def diagonal(values: Array, width: int | None = None, first: int = 0) -> Matrix:
    """The matrix with these values on a diagonal that begins in the column `first`."""
    rows = np.arange(count := len(values))
    return from_entries(rows, first + rows, values, (count, count if width is None else width))


def stored(matrix: Matrix) -> Array:
    """Its entries, leaving out any zeros that a sparse matrix does not keep."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def row_lengths(matrix: Matrix) -> Array:
    """How many entries of each row are not 0."""
    return np.bincount(entries(matrix)[0], minlength=matrix.shape[0])


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    """diag(factors) @ matrix."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.data *= np.repeat(factors, np.diff(matrix.indptr))
    return matrix


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    """matrix @ diag(factors)."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.data *= factors[matrix.indices]
    return matrix


def row_range(matrix: Matrix, rows: slice) -> Matrix:
    """matrix[rows]. SciPy's slicing tests every entry, where whole rows of CSR need only views."""
    if not isinstance(matrix, sparse.csr_array):
        return matrix[rows]
    ends = matrix.indptr[rows.start : rows.stop + 1]
    kept, shape = slice(ends[0], ends[-1]), (len(ends) - 1, matrix.shape[1])
    return sparse.csr_array((matrix.data[kept], matrix.indices[kept], ends - ends[0]), shape)


def take_rows(matrix: Matrix, rows: Array) -> Matrix:
    """matrix[rows], where rows may repeat."""
    if is_small(len(rows), matrix.shape[1]):
        return dense(matrix[rows])
    return compressed(matrix)[rows]


def matmul(left: Matrix, right: Matrix) -> Matrix:
    """left @ right."""
    if is_small(left.shape[0], right.shape[1]):
        return dense(left @ right)
    return compressed(left) @ compressed(right)


def matvec(matrix: Matrix, vector: Array) -> Array:
    """matrix @ vector, where 0 times infinity is 0 in a dense matrix as it is in a sparse one."""
    result = matrix.dot(vector)
    if isinstance(matrix, np.ndarray) and np.count_nonzero(np.isnan(result)):
        return sparse.csr_array(matrix) @ vector
    return result


def widened(matrix: Matrix, width: int) -> Matrix:
    """The matrix with columns of zeros added on the right."""
    count, known = matrix.shape
    if known == width:
        return matrix
    if not is_small(count, width):
        matrix = compressed(matrix)
        return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (count, width))
    wider = np.zeros((count, width))
    wider[:, :known] = dense(matrix)
    return wider


def assembled(pieces: Sequence[tuple[int, int, Matrix]], shape: tuple[int, int]) -> Matrix:
    """A matrix from pieces that do not overlap, each with the row and the column of its corner."""
    if is_small(*shape):
        matrix = np.zeros(shape)
        for top, left, piece in pieces:
            matrix[top : top + piece.shape[0], left : left + piece.shape[1]] = dense(piece)
        return matrix
    listed = [(top, left, *entries(piece)) for top, left, piece in pieces]
    moved = [(top + rows, left + columns, values) for top, left, rows, columns, values in listed]
    rows, columns, values = map(np.concatenate, zip(*moved, strict=True))
    return from_entries(rows, columns, values, shape)


def stack_rows(matrices: Sequence[Matrix], width: int) -> Matrix:
    """One below the other, each `widened`."""
    *tops, count = accumulate([matrix.shape[0] for matrix in matrices], initial=0)
    if is_small(count, width):
        pieces = [(top, 0, matrix) for top, matrix in zip(tops, matrices, strict=True)]
        return assembled(pieces, (count, width))
    parts = [compressed(matrix) for matrix in matrices]
    lengths = np.concatenate([part.indptr[1:] - part.indptr[:-1] for part in parts])
    values = np.concatenate([part.data for part in parts])
    columns = np.concatenate([part.indices for part in parts])
    return _row_by_row(lengths, columns, values, width)


def least_norm(matrix: Matrix, target: Array, steps: int = 5000) -> Array:
    """The shortest x that brings ``matrix @ x`` nearest to `target`. If large, it takes `steps`."""
    if not all_finite(stored(matrix)):  # LAPACK would print a complaint before it failed.
        raise np.linalg.LinAlgError("the least-squares problem is not finite")
    if prod(matrix.shape) <= _DIRECT_ENTRIES:
        return np.linalg.lstsq(dense(matrix), target, rcond=_RANK_CUTOFF)[0]
    tol = _LSQR_TOLERANCE
    return lsqr(matrix, target, atol=tol, btol=tol, conlim=1 / _RANK_CUTOFF, iter_lim=steps)[0]
