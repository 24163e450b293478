"""The one table from each kind of condition to its block.

A *condition* is a constraint or a penalty as the checker holds it, and its *block* is the same
thing as the solvers hold it: columns ξ, with a set or a penalty for their weighted means. See
`base.py`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from cvxgel.checker.condition import Condition
from cvxgel.checker.finite import Between, InBall, Metric, Penalized
from cvxgel.checker.indexed.continuum import Continuum
from cvxgel.checker.indexed.dominance import Dominance
from cvxgel.checker.indexed.kernel import InKernelBall
from cvxgel.checker.written.condition import AsWritten
from cvxgel.data.numeric.arrays import dense
from cvxgel.data.numeric.columns import Columns
from cvxgel.solvers.blocks.balls import EuclideanBall, TaxicabBall
from cvxgel.solvers.blocks.base import Block, Setting
from cvxgel.solvers.blocks.box import Box
from cvxgel.solvers.blocks.cuts import Thresholds
from cvxgel.solvers.blocks.facets import linear_part, may_be_linear
from cvxgel.solvers.blocks.in_cones import InCones
from cvxgel.solvers.blocks.penalty import QuadraticPenalty
from cvxgel.solvers.blocks.polyhedron import Polyhedron, has_few_rows
from cvxgel.solvers.blocks.row_by_row import RowByRow
from cvxgel.solvers.blocks.search import Peaks
from cvxgel.solvers.blocks.singular import WithEqualities
from cvxgel.solvers.blocks.subspace import Subspace
from cvxgel.solvers.blocks.written_ball import WrittenBall


def block_for(condition: Condition, setting: Setting) -> Block:
    """A condition in standard form, for Newton's method or for a backend."""
    return BLOCKS[type(condition)](condition, setting)


def _whitened(metric: Metric, build: Callable[[Columns], Block]) -> Block:
    """A block on the columns ξT, where T is the metric's root, so that its norm is the plain one.

    If the metric has a null space N, the means of ξN are held at 0.
    """
    columns, root, basis = metric.columns, metric.root, None
    is_wide = not metric.symmetric and metric.width > columns.sample.size
    if root is None and (not is_wide or sparse.issparse(columns.data)):
        return build(columns)
    xi = dense(columns.centred())
    held = xi @ metric.null
    xi = xi if root is None else xi * root if root.ndim == 1 else xi @ root
    if is_wide:
        # The moments lie in the span of the n rows, so n coordinates are enough.
        basis, triangle = np.linalg.qr(xi.T)
        xi = triangle.T
    block = build(Columns(columns.sample, xi, np.zeros(xi.shape[1])))
    if count := held.shape[1]:
        block = WithEqualities(block, Columns(columns.sample, held, np.zeros(count)))
        basis = None if basis is None else block_diag(basis, np.eye(count))
    block.is_in_users_units, block.basis = False, basis
    return block


def _ball(condition: InBall, setting: Setting) -> Block:
    def build(columns: Columns) -> Block:
        radius, width = condition.radius, len(columns.centre)
        if radius == 0 or width == 1 or condition.order == np.inf:
            return Box(condition, [columns], np.full(width, -radius), np.full(width, radius))
        return (EuclideanBall if condition.order == 2 else TaxicabBall)(condition, columns, radius)

    return _whitened(condition.metric, build)


def _penalty(condition: Penalized, setting: Setting) -> Block:
    return _whitened(condition.metric, partial(QuadraticPenalty, condition, delta=condition.delta))


def _written(condition: AsWritten, setting: Setting) -> Block:
    """For a set written in CVXPY: a block whose dual term has a formula if possible, or cones."""
    if condition.is_on_weights:
        by_row = RowByRow.of(condition, setting) if setting.by_newton else None
        return by_row or InCones(condition)
    if len(condition.penalty_rows):
        return InCones(condition)
    if setting.by_newton and (ball := WrittenBall.of(condition)):
        return ball
    if may_be_linear(condition.lifted):
        linear = linear_part(condition.lifted)
        if linear.is_whole and has_few_rows(condition, linear):
            return Polyhedron(condition, linear)
    return InCones(condition)


BLOCKS: dict[type[Condition], Callable[[Any, Setting], Block]] = {
    Between: lambda bounds, setting: Box(bounds, bounds.columns, bounds.lower, bounds.upper),
    InBall: _ball,
    Penalized: _penalty,
    AsWritten: _written,
    Continuum: lambda condition, setting: Peaks(condition),
    Dominance: lambda condition, setting: Thresholds(condition),
    InKernelBall: lambda condition, setting: Subspace(condition, ()),
}
