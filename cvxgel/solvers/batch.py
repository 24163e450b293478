"""Many small variants of one problem at once: resamples, sign flips, or single columns.

Every member has the constraint Qξ = 0, or a ridge penalty, so its dual is smooth and plain Newton
steps on all members together are a few matrix products. Nothing hard is handled here: a member
that these steps do not certify is left to the full solver.
"""

from copy import copy

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cvxgel.arrays import ROUNDING, Array
from cvxgel.divergences import Divergence
from cvxgel.duality.certificate import DEFAULT_TOL

_MAX_PASSES = 40
_CACHE_ENTRIES = 2**15


class Batch:
    """Member b has the rows ``factors[b, i] * xi[i]``, with the masses ``masses[b, i]``.

    With `factors`, one row of `masses` serves all members. Without, a mass may be 0.
    `xi` must be whitened: Pξξ' + diag(`ridge`) is about the identity, where the dual's penalty
    is Σ ridge λ² / 2. Multipliers have a row for each member, which starts with μ if the mass
    is fixed.
    """

    def __init__(
        self,
        xi: Array,
        masses: Array,
        factors: Array | None,
        normalize: bool,
        ridge: Array | None = None,
    ) -> None:
        self.masses, self.factors, self.ridge = masses, factors, ridge
        self.first, self.n = int(normalize), len(xi)
        self.columns = np.c_[np.ones((self.n, self.first)), xi]
        self.width = width = self.columns.shape[1]
        self.target = (np.arange(width) < self.first).astype(float)
        self.penalty = np.zeros(width) if ridge is None else np.r_[np.zeros(self.first), ridge]
        # Every member's Hessian is a sum over this table, where it is small enough to hold.
        self._products = None
        if width <= 12 and self.n * width**2 <= 2**22:
            self._products = (self.columns[:, :, None] * self.columns[:, None]).reshape(self.n, -1)

    def __len__(self) -> int:
        return len(self.masses if self.factors is None else self.factors)

    def __getitem__(self, chosen: Array | slice) -> "Batch":
        part = copy(self)
        if self.factors is None:
            part.masses = self.masses[chosen]
        else:
            part.factors = self.factors[chosen]
        return part

    def scores(self, multipliers: Array) -> Array:
        """μ + λ'ξ by member and row."""
        if self.factors is None:
            return multipliers @ self.columns.T
        scores = multipliers[:, self.first :] @ self.columns[:, self.first :].T * self.factors
        return scores + multipliers[:, :1] if self.first else scores

    def moments(self, weights: Array, absolute: bool = False) -> Array:
        """The mass, if it is fixed, and Qξ by member; or the same sums of absolute values."""
        terms = weights if self.factors is None else weights * self.factors
        moments = np.abs(terms) @ np.abs(self.columns) if absolute else terms @ self.columns
        if self.factors is not None and self.first:
            moments[:, 0] = (np.abs(weights) if absolute else weights).sum(axis=1)
        return moments

    def newton_step(self, curvature: Array, slope: Array) -> Array:
        """(Σ curvature ξξ' + diag(penalty))⁻¹ slope, for each member."""
        if self._products is None:
            return self._step_by_products(curvature, slope)
        squared = curvature if self.factors is None else curvature * self.factors**2
        hessians = (squared @ self._products).reshape(-1, self.width, self.width)
        if self.factors is not None and self.first:
            hessians[:, 0] = hessians[:, :, 0] = self.moments(curvature)
        # A slightly larger diagonal keeps a singular member from stopping the rest.
        diagonals = np.einsum("bii->bi", hessians)
        diagonals += self.penalty + 1e-13 * (1 + diagonals)
        return np.linalg.solve(hessians, slope[..., None])[..., 0]

    def _step_by_products(self, curvature: Array, slope: Array) -> Array:
        def times(flat: Array) -> Array:
            move = flat.reshape(slope.shape)
            return (self.moments(curvature * self.scores(move)) + self.penalty * move).ravel()

        lengths = np.linalg.norm(slope, axis=1, keepdims=True) + 1e-300
        operator = LinearOperator((slope.size,) * 2, times, dtype=float)
        flat = cg(operator, (slope / lengths).ravel(), rtol=1e-3, maxiter=25)[0]
        return flat.reshape(slope.shape) * lengths


def solve_batch(divergence: Divergence, batch: Batch) -> Array:
    """The certified statistic of each member, or NaN where there is no certificate."""
    # Narrow batches are limited by memory traffic, and wide ones by their matrix products.
    size = max(1, _CACHE_ENTRIES // batch.n, min(batch.width, 128))
    parts = (batch[first : first + size] for first in range(0, len(batch), size))
    with np.errstate(all="ignore"):
        return np.concatenate([_iterate(divergence, part) for part in parts])


def _iterate(divergence: Divergence, batch: Batch) -> Array:
    count, scale, target, penalty = len(batch), 2 * batch.n, batch.target, batch.penalty
    statistics, members = np.full(count, np.nan), np.arange(count)
    multipliers, best = np.zeros((count, batch.width)), np.zeros(count)
    weights = np.broadcast_to(batch.masses, (count, batch.n))
    move = batch.newton_step(weights, target - batch.moments(weights))
    for _ in range(_MAX_PASSES):
        trial = multipliers + move
        scores = batch.scores(trial)
        if scores.max() >= divergence.domain[1] or scores.min() <= divergence.domain[0]:
            scores *= batch.masses > 0  # A row that a member lacks does not confine it.
        psi, ratios, curvature = divergence.psi(scores)
        dual = trial @ target - np.square(trial) @ penalty / 2 - np.vecdot(batch.masses, psi)
        # A member whose dual fell stays where it was, and halves its step.
        fell = ~(dual >= best - ROUNDING * (1 + np.abs(best)))
        ratios[fell] = curvature[fell] = 1
        slope = target - penalty * trial - batch.moments(batch.masses * ratios)
        step = batch.newton_step(batch.masses * curvature, slope)
        multipliers, best = np.where(fell[:, None], multipliers, trial), np.where(fell, best, dual)
        move = np.where(fell[:, None], move / 2, step)

        allowed = DEFAULT_TOL * np.maximum(1 / scale, dual)
        near = ~fell & (np.vecdot(slope, step) <= allowed)
        if 2 * np.count_nonzero(near) < len(near):
            continue
        upper = _primal_value(divergence, batch, ratios + curvature * batch.scores(step))
        closed = near & (np.abs(upper - dual) <= allowed)
        statistics[members[closed]] = scale * np.maximum(upper[closed], 0)
        if closed.all():
            break
        batch, members = batch[~closed], members[~closed]
        multipliers, best, move = multipliers[~closed], best[~closed], move[~closed]
    return statistics


def _primal_value(divergence: Divergence, batch: Batch, ratios: Array) -> Array:
    """I plus the penalty, or NaN for weights that are not feasible to within rounding."""
    low, high = divergence.ratio_range
    if batch.ridge is not None and batch.first:
        ratios /= np.vecdot(batch.masses, ratios)[:, None]
    if not low < ratios.min() <= ratios.max() < high:
        ratios = np.where(batch.masses > 0, ratios.clip(low, high), 1.0)
    weights = batch.masses * ratios
    miss = batch.moments(weights) - batch.target
    value = np.vecdot(batch.masses, divergence.cost(ratios))
    exact = np.abs(miss) <= ROUNDING * batch.moments(weights, absolute=True)
    if batch.ridge is not None:
        value += np.square(miss[:, batch.first :]) @ (0.5 / batch.ridge)
        exact = exact[:, : batch.first]
    return np.where(exact.all(axis=1), value, np.nan)
