"""The mean of a survey variable under calibrated weights, with its standard error."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cvxgel.checker.directions import scores_and_slack
from cvxgel.data.columns import Columns
from cvxgel.data.tables import read_column
from cvxgel.inference.binding import linearize, on_pool
from cvxgel.inference.calibrations.base import Calibrated, Options
from cvxgel.inference.calibrations.design import spread_over
from cvxgel.inference.null_distributions import Fisher, read_level
from cvxgel.inference.results import Interval
from cvxgel.inference.sampling.base import Sampling
from cvxgel.inference.whitening import whitening
from cvxgel.problems.solution import Solution


@dataclass(frozen=True)
class CalibratedMean:
    """What `calibrated_mean` returns.

    Attributes
    ----------
    estimate, standard_error : float
    df : float
        The degrees of freedom of the standard error.
    """

    estimate: float
    standard_error: float
    df: float

    def interval(self, level: float = 0.95) -> Interval:
        """The estimate, less and plus a quantile of Student's t times its standard error.

        Parameters
        ----------
        level : float, default 0.95
        """
        law = Fisher(1.0, 1, self.df)
        half = self.standard_error * float(np.sqrt(law.quantile(read_level(level))))
        reason = "the variance is that of the residuals on the calibration's columns"
        return Interval(self.estimate - half, self.estimate + half).under(
            Calibrated("design", law, reason)
        )


def calibrated_mean(
    solution: Solution,
    data: ArrayLike,
    *,
    sampling: Sampling | None = None,
    sample: str | None = None,
) -> CalibratedMean:
    r"""Estimate a population mean with calibrated weights, taking their targets as known.

    .. math:: \hat\theta = \sum_i w_i y_i, \qquad
              \widehat{\operatorname{Var}}\,\hat\theta = \widehat{\operatorname{Var}} \sum_i w_i e_i

    e is the residual of y on the columns of the constraints that bind, in a regression weighted by
    :math:`p_i \psi''(x_i)`. What those columns explain adds no error.

    Parameters
    ----------
    solution : Solution
        Optimal, with mass 1. Any constraint that binds must be linear in the means. For limits on
        the weights, use `Bounded` or `Logit`.
    data : array_like, shape (n,)
    sampling : Clusters or TimeSeries, optional
        By default the rows are independent.
    sample : str, optional
        The label of the data's sample, if there are several.

    Returns
    -------
    CalibratedMean

    See Also
    --------
    cvxgel.Margins, Clusters

    References
    ----------
    Deville and Särndal, "Calibration estimators in survey sampling", Journal of the American
    Statistical Association 87, 1992.
    """
    if (
        not isinstance(solution, Solution)
        or solution.status != "optimal"
        or not solution.instance.pool.normalize
    ):
        raise ValueError("calibrated_mean needs an optimal Solution whose weights have mass 1")
    claim, ratios = solution.instance, solution.witness.ratios
    pool = claim.pool
    chosen = claim.pool.choose(sample)
    sheet = read_column(data, "data")
    chosen.require_rows(sheet, "data")
    if Options.read(None, (), sampling).sampling is not None and len(pool.samples) > 1:
        raise ValueError("sampling= is for a problem on one sample")
    linear = linearize(solution, skip_idle=True)
    if any(each.is_curved for each in linear):
        raise ValueError(
            "a curved constraint binds, such as a NormBall, so the weights have no simple "
            "linearization"
        )
    y = on_pool(pool, [Columns(chosen, chosen.select(sheet.values), np.zeros(1))], np.eye(1))
    members = np.repeat(np.eye(len(pool.samples)), [each.size for each in pool], axis=0)
    columns = np.hstack([members, *(each.columns[:, each.binds] for each in linear)])
    columns = columns @ whitening(columns, np.zeros(columns.shape[1]), np.array(pool.masses))
    scores = scores_and_slack(pool, claim.supports(solution.witness.multipliers))[0]
    roots = np.sqrt(pool.masses * claim.divergence.psi(scores)[2])[:, None]
    residuals = y - columns @ np.linalg.lstsq(roots * columns, roots * y)[0]
    terms = (pool.masses * ratios)[:, None] * residuals
    root, df, _ = spread_over(pool, terms - pool.masses[:, None] * terms.sum(), sampling)
    return CalibratedMean(
        float(solution.expectation(sheet.values[:, 0], sample=sample)),
        float(np.linalg.norm(root)),
        df,
    )
