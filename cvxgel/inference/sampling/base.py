"""What a sampling scheme provides: the variance of a weighted total."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from cvxgel.data.arrays import Array
from cvxgel.data.samples import Sample


class Spread(NamedTuple):
    """The variance of Σ terms is estimated by root' root, with so many degrees of freedom."""

    root: Array
    df: float
    # Why no test can rest on it, if that is so.
    doubt: str = ""


class Sampling(ABC):
    """A sampling scheme: `Clusters` or `TimeSeries`."""

    # Whether it says no more than that the rows are independent.
    is_independent = False

    @abstractmethod
    def spread(self, terms: Array, sample: Sample) -> Spread:
        """`terms` has a row for each row that takes part, and its columns sum to 0.

        :meta private:
        """

    def fit_effect(self, loadings: Array, basis: Array, sample: Sample) -> tuple[float, float]:
        """What a regression does to `spread`: the share of the variance that it still shows, and
        the share of its degrees of freedom. Some coefficients are ``loadings.T @ errors``, and the
        residuals are orthogonal to the orthonormal `basis`.

        :meta private:
        """
        return 1.0, 1.0


def require_independent(sampling: Sampling | None, function: str) -> None:
    """Refuse a scheme that a function cannot honour."""
    if sampling is not None and not getattr(sampling, "is_independent", False):
        raise ValueError(
            f"{function} cannot honour sampling={sampling!r}, as it needs independent rows; use "
            "moment_test, or make one row of each cluster's totals"
        )
