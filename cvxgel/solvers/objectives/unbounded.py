"""Show that a penalized statistic W has no lower bound.

The divergence is never negative, so the penalty g has to fall for ever. That makes -g an unbounded
objective, for which `search.py` finds a ray. The checker then sees whether W falls along it too.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.directions import largest_mass
from cvxgel.checker.judge import Judge
from cvxgel.checker.values import Goal, ValueJudge
from cvxgel.checker.witness import Far, Witness
from cvxgel.solvers.objectives.search import Search
from cvxgel.solvers.routes import settle

# If the weights run off too, the divergence takes back part of the fall, and leaves such a share.
_SHARES = (1.0, 1e-2)


@np.errstate(all="ignore")
def endless_descent(judge: Judge, solver: str | None) -> Witness | None:
    """Feasible weights with a ray that the judge accepts, if one is found."""
    for place, _, condition in judge.claim.numbered():
        if not len(rows := condition.penalty_rows):
            continue
        least = settle(judge.claim.without_penalties()).certificate.upper
        # Within a budget only the user's variables run off. With none, unbounded weights may too.
        budgets = [2 * least + 1] + [np.inf] * (largest_mass(judge.claim) == np.inf)
        for budget in budgets if least < np.inf else ():
            goal = Goal(partial(_held_to, judge.claim, place), place, rows[0], budget)
            ray = Search(ValueJudge(goal), solver).propose()
            if not (ray.reached and ray.far):
                continue
            for share in _SHARES:
                far = Far(share * ray.far.level, ray.far.witness)
                witness = replace(ray.reached.witness, faces=(), far=far)
                if judge(witness).status == "unbounded":
                    return witness
    return None


def _held_to(claim: Claim, place: int, level: float) -> Claim:
    """The claim with the constraint -g ≥ level in place of one condition's penalty g."""
    conditions = claim.without_penalties().conditions
    conditions[place] = claim.conditions[place].with_penalty_below(-level)
    return claim.with_conditions(conditions)
