"""Sampling weights, clusters and time series, by Rao and Scott's scaling.

W behaves as Σ δ χ²₁, where δ are the eigenvalues of the design's variance over the variance that W
assumes. Satterthwaite's rule matches two moments of that, and F allows for the error in δ.
"""

import numpy as np

from cvxgel.data.arrays import Array
from cvxgel.data.samples import Pool
from cvxgel.inference.calibrations.base import MeanTest, Options
from cvxgel.inference.null_distributions import Fisher
from cvxgel.inference.sampling.base import Sampling, Spread
from cvxgel.inference.sampling.clusters import Clusters

# A design that leaves less than this share of the variance has nothing left to measure it by.
_DEGENERATE = 1e-10


def spread_over(pool: Pool, terms: Array, sampling: Sampling | None) -> Spread:
    """Of Σ terms over all the samples, which are independent of each other."""
    spreads = [(sampling or Clusters()).spread(terms[sample.place], sample) for sample in pool]
    root = np.vstack([spread.root for spread in spreads])
    return Spread(root, sum(spread.df for spread in spreads), spreads[0].doubt)


def design_effect(tested: MeanTest, options: Options) -> Fisher:
    """The law of W. Its factor is Σδ."""
    pool, rows = tested.pool, tested.rows
    root, df, _ = spread_over(pool, np.array(pool.masses)[:, None] * rows, options.sampling)
    ratio = pool.n * root.T @ root
    if not (total := float(np.trace(ratio))) > _DEGENERATE:
        raise ValueError(
            f"under {options.sampling!r} the totals do not vary, so their error cannot be "
            "estimated, as when each cluster has a parameter of its own"
        )
    effective = total**2 / float(np.vdot(ratio, ratio))
    return Fisher(total, effective, effective * df)
