"""The conic route: hand the whole primal to a backend through CVXPY."""

from collections.abc import Iterator

import numpy as np

from cvxgel.backends import BackendError, run
from cvxgel.duality.form import Candidate, Form
from cvxgel.duality.programs import Primal

# A stalled iterate is still worth checking. CVXPY looks only at whether this key is present.
_OPTIONS = {"CLARABEL": {"accept_unknown": True}}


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
    primal, options, failure = Primal(form), _OPTIONS.get(solver, {}), None
    if primal.equalities.conflict is not None:
        yield Candidate(ray=primal.equalities.conflict)
    try:
        status = run(primal.problem(), solver, **options)
    except BackendError as error:
        if error.lacks_cone:
            raise
        failure = error
    else:
        multipliers, ratios = primal.read_multipliers(), primal.read_ratios()
        if multipliers is not None and ratios is not None:
            yield Candidate(multipliers, ratios.clip(*form.divergence.ratio_range))
        else:
            failure = BackendError(f"{solver} said {status}, without proof")
    run(primal.hull_problem(), solver, **options)
    if (ray := primal.read_multipliers()) is not None:
        yield Candidate(ray=ray)
    if failure:
        raise failure
