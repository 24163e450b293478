"""Which routes can take a problem, and the order in which to try them.

A *route* is a method that proposes candidates: Newton's method on the dual, or a conic solver on
the primal. By default Newton's method runs first, and a conic solver only if that proves nothing.
Wide sets with exponential or power cones reverse that order.

`form.py` states both problems, and defines a claim, a form, a block and a candidate.
`witnesses/proving.py` defines a witness and the judge. A constraint has a *small dual* if the
number of unknowns that it adds to a Newton step does not grow with the number of rows.
"""

from collections.abc import Callable
from functools import cache, partial, reduce

import cvxpy as cp
import numpy as np

from cvxgel.checker.claim import Claim
from cvxgel.checker.judge import Judge, Ruling
from cvxgel.checker.witness import Witness
from cvxgel.data.numeric.arrays import Array
from cvxgel.solvers.cones.small_solves import proof_of_emptiness
from cvxgel.solvers.deadline import OUT_OF_TIME, time_left
from cvxgel.solvers.exchange import exchange
from cvxgel.solvers.form import Form
from cvxgel.solvers.newton.light_rows import newton_with_floors
from cvxgel.solvers.outcome import Outcome, tighter
from cvxgel.solvers.primal.route import conic, conic_without_cvxpy
from cvxgel.solvers.witnesses.proving import Route

NEWTON = "NEWTON"
CONIC = ("CLARABEL", "SCS", "ECOS")  # In the order of falling back.

# Past these sizes a route would run out of memory.
MAX_NEWTON_COLUMNS = 10_000
MAX_SPARSE_COLUMNS, MAX_HESSIAN_ENTRIES = 2_000_000, 100_000_000
MAX_CONIC_ROWS = 2_000_000
MAX_CONIC_ENTRIES = 50_000_000
# Past these, the conic backends run only when they are asked for, or when nothing else can.
QUICK_CONIC_ROWS = 50_000
QUICK_CONIC_ENTRIES = 2_000_000

# With fewer entries than this, Newton's steps are quick by any method.
_WIDE_ENTRIES = 12_000
# Where Newton's method may be of no use, Clarabel is spared CVXPY up to this many rows. Past that
# the time is Clarabel's own, and it does as well on CVXPY's program.
_QUICKER_DIRECT = 500

installed_solvers = cache(cp.installed_solvers)


def read_solver(solver: object, may_be_absent: bool = False) -> str:
    """The name of a route, in capitals."""
    name = solver.upper() if isinstance(solver, str) else None
    if name in CONIC and name not in installed_solvers() and not may_be_absent:
        raise ValueError(f"{name} is not installed")
    if name is None or name not in (NEWTON, *CONIC, *installed_solvers()):
        raise ValueError(f"solver must be one of {[NEWTON, *installed_solvers()]}, not {solver!r}")
    return name


def is_per_row(form: Form) -> bool:
    """Whether some constraint keeps a variable for each row, and so has no small dual."""
    return any(part.is_identity for part in form.matrix.columns)


def _width(form: Form) -> int:
    """The number of moments, apart from those that are the weights themselves."""
    return sum(len(part.centre) for part in form.matrix.columns if not part.is_identity)


def refusal(form: Form, solver: str) -> str | None:
    """Why this route cannot take this problem, if it cannot."""
    rows, matrix = form.size, form.matrix
    if solver != NEWTON:
        if solver not in installed_solvers():
            return "it is not installed"
        if rows <= MAX_CONIC_ROWS and rows * _width(form) <= MAX_CONIC_ENTRIES:
            return None
        return (
            f"{rows:,} rows by {_width(form):,} columns is past the conic route's limit of "
            f"{MAX_CONIC_ROWS:,} rows or {MAX_CONIC_ENTRIES:,} entries"
        )
    if is_per_row(form):
        return (
            "NEWTON cannot take this constraint on weights(n), which has no small dual unless it "
            "is written with expect or Bounded"
        )
    if matrix.has_sparse_hessian:
        if matrix.width <= MAX_SPARSE_COLUMNS and matrix.hessian_entries() <= MAX_HESSIAN_ENTRIES:
            return None
        return (
            f"{matrix.width:,} sparse columns, with up to {matrix.hessian_entries():,} pairs that "
            f"share a row, are past the Newton route's limit of {MAX_SPARSE_COLUMNS:,} columns or "
            f"{MAX_HESSIAN_ENTRIES:,} pairs"
        )
    if matrix.width > MAX_NEWTON_COLUMNS and (rows > MAX_NEWTON_COLUMNS or not form.product.is_box):
        return (
            f"{matrix.width:,} columns is past the Newton route's limit of {MAX_NEWTON_COLUMNS:,}, "
            "which does not hold for sparse data under equalities, bounds and ridges, nor for a "
            "Ridge or a NormBall with norm=2 on fewer rows than that"
        )
    return None


def require_route(form: Form, solver: str) -> None:
    """Refuse a problem that this route cannot take. The message names the other only if it can."""
    if reason := refusal(form, solver):
        other = CONIC[0] if solver == NEWTON else NEWTON
        of_other = refusal(Form.of(form.claim, by_newton=other == NEWTON), other)
        raise ValueError(f"{reason}; {f'and {of_other}' if of_other else f'use solver={other!r}'}")


def slowness(form: Form, solver: str) -> str | None:
    """Why this route should run only when it is asked for, if that is so."""
    if solver == NEWTON or (
        form.size <= QUICK_CONIC_ROWS and form.size * _width(form) <= QUICK_CONIC_ENTRIES
    ):
        return None
    return (
        f"the conic route is slow past {QUICK_CONIC_ROWS:,} rows or {QUICK_CONIC_ENTRIES:,} "
        "entries; to run it anyway, name it, as in verify(['NEWTON', 'CLARABEL'])"
    )


# Overflow and division by zero mark the edge of a domain, and every result is checked.
@np.errstate(all="ignore")
def solve_by(
    form: Form,
    solver: str,
    judge: Judge,
    start: Array | None = None,
    retry_rounds: int | None = None,
) -> Outcome:
    """Run one route. While it is inconclusive, try any other statement that a block offers.

    If that statement is by cutting planes, `retry_rounds` limits how often cuts are added.
    """
    require_route(form, solver)
    route: Route = newton_with_floors if solver == NEWTON else partial(conic, solver)
    if solver == CONIC[0] and is_per_row(form) and form.size <= _QUICKER_DIRECT:
        route = conic_without_cvxpy
    best = outcome = exchange(form, route, judge, start)
    while outcome.status == "inconclusive" and time_left():
        found = outcome.candidate.cones
        others = [c.fallback(found.get(b)) if (c := b.as_cones) else None for b in form.blocks]
        if not any(others):
            break
        form = Form(form.claim, [new or old for new, old in zip(others, form.blocks, strict=True)])
        outcome = exchange(form, route, judge, most_rounds=retry_rounds)
        best = tighter(best, outcome)
    return _if_empty(best, judge) if outcome.status == "inconclusive" else outcome


def _if_empty(outcome: Outcome, judge: Judge) -> Outcome:
    """Try to prove infeasibility from a custom set alone, as it may have no point at all."""
    multipliers = outcome.witness.multipliers
    for k, term, condition in judge.claim.numbered():
        if term.constraints and (proof := proof_of_emptiness(condition, multipliers[k])):
            direction = tuple(proof if j == k else None for j in range(len(multipliers)))
            witness = Witness(direction, direction=direction)
            if (certificate := judge(witness)).status == "infeasible":
                return outcome._replace(witness=witness, certificate=certificate)
    return outcome


def has_costly_steps(form: Form, share: float = 1.0) -> bool:
    """Whether each Newton step would cost Clarabel about as much as the whole primal does.

    That is so for a set in cones whose moments number at least a `share` of the rows.
    """
    width, rows = _width(form), form.size
    if form.product.closed_form or width < share * rows or width * rows < _WIDE_ENTRIES:
        return False
    return not (refusal(form, CONIC[0]) or slowness(form, CONIC[0]))


def _primal_is_quicker(form: Form) -> bool:
    """Whether the steps are costly, on cones that `cones/interior.py` cannot take from Clarabel."""
    if not has_costly_steps(form, share=0.5):
        return False
    cones = form.product.conic(form.matrix.column_sizes).program.cones
    return any(run.kind in ("exp", "power") for run in cones)


def solve_afresh(
    judge: Judge, solver: str | None, is_final: Callable[[Outcome], bool] = lambda _: False
) -> tuple[str, Outcome]:
    """Take the named route; or the fastest, and then the others until one ends in a certificate.

    The caller may find that an inconclusive outcome of Newton's method `is_final` all the same.
    """
    form = Form.of(judge.claim, by_newton=solver in (None, NEWTON))
    if solver is not None:
        return solver, solve_by(form, solver, judge)
    tried: dict[str, Outcome] = {}
    if _primal_is_quicker(form):
        tried[CONIC[0]] = outcome = solve_by(Form.of(judge.claim, False), CONIC[0], judge)
        if outcome.status != "inconclusive":
            return CONIC[0], outcome
    if not refusal(form, NEWTON):
        tried[NEWTON] = outcome = solve_by(form, NEWTON, judge)
        if outcome.status != "inconclusive" or slowness(form, CONIC[0]) or is_final(outcome):
            return NEWTON, outcome
    elif refusal(form, CONIC[0]):
        require_route(form, NEWTON)
    form = Form.of(judge.claim, by_newton=False)
    for name in CONIC:
        if name in installed_solvers() and name not in tried and (time_left() or not tried):
            tried[name] = outcome = solve_by(form, name, judge)
            if outcome.status != "inconclusive":
                return name, outcome
    best = reduce(tighter, tried.values())
    name = next(name for name, outcome in tried.items() if outcome is best)
    return name, best._replace(note=f"tried {', '.join(tried)}" if time_left() else OUT_OF_TIME)


def settle(claim: Claim) -> Ruling:
    """Solve an auxiliary claim by the default routes, and give the checker's ruling."""
    judge = Judge(claim)
    return judge.rule(solve_afresh(judge, None)[1].witness)
