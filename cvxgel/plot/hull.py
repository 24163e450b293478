"""The convex hull of the data, and what happens inside and outside it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import ConvexHull

from cvxgel.arrays import Array
from cvxgel.constraints import Moments
from cvxgel.divergences import EL, Divergence
from cvxgel.inference import MeanRegion, ProfileRegion
from cvxgel.inputs import read_column, read_number, read_sheet
from cvxgel.plot.style import BLUE, GREY, SKY, VERMILION, Axes, as_list, axes, finish, line_style
from cvxgel.problem import Problem


def profile(
    data: Any,
    divergences: Divergence | Sequence[Divergence] = EL(),
    *,
    at: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw W against the hypothesized mean of one column, with the hull shaded.

    Parameters
    ----------
    data : array_like, shape (n,)
    divergences : Divergence or list of them, default EL()
    at : float, optional
        Where to draw the tangent to the first curve, whose slope is 2nλ. By default, half way
        from the mean to the largest value.

    Returns
    -------
    matplotlib.axes.Axes
    """
    sheet, divergences, ax = read_column(data, "data"), as_list(divergences), axes(ax)
    x = sheet.values[:, 0]
    at = (x.mean() + x.max()) / 2 if at is None else read_number(at, "at")
    low, high, margin = x.min(), x.max(), 0.15 * np.ptp(x)
    edge = np.ptp(x) * np.geomspace(1e-4, 1e-2, 5)
    means = np.linspace(min(low, at) - margin, max(high, at) + margin, 121)
    means = np.sort(np.r_[means, low + edge, high - edge, low, high])
    ax.axvspan(low, high, color=SKY, alpha=0.15, lw=0, label="convex hull of the data")
    for k, divergence in enumerate(divergences):
        curve = [Problem(divergence, [Moments(x, mean)]).solve().statistic for mean in means]
        ax.plot(means, curve, label=repr(divergence), **line_style(k))
    solution = Problem(divergences[0], [term := Moments(x, at)]).solve()
    top = len(x) * np.ptp(x) ** 2 / 2 / (x.var() or 1)
    if solution.status == "optimal":
        slope, offsets = 2 * len(x) * solution.multiplier(term), np.array([-margin, 0, margin])
        tangent = at + offsets, solution.statistic + slope * offsets
        ax.plot(
            *tangent, "o-", color="black", lw=1, markevery=[1], label=f"slope 2nλ = {slope:.4g}"
        )
        top = max(top, 1.5 * solution.statistic)
    ax.plot(x, 0 * x, "|", color=GREY)
    ax.set_ylim(-0.03 * top, top)
    return finish(ax, f"mean of {sheet.labels[0] if sheet.columns else 'the data'}", "statistic W")


def region(regions: Any, *, ax: Axes | None = None) -> Axes:
    """Draw two-dimensional confidence regions; those for a mean are drawn over their data.

    Parameters
    ----------
    regions : MeanRegion, ProfileRegion, or a list of them

    Returns
    -------
    matplotlib.axes.Axes
    """
    regions = as_list(regions)
    if not regions or not all(isinstance(own, MeanRegion | ProfileRegion) for own in regions):
        raise TypeError("give what mean_region or Fit.region returns, or a list of such regions")
    edges, first, ax = [own.boundary(60) for own in regions], regions[0], axes(ax)
    if isinstance(first, MeanRegion):
        ax.plot(*first._data.T, ".", color=GREY, alpha=0.6, label="data")
    for k, (own, edge) in enumerate(zip(regions, edges, strict=True)):
        label = f"{100 * own.level:g}%, {own.divergence!r}"
        ax.plot(*np.r_[edge, edge[:1]].T, label=label, **line_style(k))
    ax.plot(*first.centre, "+", color="black", label="estimate")
    return finish(ax, *first.names)


def separation(data: Any, target: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the line that proves that no probability weights reach `target`.

    Parameters
    ----------
    data : array_like, shape (n, 2)
    target : array_like or mapping

    Returns
    -------
    matplotlib.axes.Axes
    """
    sheet, term = read_sheet(data, "data"), Moments(data, target)
    if (rows := sheet.values).shape[1] != 2:
        raise ValueError(f"data must have two columns, not {rows.shape[1]}")
    solution = Problem(EL(), [term]).solve()
    if solution.status != "infeasible":
        raise ValueError(f"no line separates the target from the data. {solution.message}")
    normal, goal, ax = solution.direction(term), term.lower, axes(ax)
    ax.fill(*_corners(rows).T, color=SKY, alpha=0.25, lw=0, label="convex hull")
    ax.plot(*rows.T, ".", color=BLUE, label="data")
    ax.plot(*goal, "*", color=VERMILION, markersize=13, label="target")
    middle = (goal + rows[(rows @ normal).argmax()]) / 2
    size = np.ptp(np.r_[rows, goal[None]], axis=0)
    along = np.array([-normal[1], normal[0]])
    along = along / np.max(np.abs(along) / np.where(size > 0, size, 1)) / 100
    ax.axline(middle, middle + along, color="black", linestyle="--", label="separating line")
    return finish(ax, *sheet.labels)


def _corners(rows: Array) -> Array:
    # Joggling lets rows that lie on one line have a hull too.
    scaled = (rows - rows[0]) / (np.ptp(rows, axis=0) + np.finfo(float).tiny)
    return rows[ConvexHull(scaled, qhull_options="QJ").vertices] if len(rows) > 3 else rows
