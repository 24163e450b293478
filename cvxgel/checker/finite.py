"""The conditions on finitely many means: bounds, balls and the ridge penalty."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cvxgel.checker.condition import Condition, Finding, Loadings, Means, Support, Trial, is_doubles
from cvxgel.checker.tolerances import DUAL_ROUNDING, ROOT_RANGE, ROOT_SYMMETRY, ZERO_SUM
from cvxgel.data.numeric.arrays import Array
from cvxgel.data.numeric.columns import Columns

_TINY = np.finfo(float).tiny
DUAL_ORDER = {1.0: np.inf, 2.0: 2.0, np.inf: 1.0}


class Between(Condition):
    """lower ≤ Qξ ≤ upper, with h(λ) = Σ min(λ lower, λ upper). Equal bounds are an equality."""

    def __init__(self, columns: Sequence[Columns], lower: Array, upper: Array) -> None:
        self.columns, self.lower, self.upper = columns, lower, upper

    def is_multiplier(self, multiplier: Array) -> bool:
        return is_doubles(multiplier, self.lower.shape)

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
        bounds = np.abs(np.concatenate([self.lower, self.upper]))
        return bounds[bounds < np.inf].max(initial=super().largest_number())

    def prices(self, multiplier: Array) -> Array:
        return multiplier

    def row_values(self, moments: Array, auxiliary: Array | None) -> Array:
        return self.lower - moments

    def loadings(self, row: int) -> Loadings:
        return Loadings(np.eye(1, len(self.lower), row)[0])


class InBall(Condition):
    """‖T'Qξ‖ ≤ radius, where TT' = R⁻¹. With λ = Tη + Nν, h is -radius ‖η‖ in the dual norm."""

    def __init__(self, metric: "Metric", radius: float, order: float) -> None:
        self.metric, self.radius, self.order = metric, radius, order

    def is_multiplier(self, multiplier: Array) -> bool:
        return self.metric.is_multiplier(multiplier)

    def support(self, multiplier: Array | None) -> Support:
        length = _norm(self.metric.split(multiplier)[0], DUAL_ORDER[self.order])
        return self.metric.support(multiplier, self.radius * length)

    def inspect(self, moments: Means, trial: Trial) -> Finding:
        z, noise, scale = self.metric.whiten(moments)
        # The shortest vector that rounding allows.
        shortest = _norm(np.maximum(np.abs(z) - noise, 0), self.order)
        excess = max(_norm(z, self.order) - self.radius, 0.0)
        residual = excess / _norm(scale, self.order) if excess else 0.0
        miss, feasible, *_ = self.metric.inspect(moments)
        return Finding(max(residual, miss), feasible and shortest <= self.radius)

    def largest_number(self) -> float:
        return max(self.radius, super().largest_number())


class Penalized(Condition):
    """g(m) = ‖T'm‖² / (2δ). With λ = Tη + Nν, h is -δ ‖η‖² / 2."""

    is_penalty = True

    def __init__(self, metric: "Metric", delta: float) -> None:
        self.metric, self.delta = metric, delta

    def is_multiplier(self, multiplier: Array) -> bool:
        return self.metric.is_multiplier(multiplier)

    def support(self, multiplier: Array | None) -> Support:
        eta = self.metric.split(multiplier)[0]
        # A loss of 0 says that only the equalities are priced, so it must not come by underflow.
        loss = max(self.delta * float(eta @ eta) / 2, _TINY * eta.any())
        return self.metric.support(multiplier, loss)

    def inspect(self, moments: Means, trial: Trial) -> Finding:
        z = self.metric.whiten(moments).values
        return self.metric.inspect(moments)._replace(penalty=float(z @ z) / (2 * self.delta))


class Metric:
    """The matrix R of a ball or a ridge, with a root T that someone offers for it.

    `cov` is None for the identity, "sample" for Pξξ', "diagonal" for its diagonal, a matrix, or
    the diagonal of one. `root` is None, the diagonal of T, or T. The columns of `null` span the
    directions with RN = 0, along which N'm must be 0. Both are multiplied back before use.
    A multiplier is η and ν, end to end.
    """

    def __init__(
        self, columns: Columns, cov: Any, root: Array | None, symmetric: bool, null: Any = None
    ) -> None:
        self.columns, self.cov, self.root, self.symmetric = columns, cov, root, symmetric
        self.width = len(columns.centre) if root is None else root.shape[-1]
        self.null_space = self.null = np.zeros((len(columns.centre), 0)) if null is None else null
        if isinstance(null, np.ndarray):  # Only these need an equality.
            self.null = null[:, varies_along(columns.centred(), null)]

    @cached_property
    def is_true(self) -> bool:
        """Whether TT' is the inverse of R on its range, and T is the symmetric root if needed."""
        cov, root = self.cov, self.root
        if cov is None or root is None:
            return cov is None and root is None and not self.null.shape[1]
        if isinstance(cov, str) and self.null.shape[1]:
            return False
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
        elif cov.ndim == 1:
            inverts = root.ndim == 1 and (np.abs(root * np.sqrt(cov) - (cov > 0)) <= ZERO_SUM).all()
            picks = ((self.null != 0).sum(axis=0) == 1).all()  # Each column is one axis.
            return bool(inverts and picks and np.array_equal(self.null.sum(axis=1), cov == 0))
        else:
            mapped = cov @ root
            sizes = np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
            gram, noise = root.T @ mapped, np.abs(root).T @ np.abs(cov) @ np.abs(root)
            left_out = cov - mapped @ mapped.T
            if not _spans_null_space(self.null_space, cov, len(cov) - np.rint(np.trace(gram))):
                return False
        # T'RT must be the identity on the rows of T.
        allowed = ZERO_SUM * np.abs(root) @ (noise + noise.T + 1)
        inverts = (np.abs(root @ gram - root) <= allowed).all()
        covers = (np.abs(left_out) <= ROOT_RANGE * sizes).all()
        return bool(inverts and covers and (not self.symmetric or _is_positive_symmetric(root)))

    def is_multiplier(self, multiplier: Array) -> bool:
        """Whether it has an entry for each of η and ν."""
        return is_doubles(multiplier, (self.width + self.null.shape[1],))

    def split(self, multiplier: Array | None) -> tuple[Array, Array]:
        """η and ν."""
        if multiplier is None:
            return np.zeros(self.width), np.zeros(self.null.shape[1])
        return multiplier[: self.width], multiplier[self.width :]

    def support(self, multiplier: Array | None, loss: float) -> Support:
        """λ = Tη + Nν, with h = -`loss`."""
        root, (eta, nu) = self.root, self.split(multiplier)
        lam = eta if root is None else root * eta if root.ndim == 1 else root @ eta
        error = None
        if len(nu):
            lam = lam + self.null @ nu
            # A huge ν, which costs nothing, could round away the part of λ that is paid for.
            error = DUAL_ROUNDING * (abs(self.null) @ np.abs(nu))
        return Support([self.columns], lam, -loss if self.is_true else -np.inf, loss, error)

    def inspect(self, moments: Means) -> Finding:
        """Whether N'm = 0."""
        if not (self.is_true and self.null.shape[1]):
            return Finding(0.0, self.is_true)
        (values, noise, scale), sizes = moments, abs(self.null)
        return judge_excess(np.abs(values @ self.null), noise @ sizes, scale @ sizes)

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


def varies_along(xi: Array, directions: Any) -> Array:
    """Which directions the rows have a part in. In the others every mean is 0 already."""
    sizes = np.abs(xi).max(axis=0) @ abs(directions)
    return np.abs(xi @ directions).max(axis=0) > ROOT_RANGE * sizes


def _spans_null_space(null: Array, cov: Array, dimension: float) -> bool:
    if not null.shape[1]:
        return dimension == 0
    size = np.sqrt(np.abs(np.diag(cov)))
    scaled = null * np.where(size > 0, size, 1.0)[:, None]
    lengths = np.abs(scaled).sum(axis=0)
    vanishes = ((null * (cov @ null)).sum(axis=0) <= ZERO_SUM * lengths**2).all()
    return bool(vanishes and np.linalg.matrix_rank(scaled / (lengths + _TINY)) == dimension)


def _norm(vector: Array, order: float) -> float:
    return float(
        np.hypot.reduce(vector, initial=0) if order == 2 else np.linalg.norm(vector, order)
    )


def _is_positive_symmetric(root: Array) -> bool:
    allowed = ROOT_SYMMETRY * np.abs(root).max()
    if root.shape[0] != root.shape[1] or np.abs(root - root.T).max() > allowed:
        return False
    return bool(np.linalg.eigvalsh(root)[0] >= -allowed * len(root))
