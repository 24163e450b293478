"""Moments within a distance of their target."""

from copy import copy
from typing import Any

import numpy as np

from cvxgel.arrays import Array
from cvxgel.constraints.base import Block, Row, Statement
from cvxgel.constraints.metric import MetricBlock, MetricConstraint
from cvxgel.inputs import read_number, require_choice
from cvxgel.regions import Box, EuclideanBall, Region, TaxicabBall
from cvxgel.sample import Sample


class NormBall(MetricConstraint):
    r"""Keep the means within a ball around their target.

    .. math:: \| R^{-1/2} \, Q(\text{data} - \text{target}) \|_p \le \text{radius}

    The dual gains the term :math:`-\text{radius} \, \|R^{1/2} \lambda\|_{p^*}`.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, q)
    target : float, array_like or mapping, default 0
    radius : float
        At 0 the constraint is an equality.
    norm : {1, 2, inf}, default 2
    cov : array_like or {"sample", "diagonal"}, optional
        The matrix R: the identity by default; the second moments S of the sample about the
        target; or the diagonal of S. The square root is the symmetric one.
    name : str, optional
        Used in tables and messages.
    """

    def __init__(
        self,
        data: Any,
        target: Any = 0,
        *,
        radius: float,
        norm: float | str = 2,
        cov: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(data, target, cov, name)
        self.radius = read_number(radius, "radius", 0)
        require_choice(norm, "norm", (1, 2, np.inf, "inf"))
        self.norm = float(norm)

    def block(self, sample: Sample) -> Block:
        return NormBallBlock(self, sample)

    def statement(self, normalize: bool) -> Statement:
        norm, dual_norm = {1: ("1", "∞"), 2: ("2", "2"), np.inf: ("∞", "1")}[self.norm]
        return Statement(
            self._legend,
            (f"‖R^{{−1/2}} m_#‖_{norm} ≤ {self.radius:.7g}",),
            f"−{self.radius:.7g} ‖R^{{1/2}} λ_#‖_{dual_norm}",
        )


class NormBallBlock(MetricBlock):
    """Whitened columns, with their moments in a ball."""

    term: NormBall

    def __init__(self, term: NormBall, sample: Sample) -> None:
        super().__init__(term, sample, rotatable=term.norm == 2)
        self.radius, self.region = term.radius, self._ball(term.radius)

    def _ball(self, radius: float) -> Region:
        if radius == 0 or self.width == 1 or self.term.norm == np.inf:
            return Box(np.full(self.width, -radius), np.full(self.width, radius))
        return (EuclideanBall if self.term.norm == 2 else TaxicabBall)(self.width, radius)

    def resized(self, radius: float) -> Block:
        block = copy(self)
        block.radius, block.region = radius, self._ball(radius)
        return block

    def summary(self, weights: Array, multipliers: Array) -> list[Row]:
        norm, radius = self.term.norm, self.term.radius
        distance = float(np.linalg.norm(self.moments(weights), norm))
        price = -float(np.linalg.norm(multipliers, {1: np.inf, 2: 2, np.inf: 1}[norm]))
        ball = Row(f"{norm:g}-norm", f"at most {radius:.10g}", distance, radius - distance, price)
        return [ball, *self.column_rows(weights, multipliers)]
