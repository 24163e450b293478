"""Tests and intervals for a quantile, with ties."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxgel.data.arguments import read_number, require_choice
from cvxgel.data.tables import read_column
from cvxgel.divergences import EL, Divergence
from cvxgel.inference.calibration import Calibration
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.null_distributions import NullDistribution, read_level
from cvxgel.inference.resampling import RESAMPLES
from cvxgel.inference.results import Interval, Result


@dataclass(frozen=True)
class _BeyondTheData(NullDistribution):
    """A far quantile may well lie past all the rows, where W is infinite and says nothing."""

    chance: float

    def tail(self, statistic: float) -> float:
        return self.chance

    def quantile(self, level: float) -> float:
        return np.inf if self.chance > 1 - level else 0.0

    @property
    def description(self) -> str:
        return "replaced by the exact chance that every row lies on this side"


class _Quantile:
    """The hypotheses that one value or another is the quantile of a column."""

    def __init__(
        self,
        data: Any,
        probability: float,
        divergence: Divergence,
        calibration: str,
        base_weights: Any,
        normalize: bool,
    ) -> None:
        sheet = read_column(data, "data")
        self.probability = read_number(probability, "probability", 0, 1, strict=True)
        # The others estimate the law of the indicator, which the hypothesis itself fixes.
        require_choice(calibration, "calibration", ("chi2", "f", "adjusted"))
        options = Calibration(calibration, None, RESAMPLES, None, None)
        plain = Likelihood.read(sheet, divergence, base_weights, normalize)
        self.calibration = calibration
        self.column = plain.sample.select(sheet.values)[:, 0]
        self.law, self.likelihood = options.law(plain, self.column, 1), options.adjust(plain)

    def test(self, value: float) -> Result:
        """Rows tied at `value` count as below it by the share that suits the hypothesis best."""
        below, tied = self.column < value, self.column == value
        masses, share = self.likelihood.sample.masses, 0.0
        if tied.any():
            share = np.clip((self.probability - masses @ below) / (masses @ tied), 0, 1)
        solution = self.likelihood.solve_at(below + share * tied, self.probability)[0]
        law, side = self.law, self.probability if below.all() else 1 - self.probability
        if not tied.any() and below.all() == below.any() and side ** len(below) > 1e-3:
            law = _BeyondTheData(side ** len(below))
        hypothesis = f"the {self.probability:g} quantile is {value:.7g}"
        return Result(hypothesis, solution.statistic, 1, self.calibration, solution, law)


def quantile_test(
    data: Any,
    value: float,
    probability: float = 0.5,
    divergence: Divergence = EL(),
    *,
    calibration: str = "chi2",
    base_weights: Any = None,
    normalize: bool = True,
) -> Result:
    r"""Test that `value` is a quantile of the law of `data`.

    .. math:: Q(X < \text{value}) \le \text{probability} \le Q(X \le \text{value})

    Both inequalities are needed when rows are tied at `value`. For a value past all the rows, the
    p-value is the exact chance of that, if this is above 0.001.

    Parameters
    ----------
    data : array_like, shape (n,)
    value : float
    probability : float, default 0.5
    divergence : Divergence, default EL()
    calibration : {"chi2", "f", "adjusted"}, default "chi2"
    base_weights : array_like, optional
    normalize : bool, default True
        As in `Problem`.

    Returns
    -------
    Result
    """
    quantile = _Quantile(data, probability, divergence, calibration, base_weights, normalize)
    return quantile.test(read_number(value, "value"))


def quantile_interval(
    data: Any,
    probability: float = 0.5,
    divergence: Divergence = EL(),
    *,
    level: float = 0.95,
    calibration: str = "chi2",
    base_weights: Any = None,
    normalize: bool = True,
) -> Interval:
    """The values that `quantile_test`, with the same options, does not reject.

    Parameters
    ----------
    data : array_like, shape (n,)
    probability : float, default 0.5
    divergence : Divergence, default EL()
    level : float, default 0.95

    Returns
    -------
    Interval
        Each end is a data point and belongs to the interval, or is infinite.
    """
    quantile = _Quantile(data, probability, divergence, calibration, base_weights, normalize)
    level, values = read_level(level), np.unique(quantile.column)
    masses = np.bincount(
        np.searchsorted(values, quantile.column), quantile.likelihood.sample.masses
    )
    middle = min(int(np.searchsorted(np.cumsum(masses), quantile.probability)), len(values) - 1)

    def rejects(value: float) -> bool:
        result = quantile.test(value)
        return result.statistic > result.critical_value(level=level)

    def last_accepted(outwards: Any) -> float:
        if not rejects(outwards[-1]):
            return float(outwards[-1])
        return float(outwards[bisect_left(outwards, True, 1, key=rejects) - 1])

    return Interval(
        last_accepted(np.r_[values[middle::-1], -np.inf]),
        last_accepted(np.r_[values[middle:], np.inf]),
    )
