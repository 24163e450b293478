"""The mean of censored times."""

import numpy as np

from cvxgel.inference.calibrations.base import Calibrated, Options
from cvxgel.inference.censoring.kaplan_meier import KaplanMeier
from cvxgel.inference.censoring.likelihood import CensoredLikelihood
from cvxgel.inference.censoring.results import CensoredResult
from cvxgel.inference.null_distributions import ChiSquared, Fisher, OneSided
from cvxgel.inference.results import Interval, Result
from cvxgel.inference.sampling.jackknife import kurtosis_df


class CensoredMean:
    """Tests and intervals for the mean. The times were measured from `origin`."""

    def __init__(self, law: KaplanMeier, options: Options, origin: float = 0.0) -> None:
        if np.array_equal(law.times, [0, 1]):
            raise ValueError(
                "with event=, the data must be times, but they are all 0 or 1; for the chance of "
                "outliving a time, use survival_interval"
            )
        self.law, self.likelihood = law, CensoredLikelihood(law)
        self.calibrated = (
            Calibrated("chi2", ChiSquared(1)) if options.calibration else _satterthwaite(law)
        )
        self.estimate = origin + law.mean
        self.limit = f" up to {origin + law.times[-1]:.7g}" if law.has_tail else ""
        self.remark = law.about_tail(f"It counts as an event, so this is the mean{self.limit}.")

    def test(self, mean: float, side: int, claim: str) -> Result:
        """With a `side`, only an estimate above (1) or below (-1) the mean counts against it."""
        calibrated = self.calibrated
        solution = self.likelihood.solve(self.law.points, mean)
        statistic = solution.statistic
        if side:
            calibrated = calibrated._replace(law=OneSided(calibrated.law, statistic))
        if side and side * (self.law.mean - mean) <= 0:
            statistic, solution = 0.0, self.likelihood.solve(self.law.points, mean, side)
        return CensoredResult(
            f"the mean{self.limit} is {claim}",
            statistic,
            1,
            solution,
            calibrated,
            estimate=self.estimate,
            _remark=self.remark,
            _law=self.law,
        )

    def interval(self, level: float) -> Interval:
        """The means that are not rejected."""
        ends = self.likelihood.interval(self.law.points, self.calibrated.law.quantile(level))
        return ends.under(self.calibrated, self.estimate, self.remark)


def _satterthwaite(law: KaplanMeier) -> Calibrated:
    """The rule for one mean, with the kurtosis of the rows' influences."""
    if law.points[0] == law.points[-1]:
        raise ValueError(
            "no event comes before the largest time, so the data say nothing of the error of the "
            "mean; survival_interval can still bound the chance of an event"
        )
    (influences, counts), n = law.influences(), law.at_risk[0]
    df = kurtosis_df(np.square(influences / np.abs(influences).max()), counts)
    fisher = Fisher(n / (n - 1), 1, min(n - 1, float(df)))
    return Calibrated("satterthwaite", fisher, "this is one mean")
