"""Semi-infinite constraints: where they touch, and how the exchange method finds that."""

from typing import Any

import numpy as np

from cvxgel.constraints.family import UPPER, FamilyBlock
from cvxgel.plot.style import BLUE, GREY, VERMILION, Axes, axes, finish, line_style, optimal
from cvxgel.problem import Problem
from cvxgel.reports.solution import Solution


def touching(solution: Problem | Solution, term: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw a family's means less their bound, before and after reweighting, and where they touch.

    A band is measured from its middle.

    Parameters
    ----------
    solution : Problem or Solution
    term : ForAll or Dominates, optional
        Needed if the problem has several. Its index must be one-dimensional.

    Returns
    -------
    matplotlib.axes.Axes
    """
    solution = optimal(solution)
    block, form, ax = _family(solution, term), solution._outcome.form, axes(ax)
    t, before, bounds = block.family.profile(np.array(form.masses))
    middle = np.mean(list(bounds.values()), axis=0)
    _, after, scaled = block.family.profile(form.masses * solution._outcome.ratios)
    after = after - np.mean(list(scaled.values()), axis=0)
    joins = {"drawstyle": "steps-post" if block.family.is_stepwise else "default"}
    for side, bound in bounds.items():
        name, dashes = ("upper", "-") if side == UPPER else ("lower", ":")
        ax.plot(t, bound - middle, dashes, color="black", lw=1, label=f"{name} bound")
    ax.plot(t, before - middle, label="the sample P", **line_style(1), **joins)
    ax.plot(t, after, label="the solution Q", **line_style(0), **joins)
    if len(points := solution.multiplier(block.term).points):
        marks = points, np.interp(points, t, after)
        ax.plot(*marks, "o", color="black", fillstyle="none", markersize=9, label="touching points")
    # The sample may be far out of bounds, and the picture is about the solution.
    shown = np.concatenate([after, *(bound - middle for bound in bounds.values())])
    if (spread := np.ptp(shown)) > 0:
        ax.set_ylim(shown.min() - 0.3 * spread, shown.max() + 0.6 * spread)
    origin = "its bound" if len(bounds) == 1 else "the middle of the band"
    return finish(ax, "t", f"{block.term.title}: mean less {origin}")


def exchange(solution: Problem | Solution, term: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the points t at which each round imposed a family, with the statistic that it reached.

    The arguments are those of `touching`.

    Returns
    -------
    matplotlib.axes.Axes
    """
    solution = optimal(solution)
    term, ax = _family(solution, term).term, axes(ax)
    cuts = [(t, k) for k, own in enumerate(solution.rounds) for t in own.points[term]]
    ax.plot(*np.transpose(cuts), "|", color=BLUE, markersize=11, label="imposed in this round")
    for k, point in enumerate(solution.multiplier(term).points):
        ax.axvline(point, color=VERMILION, lw=0.8, ls=":", label=None if k else "touching point")
    shown = range(0, len(solution.rounds), 1 + len(solution.rounds) // 16)
    lines = [(k + 1, *solution.rounds[k][1:]) for k in shown]
    ax.set_yticks(
        shown, [f"{k}:  W ≥ {max(w, 0):.7g},  {violation:.0e}" for k, violation, w in lines]
    )
    ax.set_ylim(len(solution.rounds) + 0.8, -0.5)
    ax.grid(axis="y", color=GREY, alpha=0.15)
    return finish(ax, "t", "round:  statistic,  violation left")


def _family(solution: Solution, term: Any) -> FamilyBlock:
    blocks = [
        block
        for block in solution._outcome.form.blocks
        if isinstance(block, FamilyBlock) and (term is None or block.term is term)
    ]
    if len(blocks) != 1 or blocks[0].family.dimension != 1:
        raise ValueError("term must be one ForAll or Dominates of the problem, over an interval")
    return blocks[0]
