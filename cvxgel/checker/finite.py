"""The conditions on finitely many means: bounds, balls and the ridge penalty."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cvxgel.checker.condition import Condition, Finding, Means, Support, Trial
from cvxgel.checker.tolerances import ROOT_RANGE, ROOT_SYMMETRY, ZERO_SUM
from cvxgel.data.arrays import Array
from cvxgel.data.columns import Columns

_TINY = np.finfo(float).tiny
DUAL_ORDER = {1.0: np.inf, 2.0: 2.0, np.inf: 1.0}


class Between(Condition):
    """lower ≤ Qξ ≤ upper, with h(λ) = Σ min(λ lower, λ upper). Equal bounds are an equality."""

    def __init__(self, columns: Sequence[Columns], lower: Array, upper: Array) -> None:
        self.columns, self.lower, self.upper = columns, lower, upper

    def support(self, multiplier: Array | None) -> Support:
        lam = np.zeros(len(self.lower)) if multiplier is None else multiplier
        bounds = self.lower
        if self.lower is not self.upper:
            bounds = np.where(lam > 0, self.lower, np.where(lam < 0, self.upper, 0.0))
        return Support(self.columns, lam, float(lam.dot(bounds)), float(abs(lam).dot(abs(bounds))))

    def inspect(self, moments: Means, trial: Trial) -> Finding:
        excess = np.maximum(self.lower - moments.values, moments.values - self.upper)
        return judge_excess(excess, moments.noise, moments.scale)

    def largest_number(self) -> float:
        bounds = np.abs(np.r_[self.lower, self.upper])
        return bounds[bounds < np.inf].max(initial=super().largest_number())

    def prices(self, multiplier: Array) -> Array:
        return multiplier

    def row_values(self, moments: Array, auxiliary: Array | None) -> Array:
        return self.lower - moments


class InBall(Condition):
    """‖T'Qξ‖ ≤ radius, where TT' = R⁻¹. With λ = Tη, h is -radius ‖η‖ in the dual norm."""

    def __init__(self, metric: "Metric", radius: float, order: float) -> None:
        self.metric, self.radius, self.order = metric, radius, order

    def support(self, multiplier: Array | None) -> Support:
        eta = self.metric.zeros() if multiplier is None else multiplier
        return self.metric.support(eta, self.radius * _norm(eta, DUAL_ORDER[self.order]))

    def inspect(self, moments: Means, trial: Trial) -> Finding:
        z, noise, scale = self.metric.whiten(moments)
        # The shortest vector that rounding allows.
        shortest = _norm(np.maximum(np.abs(z) - noise, 0), self.order)
        excess = max(_norm(z, self.order) - self.radius, 0.0)
        residual = excess / _norm(scale, self.order) if excess else 0.0
        return Finding(residual, self.metric.is_true and shortest <= self.radius)

    def largest_number(self) -> float:
        return max(self.radius, super().largest_number())


class Penalized(Condition):
    """g(m) = ‖T'm‖² / (2δ). With λ = Tη, h is -δ ‖η‖² / 2."""

    is_penalty = True

    def __init__(self, metric: "Metric", delta: float) -> None:
        self.metric, self.delta = metric, delta

    def support(self, multiplier: Array | None) -> Support:
        eta = self.metric.zeros() if multiplier is None else multiplier
        return self.metric.support(eta, self.delta * float(eta @ eta) / 2)

    def inspect(self, moments: Means, trial: Trial) -> Finding:
        z = self.metric.whiten(moments).values
        return Finding(0.0, self.metric.is_true, float(z @ z) / (2 * self.delta))


class Metric:
    """The matrix R of a ball or a ridge, with a root T that someone offers for it.

    `cov` is None for the identity, "sample" for Pξξ', "diagonal" for its diagonal, or a matrix.
    `root` is None, the diagonal of T, or T. It is multiplied back before it is used.
    """

    def __init__(self, columns: Columns, cov: Any, root: Array | None, symmetric: bool) -> None:
        self.columns, self.cov, self.root, self.symmetric = columns, cov, root, symmetric

    @cached_property
    def is_true(self) -> bool:
        """Whether TT' is the inverse of R on its range, and T is the symmetric root if needed."""
        cov, root = self.cov, self.root
        if cov is None or root is None:
            return cov is None and root is None
        if isinstance(cov, str):
            xi = self.columns.data - self.columns.centre
            xi *= np.sqrt(self.columns.sample.masses)[:, None]
            if cov == "diagonal":
                lengths = np.linalg.norm(xi * root, axis=0)[xi.any(axis=0)]
                return root.ndim == 1 and bool((np.abs(lengths - 1) <= ROOT_RANGE**2).all())
            white = xi @ root
            gram, noise = white.T @ white, np.abs(white).T @ (np.abs(xi) @ np.abs(root))
            left_out = xi - white @ (white.T @ xi)
            sizes = np.abs(xi).max(axis=0)
            sizes = sizes + self.columns.rounding / ROOT_RANGE
        else:
            mapped = cov @ root
            sizes = np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
            gram, noise = root.T @ mapped, np.abs(root).T @ np.abs(cov) @ np.abs(root)
            left_out = cov - mapped @ mapped.T
        # T'RT must be the identity on the rows of T.
        allowed = ZERO_SUM * np.abs(root) @ (noise + noise.T + 1)
        inverts = (np.abs(root @ gram - root) <= allowed).all()
        covers = (np.abs(left_out) <= ROOT_RANGE * sizes).all()
        return bool(inverts and covers and (not self.symmetric or _is_positive_symmetric(root)))

    def zeros(self) -> Array:
        """η = 0."""
        return np.zeros(len(self.columns.centre) if self.root is None else self.root.shape[-1])

    def support(self, eta: Array, loss: float) -> Support:
        """λ = Tη, with h = -`loss`."""
        root = self.root
        lam = eta if root is None else root * eta if root.ndim == 1 else root @ eta
        return Support([self.columns], lam, -loss if self.is_true else -np.inf, loss)

    def whiten(self, moments: Means) -> Means:
        """T'm, with its noise and its scale."""
        if self.root is None:
            return moments
        times = np.multiply if self.root.ndim == 1 else np.matmul
        values, noise, scale = moments
        sizes = np.abs(self.root)
        return Means(times(values, self.root), times(noise, sizes), times(scale, sizes))


def judge_excess(excess: Array, noise: Array, scale: Array) -> Finding:
    """The finding for linear conditions, each of which is exceeded by so much."""
    feasible = np.count_nonzero(excess <= noise) == len(excess)
    worst = float(np.maximum.reduce(excess / (scale + _TINY), initial=0.0))
    # A miss of all of a column's size is the most that there is to say.
    return Finding(worst if worst <= 1 else 1.0, feasible)


def _norm(vector: Array, order: float) -> float:
    return float(
        np.hypot.reduce(vector, initial=0) if order == 2 else np.linalg.norm(vector, order)
    )


def _is_positive_symmetric(root: Array) -> bool:
    allowed = ROOT_SYMMETRY * np.abs(root).max()
    if root.shape[0] != root.shape[1] or np.abs(root - root.T).max() > allowed:
        return False
    return bool(np.linalg.eigvalsh(root)[0] >= -allowed * len(root))
