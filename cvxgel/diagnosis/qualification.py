"""Decide the constraint qualification, by looking for weights that are strictly feasible."""

import numpy as np

from cvxgel.checker import DEFAULT_TOL, Witness
from cvxgel.constraints import Instance
from cvxgel.divergences import Bounded, ChiSquare
from cvxgel.solvers.routes import solve_instance, status_of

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


def qualification(instance: Instance, status: str, witness: Witness) -> tuple[bool | None, str]:
    """Whether it holds, and what follows from that."""
    if status == "infeasible":
        return False, "It fails: no weights are feasible, so the primal and the dual are infinite."
    if (found := _has_inner_weights(instance, status, witness)) is False:
        at_an_end = "all feasible weights have a ratio at the end of its range"
        return False, f"It fails: {at_an_end}. {_SPLIT}"
    stricter = [term.tightened(_MARGIN) for term in instance.terms]
    if any(stricter):
        instance = instance.with_terms(
            [new or old for new, old in zip(stricter, instance.terms, strict=True)]
        )
        outcome = solve_instance(instance, None, DEFAULT_TOL)[1]
        if (found := _has_inner_weights(instance, outcome.status, outcome.witness)) is False:
            return False, f"It fails: no weights meet the curved constraints strictly. {_SPLIT}"
    return found, _HOLDS if found else "No solve could decide whether it holds."


def _has_inner_weights(instance: Instance, status: str, witness: Witness) -> bool | None:
    if status == "infeasible" or witness.faces:
        return False
    divergence, ratios = instance.divergence, witness.ratios
    low, high = divergence.ratio_range
    if status != "inconclusive" and ratios is not None:
        # Where the cost is infinite at an end, any finite answer is strictly inside it.
        ends = np.where(
            ratios - low < _MARGIN, low, np.where(high - ratios < _MARGIN, high, np.nan)
        )
        with np.errstate(all="ignore"):
            if not np.isfinite(divergence.cost(ends))[~np.isnan(ends)].any():
                return True
    if not np.all((low + _MARGIN <= 1) & (high - _MARGIN >= 1)):
        return False if instance.pool.normalize else None
    status = status_of(
        instance.with_divergence(Bounded.between(ChiSquare(), low + _MARGIN, high - _MARGIN))
    )
    return None if status == "inconclusive" else status != "infeasible"
