"""Stochastic dominance over a reference sample."""

from typing import Any

import numpy as np

from cvxgel.arrays import Array, quotient
from cvxgel.constraints.base import Block, Constraint, Statement
from cvxgel.constraints.family import (
    NEGLIGIBLE,
    UPPER,
    Cut,
    Family,
    FamilyBlock,
    Survey,
    family_statement,
    read_box,
)
from cvxgel.inputs import read_column, require_choice
from cvxgel.sample import Sample

_CUTS_PER_ROUND = 50


class Dominates(Constraint):
    r"""Make the reweighted `data` stochastically dominate a reference sample Y.

    .. math:: \text{order 1:}\quad Q(X \le t) \le \Pr(Y \le t), \qquad
              \text{order 2:}\quad E_Q (t - X)_+ \le E (t - Y)_+

    for every t. Both sides are constant or linear between the points of the two samples, so
    checking at those points is exact, with ties and with signed weights.

    Parameters
    ----------
    data : array_like, shape (n,)
    reference : array_like, shape (m,)
        Its points have equal weights.
    order : {1, 2}, default 2
    over : (float, float), optional
        The thresholds t. All of them by default.
    name : str, optional
        Used in tables and messages.
    """

    def __init__(
        self,
        data: Any,
        reference: Any,
        *,
        order: int = 2,
        over: Any = None,
        name: str | None = None,
    ) -> None:
        sheet = read_column(data, "data")
        self.data, self.reference = (
            sheet.values[:, 0],
            read_column(reference, "reference").values[:, 0],
        )
        self.name, self.rows, self.index = name, len(self.data), sheet.index
        require_choice(order, "order", (1, 2))
        box = read_box((-np.inf, np.inf) if over is None else over)
        if len(box) != 1 or box[0, 0] == np.inf or box[0, 1] == -np.inf:
            raise ValueError(f"over must be one interval (a, b), not {over!r}")
        self.order, self.over = order, box[0]

    def block(self, sample: Sample) -> Block:
        family = Thresholds(self, sample)
        return FamilyBlock(self, sample, family, [family.cut((family.checked[-1],), UPPER)])

    def statement(self, normalize: bool) -> Statement:
        function = "1 where the data are at most t" if self.order == 1 else "max(t − data, 0)"
        legend = (
            f"f is {function}, and u is the mean of the same for the reference, for t from "
            f"{self.over[0]:.7g} to {self.over[1]:.7g}"
        )
        return family_statement(legend, [UPPER])


class Thresholds(Family):
    """Every threshold is checked at once, by running sums over the pooled and sorted points."""

    def __init__(self, term: Dominates, sample: Sample) -> None:
        self.term, self.data = term, sample.select(term.data)
        (low, high), self.is_stepwise = term.over, term.order == 1
        self.knots = np.unique(np.r_[self.data, term.reference, term.over[np.isfinite(term.over)]])
        self.inside = (low <= self.knots) & (self.knots <= high)
        self.checked = self.knots[self.inside]
        self.position = np.searchsorted(self.knots, self.data)
        counts = np.bincount(np.searchsorted(self.knots, term.reference), minlength=len(self.knots))
        self.bounds = self._from_cdf(np.cumsum(counts) / len(term.reference))
        base = self._means(sample.masses)
        # A stand-in for P|f_t - bound| that needs no more running sums.
        top = 1.0 if term.order == 1 else self.checked - self.knots[0]
        self.sizes = np.minimum(base + self.bounds, 2 * top - base - self.bounds)
        if term.order == 2:
            self.sizes = np.minimum(self.sizes, np.abs(base - self.bounds) + self.data.std())
        self.noise = len(self.knots) * np.finfo(float).eps

    def _from_cdf(self, cdf: Array) -> Array:
        if self.term.order == 2:
            cdf = np.r_[0, np.cumsum(cdf[:-1] * np.diff(self.knots))]
        return cdf[self.inside]

    def _means(self, weights: Array) -> Array:
        return self._from_cdf(np.cumsum(np.bincount(self.position, weights, len(self.knots))))

    def _function(self, values: Array, threshold: float) -> Array:
        if self.term.order == 1:
            return (values <= threshold).astype(float)
        return np.maximum(threshold - values, 0)

    def cut(self, point: tuple[float, ...], side: int) -> Cut:
        if side != UPPER or not self.term.over[0] <= point[0] <= self.term.over[1]:
            raise ValueError("the multiplier of Dominates must be nonpositive and lie within over")
        bound = float(self._function(self.term.reference, point[0]).mean())
        return Cut(point, side, self._function(self.data, point[0]), bound)

    def survey(self, weights: Array, cuts: list[Cut], masses: Array, thorough: bool) -> Survey:
        means, bounds = self._means(weights), weights.sum() * self.bounds
        excess = np.maximum(means - bounds - self.noise * (np.abs(means) + np.abs(bounds)), 0)
        violations = quotient(excess, np.maximum(self.sizes, excess))
        # The worst threshold between each two cuts, so that the rounds close in everywhere.
        edges = np.searchsorted(self.checked, sorted(cut.point[0] for cut in cuts))
        stretches = [part for part in np.split(np.arange(len(excess)), edges) if len(part)]
        peaks = sorted(
            (part[violations[part].argmax()] for part in stretches), key=lambda j: -violations[j]
        )
        worst: list[tuple[tuple[float, ...], int]] = [
            ((self.checked[j],), UPPER)
            for j in peaks[:_CUTS_PER_ROUND]
            if violations[j] > NEGLIGIBLE
        ]
        return Survey(float(violations.max()), worst, "numpy")

    def profile(self, weights: Array) -> tuple[Array, Array, dict[int, Array]]:
        return self.checked, self._means(weights), {UPPER: weights.sum() * self.bounds}

    def obstacle(self, cut: Cut, signed: bool) -> str | None:
        if super().obstacle(cut, signed) is None:
            return None
        what = "share at or below it" if self.term.order == 1 else "mean shortfall below it"
        least = cut.values.min()
        reach = (
            f"the data cannot give less than {least:.7g}"
            if least > cut.bound
            else "the data can match that only with weight 0 on some rows"
        )
        return (
            f"dominance fails at the threshold t = {cut.point[0]:.10g}, where the reference's "
            f"{what} is {cut.bound:.7g} and {reach}"
        )
