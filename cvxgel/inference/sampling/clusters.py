"""Clusters that were drawn independently, within strata."""

from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from cvxgel.data.arrays import Array
from cvxgel.data.categories import Categories, read_categories, require_present
from cvxgel.data.labels import shared_index
from cvxgel.data.samples import Sample
from cvxgel.inference.sampling.base import Sampling, Spread

# Totals that show less than this share of a variance show only rounding.
_NOTHING_SHOWN = 1e-7


class Clusters(Sampling):
    r"""Rows come in independent clusters, which may be drawn within strata.

    .. math:: \widehat{\operatorname{Var}} = \sum_h \frac{n_h}{n_h - 1} \sum_c (z_{hc} - \bar z_h)^2

    z is a cluster's weighted total, and stratum h has :math:`n_h` clusters. The degrees of freedom
    are the clusters less the strata. There is no finite-population correction.

    Parameters
    ----------
    ids : array_like, shape (n,), optional
        The cluster of each row. By default each observation is its own. The same id in two strata
        means two clusters.
    strata : array_like, shape (n,), optional
        The stratum of each row. By default there is one.

    See Also
    --------
    TimeSeries
    """

    def __init__(self, ids: ArrayLike | None = None, strata: ArrayLike | None = None) -> None:
        if isinstance(ids, str) or isinstance(strata, str):
            raise TypeError(
                "ids and strata must be columns, as in data['village'], not their names"
            )
        self._ids, self._strata = (
            None if given is None else read_categories(given) for given in (ids, strata)
        )
        self.is_independent = ids is None and strata is None

    def spread(self, terms: Array, sample: Sample) -> Spread:
        strata, names = _codes(self._strata, sample, "strata")
        copies = np.array(sample.repeats)
        if self._ids is not None:
            cluster, strata = self._clusters(sample)
            terms = _totals(terms, cluster)
            copies = np.ones(len(strata))
        sizes = np.bincount(strata, copies)
        if sizes.min() < 2:
            where = "" if self._strata is None else f" in the stratum {names[sizes.argmin()]!r}"
            raise ValueError(
                f"there is only one cluster{where}, so its variance cannot be estimated"
            )
        means = _totals(terms, strata) / sizes[:, None]
        deviations = terms / copies[:, None] - means[strata]
        factors = np.sqrt(copies * (sizes / (sizes - 1))[strata])
        return Spread(factors[:, None] * deviations, float(sizes.sum() - len(sizes)))

    def _clusters(self, sample: Sample) -> tuple[Array, Array]:
        """The cluster of each row, and the stratum of each cluster."""
        strata = _codes(self._strata, sample, "strata")[0]
        ids, labels = _codes(self._ids, sample, "ids")
        pairs, cluster = np.unique(strata * len(labels) + ids, return_inverse=True)
        return cluster, pairs // len(labels)

    def fit_effect(self, loadings: Array, basis: Array, sample: Sample) -> tuple[float, float]:
        """Each share is beside that of a plain mean, for which `spread` is already right.

        :meta private:
        """
        if self._ids is None:
            return 1.0, 1.0
        cluster, constant = self._clusters(sample)[0], np.sqrt(sample.masses)[:, None]
        each = [_shown_by_totals(column, basis, cluster) for column in loadings.T]
        for_mean = _shown_by_totals(constant[:, 0], constant, cluster)
        seen, df = np.minimum(np.min(each, axis=0) / for_mean, 1.0)
        return float(seen), float(df)

    def __repr__(self) -> str:
        parts = [
            f"{len(set(categories.levels)):,} {name}"
            for categories, name in ((self._ids, "ids"), (self._strata, "strata"))
            if categories
        ]
        return f"Clusters({', '.join(parts)})"


def _codes(categories: Categories | None, sample: Sample, argument: str) -> tuple[Array, list[Any]]:
    """A number from 0 for the level of each row that takes part, and the levels."""
    if categories is None:
        return np.zeros(sample.size, dtype=int), [None]
    if len(categories.levels) != sample.rows:
        raise ValueError(
            f"{argument} has {len(categories.levels)} rows, but the data have {sample.rows}"
        )
    shared_index([("the data", sample.index), (argument, categories.index)])
    levels = categories.levels if sample.kept is None else compress(categories.levels, sample.kept)
    numbers: dict[Any, int] = {}
    codes = np.array([numbers.setdefault(level, len(numbers)) for level in levels])
    require_present(categories, numbers, argument)
    return codes, list(numbers)


def _shown_by_totals(loading: Array, basis: Array, cluster: Array) -> tuple[float, float]:
    """For independent errors, the clusters' totals of loading · residual have the covariance
    M = diag(d) - BB'. Their sum of squares shows tr M of the true variance Σd, and by
    Satterthwaite's rule it has (tr M)² / tr M² degrees of freedom."""
    d, b = np.bincount(cluster, loading**2), _totals(loading[:, None] * basis, cluster)
    fitted = np.vecdot(b, b)
    trace, square = np.sum(d - fitted), d @ (d - 2 * fitted) + np.sum(np.square(b.T @ b))
    if trace <= _NOTHING_SHOWN * d.sum():
        return 0.0, 0.0
    return trace / d.sum(), trace**2 / max(square, trace**2 / len(d))


def _totals(terms: Array, groups: Array) -> Array:
    return sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups))))) @ terms
