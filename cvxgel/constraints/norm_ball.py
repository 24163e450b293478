"""Moments within a distance of their target."""

from typing import Any

import numpy as np

from cvxgel.checker.finite import DUAL_ORDER, InBall
from cvxgel.checker.witness import Solved
from cvxgel.constraints.base import Constraint, Statement, SummaryLine
from cvxgel.constraints.metric import MetricConstraint
from cvxgel.data.arguments import read_number, require_choice
from cvxgel.data.arrays import Array
from cvxgel.data.samples import Pool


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
    sample : str, optional
        The label of the sample that it speaks of, in a problem with several.
    name : str, optional
        Used in tables and messages.

    See Also
    --------
    Ridge : The penalty that gives the same weights.
    """

    exact_kind = "ball"

    radius: float

    def __init__(
        self,
        data: Any,
        target: Any = 0,
        *,
        radius: float,
        norm: float | str = 2,
        cov: Any = None,
        sample: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__(data, cov, sample, name)
        require_choice(norm, "norm", (1, 2, np.inf, "inf"))
        self.norm = float(norm)
        self._take(target=target, radius=radius)

    def _read(self, **numbers: Any) -> None:
        self._read_target(numbers["target"])
        self.radius = read_number(numbers["radius"], "radius", 0)

    def condition(self, pool: Pool) -> InBall:
        return InBall(self._metric(pool, symmetric=self.norm != 2), self.radius, self.norm)

    def tightened(self, margin: float, unit: Array | None) -> Constraint | None:
        is_curved = self.norm == 2 and self.radius > 0 and len(self.target) > 1
        return self.resized(self.radius * (1 - margin)) if is_curved else None

    def norm_orders(self) -> set[float]:
        return {self.norm}

    def why_untestable(self) -> str | None:
        return None

    def statement(self, normalize: bool) -> Statement:
        norm, dual_norm = {1: ("1", "∞"), 2: ("2", "2"), np.inf: ("∞", "1")}[self.norm]
        return Statement(
            self._legend,
            (f"‖R^{{−1/2}} m_#‖_{norm} ≤ {self.radius:.7g}",),
            f"−{self.radius:.7g} ‖R^{{1/2}} λ_#‖_{dual_norm}",
        )

    def summary(self, condition: InBall, multiplier: Array, solved: Solved) -> list[SummaryLine]:
        norm, radius, metric = self.norm, condition.radius, condition.metric
        distance = float(np.linalg.norm(self._whitened_moments(metric, solved), norm))
        price = (
            -float(
                np.linalg.norm(
                    metric.zeros() if multiplier is None else multiplier, DUAL_ORDER[norm]
                )
            )
            / metric.columns.sample.share
        )
        ball = SummaryLine(
            f"{norm:g}-norm", f"at most {radius:.10g}", distance, radius - distance, price
        )
        return [ball, *self._column_rows(metric, multiplier, solved)]
