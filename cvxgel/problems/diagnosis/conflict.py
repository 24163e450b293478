"""Find a minimal list of constraints that cannot hold together."""

import warnings
from collections.abc import Sequence

import cvxpy as cp

from cvxgel.checker.claim import Claim
from cvxgel.checker.written.lifted import EmptySetError
from cvxgel.constraints import Constraint
from cvxgel.constraints.listing import group
from cvxgel.data.samples import Pool
from cvxgel.divergences import Divergence
from cvxgel.solvers.routes import settle


def minimal_conflict(
    divergence: Divergence, pool: Pool, constraints: Sequence[Constraint | cp.Constraint]
) -> list[Constraint | cp.Constraint]:
    """Leave out each constraint in turn, for good if the rest are still infeasible."""

    def status(some: list[Constraint | cp.Constraint]) -> str:
        try:
            return settle(Claim(divergence, pool, group(some))).status if some else "optimal"
        except EmptySetError:
            return "infeasible"

    needed = list(constraints)
    if (whole := status(needed)) == "inconclusive":
        raise RuntimeError("no route could decide whether the problem is feasible")
    if whole != "infeasible":
        return []
    for constraint in constraints:
        others = [other for other in needed if other is not constraint]
        if (without := status(others)) == "infeasible":
            needed = others
        elif without == "inconclusive":
            warnings.warn(
                f"could not decide whether {constraint} is needed, so it is kept", stacklevel=3
            )
    return needed
