"""The result of a test, printed as a statistics package would."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cvxgel.inference.null_distributions import NullDistribution, read_level
from cvxgel.reports.text import Printable, Report, Table, show
from cvxgel.solution import Solution

_SYMMETRY = "independent rows, each symmetric about the hypothesis"
_ASSUMPTIONS = {
    "chi2": "independent rows with finite variances, and n large beside q",
    "f": "independent rows that are near Gaussian, or n large beside q",
    "bartlett": "independent rows from a continuous law with light tails, and n large beside q",
    "adjusted": "independent rows with finite variances, and n large beside q",
    "bootstrap": "independent rows from one law with finite variances",
    "pinelis": f"{_SYMMETRY}; holds for every n",
    "exponential": "independent rows from one law whose kurtosis is as stated; holds for every n",
    "normal": "independent rows, and an effective dimension that is large but far below n",
    "three_moment": f"{_SYMMETRY}; approximate otherwise",
    "sign_flip": f"{_SYMMETRY}; exact for every n",
    "multiplier": "independent rows, n large, and variances bounded away from 0",
}
UNEQUAL_WEIGHTS = (
    "Base weights are taken as counts, rescaled to n in all. For sampling weights that understates "
    "the error; a test of moments allows for them with calibration='bootstrap'."
)


class Interval(NamedTuple):
    """A confidence interval. An end is infinite where the region is unbounded.

    Attributes
    ----------
    low, high : float
    """

    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False)
class Result(Printable):
    """The result of a test. Print it for a table.

    Attributes
    ----------
    hypothesis : str
    statistic : float
        On the scale of W.
    df : int
        The number of independent constraints.
    calibration : str
    solution : Solution
        The certified solve behind the statistic.
    """

    hypothesis: str
    statistic: float
    df: int
    calibration: str
    solution: Solution
    _null: NullDistribution = field(repr=False)

    @property
    def pvalue(self) -> float:
        """The chance under the hypothesis of a statistic at least this large, or a bound on it."""
        return self._null.tail(self.statistic)

    @property
    def assumption(self) -> str:
        """What the calibration takes for granted."""
        return _ASSUMPTIONS[self.calibration]

    def critical_value(self, *, level: float = 0.95) -> float:
        """The largest statistic that is not rejected at 1 - `level`; inf if none is rejected."""
        return self._null.quantile(read_level(level))

    def _details(self) -> list[tuple[str, Any]]:
        return [("df", self.df)]

    def _remarks(self) -> list[str]:
        solution = self.solution
        return [solution.message] * (solution.status == "infeasible" or solution.collapsed)

    def summary(self) -> Report:
        """The hypothesis, the statistic, the calibration with its assumption, and the p-value."""
        instance, critical = self.solution.instance, self.critical_value()
        mass = "mass 1" if instance.pool.normalize else "free mass"
        lines = [
            ("hypothesis", self.hypothesis),
            ("divergence", f"{instance.divergence!r}, {mass}"),
            ("statistic", self.statistic),
            *self._details(),
            ("calibration", f"{self.calibration}: {self._null.description}"),
            ("assumption", self.assumption),
            ("critical value, 95%", critical),
            ("p-value", f"{self.pvalue:.4g}"),
        ]
        remarks = self._remarks()
        if not instance.pool.samples[0].is_uniform and self.calibration in (
            "chi2",
            "f",
            "bartlett",
            "adjusted",
        ):
            remarks.append(UNEQUAL_WEIGHTS)
        if critical == np.inf:
            remarks.append("No statistic is rejected at 5% here: the 95% region is everything.")
        table = Table(("", ""), [(label, show(value)) for label, value in lines])
        return Report.of(table, "\n".join(remarks))
