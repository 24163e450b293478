"""Tests of moment conditions and of means."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvxgel.constraints import Moments
from cvxgel.data.arrays import dense
from cvxgel.data.labels import list_some
from cvxgel.data.tables import read_sheet
from cvxgel.data.targets import read_target
from cvxgel.divergences import EL, Divergence
from cvxgel.inference.calibration import Calibration, require_tractable
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.resampling import RESAMPLES
from cvxgel.inference.results import Result
from cvxgel.inference.whitening import whitening


def moment_test(
    xi: Any,
    divergence: Divergence = EL(),
    *,
    calibration: str = "chi2",
    kurtosis: float | None = None,
    resamples: int = RESAMPLES,
    rng: Any = None,
    n_jobs: int | None = None,
    base_weights: Any = None,
    normalize: bool = True,
) -> Result:
    r"""Test that the rows of `xi` have mean 0.

    .. math:: W = 2n \min \{ I(Q) : Q\xi = 0 \}

    The degrees of freedom q are the rank of `xi`. More than n/2 of them are refused, or more
    than n - 1 by the finite-sample calibrations and by "f" with signed weights: see `ridge_test`.

    Parameters
    ----------
    xi : array_like, shape (n,) or (n, q)
    divergence : Divergence, default EL()
    calibration : str, default "chi2"
        What W is compared with.

        - "chi2": :math:`\chi^2_q`.
        - "f": :math:`q(n - 1)/(n - q)` times :math:`F(q, n - q)`.
        - "bartlett": :math:`(1 + b/n)\chi^2_q`, with b from `bartlett_factor`. For EL, and for
          QuasiEL with eps up to 0.05.
        - "adjusted": :math:`\chi^2_q`, after appending the row :math:`-a\bar\xi` with
          :math:`a = \max(1, \log(n)/2)`.
        - "bootstrap": W on resamples of the centred rows.
        - "pinelis", "exponential": `pinelis_bound` and `exponential_bound`, which hold for
          every n. For QuasiEL and ChiSquare.
    kurtosis : float, optional
        For "exponential": a known upper bound on :math:`E\|\Sigma^{-1/2}\xi\|^4`.
    resamples : int, default 1999
    rng : int or numpy.random.Generator, optional
    n_jobs : int, optional
        The number of joblib workers for the resamples. It does not change the result.
    base_weights : array_like, optional
    normalize : bool, default True
        As in `Problem`.

    Returns
    -------
    Result

    Raises
    ------
    InconclusiveError
        If a solve ends without a certificate.
    """
    read_sheet(xi, "xi", keep_sparse=True, shift=True)
    term = Moments(xi)
    likelihood = Likelihood.read(term.sheet, divergence, base_weights, normalize)
    options = Calibration(calibration, kurtosis, resamples, rng, n_jobs)
    return run_test(term, likelihood, options, "every column of xi has mean 0")


def mean_test(
    data: Any,
    mean: Any,
    divergence: Divergence = EL(),
    *,
    calibration: str = "chi2",
    kurtosis: float | None = None,
    resamples: int = RESAMPLES,
    rng: Any = None,
    n_jobs: int | None = None,
    base_weights: Any = None,
    normalize: bool = True,
) -> Result:
    """Test that `data` have a given mean: `moment_test` of data - mean, with the same options.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, q)
    mean : float, array_like or mapping
        Labels are matched to those of the columns.
    divergence : Divergence, default EL()

    Returns
    -------
    Result

    Examples
    --------
    >>> import cvxgel as gel
    >>> result = mean_test(gel.datasets.nile()["volume"], 950)
    >>> round(result.statistic, 4), round(result.pvalue, 4)
    (3.165, 0.0752)
    """
    sheet = read_sheet(data, "data", shift=True)
    values = read_target(mean, sheet, "mean")
    likelihood = Likelihood.read(sheet, divergence, base_weights, normalize)
    options = Calibration(calibration, kurtosis, resamples, rng, n_jobs)
    named = sheet.columns is not None
    claims = [
        f"{label} = " * named + f"{m:.7g}" for label, m in zip(sheet.labels, values, strict=True)
    ]
    return run_test(Moments(data, mean), likelihood, options, f"the mean is {list_some(claims)}")


def run_test(
    term: Moments, likelihood: Likelihood, options: Calibration, hypothesis: str
) -> Result:
    """Calibrate first, so that a refusal comes before any solve."""
    sample = likelihood.sample
    require_tractable(sample.size, len(term.lower))
    data = sample.select(dense(term.sheet.values))
    rank = whitening(data, term.lower, np.array(sample.masses), term.rounding).shape[1]
    law, adjusted = (
        options.law(likelihood, data, rank, term.rounding),
        replace(options.adjust(likelihood), diagnoses=True),
    )
    solution = (
        adjusted.solve_at(data, term.lower)[0] if adjusted.adjustment else adjusted.solve(term)
    )
    return Result(hypothesis, solution.statistic, rank, options.name, solution, law)
