"""Newton's method on θ ↦ W(θ), with derivatives from the envelope theorem.

W/2n is the maximum over ν = (μ, λ) of L = μ - Pψ(μ + λ'ξ(θ)). So its gradient is L_θ, and its
Hessian is L_θθ - L_θν L_νν⁻¹ L_νθ, both at the certified ν.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cvxgel.constraints import Moments, Ridge
from cvxgel.data.arrays import Array
from cvxgel.inference.estimation.model import MomentModel, rebasing
from cvxgel.inference.likelihood import Likelihood
from cvxgel.solvers.compiled import Compiled
from cvxgel.solvers.outcome import InconclusiveError
from cvxgel.solvers.routes import NEWTON

_MAX_ITERATIONS = 60
# In a whitened basis the curvature at the estimate is about 1. Below this it counts as flat.
_FLAT = 1e-6
# Enough for a minimum's value. An estimate needs more, as θ's error is the square root of W's.
VALUE_PRECISION, _ESTIMATE_PRECISION = 1e-11, 1e-14
# A fall in W by this share may be hidden by rounding, so it cannot be asked to show.
_HIDDEN_GAIN = 1e-8
# Below this δ a penalty is tight, and moments that still do not shrink are outside the hull.
_TIGHT_DELTA = 2e-3
# Smaller singular values of the dual's Hessian, beside the largest, are rounding.
_SINGULAR = 1e-13


class Minimum(NamedTuple):
    """Where a search ended, with the Hessian of W/2n along the columns of `basis`.

    Without a `failure` it is a strict local minimum or, if it has no Hessian, the nearest
    approach to a hull that could not be reached.
    """

    theta: Array
    basis: Array
    statistic: float = np.inf
    failure: str = ""
    hessian: Array | None = None


class _Inner(NamedTuple):
    """A certified solve at one θ, in whitened columns."""

    statistic: float
    xi: Array
    white: Array
    mu: float
    lam: Array
    mass: float


@dataclass(frozen=True)
class Search:
    """Minimize W along the first `free` columns of a basis, which leave the other θ fixed.

    With a `metric` T, the constraint is relaxed to the penalty |T'Qξ|²/(2 `delta`).
    """

    model: MomentModel
    likelihood: Likelihood
    free: int
    # The search ends when a step would lower W by less than this share of max(1, W).
    precision: float = _ESTIMATE_PRECISION
    # A search for where the minimum equals this may end sooner, while it is clearly not there.
    goal: float | None = None
    metric: Array | None = None
    delta: float = 0.0
    # Each solve starts from the one before. A new `Search` starts cold, and a `replace` does not.
    compiled: Compiled = field(default_factory=Compiled)

    def minimize(self, theta: Array, basis: Array) -> Minimum:
        """A local minimum near θ, even if W is infinite there."""
        inner = self._solve(theta)
        return self.recover(theta, basis) if inner is None else self._descend(theta, basis, inner)

    def recover(self, theta: Array, basis: Array) -> Minimum:
        """Tighten a penalty, which is finite everywhere, until θ is drawn inside the hull."""
        distance, failed_before = np.inf, False
        for delta in 0.1 ** np.arange(10):
            if (xi := self.model.values(theta)) is None:
                return Minimum(theta, basis, failure="the moments are not finite")
            # A mild penalty is only a stage on the way, and needs no exact minimum.
            metric = self.model.whitening(xi)
            precision = max(0.1 * delta**3, VALUE_PRECISION)
            relaxed = replace(self, precision=precision, goal=None, metric=metric, delta=delta)
            if (inner := relaxed._solve(theta)) is None:
                break
            theta, basis, _, failure, *_ = relaxed._descend(theta, basis, inner)
            if (inner := self._solve(theta)) is not None:
                return self._descend(theta, basis, inner)
            if (failure and failed_before) or (inner := relaxed._solve(theta)) is None:
                break
            failed_before = bool(failure)
            # The moments of the penalized weights stop shrinking once they are as near as can be.
            before = distance
            distance = delta * np.linalg.norm(inner.lam) / inner.mass
            if not failure and delta < _TIGHT_DELTA and distance > 0.9 * before:
                return Minimum(theta, basis)
        return Minimum(theta, basis, failure="no value with a finite statistic was found")

    def _solve(self, theta: Array) -> _Inner | None:
        """None where W gives no slope to follow."""
        if (xi := self.model.values(theta)) is None or not xi.any():
            return None
        white = self.model.whitening(xi) if self.metric is None else self.metric
        term = Ridge(xi @ white, delta=self.delta) if self.delta else Moments(xi @ white)
        try:
            solution = self.likelihood.solve(term, NEWTON, self.compiled)
        except InconclusiveError:
            return None
        if solution.weights is None or solution.collapsed:
            return None
        mu = solution.mass_multiplier or 0.0
        lam = solution.multiplier(term)
        return _Inner(solution.statistic, xi, white, mu, lam, solution.weights.sum())

    def _descend(self, theta: Array, basis: Array, inner: _Inner) -> Minimum:
        free = slice(self.free)
        n = self.model.sample.n
        previous = np.inf
        radius = 1.0
        for _ in range(_MAX_ITERATIONS):
            try:
                basis, gradient, hessian = self._expand(theta, basis, inner)
                curvatures, axes = np.linalg.eigh(hessian[free, free])
            except (InconclusiveError, np.linalg.LinAlgError):
                return Minimum(theta, basis, inner.statistic, "the moments have no derivatives")
            slopes = axes.T @ gradient[free]
            step = -slopes / np.maximum(np.abs(curvatures), _FLAT / 1000)
            # The fall in W that the step predicts, and its size beside W.
            fall = -n * float(slopes @ step)
            gain = fall / max(1, inner.statistic)
            curved = (curvatures > _FLAT).all()
            if curved and self.goal and fall < 0.01 * min(abs(inner.statistic - self.goal), 10):
                theta = theta + basis[:, free] @ axes @ step
                return Minimum(theta, basis, inner.statistic - fall, "", hessian)
            settled = gain <= self.precision or previous / 2 < gain <= _HIDDEN_GAIN
            if settled and curved:
                return Minimum(theta, basis, inner.statistic, "", hessian)
            if settled and curvatures[0] > -_FLAT:
                return Minimum(theta, basis, inner.statistic, "the statistic is flat")
            if settled:  # At a saddle, only the curvature shows the way down.
                step[0], gain = radius, np.inf
            length = float(np.linalg.norm(step))
            move, previous = basis[:, free] @ axes @ step / length, gain
            for distance in min(length, radius) * 0.3 ** np.arange(12):
                trial = self._solve(theta + distance * move)
                slack = _HIDDEN_GAIN * max(1, inner.statistic) * (gain <= _HIDDEN_GAIN)
                if trial is not None and trial.statistic < inner.statistic + slack:
                    theta = theta + distance * move
                    inner = trial
                    radius = min(1.0, 4 * distance)
                    break
            else:
                return Minimum(theta, basis, inner.statistic, "no step lowers the statistic")
        return Minimum(theta, basis, inner.statistic, "the search keeps moving")

    def _expand(self, theta: Array, basis: Array, inner: _Inner) -> tuple[Array, Array, Array]:
        """A freshly whitened basis, and the gradient and Hessian along it."""
        _, xi, white, mu, lam, _ = inner
        masses = self.model.masses
        first = int(self.model.sample.normalize)
        rows = np.c_[np.ones((len(xi), first)), xi @ white]
        nu = np.r_[[mu] * first, lam]
        _, ratios, curvature = self.likelihood.divergence.psi(rows @ nu)
        weights, curvature = masses * ratios, masses * curvature
        slopes = self.model.slopes(theta, xi, basis, weights, white @ lam)

        is_mass = np.arange(len(nu)) < first
        inner_hessian = (rows.T * curvature) @ rows + np.diag(self.delta * ~is_mass)
        cross = (rows.T * curvature) @ slopes.scores
        cross[first:] += white.T @ slopes.tilted
        response = np.linalg.lstsq(inner_hessian, cross, rcond=_SINGULAR)[0]
        hessian = cross.T @ response - (slopes.scores.T * curvature) @ slopes.scores - slopes.bend
        # The second term makes the error of the gradient second order in that of ν.
        left_over = is_mass - weights @ rows - self.delta * ~is_mass * nu
        gradient = -weights @ slopes.scores - left_over @ response
        change = rebasing(white.T @ slopes.means, 10)
        return basis @ change, gradient @ change, change.T @ hessian @ change
