"""Prove that the denominator of a ratio keeps one sign on all the feasible weights."""

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.finite import Between
from cvxgel.checker.judge import Judge
from cvxgel.checker.witness import Witness
from cvxgel.constraints.base import Constraint
from cvxgel.constraints.custom.penalty import Penalty
from cvxgel.constraints.objectives import Objective
from cvxgel.constraints.ratios import ByRow
from cvxgel.data.numeric.columns import Columns
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.routes import settle
from cvxgel.solvers.witnesses.faces import directions_near


def with_positive_denominator(
    ratio: Objective, free: Claim, terms: list[Constraint], budget: float
) -> Objective | None:
    """The ratio, or it with both signs changed: whichever has a denominator proved positive.

    `free` has no constraints, and `terms` are the user's own. The ratio is refused if neither sign
    can be proved. Gives None if the time ran out before that was known.
    """
    assert ratio.below is not None
    below = ByRow.of(ratio.below, free.pool)
    signs = (1, -1) if below.mean() >= 0 else (-1, 1)
    # The other constraints can only raise W, and the solve is far quicker without them.
    has_penalty = any(isinstance(c, Penalty) for term in terms for c in term.constraints)
    for relaxed in [terms] if has_penalty else [[], terms]:
        constrained, costs = free.with_terms(relaxed), []
        for sign in signs:
            claim = _at_most_zero(constrained, below.times(sign))
            proof = None if _is_ruled_out_by_row(claim) else settle(claim).certificate
            if proof is None or proof.status == "infeasible" or proof.lower > budget:
                return ratio.over(sign, below)
            costs.append(proof.upper)
    if not time_left():
        return None
    found = f"reaches 0 at W = {max(costs):.5g}" if max(costs) < np.inf else "may reach 0"
    raise ValueError(
        f"the denominator of {ratio.expression} must be positive on all the feasible set, or "
        f"negative on all of it, but it {found}; lower the budget, or bound it away from 0"
    )


def _at_most_zero(claim: Claim, below: ByRow) -> Claim:
    """The claim, with one more condition: that the denominator is not positive."""
    columns, bound = [], -below.constant
    for sample, column in below.columns.items():
        centre = column[:1] * sample.normalize
        columns.append(Columns(sample, column[:, None], centre))
        bound -= centre[0]
    last = Between(columns, np.full(1, -np.inf), np.full(1, bound))
    return claim.with_conditions([*claim.conditions, last])


def _is_ruled_out_by_row(claim: Claim) -> bool:
    """Whether its last condition fails on every row, as it mostly does. That needs no solve."""
    if claim.terms:
        return False
    form, judge = Form.of(claim, by_newton=True), Judge(claim)
    ray = Candidate(-np.eye(form.product.size)[-1], is_ray=True)
    witnesses = (Witness(each, direction=each) for each in directions_near(form, ray))
    return any(judge(witness).status == "infeasible" for witness in witnesses)
