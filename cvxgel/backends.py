"""Call a conic backend with settings that are tight enough to certify."""

import warnings
from typing import Any

import cvxpy as cp

SETTINGS: dict[str, dict[str, Any]] = {
    "CLARABEL": {
        "tol_gap_abs": 1e-11,
        "tol_gap_rel": 1e-11,
        "tol_feas": 1e-11,
        # Our models arrive scaled, and shorter steps keep exponential cones from stalling.
        "equilibrate_enable": False,
        "max_step_fraction": 0.8,
    },
    "SCS": {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 10_000},
    "ECOS": {"abstol": 1e-10, "reltol": 1e-10, "feastol": 1e-10, "max_iters": 300},
}

# What Clarabel must still reach when it stalls short of SETTINGS and reports "almost solved".
_ALMOST = {"reduced_tol_gap_abs": 1e-8, "reduced_tol_gap_rel": 1e-8, "reduced_tol_feas": 1e-8}
_SMALL_ATTEMPTS: list[tuple[str, dict[str, Any]]] = [
    ("CLARABEL", _ALMOST),
    ("CLARABEL", {**_ALMOST, "equilibrate_enable": True, "max_step_fraction": 0.95}),
    ("ECOS", {}),
    ("CLARABEL", {**_ALMOST, "max_step_fraction": 0.5}),
    # A feasible point errs on the safe side, so the gap is what we give up last.
    ("CLARABEL", {**_ALMOST, "tol_feas": 1e-8, "tol_gap_abs": 3e-7, "tol_gap_rel": 1e-8}),
    ("SCS", {}),
]


class BackendError(Exception):
    """A backend crashed, gave up, or lacks a cone that the problem needs."""

    def __init__(self, message: str, lacks_cone: bool = False) -> None:
        super().__init__(message)
        self.lacks_cone = lacks_cone


def run(problem: cp.Problem, solver: str, **options: Any) -> str:
    """Solve `problem` and return the backend's own status, which proves nothing."""
    try:
        with warnings.catch_warnings():
            # CVXPY's doubts about accuracy are settled by the certificate.
            warnings.simplefilter("ignore")
            # A warm start would also carry over the settings of an earlier attempt.
            problem.solve(solver=solver, warm_start=False, **(SETTINGS.get(solver, {}) | options))
    except cp.SolverError as error:
        lacks_cone = "cannot solve this problem" in str(error)
        reason = "lacks a cone that this problem needs" if lacks_cone else "failed"
        raise BackendError(f"{solver} {reason}", lacks_cone) from error
    except BaseException as error:
        # A panic in Clarabel's Rust code is not an Exception, and its class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise BackendError(f"{solver} crashed: {error}") from error
    return str(problem.status)


def run_small(problem: cp.Problem) -> str:
    """Solve an auxiliary problem to full accuracy if any backend can, else as well as possible.

    Returns "optimal", "infeasible" or "unbounded".
    """
    for solver, options in _SMALL_ATTEMPTS:
        try:
            status = run(problem, solver, **options)
        except BackendError:
            continue
        if status in ("optimal", "infeasible", "unbounded"):
            return status
        if status == "optimal_inaccurate" and solver == "CLARABEL":
            return "optimal"
    raise BackendError("no backend could solve a subproblem on the custom constraint set")
