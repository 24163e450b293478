"""Solve b·y + a·ψ'(y) = target for y in every row at once, where a, b ≥ 0.

ψ is convex, so the left side increases with y. With b = 0 this finds the score of a given ratio.
With b = 1 it finds the score under a cap on the squared weights: see `Form.at`.

ψ is the conjugate of the divergence's cost, and ψ' maps a row's *score* to its *ratio*, which is
its weight over its base mass. `solvers/form.py` has the notation.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.divergences.base import Divergence

# ψ, ψ' and ψ'' at some scores, which belong to some rows.
Psi = Callable[[Array, slice], tuple[Array, Array, Array]]

_MAX_STEPS = 200
# Newton's method has converged once its step is this small: what is left is its square.
_LAST_STEP = 1e-8
# From the root of the last outer Newton step it need be no better than that step was. It only says
# where to take a tangent, and the next one goes on from there.
_LAST_STEP_FROM_GUESS = 1e-2
# A step with no bracket goes no further than this.
_FURTHEST = 4.0
# This many rows fit the cache.
_RUN = 2**13


def score_at(divergence: Divergence, ratios: Array) -> Array:
    """The x at which ψ'(x) is each of some ratios, which lie inside their range."""
    return _root(divergence.psi, 0.0, 1.0, ratios, (ratios - 1).clip(-1, 0.5), _LAST_STEP)[0]


def split_scores(
    psi: Psi, stiffness: Array, target: Array, guess: Array | None
) -> tuple[Array, Array]:
    """The y with y + stiffness · ψ'(y) = target, and ψ'(y)."""
    if not stiffness.any():
        return target, psi(target, slice(None))[1]

    def psi_on(rows: slice, y: Array) -> tuple[Array, Array, Array]:
        return psi(y, rows)

    guess, last_step = (target, _LAST_STEP) if guess is None else (guess, _LAST_STEP_FROM_GUESS)
    scores, ratios = np.empty((2, len(target)))
    for first in range(0, len(target), _RUN):
        rows = slice(first, first + _RUN)
        scores[rows], ratios[rows] = _root(
            partial(psi_on, rows), 1.0, stiffness[rows], target[rows], guess[rows], last_step
        )
    return scores, ratios


def _root(
    psi: Callable[[Array], tuple[Array, Array, Array]],
    slope: float,
    a: Array | float,
    target: Array,
    y: Array,
    last_step: float,
) -> tuple[Array, Array]:
    """The root y, and ψ'(y), where b is `slope`.

    Plain Newton steps are taken while each is under half the last. After that the root is kept in
    a bracket, which is bisected whenever a step would leave it.
    """
    low: Array | float = -np.inf
    high: Array | float = np.inf
    before = np.inf
    for _ in range(_MAX_STEPS):
        value, ratios, curvature = psi(y)
        miss = slope * y + a * ratios - target
        step = miss / (slope + a * curvature)
        size = np.abs(step * (1 + curvature)).max(initial=0)
        if size < min(before / 2, _FURTHEST) and np.isfinite(value.sum()):
            if size <= last_step:
                return y - step, ratios - curvature * step
            before, y = size, y - step
            continue
        before, miss = 0.0, np.where(np.isfinite(value), miss, np.copysign(np.inf, y))
        step = np.where(miss == 0, 0.0, np.where(np.isfinite(miss), step, miss))
        is_done = np.abs(step) * (1 + curvature / (1 + np.abs(ratios))) <= _LAST_STEP * (
            1 + np.abs(y)
        )
        if is_done.all():
            return y - step, ratios - curvature * step
        low, high = np.where(miss < 0, y, low), np.where(miss > 0, y, high)
        reach = 1 + 3 * np.abs(y)
        guess = y - np.where(np.abs(step) < reach, step, np.sign(miss) * reach)
        y = np.where(is_done, y, np.where((low < guess) & (guess < high), guess, (low + high) / 2))
    return y, ratios
