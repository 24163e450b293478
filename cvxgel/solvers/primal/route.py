"""The conic route: hand the whole primal of `program.py` to a backend through CVXPY.

It yields candidates until the caller accepts one. A candidate is a solution, or else a ray of
multipliers, which may prove that the targets lie outside the hull of the data or on a face of it.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.cones.backends import BackendError, Options, run
from cvxgel.solvers.cones.direct import least_cost
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.form import Candidate, Form
from cvxgel.solvers.outcome import Iteration
from cvxgel.solvers.primal.linked import Linked
from cvxgel.solvers.primal.program import Primal

# Settings to try in turn. With "accept_unknown", a stalled iterate is returned to be checked.
ATTEMPTS: dict[str, list[Options]] = {
    "CLARABEL": [
        {"accept_unknown": True},
        {"accept_unknown": True, "equilibrate_enable": True, "max_step_fraction": 0.95},
    ],
    "ECOS": [{}, {"abstol": 1e-9, "reltol": 1e-9, "feastol": 1e-8}],
}


def conic(
    solver: str, form: Form, start: Array | None, trace: list[Iteration]
) -> Iterator[tuple[Form, Candidate]]:
    """Yield the backend's answer and, if that is not accepted, the ray from `hull_problem`."""
    if form.pinned is not None and not np.isnan(form.pinned).any():
        # Every ratio is forced, so there is nothing to solve.
        zeros = np.zeros(form.product.size)
        yield form, Candidate(zeros, form.pinned)
        missed = form.product.support_point(zeros) - form.matrix.moments(form.pinned)
        yield form, Candidate(missed / form.matrix.column_sizes**2, is_ray=True)
        return
    primal, failure = Primal(form), None
    if primal.equalities.conflict is not None:
        yield form, Candidate(primal.equalities.conflict, is_ray=True)
    for options in ATTEMPTS.get(solver, [{}]):
        try:
            status = run(primal.problem(), solver, **options)
            if (candidate := primal.read()) is None:
                raise BackendError(f"{solver} said {status}, without proof")
            yield form, candidate
        except BackendError as error:
            if error.lacks_cone or not time_left():
                raise
            failure = error
        with suppress(BackendError):
            run(primal.hull_problem(), solver, **options)
            if (candidate := primal.read()) is not None:
                yield form, candidate._replace(ratios=None, is_ray=True)
    if failure:
        raise failure


def conic_without_cvxpy(
    form: Form, start: Array | None, trace: list[Iteration]
) -> Iterator[tuple[Form, Candidate]]:
    """Clarabel on the program of `linked.py`, which is quicker to state. Then the usual route."""
    if form.pinned is None:
        weights, found = Linked(form, has_costs=True), None
        with suppress(BackendError):
            found = least_cost(weights.program(), weights.spent, "CLARABEL")
        if found and found[0] == "optimal":
            yield form, weights.read(*found[1:], price=2 * form.size)
    yield from conic("CLARABEL", form, start, trace)
