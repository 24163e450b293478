"""An estimate to first order: each row's influence on it, and the conditions that are left over."""

from functools import cached_property

import numpy as np
from scipy import linalg

from cvxgel.data.arrays import Array
from cvxgel.data.samples import Pool
from cvxgel.inference.calibrations.design import spread_over
from cvxgel.inference.estimation.descent import Minimum
from cvxgel.inference.estimation.model import MomentModel
from cvxgel.inference.null_distributions import Fisher, NullDistribution, Uninformative
from cvxgel.inference.sampling.base import Sampling, Spread
from cvxgel.inference.whitening import standardized

# A second step needs this many degrees of freedom in the design for each moment condition.
_DF_PER_CONDITION = 1.5


class Linearized:
    """θ̂ - θ is about the mean of `influence`, and the over-identifying conditions are `spare`."""

    def __init__(self, model: MomentModel, point: Minimum) -> None:
        self.model, self.theta = model, point.theta
        xi = model.values_at(point.theta)
        self.white = model.whitening(xi)
        self.rows, self.slopes = (
            xi @ self.white,
            self.white.T @ model.mean_slopes(point.theta, xi, point.basis),
        )
        self.loading = point.basis @ np.linalg.pinv(self.slopes)
        self.spare = self.rows @ linalg.null_space(self.slopes.T)

    @cached_property
    def _regression(self) -> tuple[Array, Array] | None:
        """The QR factors of the regressors, if there are any."""
        regressors = self.model.regressors(self.theta)
        return None if regressors is None else np.linalg.qr(regressors)

    def under_design(
        self, law: Fisher, positions: list[int], sampling: Sampling
    ) -> NullDistribution:
        """The design's law for some parameters, once the fit has hidden part of their variance."""
        if self._regression is None:
            return law
        basis, triangle = self._regression
        loadings = basis @ np.linalg.inv(triangle)[positions].T
        seen, df = sampling.fit_effect(np.linalg.qr(loadings)[0], basis, self.model.sample)
        if not seen:
            return Uninformative("the clusters' totals show nothing of this coefficient's error")
        return Fisher(law.factor / seen, law.df, max(law.residual_df * df, 1.0))

    def influence(self, positions: list[int] | slice = slice(None)) -> Array:
        """On some of the parameters."""
        return -self.rows @ self.loading[positions].T

    def inflation(self, positions: list[int]) -> float:
        """By how much the fit hides their variance: each row's square is short by its leverage.

        The spare conditions are fitted to the same rows, and cost as much again.
        """
        sample = self.model.sample
        influence = standardized(self.influence(positions), self.model.masses)
        squares = sample.masses * np.vecdot(influence, influence)
        spare = sample.masses / sample.repeats * np.vecdot(self.spare, self.spare)
        leverages = 0.0
        if self._regression is not None:
            leverages = np.vecdot(self._regression[0], self._regression[0]) / sample.repeats
        left = (1 - leverages) * (1 - spare) ** 2
        return float((squares / left.clip(1 / sample.n)).sum() / squares.sum())

    def spread(self, values: Array, sampling: Sampling | None) -> Spread:
        """Of the mean of some columns, under a design."""
        centred = values - self.model.masses @ values
        return spread_over(
            Pool([self.model.sample]), self.model.masses[:, None] * centred, sampling
        )

    def efficient_model(self, sampling: Sampling) -> MomentModel | None:
        """The p combinations D'V⁻¹ξ that are best under the design's V, if V can be had."""
        root, df, _ = self.spread(self.rows, sampling)
        count, model = self.rows.shape[1], self.model
        if df < _DF_PER_CONDITION * count or np.linalg.matrix_rank(root) < count:
            return None
        mix = self.white @ np.linalg.solve(model.sample.n * root.T @ root, self.slopes)
        return model.combined(mix)
