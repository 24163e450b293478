"""An estimate to first order: each row's influence on it, and the conditions that are left over."""

from typing import Any

import numpy as np
from scipy import linalg

from cvxgel.data.arrays import Array
from cvxgel.data.samples import Pool
from cvxgel.inference.calibrations.design import spread_over
from cvxgel.inference.estimation.descent import Minimum
from cvxgel.inference.estimation.model import MomentModel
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

    def influence(self, positions: Any = slice(None)) -> Array:
        """On some of the parameters."""
        return -self.rows @ self.loading[positions].T

    def inflation(self, positions: list[int]) -> float:
        """By how much the fit hides their variance: each row's square is short by its leverage.

        The spare conditions are fitted to the same rows, and cost as much again.
        """
        sample, influence = (
            self.model.sample,
            standardized(self.influence(positions), self.model.masses),
        )
        squares = sample.masses * np.vecdot(influence, influence)
        spare = sample.masses / sample.repeats * np.vecdot(self.spare, self.spare)
        left = (1 - self.model.leverages(self.theta)) * (1 - spare) ** 2
        return float((squares / left.clip(1 / sample.n)).sum() / squares.sum())

    def spread(self, values: Array, sampling: Sampling | None) -> Spread:
        """Of the mean of some columns, under a design."""
        centred = values - self.model.masses @ values
        return spread_over(
            Pool([self.model.sample]), self.model.masses[:, None] * centred, sampling
        )

    def efficient_model(self, sampling: Sampling) -> MomentModel | None:
        """The p combinations D'V⁻¹ξ that are best under the design's variance V, if V can be had."""
        root, df = self.spread(self.rows, sampling)
        count, model = self.rows.shape[1], self.model
        if df < _DF_PER_CONDITION * count or np.linalg.matrix_rank(root) < count:
            return None
        mix = self.white @ np.linalg.solve(model.sample.n * root.T @ root, self.slopes)

        def combined(theta: Array) -> Array:
            xi = model.values(theta)
            return (
                np.full((model.sample.rows, len(theta)), np.nan)
                if xi is None
                else model.sample.restore(xi @ mix)
            )

        return MomentModel(combined, model.names, model.sample, len(self.theta))
