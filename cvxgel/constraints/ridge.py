"""A quadratic penalty on the distance of the moments from their target."""

from typing import Any

import numpy as np

from cvxgel.arrays import Array
from cvxgel.constraints.base import Block, Row, Statement
from cvxgel.constraints.metric import MetricBlock, MetricConstraint
from cvxgel.inputs import read_number
from cvxgel.regions import Box, QuadraticPenalty
from cvxgel.sample import Sample


class Ridge(MetricConstraint):
    r"""Penalize the means for missing their target. The penalty is part of the statistic.

    .. math:: W = 2n \min_Q \; I(Q) + \frac{m' R^{-1} m}{2\delta},
              \qquad m = Q(\text{data} - \text{target})

    The dual gains the term :math:`-\delta \, \lambda' R \lambda / 2`. The `NormBall` with the
    same weights has radius :math:`\delta \|R^{1/2} \lambda\|`.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, q)
        q may be far above n.
    target : float, array_like or mapping, default 0
    delta : float
        The smaller, the stronger the penalty. At 0 it is an equality.
    cov : array_like or {"sample", "diagonal"}, optional
        The matrix R, as in `NormBall`.
    name : str, optional
        Used in tables and messages.
    """

    def __init__(
        self, data: Any, target: Any = 0, *, delta: float, cov: Any = None, name: str | None = None
    ) -> None:
        super().__init__(data, target, cov, name)
        self.delta = read_number(delta, "delta", 0)

    def block(self, sample: Sample) -> Block:
        return RidgeBlock(self, sample)

    def statement(self, normalize: bool) -> Statement:
        legend = f"{self._legend} δ = {self.delta:.7g}."
        if self.delta == 0:
            return Statement(legend, ("m_# = 0",))
        return Statement(legend, dual="−δ λ_#′R λ_#/2", penalty="m_#′R^{−1} m_#/(2δ)")


class RidgeBlock(MetricBlock):
    """Whitened columns, with a penalty on the squared length of their moments."""

    term: Ridge

    def __init__(self, term: Ridge, sample: Sample) -> None:
        super().__init__(term, sample, rotatable=True)
        width, delta = self.width, term.delta
        self.region = QuadraticPenalty(width, delta) if delta else Box.point(np.zeros(width))

    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        share = 2 * self.sample.size * self.region.penalty(self.moments(weights))
        penalty = Row("penalty in the statistic", f"delta {self.term.delta:.10g}", share)
        return [penalty, *self.column_rows(weights, multipliers)]
