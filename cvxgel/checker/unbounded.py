"""Rays: a feasible start, and a point so far out that only its direction can be seen.

That is how an objective is shown to have no upper bound, and a penalized W to have no lower one.
"""

from collections.abc import Sequence

import numpy as np

from cvxgel.checker.bounds import check
from cvxgel.checker.claim import Claim
from cvxgel.checker.condition import Condition
from cvxgel.checker.tolerances import ABSURDLY_FAR, DEFAULT_TOL, HIGHEST_LEVEL
from cvxgel.checker.witness import Witness
from cvxgel.data.numeric.arrays import Array


def usual_moves(condition: Condition, row: int) -> Array:
    """How far a row moves with each mean's standard error, and with its variables."""
    loadings = condition.loadings(row)
    return np.concatenate([loadings.moments * condition.standard_errors, [loadings.variables]])


def reach_of(conditions: Sequence[Condition], moves: Array, level: float) -> float | None:
    """How many of its usual `moves` out a level is, if that is far enough to stand for a ray.

    Only the direction can be seen from there, so what is forgiven grows by this factor.
    """
    largest = max(1.0, *(condition.largest_number() for condition in conditions))
    if not (ABSURDLY_FAR * largest <= level <= HIGHEST_LEVEL and moves.any()):
        return None
    # The least term may be the one that runs off, but the rounding of the others must be small.
    return float(level / max(moves[moves > 0].min(), DEFAULT_TOL * moves.sum()))


def falls_for_ever(claim: Claim, depth: float, far: Witness) -> bool:
    """Whether `far` is feasible with W ≤ -depth, at a depth that stands for a ray."""
    moves = [usual_moves(each, row) for each in claim.conditions for row in each.penalty_rows]
    reach = reach_of(claim.conditions, np.concatenate([np.zeros(0), *moves]), depth)
    weights = Witness((), far.ratios, far.auxiliary)
    return reach is not None and check(claim, weights, DEFAULT_TOL, reach).upper <= -depth
