"""Rows that follow each other in time."""

import numpy as np
from scipy import fft

from cvxgel.data.arguments import read_count
from cvxgel.data.arrays import Array
from cvxgel.data.samples import Sample
from cvxgel.inference.sampling.base import Sampling, Spread


class TimeSeries(Sampling):
    r"""The rows are a stationary series, in order of time.

    By default the long-run variance is the mean square of the first :math:`\nu = 0.4 n^{2/3}` cosine
    transforms, which has ν degrees of freedom.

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

    def spread(self, terms: Array, sample: Sample) -> Spread:
        if sample.counts is not None:
            raise ValueError("a TimeSeries has one observation to a row, so it takes no counts")
        series, n = sample.restore(terms), sample.rows
        if self.lags is None:
            count = max(1, int(0.4 * n ** (2 / 3)))
            return Spread(
                np.sqrt(n / count) * fft.dct(series, norm="ortho", axis=0)[1 : count + 1], count
            )
        if (width := self.lags + 1) >= n:
            raise ValueError(f"lags must be below n - 1 = {n - 1}, not {self.lags}")
        # Two rows at the distance j share width - j windows, which is the kernel.
        running = np.cumsum(np.pad(series, ((width, width - 1), (0, 0))), axis=0)
        df = min(n - 1, 1.5 * n / width)
        return Spread((running[width:] - running[:-width]) / np.sqrt(width), df)

    def __repr__(self) -> str:
        return f"TimeSeries({'' if self.lags is None else f'lags={self.lags}'})"
