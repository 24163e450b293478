"""The conic route: hand the whole primal to a backend through CVXPY."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from cvxgel.backends import BackendError, run
from cvxgel.duality.form import Candidate, Form
from cvxgel.duality.programs import Primal

# Settings to try in turn. With "accept_unknown", a stalled iterate is returned to be checked.
_ATTEMPTS: dict[str, list[dict[str, Any]]] = {
    "CLARABEL": [
        {"accept_unknown": True},
        {"accept_unknown": True, "equilibrate_enable": True, "max_step_fraction": 0.95},
    ],
    "ECOS": [{}, {"abstol": 1e-9, "reltol": 1e-9, "feastol": 1e-8}],
}


def conic(form: Form, solver: str) -> Iterator[Candidate]:
    """Yield the backend's answer and, if that is not accepted, its view of the hull."""
    if form.pinned is not None and not np.isnan(form.pinned).any():
        # Every ratio is forced, so there is nothing to solve.
        moments = form.design.moments(form.masses * form.pinned)
        yield Candidate(np.zeros(form.region.size), form.pinned)
        yield Candidate(
            ray=(form.region.anchor(np.zeros(len(moments))) - moments) / form.design.spread**2
        )
        return
    primal, failure = Primal(form), None
    if primal.equalities.conflict is not None:
        yield Candidate(ray=primal.equalities.conflict)
    for options in _ATTEMPTS.get(solver, [{}]):
        try:
            status = run(primal.problem(), solver, **options)
            multipliers, ratios = primal.read_multipliers(), primal.read_ratios()
            if multipliers is None or ratios is None:
                raise BackendError(f"{solver} said {status}, without proof")
            yield Candidate(multipliers, ratios.clip(*form.divergence.ratio_range))
        except BackendError as error:
            if error.lacks_cone:
                raise
            failure = error
        with suppress(BackendError):
            run(primal.hull_problem(), solver, **options)
            if (ray := primal.read_multipliers()) is not None:
                yield Candidate(ray=ray)
    if failure:
        raise failure
