"""The constraints of a solved problem as linear functions of the means, for inference on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from cvxgel.checker.condition import Means
from cvxgel.checker.finite import Between, InBall
from cvxgel.checker.indexed.dominance import Dominance
from cvxgel.checker.indexed.measure import DualMeasure
from cvxgel.checker.written.affine import stack
from cvxgel.checker.written.condition import AsWritten
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.custom.custom_set import CustomSet
from cvxgel.constraints.effective_size import EffectiveSize
from cvxgel.constraints.indexed.dominates import Dominates
from cvxgel.constraints.indexed.family import pull_of
from cvxgel.constraints.indexed.kernel_ball import KernelBall
from cvxgel.constraints.moments import Moments
from cvxgel.constraints.norm_ball import NormBall
from cvxgel.constraints.ridge import Ridge
from cvxgel.data.arrays import Array, dense
from cvxgel.data.columns import Columns, moments_of
from cvxgel.data.samples import Pool
from cvxgel.inference.whitening import weighted_mean
from cvxgel.problems.solution import Solution
from cvxgel.solvers.blocks.facets import linear_part
from cvxgel.solvers.cones.frame import frame_of

# A constraint binds if its slack is below this many standard errors.
_TIGHT = 1e-5
_RANK = 1e-9


class Facets(NamedTuple):
    """Some constraints g ≤ 0 or g = 0, as columns on the pool whose means are g plus a constant.

    A curved set has no facets. It gives columns that span all that it depends on, as equalities.
    """

    columns: Array
    is_equality: Array
    binds: Array
    is_curved: bool = False


def facets_of(solution: Solution, skip_idle: bool = False) -> list[Facets]:
    """For each term. With `skip_idle`, a curved one whose multiplier is 0 is left out."""
    claim, witness, found = solution.instance, solution.witness, []
    ratios = witness.ratios if solution.has_weights else None
    for term, condition, own in claim.parts(witness.multipliers):
        support = condition.support(own)
        is_idle = skip_idle and not any(
            pull_of([c], support.multipliers[c.place]).sum() > _TIGHT for c in support.columns
        )
        if isinstance(condition, Dominance):
            found.append(_of_dominance(claim.pool, condition, own, ratios))
        elif isinstance(condition, Between):
            found.append(_of_box(claim.pool, condition, ratios))
        elif isinstance(condition, InBall):
            facets = _of_ball(claim.pool, condition, ratios)
            if not (is_idle and facets.is_curved):
                found.append(facets)
        elif isinstance(term, CustomSet) and not term.weights:
            facets = _of_custom(claim.pool, condition, ratios)
            if not (is_idle and facets.is_curved):
                found.append(facets)
        elif not is_idle:
            raise ValueError(_refusal(term))
    return found


def require_testable(terms: Sequence[Constraint]) -> None:
    """Refuse by name, before any solve, a term that has no facets."""
    for term in terms:
        if not isinstance(term, Moments | NormBall | Dominates | CustomSet) or getattr(
            term, "weights", None
        ):
            raise ValueError(_refusal(term))


def _refusal(term: Constraint) -> str:
    if isinstance(term, CustomSet | EffectiveSize):
        name = "weights(n)" if isinstance(term, CustomSet) else "EffectiveSize"
        return (
            f"a constraint through {name} is about the weights, not the law, so it has no "
            "sampling theory here"
        )
    way = (
        "ridge_test"
        if isinstance(term, Ridge | KernelBall)
        else "sup_test, or Moments at finitely many t"
    )
    return f"{type(term).__name__} cannot be calibrated here; use {way}"


def on_pool(pool: Pool, columns: Sequence[Columns], loadings: Array) -> Array:
    """The rows of the pool times `loadings`, each centred within its sample and over its share."""
    table = np.zeros((pool.size, loadings.shape[1]))
    for own in columns:
        values = dense(own.centred()) @ loadings[own.place]
        table[own.sample.place] += (
            values - weighted_mean(values, own.sample.masses)
        ) / own.sample.share
    return table


def _spanning(columns: Array, is_curved: bool) -> Facets:
    every = np.ones(columns.shape[1], dtype=bool)
    return Facets(columns, every, every, is_curved)


def _judged(pool: Pool, columns: Array, is_equality: Array, excess: Array | None) -> Facets:
    """Without weights there is no telling which bind, so all do."""
    errors = np.sqrt(pool.masses @ np.square(columns) / pool.n)
    binds = np.ones(len(errors), dtype=bool) if excess is None else excess >= -_TIGHT * errors
    return Facets(columns, is_equality, binds | is_equality)


def _of_box(pool: Pool, condition: Between, ratios: Array | None) -> Facets:
    lower = condition.lower
    upper = condition.upper
    axes = np.eye(len(condition.lower))
    has_upper = np.isfinite(upper)
    has_lower = np.isfinite(lower) & (lower < upper)
    loadings = np.c_[axes[:, has_upper], -axes[:, has_lower]]
    bounds = np.r_[upper[has_upper], -lower[has_lower]]
    excess = None if ratios is None else moments_of(condition.columns, ratios) @ loadings - bounds
    is_equality = np.r_[(lower == upper)[has_upper], np.zeros(has_lower.sum(), dtype=bool)]
    return _judged(pool, on_pool(pool, condition.columns, loadings), is_equality, excess)


def _of_ball(pool: Pool, condition: InBall, ratios: Array | None) -> Facets:
    """A ball of the maximum norm, or on one column, is a box in the whitened columns."""
    metric = condition.metric
    axes = np.eye(len(metric.columns.centre))
    if condition.order != np.inf and len(axes) > 1:
        return _spanning(on_pool(pool, [metric.columns], axes), condition.radius > 0)
    white = metric.whiten(Means(metric.columns.centred(), axes, axes)).values
    radii = np.full(white.shape[1], condition.radius)
    return _of_box(
        pool, Between([Columns(metric.columns.sample, white, 0 * radii)], -radii, radii), ratios
    )


def _of_custom(pool: Pool, condition: AsWritten, ratios: Array | None) -> Facets:
    lifted = condition.lifted
    linear = linear_part(condition.lifted)
    if linear.is_whole:
        excess = None if ratios is None else linear.rows(moments_of(condition.columns, ratios))
        return _judged(
            pool,
            on_pool(pool, condition.columns, dense(linear.rows.matrix).T),
            linear.is_equality,
            excess,
        )
    # The set is unchanged by a move of the means that its other variables can make up for.
    maps = [lifted.rows.take(np.flatnonzero(~lifted.is_definition))]
    maps += [argument for node in lifted.nodes for argument in node.arguments]
    maps += [matrix.matrix for matrix in lifted.matrices if not matrix.is_definition]
    unit = frame_of(condition).unit
    matrix = dense(stack(maps).wide(lifted.size)) * unit
    matrix /= np.abs(matrix).max(axis=1, keepdims=True).clip(np.finfo(float).tiny)
    mixes = (
        linalg.null_space(matrix[:, lifted.free].T, _RANK)
        if len(lifted.free)
        else np.eye(len(matrix))
    )
    _, values, axes = np.linalg.svd(mixes.T @ matrix[:, : lifted.known], full_matrices=False)
    loadings = (axes[values > _RANK] / unit[: lifted.known]).T
    return _spanning(on_pool(pool, condition.columns, loadings), True)


def _of_dominance(
    pool: Pool, condition: Dominance, measure: DualMeasure, ratios: Array | None
) -> Facets:
    """The thresholds at which it binds are the atoms of its multiplier."""
    if not (members := condition.members(measure)):
        return _spanning(np.zeros((pool.size, 0)), False)
    columns = on_pool(pool, condition.columns(members), np.eye(len(members)))
    return _judged(pool, columns, np.zeros(len(members), dtype=bool), None)
