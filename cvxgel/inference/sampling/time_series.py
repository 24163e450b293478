"""Rows that follow each other in time."""

import numpy as np
import scipy

from cvxgel.data.arguments import read_count
from cvxgel.data.arrays import Array
from cvxgel.data.samples import Sample
from cvxgel.inference.sampling.base import Influence, Sampling, Spread
from cvxgel.inference.whitening import standardized

# A series that looks more persistent than this is corrected as if it were not.
_MOST_PERSISTENT = 0.95


class TimeSeries(Sampling):
    r"""The rows are a stationary series, in order of time.

    By default the long-run variance is the mean square of the first :math:`\nu = 0.4 n^{2/3}`
    cosine transforms, which has ν degrees of freedom. It is raised by what those frequencies would
    miss in a first-order autoregression that is as persistent as the series.

    Parameters
    ----------
    lags : int, optional
        Use Newey and West's estimate with so many lags: the Bartlett kernel, with no small-sample
        factor. It needs many lags to hold the level under strong dependence.

    See Also
    --------
    Clusters
    """

    def __init__(self, lags: int | None = None) -> None:
        self.lags = lags if lags is None or lags == 0 else read_count(lags, "lags")

    def spread(self, influence: Influence, sample: Sample) -> Spread:
        if sample.counts is not None:
            raise ValueError("a TimeSeries has one observation to a row, so it takes no counts")
        series, n = sample.restore(influence.errors), sample.rows
        if self.lags is None:
            count = max(1, int(0.4 * n ** (2 / 3)))
            transforms = scipy.fft.dct(series, norm="ortho", axis=0)[1 : count + 1]
            return Spread(transforms * np.sqrt(n / count / _share_seen(series, count)), count)
        if (width := self.lags + 1) >= n:
            raise ValueError(f"lags must be below n - 1 = {n - 1}, not {self.lags}")
        # Two rows at the distance j share width - j windows, which is the kernel.
        running = np.cumsum(np.pad(series, ((width, width - 1), (0, 0))), axis=0)
        df = min(n - 1, 1.5 * n / width)
        return Spread((running[width:] - running[:-width]) / np.sqrt(width), df)

    def __repr__(self) -> str:
        return f"TimeSeries({'' if self.lags is None else f'lags={self.lags}'})"


def _share_seen(series: Array, count: int) -> float:
    """An autoregression's mean spectrum at the first frequencies, over its spectrum at 0."""
    white = standardized(series, np.full(len(series), 1 / len(series)))
    if not white.size:
        return 1.0
    rho = np.clip(np.vdot(white[1:], white[:-1]) / white.size, 0, _MOST_PERSISTENT)
    frequencies = np.pi * np.arange(1, count + 1) / len(series)
    return float(np.mean((1 - rho) ** 2 / (1 + rho**2 - 2 * rho * np.cos(frequencies))))
