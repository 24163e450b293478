"""Tests of moment conditions and of means."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cvxgel.constraints import Moments
from cvxgel.data.arguments import require_choice
from cvxgel.data.arrays import dense
from cvxgel.data.labels import list_some
from cvxgel.data.tables import read_sheet
from cvxgel.data.targets import read_target
from cvxgel.divergences import EL, Divergence
from cvxgel.inference.calibrations.base import RESAMPLES, MeanTest, Options, Seed
from cvxgel.inference.calibrations.choice import CALIBRATIONS, calibrate, require_tractable
from cvxgel.inference.likelihood import Likelihood
from cvxgel.inference.null_distributions import OneSided
from cvxgel.inference.results import Result
from cvxgel.inference.sampling.base import Sampling
from cvxgel.inference.whitening import whitening

_SIDES = {"two-sided": (0, ""), "less": (-1, "at least "), "greater": (1, "at most ")}


def moment_test(
    xi: ArrayLike,
    divergence: Divergence = EL(),
    *,
    calibration: str | None = None,
    kurtosis: float | None = None,
    resamples: int = RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    base_weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    sampling: Sampling | None = None,
    normalize: bool = True,
) -> Result:
    r"""Test that the rows of `xi` have mean 0.

    .. math:: W = 2n \min \{ I(Q) : Q\xi = 0 \}

    The degrees of freedom q are the rank of `xi`. More than n/2 of them are refused, or more
    than n - 1 by the finite-sample calibrations and by "f" under ChiSquare: see `ridge_test`.

    Parameters
    ----------
    xi : array_like, shape (n,) or (n, q)
    divergence : Divergence, default EL()
    calibration : str, optional
        What W is compared with. By default it is "chi2" where that is predicted to be accurate, and
        else "bootstrap"; and it allows for `base_weights` and `sampling`. The result says why.

        - "chi2": :math:`\chi^2_q`.
        - "f": :math:`q(n - 1)/(n - q)` times :math:`F(q, n - q)`. Under ChiSquare, W is first
          converted to Hotelling's T², which makes this exact for Gaussian rows.
        - "bartlett": :math:`(1 + b/n)\chi^2_q`, with b from `bartlett_factor`. For EL, and for
          QuasiEL with eps up to :math:`20 n^{-3/2}`.
        - "adjusted": :math:`\chi^2_q`, after appending the row :math:`-a\bar\xi` with
          :math:`a = \max(1, \log(n)/2)`.
        - "bootstrap": W on resamples of the centred rows.
        - "pinelis", "exponential": `pinelis_bound` and `exponential_bound`, which hold for
          every n. For QuasiEL and ChiSquare.
    kurtosis : float, optional
        For "exponential": a known upper bound on :math:`E\|\Sigma^{-1/2}\xi\|^4`.
    resamples : int, default 1999
    rng : int or numpy.random.Generator, optional
        By default a fixed seed, so that the same call gives the same answer.
    n_jobs : int, optional
        The number of joblib workers for the resamples. It does not change the result.
    base_weights : array_like, optional
        Sampling weights.
    counts : array_like, optional
        Frequencies: row i stands for ``counts[i]`` observations.
    sampling : Clusters or TimeSeries, optional
        How the rows were drawn, if not independently.
    normalize : bool, default True
        As in `Problem`.

    Returns
    -------
    Result

    Raises
    ------
    InconclusiveError
        If a solve ends without a certificate.

    See Also
    --------
    mean_test, constraint_test, ridge_test, sup_test

    References
    ----------
    Owen, *Empirical Likelihood*, Chapman and Hall/CRC, 2001.
    """
    read_sheet(xi, "xi", keep_sparse=True, shift=True)
    term = Moments(xi)
    likelihood = Likelihood.read(term.sheet, divergence, base_weights, normalize, counts)
    options = Options.read(calibration, CALIBRATIONS, sampling, resamples, rng, n_jobs, kurtosis)
    return run_test(term, likelihood, options, "every column of xi has mean 0")


def mean_test(
    data: ArrayLike,
    mean: Any,
    divergence: Divergence = EL(),
    *,
    alternative: str = "two-sided",
    calibration: str | None = None,
    kurtosis: float | None = None,
    resamples: int = RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    base_weights: ArrayLike | None = None,
    counts: ArrayLike | None = None,
    sampling: Sampling | None = None,
    normalize: bool = True,
) -> Result:
    """Test that `data` have a given mean: `moment_test` of data - mean, with the same options.

    Parameters
    ----------
    data : array_like, shape (n,) or (n, q)
    mean : float, array_like or mapping
        Labels are matched to those of the columns.
    divergence : Divergence, default EL()
    alternative : {"two-sided", "less", "greater"}, default "two-sided"
        "greater" tests that the mean of one column is at most `mean`, against its being greater.
    calibration : str, optional
    kurtosis : float, optional
    resamples : int, default 1999
    rng : int or numpy.random.Generator, optional
    n_jobs : int, optional
    base_weights, counts : array_like, optional
    sampling : Clusters or TimeSeries, optional
    normalize : bool, default True
        As in `moment_test`.

    Returns
    -------
    Result

    See Also
    --------
    mean_interval, mean_region

    Examples
    --------
    >>> import cvxgel as gel
    >>> result = mean_test(gel.datasets.nile()["volume"], 950)
    >>> round(result.statistic, 4), round(result.pvalue, 4)
    (3.165, 0.0752)
    """
    sheet = read_sheet(data, "data", shift=True)
    values = read_target(mean, sheet, "mean")
    likelihood = Likelihood.read(sheet, divergence, base_weights, normalize, counts)
    options = Options.read(calibration, CALIBRATIONS, sampling, resamples, rng, n_jobs, kurtosis)
    named = sheet.columns is not None
    claims = [
        (f"{label} = " if named else "") + f"{m:.7g}"
        for label, m in zip(sheet.labels, values, strict=True)
    ]
    require_choice(alternative, "alternative", list(_SIDES))
    side, relation = _SIDES[alternative]
    if side and len(values) > 1:
        raise ValueError("a one-sided test is for one column; for several, use constraint_test")
    hypothesis = f"the mean is {relation}{list_some(claims)}"
    return run_test(Moments(data, mean), likelihood, options, hypothesis, side)


def run_test(
    term: Moments, likelihood: Likelihood, options: Options, hypothesis: str, side: int = 0
) -> Result:
    """Calibrate first, so that a refusal comes before any solve."""
    sample = likelihood.sample
    require_tractable(sample.size, len(term.lower))
    data = sample.select(dense(term.sheet.values))
    rank = whitening(data, term.lower, np.array(sample.masses), term.rounding).shape[1]
    tested = MeanTest(likelihood.divergence, likelihood.pool, data, rank, term.rounding, side=side)
    calibrated = calibrate(tested, options)
    adjusted = replace(likelihood.adjusted(options.calibration), diagnoses=True)
    solution = (
        adjusted.solve_at(data, term.lower)[0] if adjusted.adjustment else adjusted.solve(term)
    )
    if side:
        if options.calibration in ("pinelis", "exponential"):
            raise ValueError(f"calibration={options.calibration!r} bounds both tails together")
        law = OneSided(calibrated.law, solution.statistic)
        calibrated = calibrated._replace(law=law)
        if side * (sample.masses @ (data - term.lower)) <= 0:
            lower, upper = (None, term.lower) if side > 0 else (term.lower, None)
            solution = likelihood.solve(Moments(data, lower=lower, upper=upper))
            return Result(
                hypothesis, 0.0, rank, solution, calibrated, _ceiling=adjusted.ceiling
            ).drawn()
    return Result(
        hypothesis, solution.statistic, rank, solution, calibrated, _ceiling=adjusted.ceiling
    ).drawn()
