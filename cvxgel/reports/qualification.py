"""Decide the constraint qualification, by looking for weights that are strictly feasible."""

import numpy as np

from cvxgel.divergences import Bounded, ChiSquare
from cvxgel.duality.certificate import DEFAULT_TOL, Outcome
from cvxgel.duality.form import Form
from cvxgel.solvers.routes import solve_by_any

# What counts as strictly inside a bound that can be reached.
_MARGIN = 1e-6

_HOLDS = (
    "It holds: some feasible weights have every ratio strictly inside the domain of the "
    "conjugate, and meet any curved constraint or family strictly. So the dual's maximum is "
    "attained, and it equals the primal's minimum."
)
_SPLIT = (
    "The primal and the dual still have the same value, but finite multipliers may only come "
    "close to it, and they need not be unique."
)


def qualification(outcome: Outcome) -> tuple[bool | None, str]:
    """Whether it holds, and what follows from that."""
    if outcome.status == "infeasible":
        return False, "It fails: no weights are feasible, so the primal and the dual are infinite."
    form = outcome.form
    if (found := _has_inner_weights(form, outcome)) is False:
        return (
            False,
            f"It fails: all feasible weights have a ratio at the end of its range. {_SPLIT}",
        )
    stricter = [block.tightened(_MARGIN) for block in form.blocks]
    if any(stricter):
        blocks = [strict or block for strict, block in zip(stricter, form.blocks, strict=True)]
        if (found := _has_inner_weights(form.with_blocks(blocks))) is False:
            return False, f"It fails: no weights meet the curved constraints strictly. {_SPLIT}"
    return found, _HOLDS if found else "No solve could decide whether it holds."


def _has_inner_weights(form: Form, outcome: Outcome | None = None) -> bool | None:
    outcome = outcome or solve_by_any(form, DEFAULT_TOL)[1]
    if outcome.status == "infeasible" or outcome.form.pinned is not None:
        return False
    low, high = form.divergence.ratio_range
    if outcome.status == "optimal" and outcome.ratios is not None:
        # Where the cost is infinite at an end, any finite answer is strictly inside it.
        ends = np.array([low, high])
        near = np.abs([outcome.ratios.min(), outcome.ratios.max()] - ends) < _MARGIN
        with np.errstate(all="ignore"):
            if not np.isfinite(form.divergence.cost(ends[near])).any():
                return True
    if not low + _MARGIN <= 1 <= high - _MARGIN:
        return False if form.sample.normalize else None
    narrower = Bounded(ChiSquare(), low + _MARGIN, high - _MARGIN)
    status = solve_by_any(Form(narrower, form.sample, form.blocks), DEFAULT_TOL)[1].status
    return None if status == "inconclusive" else status == "optimal"
