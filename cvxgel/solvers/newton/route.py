"""When to stop Newton's method, and what to show the checker.

The *decrement* of a step Δ is Δ'HΔ, for the Hessian H. Near the maximum it is about twice what
the dual can still gain, and each new Hessian squares it. Once the next decrement would be
negligible, the end of the step is proposed, with the ratios that the model predicts there. If the
dual has no maximum the iterates diverge, and their direction is proposed as a ray.

`solvers/form.py` states the dual, and defines a form, a candidate, a ray and a cap.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.newton.condensed import condensed_start
from cvxgel.solvers.newton.expansion import gap_left, is_worth_a_pass, predicted_ratios
from cvxgel.solvers.newton.iteration import Iterate, iterate
from cvxgel.solvers.outcome import Iteration
from cvxgel.solvers.witnesses.faces import looks_recessive

_MAX_ITERATIONS = 500
_MAX_REJECTIONS = 30
# Iterates that may be running away are examined less often after each so many, as that is costly.
_OFTEN = 30
# A step on a set of cones costs a solve, and there is another way to state such a set.
_MAX_CONIC_ITERATIONS, _MAX_CONIC_REJECTIONS = 60, 2
# Decrements are measured against the dual value. Below the first share a step is the last, and
# below the second the iterates have stalled unless they are still shrinking fast.
_CONVERGED, _STALLED = 1e-9, 1e-8
# A step is also the last if the trend says that the next decrement will be below these: with the
# same Hessian, or with a new one. The second is believed only from `_NEAR` on.
_NEXT_IF_REUSED, _NEXT_IF_NEW, _NEAR = 1e-10, 1e-15, 1e-6
# Where a step takes a backend, it pays to measure what it leaves. This share of the value may stay,
# which leaves the ratios about as accurate as the backend's multipliers.
_LEFT_IN_CONES = 1e-12
# If a cap binds, the last ratios miss it by the curvature of the step, which its margin must cover.
# That is worth testing from this decrement on.
_CAPPED = 2e-11
# A decrement above this share of the last one shows that convergence is not yet quadratic.
_SLOW = 1 / 8
# Above this W the stopping rule is absolute, so that the weights stay accurate.
_LARGE_STATISTIC = 100
# Where the dual value is 0, a decrement of about a squared rounding is all that can be asked.
_SQUARED_ROUNDING = 1e-28


def newton(
    form: Form, start: Array | None, trace: list[Iteration], most: int = _MAX_ITERATIONS
) -> Iterator[tuple[Form, Candidate]]:
    """Yield candidates, each with its form, until the iterates lead nowhere.

    The caller stops at the first that the checker accepts, so to be resumed is a rejection.
    """
    scale, before, last, rejections = 2 * form.n, None, None, 0
    iterations, patience = (
        (_MAX_ITERATIONS, _MAX_REJECTIONS)
        if form.product.closed_form
        else (_MAX_CONIC_ITERATIONS, _MAX_CONIC_REJECTIONS)
    )
    first = condensed_start(form) if start is None else start
    for last in islice(iterate(form, first), min(iterations, most)):
        form, multipliers, dual_term, here, _, model, step, decrement = last
        if not time_left():
            break
        if step.is_ray:
            yield form, Candidate(step.move, is_ray=True, cones=step.cones)
            if not form.product.closed_form or (rejections := rejections + 1) > patience:
                return
            yield form, Candidate(multipliers, is_ray=True)
            continue
        value = dual_term - here.mean_psi
        ascent = step.dual_term - dual_term - float(model.gradient.dot(step.move))
        trace.append(Iteration(scale * value, scale * max(ascent - decrement / 2, 0.0)))
        previous = before.decrement if before else np.inf
        is_slow = decrement > _SLOW * previous
        has_stalled = is_slow and decrement <= _STALLED * max(last.size, 1 / scale)
        size = min(last.size, _LARGE_STATISTIC / scale)
        is_capped = form.is_capped(multipliers) or form.is_capped(step.end)
        is_last = has_stalled or (
            decrement <= _CAPPED if is_capped else _is_last(last, previous, size)
        )
        if is_last:
            ratios = predicted_ratios(form, here, model, step)
            if is_capped and not (has_stalled or form.keeps_caps(ratios, step.end)):
                before = last
                continue
            yield form, Candidate(step.end, ratios, cones=step.cones)
            if (rejections := rejections + 1) > patience:
                return
        if before and is_slow and len(trace) > 2 and len(trace) % (1 + len(trace) // _OFTEN) == 0:
            yield from ((form, ray) for ray in _runaway(form, before, last))
        before = last
    if last is not None:
        cones = {} if last.step.is_ray else last.step.cones
        yield (
            form,
            Candidate(last.step.end if cones else last.multipliers, last.here.ratios, cones=cones),
        )


def _is_last(current: Iterate, previous: float, size: float) -> bool:
    """Whether what this step leaves is negligible beside `size`, by the trend of the decrements."""
    decrement = current.decrement
    if decrement <= _CONVERGED * size + _SQUARED_ROUNDING:
        return True
    if is_worth_a_pass(current.form, current.step):
        left = gap_left(current.form, current.here, current.step)
        return left <= _LEFT_IN_CONES * max(size, decrement / 2)
    rate = decrement / previous if decrement < previous < np.inf else 1.0
    if current.here.is_reused:
        # The rate is about steady, where with a new Hessian it would square.
        return decrement * rate <= _NEXT_IF_REUSED * size
    return decrement <= _NEAR * size and decrement * rate**2 <= _NEXT_IF_NEW * size


def _runaway(form: Form, before: Iterate, last: Iterate) -> Iterator[Candidate]:
    """Where there is no maximum, the iterates run off along the direction that proves it."""
    if looks_recessive(form, last.here.scores, last.dual_term):
        cones = last.step.cones
        yield Candidate(last.step.end if cones else last.multipliers, is_ray=True, cones=cones)
    if looks_recessive(
        form, last.here.scores - before.here.scores, last.dual_term - before.dual_term
    ):
        yield Candidate(last.multipliers - before.multipliers, is_ray=True)
