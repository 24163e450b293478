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
Psi = Callable[..., tuple[Array, Array, Array]]
_OfScores = Callable[[Array], tuple[Array, Array, Array]]

_PLAIN_STEPS, _MAX_STEPS = 8, 200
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
    guess = divergence.score_near(ratios)
    return _bracketed(divergence.psi, 0.0, 1.0, ratios, guess, _LAST_STEP)[0]


def split_scores(
    psi: Psi, stiffness: Array, target: Array, guess: Array | None
) -> tuple[Array, Array]:
    """The y with y + stiffness · ψ'(y) = target, and ψ'(y).

    Plain Newton steps settle nearly all the rows. The few others get a bracket, which costs more.
    """
    if not stiffness.any():
        return target, psi(target, slice(None))[1]
    last_step = _LAST_STEP if guess is None else _LAST_STEP_FROM_GUESS
    if guess is None:  # The root under chi-square, kept below 1, where the domain of EL's ψ ends.
        guess = (target - stiffness) / (1 + stiffness)
        guess /= 1 + np.maximum(guess, 0)
    (scores, ratios), left = np.empty((2, len(target))), []
    for first in range(0, len(target), _RUN):
        rows = slice(first, first + _RUN)
        scores[rows], ratios[rows], unsettled = _by_newton(
            partial(psi, rows=rows), stiffness[rows], target[rows], guess[rows], last_step
        )
        left += [first + unsettled] if len(unsettled) else []
    if left:
        rest = np.concatenate(left)
        scores[rest], ratios[rest] = _bracketed(
            partial(psi, rows=rest), 1.0, stiffness[rest], target[rest], scores[rest], last_step
        )
    return scores, ratios


def _by_newton(
    psi: _OfScores, a: Array, target: Array, y: Array, last_step: float
) -> tuple[Array, Array, Array]:
    """The root y where b is 1, ψ'(y), and the rows in which the steps did not reach it."""
    for _ in range(_PLAIN_STEPS):
        value, ratios, curvature = psi(y)
        step = (y + a * ratios - target) / (1 + a * curvature)
        sizes, before, y = np.abs(step * (1 + curvature)), y, y - step
        if (largest := sizes.max()) < _FURTHEST and np.isfinite(value.sum()):
            if largest <= last_step:
                return y, ratios - curvature * step, np.zeros(0, dtype=int)
            continue
        is_lost = ~(sizes < _FURTHEST) | ~np.isfinite(value)
        y[is_lost], sizes[is_lost] = before[is_lost], np.nan
        if not (sizes > last_step).any():
            break
    return y, ratios - curvature * step, np.flatnonzero(~(sizes <= last_step))


def _bracketed(
    psi: _OfScores, b: float, a: Array | float, target: Array, y: Array, last_step: float
) -> tuple[Array, Array]:
    """The root y, and ψ'(y). Its bracket is bisected whenever a Newton step would leave it."""
    low: Array | float = -np.inf
    high: Array | float = np.inf
    for _ in range(_MAX_STEPS):
        value, ratios, curvature = psi(y)
        miss = np.where(np.isfinite(value), b * y + a * ratios - target, np.copysign(np.inf, y))
        step = miss / (b + a * curvature)
        step = np.where(miss == 0, 0.0, np.where(np.isfinite(miss), step, miss))
        is_done = np.abs(step) * (1 + curvature / (1 + np.abs(ratios))) <= last_step * (
            1 + np.abs(y)
        )
        if is_done.all():
            return y - step, ratios - curvature * step
        low, high = np.where(miss < 0, y, low), np.where(miss > 0, y, high)
        reach = 1 + 3 * np.abs(y)
        guess = y - np.where(np.abs(step) < reach, step, np.sign(miss) * reach)
        y = np.where(is_done, y, np.where((low < guess) & (guess < high), guess, (low + high) / 2))
    return y, ratios
