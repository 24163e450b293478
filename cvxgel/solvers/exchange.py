"""The exchange method: solve a finite relaxation, add what it violates, and solve again."""

from dataclasses import replace

import numpy as np

from cvxgel.duality.certificate import Outcome, Round, audited
from cvxgel.duality.form import Form
from cvxgel.solvers.settle import Route, settle

_MAX_ROUNDS = 100
# The rounds aim this far inside the tolerance, and stop short only when they no longer gain.
_MARGIN = 0.01
_PATIENCE = 4


def exchange(form: Form, route: Route, tol: float) -> Outcome:
    """Solve to a certificate that covers every index of every family."""
    if all(block.is_complete for block in form.blocks):
        return settle(form, route, tol)
    rounds: list[Round] = []
    start, passed, passes = None, None, 0
    for _ in range(_MAX_ROUNDS):
        relaxed = settle(form, route, tol, start)
        if relaxed.status == "infeasible":
            return replace(relaxed, rounds=tuple(rounds))
        if relaxed.ratios is None or not np.isfinite(relaxed.ratios).all():
            outcome = relaxed
            break
        outcome, audits = audited(relaxed, thorough=False)
        certificate = outcome.certificate
        points = {term: own for block in form.blocks for term, own in block.cut_points().items()}
        # A small violation can hide a large error, so the statistic must have settled too.
        moved = abs(certificate.lower - rounds[-1].statistic) if rounds else 0.0
        unsettled = max(certificate.upper - relaxed.certificate.upper, moved * _MARGIN)
        passes += outcome.status == "optimal"
        if outcome.status == "optimal":
            passed = relaxed
        close = (
            unsettled <= _MARGIN * tol * max(1, certificate.lower)
            and certificate.residual <= _MARGIN * tol
        )
        exhausted = not any(audit.refine for audit in audits)
        if exhausted or (outcome.status == "optimal" and (close or passes > _PATIENCE)):
            outcome, audits = audited(relaxed, thorough=True)
            exhausted = outcome.status == "optimal" or not any(audit.refine for audit in audits)
            passed, passes = (passed, passes) if exhausted else (None, 0)
        rounds.append(Round(points, max(audit.residual for audit in audits), certificate.lower))
        if exhausted:
            break
        parts = [
            audit.refine() if audit.refine else part
            for audit, part in zip(audits, form.split(relaxed.multipliers), strict=True)
        ]
        form = form.with_blocks([block for block, _ in parts])
        mass = relaxed.multipliers[: int(form.sample.normalize)]
        start = None if relaxed.form.faces else np.concatenate([mass, *(own for _, own in parts)])
    else:
        outcome = audited(relaxed, thorough=True)[0]
    if outcome.status != "optimal" and passed is not None:
        # More cuts made the problem too hard for the route, but an earlier round may do.
        outcome = audited(passed, thorough=True)[0]
    return replace(outcome, rounds=tuple(rounds))
