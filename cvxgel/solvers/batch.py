"""Many small variants of one problem at once: resamples, sign flips, or single columns.

Every member has the constraint Qξ = 0, or a ridge penalty, so its dual is smooth and plain Newton
steps on all members together are a few matrix products. An infeasible member's iterates soon
separate it. Any member that these steps do not settle is left to the full solver.
"""

from copy import copy

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cvxgel.checker.batch import BatchClaim, check_batch, separates
from cvxgel.checker.tolerances import DEFAULT_TOL
from cvxgel.data.arrays import EPS, ROUNDING, Array

_MAX_PASSES, _PASSES_TO_SEPARATE = 60, 3
# A step stops at this share of the way to the edge of the domain of ψ.
_TO_THE_EDGE = 0.9
_CACHE_ENTRIES = 2**15
_TABLED_WIDTH, _TABLED_ENTRIES = 40, 2**22


class Batch:
    """A claim in whitened columns ξT, for which Pξξ' plus any ridge is about the identity.

    Multipliers have a row for each member, which starts with μ if the mass is fixed.
    """

    def __init__(self, claim: BatchClaim, whitening: Array) -> None:
        self.claim, self.whitening = claim, whitening
        self.first = int(claim.normalize)
        self.size = len(claim.xi)
        self.columns = np.c_[np.ones((self.size, self.first)), claim.xi @ whitening]
        self.width = width = self.columns.shape[1]
        self.target = (np.arange(width) < self.first).astype(float)
        # With a ridge, T must be diagonal.
        ridge = (claim.delta or 0.0) * np.square(whitening).sum(axis=0)
        self.penalty = np.r_[np.zeros(self.first), ridge]
        # Every member's Hessian is a sum over this table, where it is small enough to hold.
        self._products = None
        if width <= _TABLED_WIDTH and self.size * width**2 <= _TABLED_ENTRIES:
            products = self.columns[:, :, None] * self.columns[:, None]
            self._products = products.reshape(self.size, -1)

    @property
    def masses(self) -> Array:
        """By member and row."""
        return self.claim.masses

    @property
    def factors(self) -> Array | None:
        """What each member multiplies each row by."""
        return self.claim.factors

    def __len__(self) -> int:
        return len(self.claim)

    def __getitem__(self, chosen: Array | slice) -> "Batch":
        part = copy(self)
        part.claim = self.claim.members(chosen)
        return part

    def scores(self, multipliers: Array) -> Array:
        """μ + λ'ξ by member and row."""
        if self.factors is None:
            return multipliers @ self.columns.T
        scores = multipliers[:, self.first :] @ self.columns[:, self.first :].T * self.factors
        return scores + multipliers[:, :1] if self.first else scores

    def moments(self, weights: Array) -> Array:
        """The mass, if it is fixed, and Qξ by member."""
        moments = (weights if self.factors is None else weights * self.factors) @ self.columns
        if self.factors is not None and self.first:
            moments[:, 0] = weights.sum(axis=1)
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


def solve_batch(claim: BatchClaim, whitening: Array) -> tuple[Array, Array]:
    """The certified statistic of each member, or NaN where there is no certificate; and its λ."""
    batch = Batch(claim, whitening)
    # Narrow batches are limited by memory traffic, and wide ones by their matrix products.
    size = max(1, _CACHE_ENTRIES // batch.size, min(batch.width, 128))
    parts = (batch[first : first + size] for first in range(0, len(batch), size))
    with np.errstate(all="ignore"):
        statistics, multipliers = map(np.concatenate, zip(*map(_iterate, parts), strict=True))
    return statistics, multipliers[:, batch.first :] @ whitening.T


def _iterate(batch: Batch) -> tuple[Array, Array]:
    divergence, scale = batch.claim.divergence, 2 * batch.claim.n
    count = len(batch)
    target = batch.target
    penalty = batch.penalty
    statistics = np.full(count, np.nan)
    found = np.zeros((count, batch.width))
    members = np.arange(count)
    multipliers = np.zeros((count, batch.width))
    best = np.zeros(count)
    scores = np.zeros((count, batch.size))
    weights = np.broadcast_to(batch.masses, (count, batch.size))
    move = batch.newton_step(weights, target - batch.moments(weights))
    for passes in range(_MAX_PASSES):
        moved = _moved(batch, scores, multipliers, move)
        trial = multipliers + move
        psi, ratios, curvature = divergence.psi(moved)
        dual = trial @ target - np.square(trial) @ penalty / 2 - np.vecdot(batch.masses, psi)
        # A member whose dual fell stays where it was, and halves its step.
        fell = ~(dual >= best - ROUNDING * (1 + np.abs(best)))
        ratios[fell], curvature[fell], moved[fell] = 1, 1, scores[fell]
        slope = target - penalty * trial - batch.moments(batch.masses * ratios)
        step = batch.newton_step(batch.masses * curvature, slope)
        multipliers, best = np.where(fell[:, None], multipliers, trial), np.where(fell, best, dual)
        move = np.where(fell[:, None], move / 2, step)
        scores = moved
        near = ~fell & (np.vecdot(slope, step) <= DEFAULT_TOL * np.maximum(1 / scale, dual))
        if 2 * np.count_nonzero(near) < len(near) and passes % 4 < 3:
            continue
        # A member that is only slow to converge is not worth trying as a direction yet.
        doubtful = ~near & (passes >= _PASSES_TO_SEPARATE)
        checked = np.where(_is_infeasible(batch, multipliers, doubtful), np.inf, np.nan)
        if near.any():
            own = batch if near.all() else batch[near]
            predicted = ratios[near] + curvature[near] * own.scores(step[near])
            checked[near] = _checked(own, (multipliers + step)[near], predicted)
        closed = ~np.isnan(checked)
        statistics[members[closed]] = checked[closed]
        found[members[closed]] = (multipliers + step)[closed]
        if closed.all():
            break
        batch, members, scores = batch[~closed], members[~closed], scores[~closed]
        multipliers, best, move = multipliers[~closed], best[~closed], move[~closed]
    return statistics, found


def _moved(batch: Batch, scores: Array, multipliers: Array, move: Array) -> Array:
    """The scores after a move. One that would leave the domain of ψ is shortened in place."""
    moved = batch.scores(multipliers + move)
    low, high = batch.claim.divergence.domain
    if low < moved.min() and moved.max() < high:
        return moved
    change = (moved - scores) * (batch.masses > 0)  # A row that a member lacks does not confine it.
    pull = np.maximum(change / (high - scores), change / (low - scores)).max(axis=1)
    shares = np.minimum(1, _TO_THE_EDGE / pull.clip(EPS))[:, None]
    move *= shares
    return scores + shares * change


def _is_infeasible(batch: Batch, multipliers: Array, doubtful: Array) -> Array:
    """Try each doubtful member's iterate as a direction, with the best μ if ratios have no cap."""
    proved = np.zeros(len(batch), dtype=bool)
    if doubtful.any() and not batch.claim.delta:
        own = batch[doubtful]
        lam = multipliers[doubtful] * (np.arange(batch.width) >= batch.first)
        mu = multipliers[doubtful, 0]
        if np.any(batch.claim.divergence.ratio_range[1] == np.inf):
            mu = -np.where(own.masses > 0, own.scores(lam), -np.inf).max(axis=1) * (1 - DEFAULT_TOL)
        proved[doubtful] = separates(own.claim, mu, lam[:, batch.first :] @ batch.whitening.T)
    return proved


def _checked(batch: Batch, multipliers: Array, ratios: Array) -> Array:
    """The checker's verdict on each member, in the columns of the claim."""
    claim, first = batch.claim, batch.first
    if claim.delta and first:
        ratios /= np.vecdot(batch.masses, ratios)[:, None]
    lam = multipliers[:, first:] @ batch.whitening.T
    return check_batch(claim, multipliers[:, 0], lam, ratios, DEFAULT_TOL)
