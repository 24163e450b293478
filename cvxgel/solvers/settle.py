"""Check a route's candidates until one of them decides the problem."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from cvxgel.arrays import ROUNDING, Array
from cvxgel.backends import BackendError
from cvxgel.duality.certificate import Iteration, Outcome, judge, refuted, undecided
from cvxgel.duality.form import Candidate, Form
from cvxgel.duality.recession import sharpen

# Takes a form, multipliers to start from, and a list in which to note its iterations.
Route = Callable[[Form, Array | None, list[Iteration]], Iterator[Candidate]]


def settle(form: Form, route: Route, tol: float, start: Array | None = None) -> Outcome:
    """Solve the blocks as they stand. On a face, pin its rows and solve what is left."""
    trace: list[Iteration] = []
    failures: list[Outcome] = []
    note = ""
    try:
        for multipliers, ratios, ray in route(form, start, trace):
            if ray is not None:
                found = sharpen(form, ray)
                if found and found.pinned is not None:
                    return settle(form.on_face(found.direction, found.pinned), route, tol)
                if found:
                    return replace(refuted(form, found.direction, tol), iterations=trace)
            elif multipliers is not None and ratios is not None:
                outcome = judge(form, multipliers, _collapse(form, ratios), tol)
                if outcome.status == "optimal":
                    return replace(outcome, iterations=trace)
                failures = [reduce(tighter, failures, outcome)]
    except (BackendError, np.linalg.LinAlgError) as error:
        note = str(error)
    return replace(reduce(tighter, failures, undecided(form, tol)), note=note, iterations=trace)


def tighter(first: Outcome, second: Outcome) -> Outcome:
    """Of two inconclusive outcomes, the one that proves more."""
    return max(second, first, key=lambda o: (o.certificate.upper < np.inf, o.certificate.lower))


def _collapse(form: Form, ratios: Array) -> Array:
    """Ratios that are all next to 0 stand for the zero measure, which has no scale to round to."""
    if form.sample.normalize or np.abs(ratios).max() > 1e4 * ROUNDING:
        return ratios
    zeros = np.zeros(form.size)
    possible = form.divergence.ratio_range[0] <= 0 and form.divergence.cost(zeros[:1])[0] < np.inf
    return zeros if possible else ratios
