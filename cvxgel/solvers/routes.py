"""Which routes can take a problem, and the order in which to try them."""

from dataclasses import replace
from functools import cache

import cvxpy as cp
import numpy as np

from cvxgel.duality.certificate import Outcome
from cvxgel.duality.form import Form
from cvxgel.solvers.conic import conic
from cvxgel.solvers.exchange import exchange
from cvxgel.solvers.newton import newton
from cvxgel.solvers.settle import Route, tighter

NEWTON = "NEWTON"
CONIC = ("CLARABEL", "SCS", "ECOS")  # In the order of falling back.

MAX_NEWTON_COLUMNS = 10_000
MAX_CONIC_ROWS = 2_000_000
MAX_CONIC_ENTRIES = 50_000_000
# Past these, the conic backends run only when they are asked for, or when nothing else can.
QUICK_CONIC_ROWS = 50_000
QUICK_CONIC_ENTRIES = 2_000_000

_installed = cache(cp.installed_solvers)


def read_solver(solver: object) -> str:
    """The name of a route, in capitals."""
    name = solver.upper() if isinstance(solver, str) else None
    if name is None or (name != NEWTON and name not in _installed()):
        raise ValueError(f"solver must be one of {[NEWTON, *_installed()]}, not {solver!r}")
    return name


def refusal(form: Form, solver: str) -> str | None:
    """Why this route cannot take this problem, if it cannot."""
    rows, width = form.size, form.design.width
    if solver != NEWTON:
        if rows <= MAX_CONIC_ROWS and rows * width <= MAX_CONIC_ENTRIES:
            return None
        way = (
            "rewrite the constraints on weights(n) with expect or Bounded, and "
            * form.design.direct
        )
        return (
            f"{rows:,} rows by {width:,} columns is past the conic route's limit of "
            f"{MAX_CONIC_ROWS:,} rows or {MAX_CONIC_ENTRIES:,} entries; {way}use solver='NEWTON'"
        )
    if form.design.direct:
        return (
            "NEWTON cannot take a constraint on weights(n), which has no small dual; use a conic "
            "solver such as 'CLARABEL', or write it with expect or Bounded"
        )
    if min(rows, width) > MAX_NEWTON_COLUMNS or (
        width > MAX_NEWTON_COLUMNS and not form.region.is_box
    ):
        return (
            f"{width:,} columns is past the Newton route's limit of {MAX_NEWTON_COLUMNS:,}; a "
            "Ridge or a NormBall with norm=2 on fewer rows than that has no limit on its columns, "
            f"and solver='CLARABEL' takes up to {MAX_CONIC_ENTRIES:,} entries"
        )
    return None


def slowness(form: Form, solver: str) -> str | None:
    """Why this route should run only when it is asked for, if that is so."""
    small = form.size <= QUICK_CONIC_ROWS and form.size * form.design.width <= QUICK_CONIC_ENTRIES
    if solver == NEWTON or small:
        return None
    return (
        f"the conic route is slow past {QUICK_CONIC_ROWS:,} rows or {QUICK_CONIC_ENTRIES:,} "
        "entries; to run it anyway, name it, as in verify(['NEWTON', 'CLARABEL'])"
    )


def solve_by(form: Form, solver: str, tol: float) -> Outcome:
    """Run one route to its certificate."""
    if reason := refusal(form, solver):
        raise ValueError(reason)
    route: Route = newton if solver == NEWTON else lambda form, start, trace: conic(form, solver)
    # Overflow and division by zero mark the edge of a domain, and every result is checked.
    with np.errstate(all="ignore"):
        return exchange(form, route, tol)


def solve_by_any(form: Form, tol: float) -> tuple[str, Outcome]:
    """Take the fastest route, and fall back on the others until one ends in a certificate."""
    newton_refusal = refusal(form, NEWTON)
    if newton_refusal and (reason := refusal(form, CONIC[0])):
        raise ValueError(reason if form.design.direct else newton_refusal)
    solvers = [NEWTON] * (not newton_refusal) + [*CONIC] * bool(
        newton_refusal or not slowness(form, CONIC[0])
    )
    tried: dict[str, Outcome] = {}
    for solver in solvers:
        tried[solver] = outcome = solve_by(form, solver, tol)
        if outcome.status != "inconclusive":
            return solver, outcome
    best = solvers[0]
    for solver, outcome in tried.items():
        best = solver if tighter(outcome, tried[best]) is outcome else best
    return best, replace(tried[best], note=f"tried {', '.join(solvers)}")
