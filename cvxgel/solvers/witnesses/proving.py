"""Turn a route's candidates into witnesses, until the checker accepts one.

A *candidate* is in the solvers' terms (solvers/form.py), and is accurate only to their tolerance.
A *witness* is in the checker's terms, with its weights repaired or its direction made exact. The
*judge* is the checker, bound to one claim.

`faces.py` explains the directions, which prove infeasibility or *pin* some ratios to an end of
their range. `repair.py` repairs the weights. A *relaxed* claim has only finitely many of an
infinite family of constraints: see `solvers/exchange.py`.
"""

from collections.abc import Callable, Iterator

import numpy as np

from cvxgel.checker.judge import Judge
from cvxgel.checker.witness import Witness
from cvxgel.data.numeric.arrays import ROUNDING, Array
from cvxgel.solvers.cones.backends import BackendError
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.outcome import Iteration, Outcome, tighter
from cvxgel.solvers.witnesses.faces import along_faces, sharpen
from cvxgel.solvers.witnesses.repair import auxiliary_of, check_repaired

# Takes a form, multipliers to start from, and a list in which to note its iterations.
Route = Callable[[Form, Array | None, list[Iteration]], Iterator[tuple[Form, Candidate]]]

# A route's weights are worth repairing up to this residual.
REPAIRABLE = 1e-4
# Ratios that are all below this stand for the zero measure, which has no scale to round to.
_COLLAPSED = 1e4 * ROUNDING


def decide(form: Form, route: Route, judge: Judge, start: Array | None = None) -> Outcome:
    """Solve a form as it stands, for a judge of its relaxed claim.

    On a face, pin its rows and solve what is left.
    """
    trace: list[Iteration] = []
    best, note = None, ""
    try:
        for about, candidate in route(form, start, trace):
            if candidate.is_ray:
                about = about.far_along(candidate.multipliers)
                if (found := sharpen(about, candidate)) is None:
                    continue
                if found.pinned is not None:
                    return decide(form.on_face(found.ray.multipliers, found.pinned), route, judge)
                candidate = found.ray
            outcome = prove(
                about,
                candidate,
                judge if judge.claim is about.relaxed else Judge(about.relaxed, judge.tol),
            )
            if outcome.status != "inconclusive":
                return outcome._replace(iterations=trace)
            best = outcome if best is None else tighter(best, outcome)
    except (BackendError, np.linalg.LinAlgError) as error:
        note = str(error)
    # Without a Penalty λ = 0 proves W ≥ 0, which may be more than any candidate did.
    trivial = prove(form, Candidate(np.zeros(form.product.size)), judge)
    if best is None or not best.certificate.lower >= trivial.certificate.least:
        best = trivial if best is None else trivial._replace(candidate=best.candidate)
    return best._replace(note=note if time_left() else OUT_OF_TIME, iterations=trace)


def prove(form: Form, candidate: Candidate, judge: Judge) -> Outcome:
    """Make a witness of a candidate, for a judge of the whole claim or of the relaxed one."""
    claim = judge.claim
    best = None
    faces = tuple(form.express(Candidate(face, is_ray=True), claim) for face in form.faces)
    for tried in along_faces(form, candidate):
        expressed = form.express(tried, claim)
        if tried.is_ray:
            witness = Witness(expressed, None, {}, faces if tried is candidate else (), expressed)
        else:
            ratios = None if tried.ratios is None else _collapse(form, tried.ratios)
            witness = Witness(expressed, ratios, auxiliary_of(form, tried), faces)
        certificate, witness = check_repaired(form, judge, witness, max(judge.tol, REPAIRABLE))
        outcome = Outcome(
            form,
            certificate,
            witness,
            Candidate(candidate.multipliers, witness.ratios, *candidate[2:]),
        )
        if outcome.status != "inconclusive":
            return outcome
        best = outcome if best is None else tighter(best, outcome)
    assert best is not None
    return best


def _collapse(form: Form, ratios: Array) -> Array:
    """Exact zeros in place of ratios that are all tiny, where the zero measure is allowed."""
    if form.pool.normalize or np.abs(ratios).max() > _COLLAPSED:
        return ratios
    zeros, divergence = np.zeros(form.size), form.divergence
    possible = np.all(divergence.ratio_range[0] <= 0) and np.isfinite(divergence.cost(zeros)).all()
    return zeros if possible else ratios
