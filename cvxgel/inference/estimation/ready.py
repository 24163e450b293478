"""Moment functions for common parameters, ready for `fit`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxgel.arrays import Array
from cvxgel.inputs import read_column, require_same_row_order


@dataclass(frozen=True, eq=False)
class ReadyMoments:
    """A moment function that brings its own start and names, so that ``fit(moments)`` is enough.

    Attributes
    ----------
    start : ndarray
    names : list of str
        The parameter of interest comes first.
    """

    _function: Callable[..., list[Array]] = field(repr=False)
    start: Array
    names: list[str]

    def __call__(self, theta: Any) -> Array:
        """ξ(θ), with one row per observation."""
        return np.column_stack(self._function(*np.asarray(theta, dtype=float)))


def variance_moments(data: Any) -> ReadyMoments:
    r"""The parameters "variance" and "mean" of one column. The estimate has divisor n.

    .. math:: \xi = \big(x - \mu, \; (x - \mu)^2 - \sigma^2\big)

    Examples
    --------
    >>> import cvxgel as gel
    >>> nile = gel.inference.fit(variance_moments(gel.datasets.nile()["volume"]))
    >>> [round(end) for end in nile.interval("variance")]
    [22077, 37130]
    """
    x = _read_varying(data, "data")

    def moments(variance: float, mean: float) -> list[Array]:
        return [x - mean, (x - mean) ** 2 - variance]

    return ReadyMoments(moments, np.array([x.var(), x.mean()]), ["variance", "mean"])


def correlation_moments(x: Any, y: Any) -> ReadyMoments:
    r"""The parameters "correlation", "mean_x", "mean_y", "variance_x" and "variance_y" of pairs.

    .. math:: \xi = (e, \; f, \; e^2 - \sigma_x^2, \; f^2 - \sigma_y^2, \;
              ef - \rho \sigma_x \sigma_y), \qquad e = x - \mu_x, \quad f = y - \mu_y
    """
    require_same_row_order([("x", read_column(x, "x").index), ("y", read_column(y, "y").index)])
    x, y = _read_varying(x, "x"), _read_varying(y, "y")
    if len(x) != len(y):
        raise ValueError(f"x and y must be paired, but have {len(x)} and {len(y)} rows")

    def moments(
        rho: float, mean_x: float, mean_y: float, var_x: float, var_y: float
    ) -> list[Array]:
        e, f = x - mean_x, y - mean_y
        return [e, f, e * e - var_x, f * f - var_y, e * f - rho * np.sqrt(var_x) * np.sqrt(var_y)]

    start = np.array([np.corrcoef(x, y)[0, 1], x.mean(), y.mean(), x.var(), y.var()])
    names = ["correlation", "mean_x", "mean_y", "variance_x", "variance_y"]
    return ReadyMoments(moments, start, names)


def mean_difference_moments(x: Any, y: Any) -> ReadyMoments:
    r"""The parameters "difference", which is E x - E y, and "mean_y" of two independent samples.

    .. math:: \xi = \big(s \, (z - \Delta - \mu_y), \; (1 - s)(z - \mu_y)\big)

    The rows z are those of x, where s = 1, followed by those of y. For paired samples, use
    `mean_interval` on the differences.
    """
    x, y = _read_varying(x, "x"), _read_varying(y, "y")

    def moments(difference: float, mean_y: float) -> list[Array]:
        return [np.r_[x - mean_y - difference, 0 * y], np.r_[0 * x, y - mean_y]]

    return ReadyMoments(
        moments, np.array([x.mean() - y.mean(), y.mean()]), ["difference", "mean_y"]
    )


def _read_varying(data: Any, argument: str) -> Array:
    column = read_column(data, argument).values[:, 0]
    if np.ptp(column) == 0:
        raise ValueError(f"{argument} is {column[0]:g} in every row, so it has no spread to go by")
    return column
