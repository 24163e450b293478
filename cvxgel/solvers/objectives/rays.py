"""Show that an objective is unbounded, by a feasible point that is absurdly far along a ray.

A backend that finds no bound gives a direction d in which the level rises for ever. From a feasible
start z, the point is z + FAR · d. The constraints are convex, so all the way there is feasible too.
"""

from contextlib import suppress

import numpy as np

from cvxgel.checker.values import AtLevel, ValueJudge, ValueWitness
from cvxgel.checker.witness import Witness
from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.form import Form
from cvxgel.solvers.newton.level_steps import Ray
from cvxgel.solvers.witnesses.repair import check_repaired

# Its square is still a double.
FAR = 1e100
# A backend's direction is only nearly feasible. Its weights are repaired, up to this residual.
_REPAIRABLE = 0.1


def far_along_a_ray(judge: ValueJudge, start: AtLevel, ray: Ray) -> ValueWitness | None:
    """A point far out from the start, if the judge accepts one."""
    origin, budget = start.witness, judge.goal.budget
    level = start.level + FAR * ray.increase / 2
    if origin.ratios is None or (of_ray := judge.far_out(level)) is None:
        return None
    claim = of_ray.claim
    low, high = claim.divergence.ratio_range
    # Within a budget the weights cannot run off, so only the user's own variables can.
    change = ray.ratios * (budget == np.inf)
    change = np.clip(change, np.where(np.isinf(low), low, 0), np.where(np.isinf(high), high, 0))
    # Try the move as it is; without its tiny entries, which may be a solver's error; and
    # with the variables' part shortened too, which leaves slack in the constraints.
    for least, share in ((0.0, 1.0), (judge.tol, 1.0), (judge.tol, 0.75)):
        auxiliary = dict(origin.auxiliary)
        for k in auxiliary.keys() & ray.points.keys():
            move, unit = ray.points[k]
            auxiliary[k] = auxiliary[k] + share * FAR * unit * _without_tiny(move, least)
        ratios = origin.ratios + FAR * _without_tiny(change, least)
        witness = Witness((None,) * len(claim.conditions), ratios, auxiliary)
        if budget == np.inf:
            with suppress(ValueError):
                form = Form.of(claim, by_newton=True)
                witness = check_repaired(form, of_ray, witness, _REPAIRABLE)[1]
        found = ValueWitness(start, far=AtLevel(level, witness))
        if judge(found).status == "unbounded":
            return found
    return None


def _without_tiny(move: Array, share: float) -> Array:
    return move * (np.abs(move) > share * np.abs(move).max())
