"""Decide the constraint qualification, by looking for weights that are strictly feasible."""

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.witness import Witness
from cvxgel.divergences import Bounded, ChiSquare
from cvxgel.solvers.form import Form
from cvxgel.solvers.routes import settle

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


def qualification(claim: Claim, status: str, witness: Witness) -> tuple[bool | None, str]:
    """Whether it holds, and what follows from that."""
    if status == "infeasible":
        return False, "It fails: no weights are feasible, so the primal and the dual are infinite."
    if (found := _has_inner_weights(claim, status, witness)) is False:
        at_an_end = "all feasible weights have a ratio at the end of its range"
        return False, f"It fails: {at_an_end}. {_SPLIT}"
    blocks = Form.of(claim, by_newton=False).blocks
    stricter = [term.tightened(_MARGIN, blocks[k].unit) for k, term, _ in claim.numbered()]
    if any(stricter):
        claim = claim.with_terms(
            [new or old for new, old in zip(stricter, claim.terms, strict=True)]
        )
        outcome = settle(claim)
        if (found := _has_inner_weights(claim, outcome.status, outcome.witness)) is False:
            return False, f"It fails: no weights meet the curved constraints strictly. {_SPLIT}"
    return found, _HOLDS if found else "No solve could decide whether it holds."


def _has_inner_weights(claim: Claim, status: str, witness: Witness) -> bool | None:
    if status == "infeasible" or witness.faces:
        return False
    divergence, ratios = claim.divergence, witness.ratios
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
        return False if claim.pool.normalize else None
    status = settle(
        claim.with_divergence(Bounded.between(ChiSquare(), low + _MARGIN, high - _MARGIN))
    ).status
    return None if status == "inconclusive" else status != "infeasible"
