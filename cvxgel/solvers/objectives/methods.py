"""Maximize the increase t of an objective's level, subject to W(level + t) ≤ budget.

The objective f enters the problem as the constraint f ≥ level, and W(level) is the statistic of
that problem: 2n times its least divergence. W is convex, and does not fall as the level rises. A
`LevelShift` says how the constraint moves with t. The other words are those of solvers/form.py.

If the budget binds, Newton's method or a backend finds t. If it does not, t is at the *edge*: the
highest level that any feasible weights reach. That takes a linear or conic program with no
divergence, whose multipliers are a direction that proves the edge. The checker judges them all.
"""

from itertools import islice
from typing import NamedTuple

import numpy as np

from cvxgel.checker.values import Denominator
from cvxgel.data.numeric.arrays import EPS, Array
from cvxgel.data.numeric.matrices import assembled
from cvxgel.divergences.cones import ConeProgram, Cones
from cvxgel.solvers.cones.direct import least_cost
from cvxgel.solvers.deadline import time_left
from cvxgel.solvers.form import Candidate, Form, LevelShift
from cvxgel.solvers.newton.expansion import gap_left, is_worth_a_pass, predicted_ratios
from cvxgel.solvers.newton.iteration import iterate
from cvxgel.solvers.newton.level_steps import LevelConeStep, LevelStep, Ray, UnboundedError
from cvxgel.solvers.primal.linked import Linked
from cvxgel.solvers.routes import CONIC, NEWTON

_MAX_ITERATIONS = 60
# A level that moves by less than this many standard errors, while the steps stay large, is at the
# edge of the hull.
_AT_EDGE = 1e-10
# On this few rows the edge's own program is quick, so it takes over after so many steps that
# leave this share of the decrement.
FEW_ROWS, _MOST_SLOW_STEPS, _SLOW = 2000, 2, 0.7
# Steps that stall at a decrement below this share of the budget are only a backend's noise.
_NOISE = 1e-5
# A budget is slack if at its price all of it would buy less than this many standard errors.
_SLACK = 1e-8
# Past this many rows HiGHS solves a linear program sooner, in spite of CVXPY's time to state it.
_ROWS_FOR_HIGHS = 500
# The steps stay large if a decrement is above this share of the one before.
_STALLED = 0.25
# Of the weights that give the best ratio, this cost on τ prefers those with a large denominator.
_TIE_BREAK = 1e-8


class Optimum(NamedTuple):
    """The answer for a form whose own level is `reference`: it can rise by `increase`."""

    increase: float
    form: Form
    candidate: Candidate
    edge: Candidate | None = None  # If the budget is slack, a direction that may prove the edge.
    solver: str = NEWTON
    reference: float = np.nan


def by_newton(
    form: Form,
    level_shift: LevelShift,
    budget: float,
    start: Array | None,
    enough: float,
    is_hasty: bool,
) -> Optimum | None:
    """Step until the decrement is the share `enough` of the `budget` on W. None if that fails.

    If it `is_hasty`, it gives up at the first sign of the edge, whose own program is then next.
    """
    budget, last = budget / (2 * form.n), None
    old_increase, old_decrement = np.nan, np.inf
    slow_steps = 0
    stepper = (
        LevelStep(level_shift, budget)
        if form.product.closed_form
        else LevelConeStep(form, level_shift, budget)
    )
    # On few rows the edge's own program is quick, and more accurate than steps that need a backend
    # or the tangent of a cap.
    leaves_the_edge = is_hasty and (form.caps or not form.product.closed_form)
    for last in islice(iterate(form, start, stepper), _MAX_ITERATIONS):
        step = last.step
        candidate = Candidate(step.end, cones=step.cones)
        if leaves_the_edge and stepper.edge and (step.is_ray or last.decrement <= _NOISE * budget):
            return None
        if step.is_ray and not stepper.edge:  # No level is feasible.
            return None
        if step.is_ray:
            return Optimum(step.increase, last.form, candidate, stepper.edge)
        size = max(budget, form.has_penalty * last.size)
        # The model may have been exact, as under chi-square.
        is_exact = is_worth_a_pass(form, step) and not form.caps
        is_exact = is_exact and gap_left(last.form, last.here, step) <= EPS * size
        if last.decrement <= enough * size or is_exact:
            ratios = predicted_ratios(last.form, last.here, last.model, step)
            candidate = candidate._replace(ratios=ratios)
            return Optimum(step.increase, last.form, candidate, stepper.edge)
        is_still = abs(step.increase - old_increase) <= _AT_EDGE * level_shift.unit
        is_stalled = last.decrement > _STALLED * old_decrement
        slow_steps += last.decrement > _SLOW * old_decrement
        is_running_away = (is_still and is_stalled) or (is_hasty and slow_steps >= _MOST_SLOW_STEPS)
        if (is_running_away and not stepper.edge) or not time_left():
            break
        old_increase, old_decrement = step.increase, last.decrement
    if last is None or last.step.is_ray:
        return None
    if last.decrement <= _NOISE * budget:
        return Optimum(last.step.increase, last.form, candidate, stepper.edge)
    # Near the edge the multipliers run away, so their direction may prove it.
    edge = candidate._replace(is_ray=True)
    return None if is_hasty else Optimum(last.step.increase, last.form, candidate, edge)


def by_backend(
    form: Form,
    level_shift: LevelShift,
    budget: float,
    solver: str | None,
    below: Denominator | None,
) -> Optimum | None:
    """Solve the primal as a cone program. With no budget that leaves the divergence out.

    If the budget is slack, the multipliers are a direction that proves the edge. With a
    denominator `below` the increase is divided by it, and then only the weights are of use.
    """
    weights = Linked(form, budget)
    weights.add_level(level_shift)
    program, cost = weights.program(), -np.eye(1, weights.width, weights.width - 1)[0]
    is_linear = all(run.kind in ("zero", "nonneg") for run in program.cones)
    solver = solver or ("HIGHS" if is_linear and form.size > _ROWS_FOR_HIGHS else CONIC[0])
    if below:
        status, x, prices = _least_ratio(program, cost, solver, below, weights.ratios)
    else:
        status, x, prices = least_cost(program, cost, solver)
    if status == "unbounded":
        raise UnboundedError(Ray.of(form, level_shift.unit, x, x[weights.ratios]))
    if status != "optimal":
        return None
    candidate = weights.read(x, prices)
    price = weights.budget_price(prices) / (2 * form.n)  # Of one unit of W.
    is_slack = budget == np.inf or price * max(budget, 1) < _SLACK
    edge = candidate._replace(ratios=None, is_ray=True) if is_slack else None
    return Optimum(level_shift.unit * x[-1], form, candidate, edge, solver)


def _least_ratio(
    program: ConeProgram, cost: Array, solver: str, below: Denominator, ratios: slice
) -> tuple[str, Array, Array]:
    """The least cost'x / b(x), by the substitution of Charnes and Cooper: y = τx, where τ b(x) = 1.

    A cone holds offset - Ax just if it holds τ offset - Ay, so this is one more cone program.
    """
    (count, width), size = program.matrix.shape, below.usual_size or 1.0
    pieces = [
        (0, 0, program.matrix),
        (0, width, np.r_[-program.offset, below.constant / size, -1][:, None]),
        (count, ratios.start, below.slopes[None] / size),
    ]
    cones = (*program.cones, Cones("zero", 1), Cones("nonneg", 1))
    scaled = ConeProgram(
        assembled(pieces, (count + 2, width + 1)), np.r_[np.zeros(count), 1, 0], cones
    )
    status, y, prices = least_cost(scaled, np.r_[cost, _TIE_BREAK], solver)
    return status, y[:-1] / (y[-1] if status == "optimal" else 1), prices[:count]
