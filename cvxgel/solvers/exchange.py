"""The exchange method, for constraints that must hold at every t in an infinite set T.

Each *round* imposes them at finitely many t, the *cuts*. That is a relaxation, so its optimum is a
lower bound on W. Each block then *audits* the weights: it finds where they violate the full
constraint, and offers a refined block with cuts there. The rounds end when the checker accepts the
weights for all of T, or when no block has a cut to add.

`form.py` defines the statistic W, a claim, its form and its blocks. `blocks/roles.py` defines the
price of a violation, and `witnesses/proving.py` the judge.
"""

import numpy as np

from cvxgel.checker.condition import Finding
from cvxgel.checker.judge import Judge
from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.blocks.base import Block
from cvxgel.solvers.blocks.roles import Audit
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left
from cvxgel.solvers.form import Form
from cvxgel.solvers.outcome import Outcome, Round, tighter
from cvxgel.solvers.witnesses.proving import Route, decide, prove

_MAX_ROUNDS = 100
# The rounds aim at this share of the tolerance.
_MARGIN = 0.01
# After this many rounds within the tolerance itself, they give up that aim.
_PATIENCE = 4


def exchange(
    form: Form,
    route: Route,
    judge: Judge,
    start: Array | None = None,
    most_rounds: int | None = None,
) -> Outcome:
    """Solve to a certificate for the whole of every constraint."""
    if form.is_complete:
        return decide(form, route, judge, start)
    tol = judge.tol
    rounds: list[Round] = []
    acceptable, passes = None, 0
    for _ in range(most_rounds or _MAX_ROUNDS):
        relaxed, outcome = decide(form, route, Judge(form.relaxed, tol), start), None
        lower, ratios = relaxed.certificate.lower, relaxed.candidate.ratios
        if ratios is None or not np.isfinite(ratios).all() or not time_left():
            break
        parts = form.split(relaxed.candidate.multipliers)
        audits = [_audit(block, ratios, multipliers, None) for block, multipliers in parts]
        # A small violation can hide a large error, so the statistic must have settled too.
        moved = abs(lower - rounds[-1].statistic) if rounds else 0.0
        # To first order, the violations are worth 2n times their price in W. Allow twice that.
        error = 4 * form.n * sum(audit.price for audit in audits) / max(1, abs(lower))
        violation = max(audit.residual for audit in audits)
        if relaxed.status == "optimal" and max(error, violation) <= tol:
            acceptable, passes = relaxed, passes + 1
        settled = max(error, violation, _MARGIN * moved / max(1, abs(lower))) <= _MARGIN * tol
        exhausted = not any(audit.refine for audit in audits)
        if exhausted or (acceptable is relaxed and (settled or passes > _PATIENCE)):
            outcome = _whole(relaxed, judge)
            if outcome.status == "inconclusive" and (findings := outcome.certificate.findings):
                # The checker found violations that the audits missed, so cut there.
                audits = [
                    _audit(block, ratios, multipliers, finding)
                    for (block, multipliers), finding in zip(parts, findings, strict=True)
                ]
                violation = max(audit.residual for audit in audits)
                exhausted = not any(audit.refine for audit in audits)
                acceptable, passes = (acceptable, passes) if exhausted else (None, 0)
        rounds.append(Round(_cut_points(form), violation, lower))
        if exhausted or (outcome and outcome.status != "inconclusive"):
            break
        parts = [a.refine() if a.refine else part for a, part in zip(audits, parts, strict=True)]
        form = Form(form.claim, [block for block, _ in parts])
        start = (
            None
            if relaxed.form.faces
            else np.concatenate([multipliers for _, multipliers in parts])
        )
    outcome = outcome or _whole(relaxed, judge)
    if outcome.status == "inconclusive" and acceptable not in (None, relaxed):
        # More cuts made the problem too hard for the route, but an earlier round may do.
        outcome = tighter(outcome, _whole(acceptable, judge))
    return outcome._replace(rounds=tuple(rounds))


def _audit(block: Block, ratios: Array, multipliers: Array, finding: Finding | None) -> Audit:
    """A complete block leaves nothing out. What it misses is the route's error, not a cut."""
    part = block.as_relaxation
    return part.audit(ratios, multipliers, finding) if part and not part.is_exact else Audit()


def _whole(relaxed: Outcome, judge: Judge) -> Outcome:
    """Check the answer to a relaxation against the whole claim."""
    candidate = relaxed.candidate if time_left() else relaxed.candidate._replace(ratios=None)
    outcome = prove(relaxed.form, candidate, judge)
    return outcome._replace(
        note=relaxed.note if time_left() else OUT_OF_TIME, iterations=relaxed.iterations
    )


def _cut_points(form: Form) -> dict[object, Array]:
    parts = {term: form.blocks[k].as_relaxation for k, term, _ in form.claim.numbered()}
    found = {term: part.cut_points() for term, part in parts.items() if part}
    return {term: points for term, points in found.items() if points is not None}
