"""Conjugates, the two bounds on the statistic, and the weights that the multipliers give."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from cvxgel.divergences import Divergence, require_divergence
from cvxgel.duality.certificate import DEFAULT_TOL, judge
from cvxgel.duality.form import Form
from cvxgel.inputs import read_column, read_number
from cvxgel.plot.style import GREEN, GREY, Axes, as_list, axes, finish, line_style, optimal, solved
from cvxgel.problem import Problem
from cvxgel.reports.solution import Solution
from cvxgel.solvers.routes import solve_by_any


def conjugates(divergence: Divergence, at: float = 0.5, *, ax: Axes | None = None) -> Axes:
    r"""Draw φ beside φ*, with the line that supports φ at x = `at`.

    Its slope is :math:`y = \varphi'(x)`, and it meets the vertical axis at :math:`-\varphi^*(y)`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    require_divergence(divergence)
    point = np.array([read_number(at, "at", *divergence.domain, strict=True)])
    slope, height = divergence.dphi(point), divergence.phi(point)
    depth, reach = slope * point - height, 1.3 * max(1.5, abs(point[0]), abs(slope[0]))
    grid, ax = np.linspace(-reach, reach, 801), axes(ax)
    x = grid[(divergence.domain[0] < grid) & (grid < divergence.domain[1])]
    y = grid[(divergence.ratio_range[0] <= 1 + grid) & (1 + grid <= divergence.ratio_range[1])]
    with np.errstate(all="ignore"):
        ax.plot(x, divergence.phi(x), label=f"φ(x) of {divergence!r}", **line_style(0))
        ax.plot(y, divergence.conjugate(y), label="its conjugate φ*(y)", **line_style(1))
    ax.plot(
        grid, slope * grid - depth, color=GREEN, lw=1, label=f"line of slope y = {slope[0]:.3g}"
    )
    ax.plot(point, height, "o", color=line_style(0)["color"])
    label = f"φ*({slope[0]:.3g}) = {depth[0]:.3g}, the line's depth at 0"
    ax.vlines([0, slope[0]], [-depth[0], 0], [0, depth[0]], color="black", lw=2.5, label=label)
    ax.axhline(0, color=GREY, lw=0.6)
    ax.set_ylim(-0.6 - 1.5 * depth[0], 2 * max(1, height[0], depth[0]))
    return finish(ax, "x for φ, and y for φ*", "value", "lower right")


def duality_gap(solution: Problem | Solution, *, ax: Axes | None = None) -> Axes:
    """Draw the dual rising, and the primal falling, to meet at W.

    The multipliers go in a straight line from 0 to their best value, and the weights from some
    other feasible choice to theirs. Each point of the two curves is a bound on W. On a face of
    the hull, the ratios that the face forces are held throughout.

    Returns
    -------
    matplotlib.axes.Axes
    """
    solution = optimal(solution)
    outcome, form = solution._outcome, solution._outcome.form
    assert outcome.ratios is not None
    # The same constraints around other base masses give weights that are feasible but not best.
    size = min(0.7, np.sqrt(max(solution.statistic, 1) / form.size))
    masses = form.masses * np.exp(size * np.random.default_rng(0).normal(size=form.size))
    sample = replace(form.sample, masses=masses / masses.sum())
    other = solve_by_any(Form(form.divergence, sample, form.blocks), DEFAULT_TOL)[1]
    first = (
        other.ratios * sample.masses / form.masses if other.status == "optimal" else outcome.ratios
    )
    shares, ax = np.linspace(0, 1, 21), axes(ax)
    with np.errstate(all="ignore"):
        proofs = [
            judge(form, s * outcome.multipliers, first + s * (outcome.ratios - first), DEFAULT_TOL)
            for s in shares
        ]
    lower, upper = np.transpose([(p.certificate.lower, p.certificate.upper) for p in proofs])
    ax.plot(shares, upper, label="primal: feasible weights", **line_style(1))
    ax.plot(shares, lower, label="dual: any multipliers", **line_style(0))
    ax.fill_between(shares, lower, upper, color=GREY, alpha=0.12, label="duality gap")
    ax.axhline(solution.statistic, color=GREY, lw=0.8, label=f"W = {solution.statistic:.5g}")
    return finish(ax, "share of the way to the solution", "bound on W")


def iterations(solution: Problem | Solution, *, ax: Axes | None = None) -> Axes:
    """Draw how far the dual is below W at each of Newton's iterates, beside the model's estimate.

    Returns
    -------
    matplotlib.axes.Axes
    """
    solution = optimal(solution)
    if not solution.iterations:
        raise ValueError(f"{solution.solver} leaves no Newton iterations; solve with 'NEWTON'")
    (duals, predicted), ax = np.transpose(solution.iterations), axes(ax)
    floor = 1e-15 * max(1, solution.statistic)
    left = np.maximum(solution.statistic - duals, floor)
    ax.semilogy(left, marker="o", label="W less the dual value", **line_style(0))
    ax.semilogy(predicted.clip(floor), marker="x", label="predicted by the model", **line_style(1))
    ax.locator_params("x", integer=True)
    return finish(ax, "iteration", "rise still to come")


def ratios(data: Any, solutions: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the ratios dQ/dP against one column, for each of several solutions.

    Parameters
    ----------
    data : array_like, shape (n,)
    solutions : Problem, Solution, or a list or dict of them
        Each is labelled by its key, or else by its divergence.

    Returns
    -------
    matplotlib.axes.Axes
    """
    sheet, ax = read_column(data, "data"), axes(ax)
    named = (
        solutions.items() if isinstance(solutions, Mapping) else product([""], as_list(solutions))
    )
    for k, (name, given) in enumerate(named):
        solution = solved(given)
        form = solution._outcome.form
        form.sample.require_rows(sheet, "data")
        label, points = str(name or form.divergence), np.empty((2, 0))
        if solution.ratios is None:
            label += f": {solution.status}"
        else:
            points = form.sample.select(np.c_[sheet.values, solution.ratios]).T
        style = {"marker": "os^Dv"[k % 5], "color": line_style(k)["color"], "markersize": 3.5}
        # A legend leaves out any label that starts with an underscore.
        ax.plot(*points, linestyle="", alpha=0.8, label=f" {label}", **style)
    ax.axhline(0, color="black", lw=0.6)
    ax.axhline(1, color=GREY, lw=0.6, linestyle=":")
    return finish(ax, sheet.labels[0] if sheet.columns else "data", "ratio dQ/dP")
