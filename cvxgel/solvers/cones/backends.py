"""Call a backend, which is a conic solver, with settings that are tight enough to certify.

Its status proves nothing: only its numbers go on to the checker.
"""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from threading import Lock
from time import perf_counter
from typing import Any

import cvxpy as cp
import numpy as np

from cvxgel.checker.cvxpy_internals import solve_quietly
from cvxgel.divergences.cones import TIGHT_CLARABEL
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left

# A backend's own keywords, whose values are of many types.
Options = dict[str, Any]

SETTINGS: dict[str, Options] = {
    "CLARABEL": TIGHT_CLARABEL,
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 10_000},
    # HiGHS's simplex is erratic on a few dense rows. Its interior method ends at a vertex too.
    "HIGHS": {
        "primal_feasibility_tolerance": 1e-10,
        "dual_feasibility_tolerance": 1e-10,
        "highs_options": {"solver": "ipm"},
    },
    "ECOS": {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10, "max_iters": 300},
}

# What Clarabel must still reach when it stalls short of SETTINGS and reports "almost solved".
_ALMOST = {"reduced_tol_gap_abs": 1e-8, "reduced_tol_gap_rel": 1e-8, "reduced_tol_feas": 1e-8}
# For a small problem, these are tried in turn until one ends with a status.
SMALL_ATTEMPTS: list[tuple[str, Options]] = [
    ("CLARABEL", _ALMOST),
    ("CLARABEL", {**_ALMOST, "equilibrate_enable": True, "max_step_fraction": 0.95}),
    ("ECOS", {}),
    ("CLARABEL", {**_ALMOST, "max_step_fraction": 0.5}),
    # Clarabel's last try loosens the duality gap most, as a feasible point still gives a bound.
    ("CLARABEL", {**_ALMOST, "tol_feas": 1e-8, "tol_gap_abs": 3e-7, "tol_gap_rel": 1e-8}),
    ("SCS", {}),
]

_TIME_LIMITS = {"CLARABEL": "time_limit", "SCS": "time_limit_secs", "HIGHS": "time_limit"}
_TIMED_ITERATIONS = 3
# SCS and ECOS swap the process's handler of Ctrl-C while they run, so two threads at once could
# leave it swapped for good.
_SIGNALS = Lock()


class BackendError(Exception):
    """A backend crashed, gave up, or lacks a cone that the problem needs."""

    def __init__(self, message: str, lacks_cone: bool = False) -> None:
        super().__init__(message)
        self.lacks_cone = lacks_cone


def run(problem: cp.Problem, solver: str, **options: Any) -> str:
    """Solve `problem` and return the backend's own status, which proves nothing."""
    options = SETTINGS.get(solver, {}) | options
    if time_left() < np.inf:
        options |= _time_options(problem, solver, options)
    status = _call(problem, solver, options)
    if status == cp.SOLVER_ERROR:
        raise BackendError(f"{solver} failed" if time_left() else OUT_OF_TIME)
    return status


@contextmanager
def guarded(solver: str) -> Iterator[None]:
    """Whatever goes wrong in a backend is a `BackendError`."""
    try:
        yield
    except BaseException as error:
        # A panic in Clarabel's Rust code is not an Exception, and its class cannot be imported.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        if isinstance(error, cp.SolverError) and "cannot solve this problem" in str(error):
            raise BackendError(f"{solver} lacks a cone that this problem needs", True) from error
        raise BackendError(f"{solver} failed: {error}") from error


def _call(problem: cp.Problem, solver: str, options: Options) -> str:
    lock = _SIGNALS if solver in ("SCS", "ECOS") else nullcontext()
    with guarded(solver), np.errstate(all="ignore"), lock:
        return solve_quietly(problem, solver, dict(options))


def _time_options(problem: cp.Problem, solver: str, options: Options) -> Options:
    """The settings that stop a backend when our time is up."""
    if not time_left():
        raise BackendError(OUT_OF_TIME)
    if solver in _TIME_LIMITS:
        return {_TIME_LIMITS[solver]: time_left()}
    if solver != "ECOS":
        return {}
    # ECOS has no clock, so time a few iterations and allow as many as will fit.
    started = perf_counter()
    _call(problem, solver, options | {"max_iters": _TIMED_ITERATIONS})
    fitting = int(time_left() * _TIMED_ITERATIONS / (perf_counter() - started))
    if not fitting:
        raise BackendError(OUT_OF_TIME)
    return {"max_iters": min(options["max_iters"], fitting)}


def run_small(problem: cp.Problem) -> str:
    """Solve an auxiliary problem to full accuracy if any backend can, else as well as possible.

    Returns "optimal", "infeasible" or "unbounded".
    """
    for solver, options in SMALL_ATTEMPTS:
        try:
            status = run(problem, solver, **options)
        except BackendError:
            continue
        if status in ("optimal", "infeasible", "unbounded"):
            return status
        if status == "optimal_inaccurate" and solver == "CLARABEL":
            return "optimal"
    raise unsolved()


def unsolved() -> BackendError:
    """The error for a small problem on which every attempt has failed."""
    failure = "no backend could solve a subproblem on the custom constraint set"
    return BackendError(failure if time_left() else OUT_OF_TIME)
