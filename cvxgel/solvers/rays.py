"""Prove that an objective is unbounded, by a feasible point that is absurdly far along a ray.

The constraints are convex, so all of the way there is feasible too. So far out every constant is
lost to rounding, and the checker sees only the direction: it is a direction of recession, to the
same rounding as any direction that proves infeasibility.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from cvxgel.checker.bounds import check
from cvxgel.checker.claim import Claim
from cvxgel.checker.judge import Judge
from cvxgel.checker.tolerances import ZERO_SUM
from cvxgel.checker.witness import Witness
from cvxgel.solvers.form import Form
from cvxgel.solvers.repair import check_repaired

if TYPE_CHECKING:
    from cvxgel.solvers.levels import Probe

# Its square is still a double.
FAR = 1e100
# What is left of the start in a direction between two solves is repaired, up to this residual.
_REPAIRABLE = 0.1


def is_ray(
    at: Callable[[float], Claim], near: "Probe", far: "Probe", budget: float, tol: float
) -> bool:
    """Whether the objective goes on rising along the line through two solves."""
    first, second = near.answer.witness, far.answer.witness
    assert first.ratios is not None
    assert second.ratios is not None
    claim = at(far.level + FAR * (far.level - near.level) / 2)
    low, high = claim.divergence.ratio_range
    # Within a budget the weights cannot run off, so only the user's own variables can.
    change = (second.ratios - first.ratios) * (budget == np.inf)
    change = change.clip(np.where(np.isinf(low), low, 0), np.where(np.isinf(high), high, 0))
    both = first.auxiliary.keys() & second.auxiliary.keys()
    for least in (0.0, tol):  # A move that is small beside the level's may be a solver's error.
        auxiliary = {}
        for k in both:
            move = second.auxiliary[k] - first.auxiliary[k]
            is_real = np.abs(move) > least * np.abs(move).max()
            auxiliary[k] = second.auxiliary[k] + FAR * move * is_real
        witness = Witness((None,) * len(claim.conditions), second.ratios + FAR * change, auxiliary)
        certificate = check(claim, witness, tol)
        if budget == np.inf:
            with suppress(ValueError):
                form = Form.of(claim, by_newton=True)
                certificate = check_repaired(form, Judge(claim, tol), witness, _REPAIRABLE)[0]
        is_feasible = certificate.residual <= tol and all(f.feasible for f in certificate.findings)
        if is_feasible and certificate.upper <= budget + ZERO_SUM:
            return True
    return False
