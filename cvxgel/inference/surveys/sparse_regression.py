"""The regression of calibrated_mean.py on many sparse columns, by its normal equations.

Whitening the columns would fill them in. So only those that are full already are whitened, and of
the rest an independent set is kept. Memory grows as the nonzeros and the square of the columns.
"""

import numpy as np
from scipy import linalg, sparse

from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.matrices import Matrix, scale_columns, scale_rows
from cvxgel.inference.sampling.base import Influence, SparseEquations
from cvxgel.inference.whitening import weighted_mean, whitening
from cvxgel.solvers.linalg.quadratic import cholesky

# A column repeats the others if they leave less than this share of its mean square. Sums
# of a million equal terms leave errors of a hundredth of that in the Gram matrix.
_DEPENDENT = 1e-9
# If no row of a level can move, it has less than this share of its weight in the regression.
_STUCK = 1e-10


def sparse_regression(
    y: Array, inside: Array, columns: Matrix, weights: Array, fit_weights: Array, masses: Array
) -> tuple[Influence, Array]:
    """The influence on θ, and the slopes β. The first columns mark the samples.

    The arguments are those of `_regression_estimator`, but the `columns` are not whitened.
    """
    x, mixing, spreads = _standardized(columns, masses)
    kept, root, null = _independent((x.T @ scale_rows(x, masses)).toarray())
    x = x[:, kept]
    left = sparse.hstack([scale_rows(x, fit_weights), sparse.csr_array(weights[:, None])], "csr")
    right = sparse.hstack([x, sparse.csr_array(inside[:, None])], "csr")
    # The slopes do not depend on θ, so the Jacobian is block triangular.
    jacobian = (right.T @ left).toarray()
    jacobian[:-1, -1] = 0
    gram = jacobian[:-1, :-1]
    if (factor := cholesky(gram)) is None:
        # No row that can move enters these directions, so any curvature there gives them the slope
        # 0. A tiny one, as of a ridge, would magnify the rounding of all that follows.
        base = root.T @ root
        stuck = base @ linalg.eigh(gram, base, subset_by_value=(-np.inf, _STUCK))[1]
        gram += stuck @ stuck.T
        inverse = linalg.inv(jacobian)
    else:
        upper = np.triu(linalg.lapack.dpotri(factor)[0])
        inverse = linalg.block_diag(upper + np.triu(upper, 1).T, 1.0)
        inverse[-1, :-1] = -jacobian[-1, :-1] @ inverse[:-1, :-1]
    found = inverse[:-1, :-1] @ (left.T @ y)[:-1]
    residuals, loadings = y - x @ found, left @ inverse[:, -1:]
    equations = SparseEquations(
        left, right, residuals, jacobian, inverse, linalg.block_diag(root, 1.0)
    )
    terms = (loadings * residuals[:, None])[:, None]
    # Where columns repeat each other, take the slopes that are least in standard deviations.
    slopes, null = mixing[:, kept] @ found, mixing @ null
    slopes -= null @ np.linalg.lstsq(spreads[:, None] * null, spreads * slopes)[0]
    return Influence(terms, loadings, inside[:, None], equations=equations), slopes


def _standardized(columns: Matrix, masses: Array) -> tuple[Matrix, Matrix, Array]:
    """Sparse columns of mean square 1; how they mix the given ones; and the spreads of those."""
    is_full = 2 * columns.count_nonzero(axis=0) > len(masses)
    full, rest = columns[:, is_full].toarray(), columns[:, ~is_full]
    white = whitening(full, np.zeros(full.shape[1]), masses) if full.size else np.zeros((0, 0))
    squares, spreads = masses @ rest.power(2), np.zeros(len(is_full))
    spreads[~is_full] = np.sqrt(np.maximum(squares - np.square(masses @ rest), 0))
    spreads[is_full] = np.sqrt(masses @ np.square(full - weighted_mean(full, masses)))
    units = 1 / np.sqrt(np.where(squares > 0, squares, 1.0))
    mixing = sparse.csr_array(sparse.block_diag([white, sparse.diags_array(units)]))
    x = sparse.hstack([sparse.csr_array(full @ white), scale_columns(rest, units)], "csr")
    return x, mixing[np.argsort(np.argsort(~is_full, kind="stable"))], spreads


def _independent(gram: Array) -> tuple[Array, Array, Array]:
    """Independent columns, Cholesky's factor of their Gram matrix, and their null space."""
    upper, order, rank, _ = linalg.lapack.dpstrf(gram, tol=_DEPENDENT)
    root, order = np.triu(upper[:rank, :rank]), order - 1
    null = np.r_[-linalg.solve_triangular(root, upper[:rank, rank:]), np.eye(len(gram) - rank)]
    return order[:rank], root, null[np.argsort(order)]
